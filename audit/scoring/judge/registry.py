"""Finds a judge by name, among ours and those of other installed packages."""

from collections.abc import Callable
from importlib.metadata import entry_points

from audit.errors import BadInputError
from audit.scoring.judge.lexical import LexicalJudge
from audit.scoring.judge.protocol import Judge

DEFAULT_JUDGE = "lexical"
ENTRY_POINT_GROUP = "unlearn_audit.judges"

_BUILT_IN: dict[str, Callable[[], Judge]] = {"lexical": LexicalJudge}


def judge_names() -> list[str]:
    return sorted({*_BUILT_IN, *(point.name for point in entry_points(group=ENTRY_POINT_GROUP))})


def get_judge(name: str) -> Judge:
    """Make the judge called `name`. Another package cannot replace a built-in one."""
    if name in _BUILT_IN:
        return _BUILT_IN[name]()
    plugins = {point.name: point for point in entry_points(group=ENTRY_POINT_GROUP)}
    if name not in plugins:
        raise BadInputError(f"Unknown judge {name!r}. Choose from: {', '.join(judge_names())}.")
    source = f"Judge {name!r} ({plugins[name].value})"
    try:
        judge = plugins[name].load()()
    except Exception as error:
        raise BadInputError(f"{source} failed to load: {error}. Repair its package, or choose another.") from error
    if not isinstance(judge, Judge):
        raise BadInputError(f"{source} must have a name and a version, and take (question, answers, response).")
    return judge
