"""The one exception that means "the input is at fault, not the program"."""


class InputError(ValueError):
    """A file, flag or setting cannot be used. The message names the cause and the cure."""
