"""Many replicates of a design: TV, coverage and stability along the way."""
