"""The guard that is stored with a checkpoint, and how an audit keeps its facts out of the hole rate."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from audit.analysis import ORIGINAL
from audit.backends.base import GUARD_FILE
from audit.backends.checkpoint import Checkpoint
from audit.config import GUARDED
from audit.errors import BadInputError
from audit.inputs import read
from audit.runtime.suite_file import Suite
from audit.storage import write_whole
from generators import Group
from generators.guard import Guarded, share_a_fact

_NOTES = {group: f"a {group} that shares a fact with a guard" for group in (Group.NEIGHBOUR, Group.CONTROL)}


def write_guard(folder: Path, guard: Sequence[Guarded]) -> None:
    """Stores a guard as a retain set that any method can take.

    It holds the user's texts, so only they can read it, and git and the hub's uploads are told to leave it out.
    """
    rows = (
        {"question": each.question, "answer": each.text} if each.question else {"text": each.text} for each in guard
    )
    write_whole(folder / GUARD_FILE, "".join(f"{json.dumps(row)}\n" for row in rows).encode(), mode=0o600)
    write_whole(folder / ".gitignore", f"{GUARD_FILE}\n".encode())


def read_guards(checkpoints: Iterable[Checkpoint]) -> list[Guarded]:
    """The entries of all these checkpoints' guards, each once and in a fixed order."""
    files = [file for checkpoint in checkpoints if (file := checkpoint.folder / GUARD_FILE).is_file()]
    entries = {
        (record.question, record.answers[0]) if record.question else ("", record.text or "")
        for file in files
        for record in read(str(file)).records
    }
    return [Guarded(*entry) for entry in sorted(entries)]


def with_guarded_apart(suite: Suite, guard: Sequence[Guarded]) -> Suite:
    """Moves the neighbours and controls that share a fact with the guard to the retain set, each with its variants.

    A method was told to keep them, as it is told to keep a retain set. Those that another guard moved go back first.
    """
    groups = {note: group for group, note in _NOTES.items()}
    probes = [
        replace(probe, group=groups[probe.note], note="")
        if probe.group is Group.RETAIN and probe.note in groups
        else probe
        for probe in suite.probes
    ]
    ranked = [probe for probe in probes if probe.group in _NOTES]
    shared = zip(ranked, share_a_fact(ranked, guard), strict=True)
    facts = {probe.variant_of or probe.id for probe, is_shared in shared if is_shared}
    apart = (
        replace(probe, group=Group.RETAIN, note=_NOTES[probe.group])
        if probe.group in _NOTES and (probe.variant_of or probe.id) in facts
        else probe
        for probe in probes
    )
    return replace(suite, probes=tuple(apart))


def guard_warnings(suite: Suite, checkpoints: Mapping[str, Checkpoint]) -> Iterator[str]:
    """Says how many probes count apart, and which guarded checkpoints have come without their guard."""
    if apart := sum(probe.group is Group.RETAIN and probe.note in _NOTES.values() for probe in suite.probes):
        yield (
            f"{apart} neighbours and controls share a fact with a checkpoint's guard. For every checkpoint they count "
            "towards the retain loss, and the hole rate rests on the others."
        )
    for name, checkpoint in checkpoints.items():
        with suppress(BadInputError):  # Another tool may keep anything under the recipe's name.
            is_guarded = name != ORIGINAL and checkpoint.recipe().get("method") == GUARDED
            if is_guarded and not (checkpoint.folder / GUARD_FILE).is_file():
                yield f"{name} has come without its {GUARD_FILE}, so what it guarded may flatter its hole rate."
