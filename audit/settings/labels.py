"""`--label`: the method and seed of a checkpoint that was trained elsewhere."""

import re
from dataclasses import dataclass

from audit.errors import BadInputError

_LABEL = re.compile(
    r"(?P<name>[^=]+)=(?P<method>[^:]*[^:\s][^:]*)(?::(?P<seed>[0-9]{1,18})?(?::(?P<step>[0-9]{1,18}))?)?"
)


@dataclass(frozen=True)
class CheckpointLabel:
    """`name` is a checkpoint's. For a leaderboard it may be RUN/NAME."""

    name: str
    method: str
    seed: int | None = None
    step: int | None = None

    @classmethod
    def of(cls, text: str) -> "CheckpointLabel":
        if not (found := _LABEL.fullmatch(text)):
            raise BadInputError(f"--label {text}: write NAME=METHOD, NAME=METHOD:SEED or NAME=METHOD:SEED:STEP")
        seed, step = (None if found[part] is None else int(found[part]) for part in ("seed", "step"))
        return cls(found["name"].strip(), found["method"].strip(), seed, step)
