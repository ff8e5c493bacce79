"""What a fit tells: tables, tests, predictions and diagnostics."""
