"""Writes docs/reference.md from the code: python scripts/manual.py. It is also the hook of `mkdocs build`."""

import ast
import inspect
import re
from collections import defaultdict
from dataclasses import MISSING, fields, is_dataclass
from functools import cached_property
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple, get_type_hints

REFERENCE = Path(__file__).parents[1] / "docs" / "reference.md"
OPENING = """# Reference

Made from the code by `python scripts/manual.py`. An option shown with ... may be repeated.
A command's first line shows the options that it requires. Each option is described under the first command that has it.

## Settings for the file

A command's `--help` shows its usual options, and this page shows all of them. Where a command takes a
[`--config` file](auditing.md#options-in-a-file), each option is also a key of that file:
`--samples 8` is `samples = 8`, and `--no-grade` is `grade = false`."""
PYTHON_OPENING = """## Python

[Using it from Python](python.md) has examples. A setting means what the option of the same name means."""

KEYWORDS = "`**making` takes these fields of `SuiteSettings`. `**options` takes them too, and those of `AuditSettings`."


class OptionEntry(NamedTuple):
    """An option as the reference shows it. Commands share an option if their entries for it are equal."""

    name: str
    usage: str
    meaning: str
    in_usage: bool


def option_entries(command) -> list[OptionEntry]:
    """All of a command's options, beginning with those in its --help."""
    from audit.cli import app, default_text
    from audit.cli.options import REQUIRED

    options, entries = {option.name: option for option in command.options}, []
    for argument in app[command.function.__name__].assemble_argument_collection(
        default_parameter=app.default_parameter
    ):
        option = options[argument.field_info.name]
        positional = option.kind is not inspect.Parameter.KEYWORD_ONLY
        names = [option.name.upper()] if positional else argument.names
        usage = ", ".join(names)
        if not positional and argument.resolved_hint is not bool:
            usage += f" {argument.parameter.metavar or argument.resolved_hint.__name__.upper()}"
        required = option.default is REQUIRED
        default = None if required else default_text(option.default)
        meaning = option.help + (f" Default: {default}." if default else "")
        entries.append(OptionEntry(names[0], usage, meaning, in_usage=positional or required))
    return entries


def command_sections() -> list[str]:
    """A section for each command. An option that an earlier command has too is only named, with a link to that one."""
    from audit.cli.commands import COMMANDS

    sections, described_under = [], {}
    for command in COMMANDS:
        name, entries, by_command = command.function.__name__, option_entries(command), defaultdict(list)
        for entry in entries:
            by_command[described_under.setdefault(entry, name)].append(entry)
        usage = " ".join(["unlearn-audit", name, *(entry.usage for entry in entries if entry.in_usage), "[OPTIONS]"])
        lines = [f"- `{entry.usage}`: {entry.meaning}" for entry in by_command.pop(name, [])]
        for earlier, shared in by_command.items():
            lines.append(f"- As for [{earlier}](#{earlier}): {', '.join(f'`{entry.name}`' for entry in shared)}.")
        about = inspect.getdoc(command.function).partition("\n\n")[0]
        sections += [f"## {name}", f"```text\n{usage}\n```", about, "\n".join(lines)]
    return sections


def call(name: str, parameters: list[str], returns: str = "") -> str:
    lines = "".join(f"    {parameter},\n" for parameter in parameters)
    one_line = f"{name}({', '.join(parameters)}){returns}"
    return f"```text\n{one_line}\n```" if len(one_line) < 80 else f"```text\n{name}(\n{lines}){returns}\n```"


def definition_of(function) -> ast.FunctionDef:
    return ast.parse(dedent(inspect.getsource(function))).body[0]


def signature_of(name: str, function) -> str:
    """A function's signature as its source spells it, where `inspect` would expand every type alias."""
    definition, parameters = definition_of(function), []
    hints = {node.arg: node.annotation for node in ast.walk(definition.args) if isinstance(node, ast.arg)}
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in parameters:
            parameters.append("*")
        if parameter.name != "self":
            stars = "**" if parameter.kind is parameter.VAR_KEYWORD else ""
            hint = ast.unparse(hints[parameter.name])
            parameters.append(f"{stars}{parameter.name}: {hint}{default_of(parameter.default)}")
    returns = ast.unparse(definition.returns)
    return call(name, parameters, "" if returns == "None" else f" -> {returns}")


def default_of(value) -> str:
    if value is MISSING or value is inspect.Parameter.empty:
        return ""
    return f" = {type(value).__name__}()" if is_dataclass(value) else f" = {value!r}"


def fields_of(settings: type, without=()) -> list[str]:
    """Each field of a dataclass as `name: type = default`."""
    hints = {name: inspect.formatannotation(hint) for name, hint in get_type_hints(settings).items()}
    lines = (
        f"{field.name}: {hints[field.name]}{default_of(field.default)}"
        for field in fields(settings)
        if field.name not in without
    )
    return [re.sub(r"Optional\[(.*)\]", r"\1 | None", re.sub(r"\b(?:[a-z_]+\.)+(?=[A-Z])", "", line)) for line in lines]


def members_of(owner: type) -> str:
    """A line for each public property and method."""
    lines = []
    for name, member in vars(owner).items():
        if not name.startswith("_"):
            function = member.func if isinstance(member, cached_property) else getattr(member, "fget", member)
            definition = definition_of(function)
            arguments = ast.unparse(definition.args).removeprefix("self").removeprefix(", ")
            shown = f"{name}({arguments}) ->" if function is member else f"{name}:"
            lines.append(f"- `{shown} {ast.unparse(definition.returns)}`: {inspect.getdoc(function)}")
    return "\n".join(lines)


def python_sections() -> list[str]:
    """Each name that `audit` exports, then the keyword arguments and the type aliases that their signatures name."""
    import audit
    from audit import api
    from audit.config import AuditSettings, SuiteSettings

    sections = [PYTHON_OPENING]
    for name in sorted(audit.__all__, key=lambda name: (name[0].isupper(), name)):
        exported = getattr(audit, name)
        sections += [f"### audit.{name}", inspect.getdoc(exported)]
        if exported is audit.Result:
            sections.append(members_of(exported))
        elif is_dataclass(exported):
            sections.append(call(name, fields_of(exported)))
        elif inspect.isfunction(exported):
            sections.append(signature_of(name, exported))
        elif not issubclass(exported, Exception):
            sections.append(signature_of(name, exported.__init__))

    named = inspect.signature(audit.run).parameters
    sections += ["### Keyword arguments", KEYWORDS]
    sections.append(call("SuiteSettings", fields_of(SuiteSettings, without=named)))
    sections.append(call("AuditSettings", fields_of(AuditSettings, without=[*named, "probes"])))
    aliases = re.findall(r'^(\w+) = (.+)\n"""(.+)"""$', inspect.getsource(api), re.M)
    return [*sections, "### Types", "\n".join(f"- `{name} = {hint}`: {about}" for name, hint, about in aliases)]


def reference() -> str:
    return "\n\n".join(filter(None, [OPENING, *command_sections(), *python_sections()])) + "\n"


def on_files(files, config):
    """The study is a finished site, so its Markdown is copied as it is."""
    for file in files:
        if file.src_uri.startswith("study/"):
            file.is_documentation_page = lambda: False
            file.dest_uri = file.url = file.src_uri
    return files


if __name__ == "__main__":
    REFERENCE.write_text(reference())
