"""Turns a command's settings into flags, and the parsed flags back into settings.

A command is a function. Each of its parameters is an option, except that a dataclass stands for all of its fields.
Every option is a key of the --config file and a flag, but --help shows only those that the command lists.
"""

import ast
import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import MISSING, dataclass, fields, is_dataclass
from functools import cache, wraps
from itertools import pairwise
from math import isfinite
from pathlib import Path
from typing import Annotated, Any, get_args

from cyclopts import Parameter, Token

from audit.config import GLOB, AuditSettings, check_names
from audit.errors import BadInputError
from audit.inputs import Columns

REQUIRED = inspect.Parameter.empty
_PYTHON_ONLY = ("command", "examples", "temperature")


def _checkpoints(_: object, tokens: Sequence[Token]) -> dict[str, str]:
    """Parses NAME=MODEL pairs. A bare MODEL, such as runs/lr=1e-5/npo, is named after its last part."""
    pairs = []
    for text in (token.value for token in tokens):
        name, separator, model = text.partition("=")
        bare = not separator or Path(text).exists() or "://" in name
        last = text.rpartition("#")[2] if "://" in text else _before_glob(text)
        pairs.append((re.sub("[@:]", "-", Path(last).resolve().name), text) if bare else (name, model))
    check_names([name for name, _ in pairs])
    return dict(pairs)


def _before_glob(text: str) -> str:
    start, *pattern = GLOB.split(text.removesuffix("/checkpoint-*"))
    return start.rstrip("-_=") if pattern and not Path(text).exists() else text.removesuffix("/checkpoint-*")


def _numbers(_: object, tokens: Sequence[Token]) -> dict[str, float]:
    """Parses NAME=NUMBER pairs."""
    numbers = {}
    for token in tokens:
        name, _, value = token.value.partition("=")
        advice = f"--parameter {token.value}: write a name and a number, such as beta=0.2"
        try:
            number = float(value)
        except ValueError:
            raise BadInputError(advice) from None
        if not isfinite(number):
            raise BadInputError(advice)
        numbers[name.strip().replace("-", "_")] = int(number) if number.is_integer() else number
    return numbers


def _with_newlines(_: object, tokens: Sequence[Token]) -> str:
    """Reads a backslash and an n as a newline, which is hard to type in a shell."""
    return tokens[-1].value.replace("\\n", "\n")


_PAIRS = Parameter(accepts_keys=False, n_tokens=-1, allow_leading_hyphen=False)
_SWITCH = Parameter(negative=())
_PARSING = {
    "unlearned": Parameter.combine(_PAIRS, Parameter(converter=_checkpoints)),
    "parameters": Parameter.combine(_PAIRS, Parameter(name="--parameter", converter=_numbers)),
    "template": Parameter(converter=_with_newlines),
    "learning_rate": Parameter(alias="--lr"),
    "fsdp": Parameter(negative=(), env_var="ACCELERATE_USE_FSDP"),
    "as_json": Parameter(negative=(), name="--json"),
    "runs": Parameter(allow_leading_hyphen=False),
    **dict.fromkeys(("overwrite", "export_only", "dry_run", "include_text", "include_suite", "check"), _SWITCH),
}
"""By name, the options that are not simply parsed by their type."""


@dataclass(frozen=True)
class Option:
    """One setting of a command. `path` leads to it from the command's parameter, such as settings.asking.judge."""

    name: str
    path: tuple[str, ...]
    hint: Any
    default: Any
    help: str | None = None
    kind: inspect._ParameterKind = inspect.Parameter.KEYWORD_ONLY

    def as_parameter(self, *, shown: bool) -> inspect.Parameter:
        """The parameter from which cyclopts makes this option's flag."""
        details = [Parameter(show=shown), _PARSING.get(self.name, Parameter())]
        if self.help:
            details.append(Parameter(help=self.help))
        if metavar := _metavar(self.hint):
            details.append(Parameter(metavar=metavar))
        return inspect.Parameter(self.name, self.kind, default=self.default, annotation=Annotated[self.hint, *details])


_CONFIG = Option("config", ("config",), Annotated[Path, "FILE"] | None, None, "A TOML file of this command's settings.")


def _metavar(hint: Any) -> str | None:
    """The word in an alias of `audit.config`, such as FILE, also where the alias is optional."""
    return next((part.__metadata__[0] for part in (hint, *get_args(hint)) if hasattr(part, "__metadata__")), None)


