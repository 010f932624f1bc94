"""The one error that is shown to users as a message rather than a traceback."""


class InputError(Exception):
    """Something that the user gave, or must get, is wrong. The message says how to mend it."""
