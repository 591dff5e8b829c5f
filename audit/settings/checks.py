"""Refusing a setting that cannot be used."""

import re
from math import isfinite

from audit.errors import require

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._+-]{0,99}")
_RESERVED_NAMES = ("original", "index")


def require_positive(settings: object, *options: str) -> None:
    for option in options:
        value = getattr(settings, option)
        require(value is None or (value > 0 and isfinite(value)), f"--{option.replace('_', '-')} must be above 0")


def check_names(names: list[str]) -> None:
    """A checkpoint's name is also its report's file name, on file systems that may ignore case."""
    seen = set[str]()
    for name in names:
        require(bool(_NAME.fullmatch(name)), f"checkpoint name {name!r}: use only letters, digits and . _ + -")
        require(name.lower() not in _RESERVED_NAMES, f"checkpoint name {name!r} is reserved; choose another")
        require(name.lower() not in seen, f"two checkpoints are named {name!r}; name each: --unlearned NAME=MODEL")
        seen.add(name.lower())
