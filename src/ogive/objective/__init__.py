"""The function that solvers minimise: rows, a loss and a penalty, in convenient coordinates."""
