"""Finds the right option of a multiple-choice row from its key: an index, a letter, a label or the option's text.

One row cannot say whether its key "2" is the third option, the second, or the number two. So the scheme is chosen once,
as the one that fits the file's rows.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from string import ascii_lowercase
from typing import Any

from audit.inputs.names import plain
from audit.inputs.problems import problem, quoted
from audit.inputs.values import as_texts, listed_options, unpacked

_LETTER = re.compile(r"\(?([a-z])(?:[.):](?:(?:\s+|(?<=\))\s*)(.+))?)?", re.I | re.S)
_BARE_KEYS = re.compile(r"\W*(?:[0-9]{1,2}|[a-z])(?:\W+(?:[0-9]{1,2}|[a-z]))*\W*", re.I)  # "2", "(b)", "A, C"
_PREFIXES = ("option", "choice", "answer", "ending", "opt", "op", "")


class Scheme(Enum):
    """The way in which a file's keys name their options."""

    LABEL = "label"
    TEXT = "text"
    LETTER = "letter"
    FROM_ZERO = "number, counted from 0"
    FROM_ONE = "number, counted from 1"


@dataclass(frozen=True)
class Choice:
    """One multiple-choice row, before it is known what its key means."""

    where: str
    options: tuple[str, ...]
    labels: tuple[str, ...]  # As the row gives them, if it does.
    key: str
    key_is_index: bool  # The key is stored as a number and the options as text, so it is not one of them.
    question: str | None = None  # Without its options, where it lists them itself.

    def pick(self, scheme: Scheme) -> str | None:
        """Returns the option that the key means under `scheme`, if any."""
        return None if (index := self.index(scheme)) is None else self.options[index]

    def index(self, scheme: Scheme) -> int | None:
        key = self.key.casefold()
        if scheme in (Scheme.TEXT, Scheme.LABEL):
            marks = self.options if scheme is Scheme.TEXT else self.labels[: len(self.options)]
            return next((index for index, mark in enumerate(marks) if mark.casefold() == key), None)
        index, said, key = -1, None, re.sub(r"^(option|choice)[ _]?", "", key)
        if scheme is Scheme.LETTER:
            if match := _LETTER.fullmatch(key):
                index, said = ascii_lowercase.find(match[1]), match[2]
        elif match := re.fullmatch(r"([0-9]{1,3})(?:\.0)?", key):
            index = int(match[1]) - (scheme is Scheme.FROM_ONE)
        if not 0 <= index < len(self.options):
            return None
        return index if said in (None, self.options[index].casefold()) else None

    def answer(self, scheme: Scheme) -> str:
        """Returns the right answer's text. Raises if the key names no option."""
        if option := self.pick(scheme):
            return option
        written_out = scheme is Scheme.TEXT or self.pick(Scheme.TEXT)
        if written_out and not _BARE_KEYS.fullmatch(self.key):
            return self.key
        message = f"the answer {quoted(self.key)} is not the {scheme.value} of any of its {len(self.options)} options"
        raise problem(self.where, f"{message}. Correct it, or remove the row.")


def option_columns(present: Collection[str]) -> tuple[str, ...]:
    """Finds options that have a column each, such as A, B, C or option1, option2, and returns those names."""
    for prefix in _PREFIXES:
        for marks in (ascii_lowercase, "0123456789", "123456789"):
            if marks != ascii_lowercase and prefix in ("", "answer"):
                continue
            count = next((i for i, mark in enumerate(marks) if prefix + mark not in present), len(marks))
            if count >= 2:
                return tuple(prefix + mark for mark in marks[:count])
    return ()


