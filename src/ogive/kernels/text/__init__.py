"""From UTF-8 bytes to weighted n-gram counts, one short pass at a time."""
