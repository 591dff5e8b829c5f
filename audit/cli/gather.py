"""A command's parsed options as settings. Each option has the name of the field that it sets."""

import shlex
import sys
from collections.abc import Mapping
from dataclasses import fields
from typing import Any, TypeVar

from audit.errors import require
from audit.inputs import Columns, read

Settings = TypeVar("Settings")


def gather(kind: type[Settings], options: Mapping[str, Any], **given: Any) -> Settings:
    """`kind` from the options that share a name with its fields. Those in `given` come first, and None is unset."""
    names = {field.name for field in fields(kind)}  # type: ignore[arg-type]
    chosen = {name: value for name, value in options.items() if name in names and value is not None}
    values: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value for name, value in chosen.items()
    }
    if "template" in values:
        values["template"] = values["template"].replace("\\n", "\n")  # A shell makes a real newline hard to type.
    if "columns" in names:
        values["columns"] = columns_of(options)
    if "examples" in names and options.get("few_shot"):
        values["examples"] = _examples(options["few_shot"], columns_of(options))
    return kind(**(values | given))


def _examples(file: str, columns: Columns) -> tuple[tuple[str, str], ...]:
    records = read(file, columns).records
    require(all(record.question for record in records), f"--few-shot {file} must hold questions with answers")
    return tuple((record.question or "", record.answers[0]) for record in records)


def command_line() -> str:
    return shlex.join(["unlearn-audit", *sys.argv[1:]])


def columns_of(options: Mapping[str, Any]) -> Columns:
    return Columns(options["question_column"], options["answer_column"], options["text_column"])
