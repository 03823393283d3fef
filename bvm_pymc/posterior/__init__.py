"""The posterior under each structure of prior, and its distance from the representative normal."""
