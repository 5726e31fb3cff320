"""The one error that a user is meant to read."""


class InputError(Exception):
    """Unusable input or wrong usage. The message says what, where, and what to do; commands exit with status 2."""
