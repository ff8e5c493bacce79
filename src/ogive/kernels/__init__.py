"""Numba kernels: the loops over rows and non-zeros. Callers check bounds first."""
