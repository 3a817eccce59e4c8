"""Each file format as a `Part`: column names, and batches of cells that are not yet interpreted."""
