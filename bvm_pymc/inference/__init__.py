"""PyMC models and ArviZ results: build, sample, store and check."""
