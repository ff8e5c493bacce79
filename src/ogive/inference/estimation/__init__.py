"""Estimates and their covariance, from sums over blocks of rows."""
