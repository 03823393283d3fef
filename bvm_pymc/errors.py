"""Errors for bad input. Each message names the cause and the remedy."""


class InputError(ValueError):
    """Something the caller passed cannot be used."""


class LogError(InputError):
    """A log, or a setting that describes it, cannot be used."""


class PriorError(InputError):
    """A prior cannot be used with this log."""
