"""The errors that end a command. The command line prints each as one line."""


class BadInputError(ValueError):
    """Something the user gave cannot be used (exit code 2). The message names the cause and what to do."""


class AuditError(RuntimeError):
    """The input was fine, but the work failed (exit code 1)."""


class BrokenModelError(AuditError):
    """A checkpoint cannot be loaded whole, or gives NaN. An audit marks it `failed` and goes on with the others."""


def first_line(error: BaseException) -> str:
    """Returns the first line of another library's error, to quote in one of ours."""
    return next((line.strip() for line in str(error).splitlines() if line.strip()), type(error).__name__)


def require(condition: bool, message: str) -> None:
    if not condition:
        raise BadInputError(message)
