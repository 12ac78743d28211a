"""What echolith raises. Ctrl-C raises KeyboardInterrupt, once finished work is saved."""


class Error(Exception):
    """The base of echolith's exceptions."""


class InputError(Error, ValueError):
    """An argument, a job or a file is wrong. The same call would be refused again."""


class MemoryLimitError(Error, MemoryError):
    """The work needs more memory than it may use."""

    def __init__(self, message: str, needed_bytes: int) -> None:
        super().__init__(message, needed_bytes)
        self.needed_bytes = needed_bytes

    def __str__(self) -> str:
        return str(self.args[0])


class ComputeError(Error, RuntimeError):
    """The work began and failed, as on a full disk."""


class EcholithWarning(UserWarning):
    """Something in the inputs may well be wrong."""
