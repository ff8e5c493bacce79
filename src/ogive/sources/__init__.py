"""Where rows live. A source maps a task over its blocks and merges the results in a fixed order."""
