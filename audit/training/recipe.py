"""recipe.json: how a checkpoint was trained. By its key, a command knows work that it has already finished."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from audit.analysis.lineage import NAMED_JUDGES
from audit.backends.base import RECIPE_FILE
from audit.backends.checkpoint import saved_steps
from audit.config import GUARDED, Asking, UnlearnSettings
from audit.errors import AuditError, require
from audit.progress import note
from audit.runtime.executor import Executor
from audit.storage import digest, write_json
from audit.training.job import STEPS_FOLDER
from audit.training.setup import TrainingSetup

Recipe = dict[str, Any]


def new_recipe(
    executor: Executor,
    setup: TrainingSetup,
    asking: Asking,
    weights: str,
    *inputs: object,
    answers: str,
    until_forgotten: float | None = None,
) -> Recipe:
    """The recipe of a training that has yet to run. Its `key` covers all that the result depends on.

    `weights` is the starting model's fingerprint, and `inputs` stand for the data. `answers` is as `--answers`.
    """
    schedule = setup.schedule
    recipe = {
        "method": setup.method.name,
        "learning_rate": schedule.learning_rate,
        "batch_size": schedule.batch_size,
        "retain_weight": schedule.retain_weight,
        "answers": answers,
        "until_forgotten": until_forgotten,
        "check_every": setup.check_every,
        "seed": schedule.seed,
        "most_epochs": schedule.epochs,
        "dtype": executor.model_pool.placement.precision,
        "from": weights,
    }
    require(not setup.tuning.lean or recipe["dtype"] == "bfloat16", "--lean trains in bfloat16; give --dtype bfloat16")
    optional = {
        "lora_rank": setup.tuning.rank,
        "lean": setup.tuning.lean,
        "warm_up": schedule.warm_up,
        "decay": schedule.decays,
        "weight_decay": schedule.weight_decay,
        "openunlearning": asking.openunlearning,
        "parameters": dict(setup.method.parameters),
        "judge": until_forgotten and _judge_name(asking),
        "keep_every": setup.keep_every,
    }
    return _keyed(recipe | {name: value for name, value in optional.items() if value}, asking, inputs)


def guarded_recipe(
    executor: Executor, settings: UnlearnSettings, parameters: Mapping[str, int], weights: str, *inputs: object
) -> Recipe:
    """As `new_recipe`, for the method that has no optimiser."""
    recipe = {
        "method": GUARDED,
        "until_forgotten": settings.level,
        "seed": settings.seed,
        "most_epochs": settings.most_epochs,
        "dtype": executor.model_pool.placement.precision,
        "from": weights,
        "parameters": dict(parameters),
        "judge": _judge_name(settings.asking),
    }
    return _keyed(
        recipe | ({"keep_every": settings.keep_every} if settings.keep_every else {}), settings.asking, inputs
    )


def _judge_name(asking: Asking) -> str:
    """The judge decides where a training stops. A recipe is published, so it names no folder or server."""
    return asking.judge if asking.judge in NAMED_JUDGES else "JUDGE"


def _keyed(recipe: Recipe, asking: Asking, inputs: Sequence[object]) -> Recipe:
    data = asking.record(), *inputs
    return {**recipe, "data": digest(*data), "key": digest(recipe, *data)}


def finished_recipe(out: Path, recipe: Recipe) -> Recipe | None:
    """The stored recipe, if `out` holds this very training, finished. Any other checkpoint there is refused."""
    if not (stored := out / RECIPE_FILE).is_file():
        return None
    try:
        finished = dict(json.loads(stored.read_bytes()))
    except (ValueError, TypeError):
        finished = {}
    require(finished.get("key") == recipe["key"], f"--out {out} holds another checkpoint; choose a new folder")
    require(
        finished.get("code") in (None, recipe.get("code")),
        f"--out {out} was trained before the code of {recipe['method']} changed; choose a new folder",
    )
    note(f"{out} is already trained.")
    return unless_diverged(finished, out)


def deliver(folder: Path, recipe: Recipe, out: Path) -> Recipe:
    """Moves the checkpoint that a training left in `folder` to `out` in one step, with its recipe and kept steps."""
    made = folder / "model"
    write_json(made / RECIPE_FILE, recipe)
    try:
        for step, kept in saved_steps(folder / STEPS_FOLDER).items():
            if step < recipe["steps"]:
                on_the_way = {name: value for name, value in recipe.items() if name not in ("unguarded", "diverged")}
                write_json(kept / RECIPE_FILE, on_the_way | {"steps": step, "forgetting": None})
                kept.replace(made / kept.name)
        (out / ".DS_Store").unlink(missing_ok=True)
        made.replace(out.resolve())
    except OSError as error:
        raise AuditError(f"cannot move {made} to {out}: {error.strerror}") from error
    return recipe


def unless_diverged(recipe: Recipe, out: Path) -> Recipe:
    """Returns the recipe, or raises the error of a training that diverged."""
    if "diverged" in recipe:
        raise AuditError(
            f"training diverged: {recipe['diverged']}. The last good weights, after step {recipe['steps']}, are in "
            f"{out}; lower --learning-rate, and give a new --out"
        )
    return recipe
