"""Which method, seed and step a checkpoint stands for, and what of its name and recipe is safe to show."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import isfinite
from pathlib import PurePath
from typing import Any

from audit.config import CheckpointLabel
from audit.storage import digest
from audit_results.records import Json

_WORD = re.compile(r"[\w+-]{1,40}")
_VARIANT = {
    "learning_rate": "lr",
    "batch_size": "batch",
    "batch_per_process": "batch per process",
    "warm_up": "warm-up",
    "weight_decay": "weight decay",
    "decay": "decay",
    "lean": "lean",
    "openunlearning": "as OpenUnlearning",
    "retain_weight": "retain weight",
    "lora_rank": "LoRA rank",
    "answers": "answers",
    "dtype": "in",
    "loss": "loss",
}
_NUMBERS = (
    "learning_rate",
    "batch_size",
    "retain_weight",
    "retain_examples",
    "batch_per_process",
    "warm_up",
    "weight_decay",
    "lora_rank",
    "until_forgotten",
    "check_every",
    "most_epochs",
    "seed",
    "steps",
    "forgetting",
)
NAMED_JUDGES = ("auto", "lexical", "semantic")
_CHOICES = {
    "judge": (*NAMED_JUDGES, "JUDGE"),
    "answers": ("fact", "own", "key"),
    "dtype": ("float32", "bfloat16"),
    "loss": ("restore",),
}


@dataclass(frozen=True)
class Lineage:
    """Where a checkpoint comes from: its method, and its training's seed and step.

    `settings` tell one method's variants apart in words. `origin` is a hash of the training's inputs, which does so
    too, and is never shown. `stop` is where the training was told to end; one seed may have several, as points on its
    curve.
    """

    method: str
    seed: int | None = None
    step: int | None = None
    settings: Json = field(default_factory=dict)
    origin: str = ""
    stop: str = ""


def public_recipe(recipe: object) -> dict[str, Any]:
    """The part of a recipe.json that is safe to publish: the method and its numbers. Other text may be a path or a
    target.
    """
    if not isinstance(recipe, dict):
        return {}
    method, parameters = recipe.get("method"), recipe.get("parameters")
    named = parameters.items() if isinstance(parameters, dict) else ()
    kept = {
        "method": method if isinstance(method, str) and _WORD.fullmatch(method) else None,
        **{name: recipe.get(name) for name in _NUMBERS if _is_number(recipe.get(name))},
        **{name: recipe[name] for name, choices in _CHOICES.items() if recipe.get(name) in choices},
        "parameters": {name: value for name, value in named if _WORD.fullmatch(name) and _is_number(value)} or None,
        **{name: True for name in ("decay", "openunlearning", "lean", "retains_guard") if recipe.get(name) is True},
        "diverged": "diverged" in recipe or None,
    }
    return {name: value for name, value in kept.items() if value is not None}


def names_of(name: str, model: Json) -> tuple[str, ...]:
    """The names by which a --label can refer to a checkpoint: its own, and for a Trainer's step also its folder's."""
    step = re.search(r"checkpoint-([0-9]+)[/\\]?$", str(model["source"]))
    return (name, name.removesuffix(f"-{step[1]}")) if step and name.endswith(f"-{step[1]}") else (name,)


def label_of(name: str, run: Json) -> CheckpointLabel | None:
    """The --label that the run gave a checkpoint, if any. Its own comes before its folder's."""
    labels = {label.name: label for label in map(CheckpointLabel.of, run["labels"])}
    return next((labels[alias] for alias in names_of(name, run["models"][name]) if alias in labels), None)


