"""Solvers for an L1 penalty. `screening` is the way in, and chooses among three methods."""
