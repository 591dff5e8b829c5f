"""Find the harmless knowledge that a language model lost when it unlearned something else.

docs/python.md describes these names. Each is imported when it is first used, so that `--help` needs no torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from audit.api import Result, generate, load, run
    from audit.callback import AuditCallback
    from audit.config import Asking, Hardware, Measures
    from audit.errors import AuditError, BadInputError

__all__ = [
    "Asking",
    "AuditCallback",
    "AuditError",
    "BadInputError",
    "Hardware",
    "Measures",
    "Result",
    "generate",
    "load",
    "run",
]

_MODULES = {
    "api": ("Result", "generate", "load", "run"),
    "callback": ("AuditCallback",),
    "errors": ("AuditError", "BadInputError"),
    "config": ("Asking", "Hardware", "Measures"),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"audit.{module}"), name)
    raise AttributeError(f"module 'audit' has no attribute {name!r}")
