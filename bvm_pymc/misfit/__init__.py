"""Evidence in a log against the model that every analysis assumes."""
