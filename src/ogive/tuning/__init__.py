"""Choosing the penalty by held-out loss. `search.tune` is the way in."""
