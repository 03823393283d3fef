"""Gaussian rewards under priors that are normal, at least given other variables."""
