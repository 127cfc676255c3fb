"""The exceptions that reach users without a traceback."""


class UserError(ValueError):
    """A mistake in the user's input. The message names the file, the cause and the fix."""


class DamagedFileError(UserError):
    """A file that is no longer as it was written."""
