"""Ways to minimise an objective. They see sums over rows; `solve.solve` is the way in."""
