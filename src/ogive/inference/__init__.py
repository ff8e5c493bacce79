"""`infer` takes rows through `inputs`, then `estimation`, and returns one of `results`."""
