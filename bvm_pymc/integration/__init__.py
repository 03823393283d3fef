"""Integrate an unnormalised density of several variables, on plain arrays."""
