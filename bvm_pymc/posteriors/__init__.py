"""A module for each form of prior, for one log precisely and for many cheaply."""
