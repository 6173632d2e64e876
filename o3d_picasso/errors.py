"""The one exception that the commands report without a traceback."""


class InputError(ValueError):
    """A file, folder or option cannot be used. The message names it and says what to do."""
