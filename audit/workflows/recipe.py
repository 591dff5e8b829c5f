"""recipe.json: how a checkpoint was trained. It is also how a command knows its own finished work."""

import json
from pathlib import Path
from typing import Any

from audit.backends.checkpoint import RECIPE_FILE
from audit.errors import AuditError, require
from audit.progress import note
from audit.runtime.executor import Executor
from audit.settings import UnlearnSettings
from audit.storage import digest, write_json
from audit.workflows.training import Training, schedule_of
from unlearn_methods import Method

Recipe = dict[str, Any]


def new_recipe(executor: Executor, settings: UnlearnSettings, method: Method, weights: str, *inputs: object) -> Recipe:
    """Its `key` covers all that the result depends on."""
    schedule, chosen = schedule_of(settings, method), ("answers", "until_forgotten", "check_every", "seed")
    recipe = {
        "method": settings.method,
        **{name: getattr(schedule, name) for name in ("learning_rate", "batch_size", "retain_weight")},
        **{name: getattr(settings, name) for name in chosen},
        "most_epochs": settings.most_epochs,
        "dtype": executor.model_pool.placement.precision,
        "from": weights,
    }
    optional = {"lora_rank": settings.tuning.rank, "parameters": dict(settings.parameters)}
    recipe |= {name: value for name, value in optional.items() if value}
    data = settings.asking.record(), *inputs
    return {**recipe, "data": digest(*data), "key": digest(recipe, *data)}


def finished_recipe(out: Path, recipe: Recipe) -> Recipe | None:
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


def deliver(executor: Executor, training: Training, recipe: Recipe) -> Recipe:
    """Trains, and moves the checkpoint into place whole."""
    recipe, made, out = recipe | executor.together(training), training.folder / "model", training.settings.out
    write_json(made / RECIPE_FILE, recipe)
    try:
        (out / ".DS_Store").unlink(missing_ok=True)
        made.replace(out.resolve())
    except OSError as error:
        raise AuditError(f"cannot move {made} to {out}: {error.strerror}") from error
    return recipe


def unless_diverged(recipe: Recipe, out: Path) -> Recipe:
    if "diverged" in recipe:
        raise AuditError(
            f"training diverged: {recipe['diverged']}. The last good weights, after step {recipe['steps']}, are in "
            f"{out}; lower --learning-rate, and give a new --out"
        )
    return recipe
