"""Expands a Trainer's folder or a glob in --unlearned into one checkpoint for each saved step."""

import re
from collections.abc import Collection
from dataclasses import replace
from glob import glob
from pathlib import Path

from audit.backends.checkpoint import holds_model, saved_steps
from audit.config import GLOB, AuditSettings, CheckpointLabel
from audit.errors import require
from audit.progress import note

_EVERY_STEP = "/checkpoint-*"


def with_every_step(settings: AuditSettings) -> AuditSettings:
    """The settings with each series in `unlearned` replaced by its steps. Step N of NAME is named NAME-N.

    A step whose folder is not called checkpoint-N also gets a label, which tells the leaderboard its step.
    """
    pairs, labels = [], []
    given = {label.name: label for label in map(CheckpointLabel.of, settings.label)}
    for name, source in settings.unlearned.items():
        steps = _steps(name, source, settings.unlearned.values())
        label = given.get(name, CheckpointLabel(name, name))
        pairs += [(f"{name}-{step}", str(path)) for step, path in steps.items()] or [(name, source)]
        seed = "" if label.seed is None else label.seed
        labels += [
            f"{name}-{step}={label.method}:{seed}:{step}" for step in steps if steps[step].name != f"checkpoint-{step}"
        ]
    names = [name for name, _ in pairs]
    twice = next((name for name in names if names.count(name) > 1), None)
    require(twice is None, f"two checkpoints are named {twice!r}; name each: --unlearned NAME=MODEL")
    return replace(settings, unlearned=dict(pairs), label=(*labels, *settings.label))


def _steps(name: str, source: str, audited: Collection[str]) -> dict[int, Path]:
    """The folders of the series that `source` names, by step. Empty if it names a single model.

    A Trainer's folder that also holds a final model counts as that model, unless `source` ends in /checkpoint-*.
    A note then points out its steps, except those among the `audited` sources.
    """
    if "://" in source:
        return {}
    folder, asked = Path(source.removesuffix(_EVERY_STEP)).expanduser(), source.endswith(_EVERY_STEP)
    if GLOB.search(source) and not folder.exists():
        return _matched(source)
    steps = saved_steps(folder)
    require(bool(steps) or not asked, f"model {source}: {folder} holds no checkpoint-N with a model in it")
    if steps and not asked and holds_model(folder):
        if left_out := sum(str(step) not in audited for step in steps.values()):
            note(f"{source} also holds {left_out} earlier checkpoints; for those give '{name}={folder}{_EVERY_STEP}'.")
        return {}
    return steps


def _matched(pattern: str) -> dict[int, Path]:
    """The model folders that a glob matches, by step. The step is the one number in which their paths differ."""
    found = [path for path in map(Path, glob(str(Path(pattern).expanduser()))) if holds_model(path)]  # noqa: PTH207
    require(bool(found), f"model {pattern}: no folder with a model matches it")
    parts = [re.split(r"([0-9]+)", str(path)) for path in found]
    differing = [at for at, column in enumerate(zip(*parts, strict=False)) if len(set(column)) > 1]
    (at, *others) = differing or [len(parts[0]) - 2]
    numbered = at > 0 and at % 2 and not others and len(set(map(len, parts))) == 1
    steps = {int(pieces[at]): path for pieces, path in zip(parts, found, strict=True)} if numbered else {}
    require(
        len(steps) == len(found),
        f"model {pattern}: a glob is one training, so its folders must differ only in the number of their step, and "
        f"{', '.join(sorted(map(str, found))[:3])} do not; give each training or checkpoint its own --unlearned",
    )
    return dict(sorted(steps.items()))
