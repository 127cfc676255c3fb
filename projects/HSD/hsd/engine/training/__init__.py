"""`Trainer`, and the parts that it builds from a planned config."""
