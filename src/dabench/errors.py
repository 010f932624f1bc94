"""The errors that are shown to users as a message rather than a traceback."""


class InputError(Exception):
    """Something that the user gave, or must get, is wrong. The message says how to mend it."""


class RunAborted(Exception):
    """A grid could not go on. What it finished is saved, and the same command carries on."""
