"""The command line, which cyclopts derives from the settings. A --config file and a --preset fill in the rest."""

import ctypes
import os
import sys
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cyclopts import App, Argument, ArgumentCollection, CycloptsError, Parameter, Token

from audit.cli.commands import COMMANDS
from audit.errors import AuditError, BadInputError, require
from audit.progress import note, printable

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_REPEATING = "An option shown with ... may be given several times."
_MORE_SETTINGS = "Rarer settings go in the --config file; docs/reference.md lists them."

Options = Mapping[str, Argument]


def _fill_in(_: App, commands: tuple[str, ...], arguments: ArgumentCollection) -> None:
    """Adds what the --config file and the --preset give. cyclopts calls it before it converts the command line."""
    options = {argument.name.lstrip("-").lower().replace("-", "_"): argument for argument in arguments}
    if file := _given(options, "config"):
        _read_config(Path(file), options, commands[-1])
    if "preset" in options:
        _apply_preset(options)
    for name, option in options.items():  # cyclopts would round a fraction.
        whole = option.resolved_hint is not int or all(token.value.lstrip("+-").isdecimal() for token in option.tokens)
        require(whole, f"{option.name} takes a whole number, not {_given(options, name)}")


def _given(options: Options, name: str) -> str | None:
    return options[name].tokens[-1].value if name in options and options[name].tokens else None


def _add(option: Argument, value: Any) -> None:
    value = [f"{name}={item}" for name, item in value.items()] if isinstance(value, dict) else value
    for index, item in enumerate(value if isinstance(value, list) else [value]):
        option.tokens.append(Token(keyword=option.name, value=str(item), source="cli", index=index))


def _read_config(file: Path, options: Options, command: str) -> None:
    """Adds the file's settings. The command line wins, but its gates join the file's."""
    try:
        values = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise BadInputError(f"--config {file}: {getattr(error, 'strerror', None) or error}") from error
    for key, value in values.items():
        require((name := key.replace("-", "_")) in options, f"--config {file}: `{command}` has no option {key}")
        several = options[name].token_count()[1]
        require(several or not isinstance(value, list | dict), f"--config {file}: {key} takes one value")
        given = [token.value for token in options[name].tokens]
        if name == "fail_if":
            options[name].tokens.clear()
            _add(options[name], list(dict.fromkeys([*(value if isinstance(value, list) else [value]), *given])))
        elif not given:
            _add(options[name], value)


def _apply_preset(options: Options) -> None:
    """Adds the preset's settings. What the user gave stands, and their lists of files join the preset's."""
    preset, split, data, method = (_given(options, name) for name in ("preset", "split", "data", "method"))
    model = _given(options, "original") or _given(options, "model")
    require(bool(preset or not (split or data)), "--split and --data belong to a --preset; give that too")
    require(bool(preset or options["forget"].tokens), "give the forget set with --forget FILE, or a --preset")
    if not (preset and model):
        return
    from audit.cli.presets import preset_options, training_options

    lines, has_template = ["The preset gives:"], bool(options["template"].tokens)
    asked = preset, split, Path(data) if data else None, _given(options, "tokenizer") or model
    wanted = training_options(*asked, method) if "method" in options else preset_options(*asked)
    if (metrics := options.get("metrics")) and metrics.tokens and not metrics.convert():
        wanted = {name: value for name, value in wanted.items() if name not in ("holdout", "members", "verbatim")}
    for name, value in wanted.items():
        if isinstance(value, list):
            value = list(dict.fromkeys([*value, *(token.value for token in options[name].tokens)]))
            options[name].tokens.clear()
        if not options[name].tokens and not (name == "system_prompt" and has_template):
            _add(options[name], value)
            shown = "" if value is True else ", ".join(value) if isinstance(value, list) else value
            lines.append(f"  {options[name].name} {repr(shown) if name == 'template' else shown}")
    note("\n".join(lines))


def default_text(default: Any) -> str | None:
    """A default as --help and the reference show it, or None for one that goes without saying."""
    if default is None or isinstance(default, bool) or default in ((), {}, ""):
        return "on" if default is True else None
    return ", ".join(default) if isinstance(default, tuple) else str(default)


app = App(
    name="unlearn-audit",
    help="Find the harmless knowledge that a language model lost when it unlearned something else.",
    help_format="plaintext",
    version_flags=(),
    group_parameters="Options",
    config=_fill_in,
    default_parameter=Parameter(
        negative_iterable=(), allow_repeating=True, allow_leading_hyphen=True, show_default=default_text
    ),
)
for place, command in enumerate(COMMANDS):
    epilogue = f"{_REPEATING} {_MORE_SETTINGS}" if command.hidden else _REPEATING
    app.command(command.flattened(), sort_key=place, help_epilogue=epilogue)


def reuse_memory() -> None:
    """Makes malloc reuse freed memory. Fresh pages for each large tensor would cost a tenth of the time."""
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        libc.mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        libc.mallopt(_M_TRIM_THRESHOLD, 256 * 2**20)


def main() -> None:
    reuse_memory()
    try:
        command, bound, _ = app.parse_args(sys.argv[1:], exit_on_error=False, print_error=False)
        command(*bound.args, **bound.kwargs)
    except (BadInputError, CycloptsError, AuditError, OSError) as error:
        cause = (
            error.__cause__
            if isinstance(error.__cause__, BadInputError) and isinstance(error, CycloptsError)
            else error
        )
        print(f"error: {' '.join(printable(str(cause)).splitlines())}", file=sys.stderr)
        sys.exit(1 if isinstance(error, AuditError | OSError) else 2)
    except MemoryError:
        print("error: out of memory; end other work, or raise this process's limit", file=sys.stderr)
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
    sys.exit(0)
