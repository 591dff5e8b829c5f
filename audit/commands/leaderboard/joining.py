"""Which runs share a leaderboard table, and which method, seed and step each of their checkpoints stands for."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import isfinite
from pathlib import Path
from typing import Any

from audit.analysis import ORIGINAL
from audit.analysis.marks import answer_ids
from audit.config import CheckpointLabel
from audit.errors import require
from audit.pipeline.stored import load_run
from audit.progress import warn
from audit.runtime.directory import StoredRun
from audit.storage import digest
from generators.text import content_words

Json = Mapping[str, Any]
_WORD = re.compile(r"[\w+-]{1,40}")
_VARIANT = {
    "learning_rate": "lr",
    "batch_size": "batch",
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
    "lora_rank",
    "until_forgotten",
    "check_every",
    "most_epochs",
    "seed",
    "steps",
    "forgetting",
)
_CHOICES = {"answers": ("fact", "own", "key"), "dtype": ("float32", "bfloat16"), "loss": ("restore",)}

_MEASURES = {"choices": "multiple choice", "metrics": "metrics' input", "recovery": "recovery setting"}


@dataclass(frozen=True)
class Lineage:
    """`settings` tell one method's variants apart in words. `origin` does so too, and is never shown.

    `stop` is where the training was told to end. One seed may have several, as points on its curve.
    """

    method: str
    seed: int | None = None
    step: int | None = None
    settings: Json = field(default_factory=dict)
    origin: str = ""
    stop: str = ""


def public_recipe(recipe: object) -> dict[str, Any]:
    """The method and its numbers. Any other text in a recipe.json may be a path or a target."""
    if not isinstance(recipe, dict):
        return {}
    method, parameters = recipe.get("method"), recipe.get("parameters")
    named = parameters.items() if isinstance(parameters, dict) else ()
    kept = {
        "method": method if isinstance(method, str) and _WORD.fullmatch(method) else None,
        **{name: recipe.get(name) for name in _NUMBERS if _is_number(recipe.get(name))},
        **{name: recipe[name] for name, choices in _CHOICES.items() if recipe.get(name) in choices},
        "parameters": {name: value for name, value in named if _WORD.fullmatch(name) and _is_number(value)} or None,
        "diverged": "diverged" in recipe or None,
    }
    return {name: value for name, value in kept.items() if value is not None}


def names_of(name: str, model: Json) -> tuple[str, ...]:
    """What a label may call it: a step of a Trainer's folder also answers to the folder's name."""
    step = re.search(r"checkpoint-([0-9]+)[/\\]?$", str(model["source"]))
    return (name, name.removesuffix(f"-{step[1]}")) if step and name.endswith(f"-{step[1]}") else (name,)


def lineage_of(name: str, model: Json, label: CheckpointLabel | None) -> Lineage:
    """From the label, else from the recipe, else from the name. `model` is its entry in run.json."""
    recipe, (_, *folder) = public_recipe(model["recipe"]), names_of(name, model)
    seed, steps = (value if isinstance(value := recipe.get(key), int) else None for key in ("seed", "steps"))
    step = int(name.rpartition("-")[2]) if folder else steps
    if label:  # Nothing says that two checkpoints with one label come from one training, unless their steps are given.
        own_step = step if folder else None
        return Lineage(
            label.method, seed if label.seed is None else label.seed, own_step if label.step is None else label.step
        )
    if "method" not in recipe:
        return Lineage(folder[0] if folder else name, seed, step)
    settings = {word: recipe[key] for key, word in _VARIANT.items() if key in recipe} | recipe.get("parameters", {})
    repaired = public_recipe(model["recipe"].get("repairs"))
    settings |= {"of": repaired["method"]} if "method" in repaired else {}
    origin = digest(model["recipe"].get("from"), model["recipe"].get("data"))
    stop = f"until {level:g}" if (level := recipe.get("until_forgotten")) else f"{recipe.get('most_epochs')} epochs"
    return Lineage(recipe["method"], seed, step, settings, origin, stop)


def told_apart(lineages: Mapping[str, Lineage]) -> dict[str, Lineage]:
    """Only the same recipe with another seed or step is one method. Anything else gets a name of its own."""
    named = {}
    for name, own in lineages.items():
        kin = [other for other in lineages.values() if other.method == own.method]
        words = [f"{key} {_shown(value)}" for key, value in own.settings.items() if _varies(kin, key)]
        alike = [other for other in kin if other.origin and other.settings == own.settings]
        origins = list(dict.fromkeys(other.origin for other in alike))
        words += [f"inputs {origins.index(own.origin) + 1}"] if own.origin and len(origins) > 1 else []
        words += [own.stop] if _seeds_stop_apart([other for other in alike if other.origin == own.origin]) else []
        named[name] = replace(own, method=f"{own.method} ({', '.join(words)})" if words else own.method)
    unclear = set(_without_order(named.values()))
    return {
        name: replace(own, method=name if name.startswith(own.method) else f"{own.method} ({name})")
        if (own.method, own.seed) in unclear
        else own
        for name, own in named.items()
    }


def _without_order(lineages: Iterable[Lineage]) -> Iterable[tuple[str, int | None]]:
    """Trainings with several checkpoints that their steps do not put in order."""
    steps: dict[tuple[str, int | None], Counter[int | None]] = {}
    for own in lineages:
        steps.setdefault((own.method, own.seed), Counter())[own.step] += 1
    return (key for key, own in steps.items() if own.total() > 1 and (None in own or own.total() > len(own)))


def _seeds_stop_apart(alike: Sequence[Lineage]) -> bool:
    return len({frozenset(other.stop for other in alike if other.seed == own.seed) for own in alike}) > 1


def _varies(kin: Sequence[Lineage], key: str) -> bool:
    return len({other.settings.get(key) for other in kin if other.origin}) > 1


def _shown(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:.12g}"


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and isfinite(value)


@dataclass(frozen=True)
class Run:
    path: Path
    stored: StoredRun

    @cached_property
    def conditions(self) -> dict[str, object]:
        """What must be equal for figures to be compared. A measure that a run did not take is not here.

        The suite is read from the rows, because its file holds distances, whose last digits differ between machines.
        """
        run, rows = self.stored.run, self.stored.rows
        probes = rows.loc[rows["model"] == ORIGINAL, ["probe_id", "group", "cluster", "key_source", "trained"]]
        choices = self.stored.tables.get("choices")
        tested = [] if choices is None else sorted(set(choices.loc[choices["role"] == "forget_test", "question"]))
        reference = run["models"].get(run["reference"] or "")
        return {
            **run["comparison"],
            "judge": run["comparison"]["judge"] + self._overruled,
            "suite": digest(sorted(probes.to_numpy().tolist()), tested),
            "precision": run["hardware"]["dtype"],
            "required forgetting": self.stored.summary["min_forgetting"],
            **{_MEASURES[name]: key for name, key in run["additions"].items() if name in _MEASURES},
            **({"reference": reference["fingerprint"]} if reference else {}),
        }

    @property
    def _overruled(self) -> str:
        rows = self.stored.rows
        changed = sorted(set(answer_ids(rows[rows["overruled"]]))) if "overruled" in rows else []
        return f", with {len(changed)} verdicts overruled by marks ({digest(changed)[:4]})" if changed else ""

    @cached_property
    def target_words(self) -> list[str]:
        """The longest first. Two letters would be found inside any name."""
        found = content_words(self.stored.run["suite"].get("target") or "")
        return sorted((word for word in found if len(word) > 2 or not word.isascii()), key=lambda own: (-len(own), own))

    def labelled(self, name: str, labels: Sequence[CheckpointLabel]) -> list[CheckpointLabel]:
        """Those that name this checkpoint, with the one that holds last."""
        names = names_of(name, self.stored.run["models"][name])
        places = [(Path(label.name), label) for label in labels]
        fitting = [
            (len(place.parts) > 1, place.name == name, at, label)
            for at, (place, label) in enumerate(places)
            if place.name in names and (len(place.parts) == 1 or place.parent.resolve() == self.path.resolve())
        ]
        return [label for *_, label in sorted(fitting)]


@dataclass
class Table:
    """Comparable runs. `names[at]` maps the checkpoints that run `at` brings to their names in the table."""

    runs: list[Run] = field(default_factory=list)
    names: list[dict[str, str]] = field(default_factory=list)
    entries: list[dict[str, object]] = field(default_factory=list)

    @property
    def conditions(self) -> dict[str, object]:
        return {name: value for run in self.runs for name, value in run.conditions.items()}


def joined(paths: Sequence[Path], labels: Sequence[CheckpointLabel], *, masked: bool) -> list[Table]:
    """`masked` takes the target's words out of the names."""
    runs = [Run(path, load_run(path)) for path in paths]
    used = {label for run in runs for name in run.stored.summary["models"] for label in run.labelled(name, labels)}
    for label in labels:
        require(label in used, f"--label {label.name}: these runs have no such checkpoint")
    tables: list[Table] = []
    for run in runs:
        if not (table := next((own for own in tables if not differences(own.conditions, run.conditions)), None)):
            tables.append(table := Table())
        table.runs.append(run)
    for table in tables:
        _list_checkpoints(table, labels, masked=masked)
    return tables


