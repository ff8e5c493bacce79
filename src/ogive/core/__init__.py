"""Rows in memory: their storage, their losses and the threads that work on them."""
