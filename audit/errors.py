"""The two ways that a command ends badly. The command line prints either as one line."""


class BadInputError(ValueError):
    """Something the user gave cannot be used (exit code 2). The message names the cause and what to do."""


class AuditError(RuntimeError):
    """The input was fine, but the work failed (exit code 1)."""
