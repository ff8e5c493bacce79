"""A fitted model: its predictions, scores, explanations and file."""