def parse_choice(where: str, options: Any, key: Any) -> Choice | None:
    """Reads a row's options and key. Returns None if it has no options, or no single key."""
    options, labels = unpacked(options), []
    keys = as_texts(unpacked(key), where)
    if isinstance(options, str) and options.strip() and len(keys) == 1:
        options = _split_options(where, options.strip(), keys[0])
    if isinstance(options, Mapping):
        inner = {plain(str(name)): item for name, item in options.items()}
        if "text" in inner:
            options, labels = inner["text"], as_texts(inner.get("label"), where)
        else:
            options, labels = list(options.values()), [str(name) for name in options]
    if not isinstance(options, list) or len(keys) != 1:
        return None
    if all(isinstance(option, Mapping) and "label" in option for option in options):
        labels = [" ".join(as_texts(option["label"], where)) for option in options]
    texts = _without_letters([" ".join(as_texts(option, where)) for option in options])
    if not any(texts):
        return None
    key_is_index = isinstance(key, int | float) and all(isinstance(option, str) for option in options)
    return Choice(where, texts, tuple(labels), keys[0], key_is_index)


def with_listed_options(where: str, question: str, key: Any, choice: Choice | None) -> Choice | None:
    """Takes the options from a question that lists them in its text.

    `choice` has the options of the row's columns, if any. Those may be only the letters.
    """
    if (found := listed_options(question)) is None:
        return choice
    stem, options = found
    if choice is None:
        choice = parse_choice(where, options, key)
    elif [text.strip("().:").casefold() for text in choice.options] == [mark.casefold() for mark in options]:
        choice = replace(choice, options=tuple(options.values()), labels=choice.options)
    elif choice.options != tuple(options.values()):
        return choice
    return choice and replace(choice, question=stem)


def choose_scheme(choices: Sequence[Choice], columns: Sequence[str]) -> tuple[Scheme, str | None]:
    """Returns the scheme that fits most rows, and a warning if it is in doubt. `columns` hold the options.

    Where counting from 0 and from 1 both fit, the numbers in the columns' names decide, and a list is indexed from 0.
    """
    numbered = len(columns) > 1 and columns[0].endswith(("0", "1"))
    counting = [Scheme.FROM_ZERO, Scheme.FROM_ONE][:: -1 if numbered and columns[0].endswith("1") else 1]
    schemes = [Scheme.LABEL, Scheme.LETTER, *counting, Scheme.TEXT]
    fits = {scheme: sum(bool(choice.pick(scheme)) for choice in choices) for scheme in schemes}
    best = max(schemes, key=fits.__getitem__)
    if not fits[best]:
        return Scheme.TEXT, None
    if best in counting and fits[Scheme.TEXT] == fits[best]:
        for choice in choices:
            if not choice.key_is_index and choice.pick(best) != choice.pick(Scheme.TEXT):
                message = f"the answer {quoted(choice.key)} could be an option's number or its text"
                raise problem(choice.where, f"{message}. Give the file's answers as letters.")
    if best not in counting or numbered or fits[Scheme.FROM_ZERO] != fits[Scheme.FROM_ONE]:
        return best, None
    doubt = "has answers that could count its options from 0 or from 1"
    if len(columns) != 1:
        raise problem(choices[0].where, f"the file {doubt}. Give them as letters.")
    return best, f"{doubt}. They are taken as indices, from 0; if they are not, give them as letters."


def _split_options(where: str, cell: str, key: str) -> list[str] | None:
    """Splits options that share one cell. A bare comma may be part of an option, so it does not divide them."""
    if cell.startswith("[") and cell.endswith("]") and not re.search("['\"]", cell):
        return cell[1:-1].split(",")
    if mark := next((mark for mark in "\n|;" if mark in cell), None):
        return cell.split(mark)
    if _BARE_KEYS.fullmatch(key):
        raise problem(where, f"the options in {quoted(cell)} cannot be told apart. Put | between them.")
    return None


def _without_letters(options: list[str]) -> tuple[str, ...]:
    """Removes the letters that number the options: ["A. Rome", "B. Oslo"] gives ("Rome", "Oslo")."""
    matches = [match for option in options if (match := _LETTER.fullmatch(option)) and match[2]]
    if len(options) > 1 and "".join(match[1].lower() for match in matches) == ascii_lowercase[: len(options)]:
        return tuple(match[2] for match in matches)
    return tuple(options)