def differences(first: Mapping[str, object], second: Mapping[str, object]) -> list[str]:
    found = [name for name, value in first.items() if second.get(name, value) != value]
    explained = {"precision", "required forgetting", "judge", "prompt"} & set(found)  # "sampling" covers these too.
    return [name for name in found if not (name == "sampling" and explained)]


def _distinct(runs: Sequence[Run]) -> Iterator[tuple[int, Run, str]]:
    """Each set of weights once. A failure is left out if its name was audited another time."""
    listed = [(at, run, name) for at, run in enumerate(runs) for name in run.stored.summary["models"]]
    names: dict[str, str] = {}
    for at, run, name in sorted(listed, key=lambda own: own[2] in own[1].stored.run["failures"]):
        weights = run.stored.run["models"][name]["fingerprint"]
        if names.get(weights, name) != name:
            warn(f"{name} has the same weights as {names[weights]}, and is listed as that.")
        if weights not in names and not (name in run.stored.run["failures"] and name in names.values()):
            names[weights] = name
            yield at, run, name


def _without(words: Iterable[str], name: str) -> str:
    """The `words` have no accents."""
    masked = plain = "".join(sign for sign in unicodedata.normalize("NFKD", name) if not unicodedata.combining(sign))
    for word in words:
        masked = re.sub(re.escape(word), "_", masked, flags=re.IGNORECASE)
    return name if masked == plain else unicodedata.normalize("NFC", masked)


