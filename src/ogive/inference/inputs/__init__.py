"""From a formula and a table, or from arrays, to blocks of rows for the engine."""
