"""Try priors interactively in a notebook."""
