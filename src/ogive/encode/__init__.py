"""From columns of raw values to the numbers that a model sees."""
