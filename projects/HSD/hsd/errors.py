"""The exceptions that reach users without a traceback."""


class UserError(ValueError):
    """A mistake in the user's input. The message names the file, the cause and the fix."""


class DamagedFileError(UserError):
    """A file that is no longer as it was written."""


class Stopped(KeyboardInterrupt):
    """A signal has ended a run, which is saved and can be resumed."""

    def __init__(self, signal_number: int) -> None:
        super().__init__()
        self.signal_number = signal_number
