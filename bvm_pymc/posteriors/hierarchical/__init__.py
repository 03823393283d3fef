"""Arms that are independent given a few hyperparameters."""
