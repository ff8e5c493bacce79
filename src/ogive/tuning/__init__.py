"""Choosing the penalty by held-out loss. `auto.tune` is the way in."""
