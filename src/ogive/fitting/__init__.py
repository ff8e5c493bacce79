"""`ogive.fit`: from a user's table to a model."""
