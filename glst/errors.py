"""The one exception that a user can act on."""


class GlstError(ValueError):
    """Bad input. The message names the cause and the cure; the command line prints it with no traceback."""
