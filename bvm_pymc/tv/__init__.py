"""Total variation on plain arrays."""
