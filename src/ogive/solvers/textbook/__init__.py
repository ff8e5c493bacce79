"""Gradient descent and SGD: for teaching, checking and streams. "auto" never chooses them."""
