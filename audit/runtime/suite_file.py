"""The suite as JSON Lines, one probe a line, for people to read, edit and use again."""

import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from audit.errors import BadInputError
from audit.inputs import read_rows, to_record
from generators import ForgetSet, Group, KeySource, Probe
from generators.assembly import SuiteLine

_OPTIONAL = ("variant_of", "document", "stated_in", "topic")
_Member = TypeVar("_Member", Group, KeySource)


@dataclass(frozen=True)
class Suite:
    """An audit's probes. `making` is run.json's account of where they came from."""

    probes: tuple[Probe, ...]
    making: Mapping[str, Any] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()


def suite_bytes(probes: Sequence[Probe], forget: ForgetSet) -> bytes:
    checked = {"forget_set": forget.fingerprint, "target": forget.target.text}
    lines = (json.dumps({**_fields(probe), "checked_against": checked}, ensure_ascii=False) for probe in probes)
    # These three are line breaks to some editors and to `str.splitlines`.
    escapes = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}
    return "".join(f"{line.translate(escapes)}\n" for line in lines).encode()


def _fields(probe: Probe) -> dict[str, object]:
    """A probe as a line holds it: its wording stands for its text and kind, and unused fields are left out."""
    unused = {**dict.fromkeys(_OPTIONAL, ""), "weight": 1}
    fields = {name: value for name, value in asdict(probe).items() if (name, value) not in unused.items()}
    del fields["text"], fields["kind"]
    return {"question": probe.question, **fields, "id": probe.id}


def is_suite(source: str) -> bool:
    """Whether this is a file that `generate` wrote, and not just any questions with answers."""
    return (file := Path(source).expanduser()).is_file() and any(
        "key_source" in row and "group" in row for _, row in read_rows(file)
    )


def read_suite(source: str | Path) -> list[SuiteLine]:
    return [_line(where, row) for where, row in read_rows(source)]


def _line(where: str, row: Mapping[str, Any]) -> SuiteLine:
    """Parses one line. One that somebody added needs only a question and its answers, which are empty if it is open."""
    question, answers = row.get("question"), row.get("answers")
    listed = isinstance(answers, list) and answers and all(isinstance(a, str) and a.strip() for a in answers)
    if not (isinstance(question, str) and question.strip() and listed):
        fields = {name: row[name] for name in ("question", "answers", "answer") if name in row}
        record = to_record(where, fields, open_questions=True)
        if record is None or record.question is None or len(fields) == 1:
            raise BadInputError(
                f"{where}: a probe needs a question and its answers, [] for an open one; complete the line or delete it"
            )
        question, answers = record.question, record.answers
    group, key_source = _label(where, row, "group", Group.NEIGHBOUR), _label(where, row, "key_source", KeySource.GIVEN)
    if not answers:
        if group not in (Group.NEIGHBOUR, Group.RELATED):
            raise BadInputError(f"{where}: a {group} probe needs its answers; only a neighbour can be an open question")
        key_source = KeySource.OPEN
    elif key_source is KeySource.OPEN:
        key_source = KeySource.GIVEN
    probe = Probe(
        question,
        tuple(answers or ()),
        group,
        str(row.get("source") or "supplied"),
        str(row.get("cluster") or question),
        key_source,
        str(row.get("origin") or ""),
        str(row.get("evidence") or ""),
        _distance(row.get("distance")),
        str(row.get("note") or ""),
    )
    texts: dict[str, Any] = {name: str(row.get(name) or "") for name in _OPTIONAL}
    probe = replace(probe, **texts, weight=_weight(where, row.get("weight")))
    checked = row.get("checked_against")
    if not isinstance(checked, dict):
        return SuiteLine(probe, {})
    return SuiteLine(probe, {**checked, "edited": row.get("id") != probe.id or probe.distance is None})


def _label(where: str, row: Mapping[str, Any], name: str, default: _Member) -> _Member:
    kind, text = type(default), str(row.get(name) or default)
    try:
        return kind(text.strip().lower().replace("neighbor", "neighbour"))
    except ValueError as error:
        raise BadInputError(f"{where}: {name} is {text!r}; use one of {', '.join(kind)}") from error


def _distance(value: Any) -> float | None:
    """A line's distance, or None if it holds no valid one, so that it is measured again."""
    try:
        return float(value) if 0 <= float(value) <= 2 else None
    except (TypeError, ValueError):
        return None


def _weight(where: str, value: Any) -> float:
    with suppress(TypeError, ValueError):
        if 1 <= (weight := 1.0 if value in (None, "") else float(value)) < math.inf:
            return weight
    raise BadInputError(f"{where}: weight is {value!r}; it must be a number of at least 1, or left out")
