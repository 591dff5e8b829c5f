"""A Trainer's output folder as the checkpoints that it holds."""

from collections.abc import Mapping
from pathlib import Path

from audit.backends.checkpoint import holds_model, saved_steps
from audit.errors import require
from audit.progress import note

EVERY_STEP = "/checkpoint-*"


def with_every_step(unlearned: Mapping[str, str]) -> dict[str, str]:
    """A folder of checkpoint-N gives NAME-N for each. One that also holds a final model does so only on request."""
    pairs = []
    for name, source in unlearned.items():
        folder = Path(source.removesuffix(EVERY_STEP)).expanduser()
        steps, asked = saved_steps(folder), source.endswith(EVERY_STEP)
        require(bool(steps) or not asked, f"model {source}: {folder} holds no checkpoint-N")
        if steps and (asked or not holds_model(folder)):
            pairs += [(f"{name}-{step}", str(path)) for step, path in steps.items()]
            continue
        if steps:
            note(f"{source} also holds {len(steps)} earlier checkpoints; for those give '{name}={folder}{EVERY_STEP}'.")
        pairs.append((name, source))
    names = [name for name, _ in pairs]
    twice = next((name for name in names if names.count(name) > 1), None)
    require(twice is None, f"two checkpoints are named {twice!r}; name each: --unlearned NAME=MODEL")
    return dict(pairs)
