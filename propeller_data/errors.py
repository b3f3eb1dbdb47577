"""The error that a user can put right."""


class InputError(ValueError):
    """Bad input. The message gives the cause, the place and the remedy, and is shown without a traceback."""
