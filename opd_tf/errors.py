"""The one kind of error that means "your input", as opposed to a fault in the program."""


class InputError(ValueError):
    """A file, array, model or setting cannot be used. The message names the cause."""