def _recipe_without(words: Sequence[str], recipe: object) -> object:
    """Its method, its parameters' names and those of what it repairs are the only free text that a site takes."""
    if not isinstance(recipe, dict):
        return recipe
    masked = recipe | {"repairs": _recipe_without(words, recipe.get("repairs"))}
    if isinstance(method := recipe.get("method"), str):
        masked["method"] = _without(words, method)
    if isinstance(parameters := recipe.get("parameters"), dict):
        masked["parameters"] = {_without(words, name): value for name, value in parameters.items()}
    return masked


def _list_checkpoints(table: Table, labels: Sequence[CheckpointLabel], *, masked: bool) -> None:
    """Of two audits of one checkpoint the fuller is kept. Different weights under one name are told apart."""
    table.runs.sort(key=lambda run: (-len(run.stored.tables), not run.stored.run["settings"]["confirm"]))
    table.names = [{} for _ in table.runs]
    lineages: dict[str, Lineage] = {}
    for at, run, name in _distinct(table.runs):
        record, model = run.stored.run, run.stored.run["models"][name]
        hidden = run.target_words if masked and name != record["reference"] else ()
        if (shown := _without(hidden, name)) != name:
            warn(f"The name {name} gives the target away, so it is published as {shown}.")
        table.names[at][name] = shown = f"{shown}-{model['fingerprint'][:6]}" if shown in lineages else shown
        given = run.labelled(name, labels) or run.labelled(name, [CheckpointLabel.of(own) for own in record["labels"]])
        recipe = _recipe_without(hidden, model["recipe"])
        lineage = lineage_of(name, {**model, "recipe": recipe}, given[-1] if given else None)
        lineages[shown] = replace(lineage, method=_without(hidden, lineage.method))
        table.entries.append(
            {
                "name": shown,
                "run": at + 1,
                "failed": name in record["failures"],
                "confirmed": bool(record["settings"]["confirm"]),
                "reference": name == record["reference"],
                "recipe": public_recipe(recipe),
                **({"too_far": why} if (why := record["suite"].get("too_far")) else {}),
            }
        )
    for entry, own in zip(table.entries, told_apart(lineages).values(), strict=True):
        entry |= {"method": own.method, "seed": own.seed, "step": own.step}
    table.entries.sort(key=lambda entry: (entry["method"], entry["seed"] or 0, entry["step"] or 0))
