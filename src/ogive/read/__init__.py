"""Files and frames to Arrow columns, and their cells to numbers, dates and labels."""