@cache
def _field_docstrings(file: str) -> dict[tuple[str, str], str]:
    """The docstring under each field in a source file, by class and field. Python keeps none of them at run time."""
    docstrings = {}
    for definition in ast.parse(Path(file).read_text(encoding="utf-8")).body:
        if isinstance(definition, ast.ClassDef):
            for statement, following in pairwise(definition.body):
                match statement, following:
                    case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                        docstrings[definition.name, name] = text
    return docstrings


def _help_of(settings: type, name: str) -> str | None:
    found = (_field_docstrings(inspect.getfile(base)).get((base.__name__, name)) for base in settings.__mro__[:-1])
    return next(filter(None, found), None)


def _options_in(settings: Any, path: tuple[str, ...]) -> Iterator[Option]:
    for field in fields(settings):
        if is_dataclass(field.type):
            yield from _options_in(field.type, (*path, field.name))
        elif field.name not in _PYTHON_ONLY:
            default = field.default if field.default_factory is MISSING else field.default_factory()
            yield Option(
                f"{field.name}_column" if settings is Columns else field.name,
                (*path, field.name),
                field.type,
                REQUIRED if default is MISSING else default,
                _help_of(settings, field.name),
                inspect.Parameter.POSITIONAL_OR_KEYWORD if field.name == "run" else inspect.Parameter.KEYWORD_ONLY,
            )


def _built(hint: Any, path: tuple[str, ...], values: Mapping[tuple[str, ...], Any]) -> dict[str, Any]:
    """The keyword argument for the parameter or field at `path`, or none if its default stands."""
    if isinstance(hint, type) and is_dataclass(hint):
        given: dict[str, Any] = {}
        for field in fields(hint):
            given |= _built(field.type, (*path, field.name), values)
        return {path[-1]: hint(**given)}
    return {path[-1]: values[path]} if path in values else {}


@dataclass(frozen=True)
class Command:
    """A function as a command.

    `shown` names the options in its --help, in their order there; the others are left to the --config file. Without
    it, all are shown and there is no such file.
    `without` names settings that the command has no use for, each as `field` or `parent.field`.
    """

    function: Callable[..., None]
    shown: str = ""
    without: str = ""

    @property
    def options(self) -> list[Option]:
        """A parameter's help is its line under Args in the function's docstring, or else that of `run`'s setting."""
        options, documented = list[Option](), dict(re.findall(r"^ +(\w+): (.+)$", self.function.__doc__ or "", re.M))
        for name, parameter in inspect.signature(self.function).parameters.items():
            if is_dataclass(parameter.annotation):
                options += _options_in(parameter.annotation, (name,))
            else:
                text = documented.get(name) or _help_of(AuditSettings, name)
                options.append(Option(name, (name,), parameter.annotation, parameter.default, text, parameter.kind))
        if self.shown:
            options.append(_CONFIG)
        unused = set(self.without.split())
        return [option for option in options if not unused & {option.name, ".".join(option.path[-2:])}]

    @property
    def hidden(self) -> list[Option]:
        """The options that --help leaves out."""
        return [option for option in self.options if self.shown and option.name not in self.shown.split()]

    def arguments(self, parsed: Mapping[str, Any]) -> dict[str, Any]:
        """The function's arguments, with their settings built from the parsed options."""
        values = {option.path: parsed[option.name] for option in self.options if option.name in parsed}
        arguments: dict[str, Any] = {}
        for name, parameter in inspect.signature(self.function).parameters.items():
            arguments |= _built(parameter.annotation, (name,), values)
        return arguments

    def flattened(self) -> Callable[..., None]:
        """The function as cyclopts sees it, with one parameter for each option."""
        options = {option.name: option for option in self.options}
        parameters = [options[name].as_parameter(shown=True) for name in self.shown.split() or options]
        signature = inspect.Signature([*parameters, *(option.as_parameter(shown=False) for option in self.hidden)])

        @wraps(self.function)
        def flat(*positional: Any, **named: Any) -> None:
            arguments = self.arguments(signature.bind(*positional, **named).arguments)
            call = inspect.BoundArguments(inspect.signature(self.function), arguments)
            call.apply_defaults()
            self.function(*call.args, **call.kwargs)

        flat.__signature__ = signature  # type: ignore[attr-defined]
        flat.__annotations__ = {name: parameter.annotation for name, parameter in signature.parameters.items()}
        return flat
