"""Environments, a file each: what the parameters are, and how rewards answer an action."""