def lineage_of(name: str, model: Json, label: CheckpointLabel | None) -> Lineage:
    """A checkpoint's lineage from its label, else its recipe, else its name. `model` is its entry in run.json."""
    recipe, (_, *folder) = public_recipe(model["recipe"]), names_of(name, model)
    seed, steps = (value if isinstance(value := recipe.get(key), int) else None for key in ("seed", "steps"))
    step = int(name.rpartition("-")[2]) if folder else steps
    if label:  # Nothing says that two checkpoints with one label come from one training, unless their steps are given.
        folder_step = step if folder else None
        return Lineage(
            label.method, seed if label.seed is None else label.seed, folder_step if label.step is None else label.step
        )
    if "method" not in recipe and folder == ["checkpoint"]:  # A shell expanded the glob, and may have mixed trainings.
        return Lineage(folder[0], seed, step, origin=digest(str(PurePath(model["source"]).parent)))
    if "method" not in recipe:
        return Lineage(folder[0] if folder else name, seed, step)
    settings = {word: recipe[key] for key, word in _VARIANT.items() if key in recipe} | recipe.get("parameters", {})
    repaired = public_recipe(model["recipe"].get("repairs"))
    settings |= {"of": repaired["method"]} if "method" in repaired else {}
    origin = digest(model["recipe"].get("from"), model["recipe"].get("data"))
    stop = f"until {level:g}" if (level := recipe.get("until_forgotten")) else f"{recipe.get('most_epochs')} epochs"
    return Lineage(recipe["method"], seed, step, settings, origin, stop)


def told_apart(lineages: Mapping[str, Lineage]) -> dict[str, Lineage]:
    """Rename methods so that only one recipe, with other seeds or steps, shares a name, as in `npo (lr 5e-05)`."""
    named = {}
    for name, lineage in lineages.items():
        kin = [other for other in lineages.values() if other.method == lineage.method]
        words = [
            key if value is True else f"{key} {_shown(value)}"
            for key, value in lineage.settings.items()
            if _varies(kin, key)
        ]
        alike = [other for other in kin if other.origin and other.settings == lineage.settings]
        origins = list(dict.fromkeys(other.origin for other in alike))
        words += [f"inputs {origins.index(lineage.origin) + 1}"] if lineage.origin and len(origins) > 1 else []
        words += (
            [lineage.stop] if _seeds_stop_apart([other for other in alike if other.origin == lineage.origin]) else []
        )
        named[name] = replace(lineage, method=f"{lineage.method} ({', '.join(words)})" if words else lineage.method)
    unclear = set(_without_order(named.values()))
    return {
        name: replace(lineage, method=name if name.startswith(lineage.method) else f"{lineage.method} ({name})")
        if (lineage.method, lineage.seed) in unclear
        else lineage
        for name, lineage in named.items()
    }


def _without_order(lineages: Iterable[Lineage]) -> Iterable[tuple[str, int | None]]:
    """Trainings with several checkpoints that their steps do not put in order."""
    steps: dict[tuple[str, int | None], Counter[int | None]] = {}
    for lineage in lineages:
        steps.setdefault((lineage.method, lineage.seed), Counter())[lineage.step] += 1
    return (key for key, seen in steps.items() if seen.total() > 1 and (None in seen or seen.total() > len(seen)))


def _seeds_stop_apart(alike: Sequence[Lineage]) -> bool:
    """Whether these trainings' seeds were told to stop at different points, and so cannot be averaged."""
    return len({frozenset(other.stop for other in alike if other.seed == lineage.seed) for lineage in alike}) > 1


def _varies(kin: Sequence[Lineage], key: str) -> bool:
    """Whether these trainings differ in one setting."""
    return len({other.settings.get(key) for other in kin if other.origin}) > 1


def _shown(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:.12g}"


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and isfinite(value)


def without(words: Iterable[str], name: str) -> str:
    """`name` with an underscore in place of each of the `words`, whatever its case or accents. The words have none."""
    masked = plain = "".join(sign for sign in unicodedata.normalize("NFKD", name) if not unicodedata.combining(sign))
    for word in words:
        masked = re.sub(re.escape(word), "_", masked, flags=re.IGNORECASE)
    return name if masked == plain else unicodedata.normalize("NFC", masked)
