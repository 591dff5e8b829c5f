"""Which runs share a leaderboard table, and under which names their checkpoints stand in it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from audit.analysis import ORIGINAL
from audit.analysis.lineage import (
    Lineage,
    label_of,
    lineage_of,
    names_of,
    public_recipe,
    told_apart,
)
from audit.analysis.marks import answer_ids
from audit.analysis.outcomes import weights_of
from audit.commands.leaderboard.public_rows import is_shareable
from audit.config import CheckpointLabel
from audit.errors import BadInputError, require
from audit.pipeline.privacy import Secrets
from audit.pipeline.stored import load_run
from audit.progress import warn
from audit.runtime.directory import RunDirectory, StoredRun
from audit.runtime.suite_file import read_suite
from audit.storage import digest

_MEASURES = {"choices": "multiple choice", "metrics": "metrics' input", "recovery": "recovery setting"}


@dataclass(frozen=True)
class Run:
    """A run, and the `secrets` that its site must keep."""

    path: Path
    stored: StoredRun
    secrets: Secrets

    @cached_property
    def probes(self) -> pd.DataFrame:
        return self.stored.rows[self.stored.rows["model"] == ORIGINAL].sort_values("probe_id")

    @cached_property
    def public(self) -> pd.DataFrame:
        """The neighbours and built-in controls that may be published."""
        shareable = self.probes[is_shareable(self.probes)]
        return shareable[~self.secrets.among(shareable)]

    @cached_property
    def conditions(self) -> dict[str, object]:
        """What must be equal for figures to be compared. A measure that a run did not take is not here.

        The suite is read from the rows, because its file holds distances, whose last digits differ between machines.
        """
        run, rows = self.stored.run, self.stored.rows
        probes = rows.loc[rows["model"] == ORIGINAL, ["probe_id", "group", "cluster", "key_source", "trained"]]
        reference = run["models"].get(run["reference"] or "")
        return {
            **run["comparison"],
            "judge": run["comparison"]["judge"] + self._overruled,
            "suite": digest(sorted(probes.to_numpy().tolist()), self.choices("forget_test", "question"), *self.weights),
            "precision": run["hardware"]["dtype"],
            "required forgetting": self.stored.summary["min_forgetting"],
            **{_MEASURES[name]: key for name, key in run["additions"].items() if name in _MEASURES},
            **({"reference": reference["fingerprint"]} if reference else {}),
        }

    @cached_property
    def weights(self) -> list[list[object]]:
        """The id and the weight of each neighbour that stands for more than itself."""
        rows = self.stored.rows.assign(weight=weights_of(self.stored.rows))
        heavy = rows[(rows["model"] == ORIGINAL) & (rows["group"] == "neighbour") & (rows["weight"] > 1)]
        return sorted(heavy[["probe_id", "weight"]].to_numpy().tolist())

    def choices(self, role: str, column: str) -> list[str]:
        """The distinct values in a column of its multiple-choice questions."""
        table = self.stored.tables.get("choices")
        return [] if table is None else sorted(set(table.loc[table["role"] == role, column]))

    @cached_property
    def forget_fingerprint(self) -> str | None:
        with suppress(BadInputError):
            lines = read_suite(RunDirectory(self.path).suite_file)
            return next((str(line.checked_against["forget_set"]) for line in lines if line.checked_against), None)
        return None

    @property
    def _overruled(self) -> str:
        rows = self.stored.rows
        changed = sorted(set(answer_ids(rows[rows["overruled"]]))) if "overruled" in rows else []
        return f", with {len(changed)} verdicts overruled by marks ({digest(changed)[:4]})" if changed else ""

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
    entries: list[dict[str, Any]] = field(default_factory=list)

    @property
    def conditions(self) -> dict[str, object]:
        return {name: value for run in self.runs for name, value in run.conditions.items()}

    def follow(self, entries: Sequence[Mapping[str, Any]], runs: int) -> None:
        """Makes it fit beside the `entries` of a published table of so many `runs`.

        A method never becomes another seed of a published one, since nothing shows that it was trained alike.
        """
        weights = {own["weights"]: own["name"] for own in entries}
        names, methods = ({own[part] for own in entries} for part in ("name", "method"))
        renamed, kept = {}, []
        for own in self.entries:
            if own["weights"] in weights:
                warn(f"{own['name']} has the same weights as {weights[own['weights']]}, which is listed already.")
            elif not own["reference"]:
                renamed[own["name"]] = name = own["name"] + f"-{own['weights'][:6]}" * (own["name"] in names)
                method = own["method"] + f" (run {runs + 1})" * (own["method"] in methods)
                kept.append(own | {"name": name, "method": method, "run": runs + own["run"], "joined": True})
        self.entries = kept
        self.names = [{name: renamed[shown] for name, shown in own.items() if shown in renamed} for own in self.names]


def joined(paths: Sequence[Path], labels: Sequence[CheckpointLabel], *, include_text: bool) -> list[Table]:
    """`include_text` is the owner's word that the forget set is no secret."""
    stored = zip(paths, map(load_run, paths), strict=True)
    runs = [Run(path, run, Secrets() if include_text else Secrets.of_run(path, run)) for path, run in stored]
    used = {label for run in runs for name in run.stored.summary["models"] for label in run.labelled(name, labels)}
    for label in labels:
        require(label in used, f"--label {label.name}: these runs have no such checkpoint")
    tables: list[Table] = []
    for run in runs:
        if not (table := next((own for own in tables if not differences(own.conditions, run.conditions)), None)):
            tables.append(table := Table())
        table.runs.append(run)
    for table in tables:
        _list_checkpoints(table, labels)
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


def _recipe_without(secrets: Secrets, recipe: object) -> object:
    """Its method, its parameters' names and those of what it repairs are the only free text that a site takes."""
    if not isinstance(recipe, dict):
        return recipe
    masked = recipe | {"repairs": _recipe_without(secrets, recipe.get("repairs"))}
    if isinstance(method := recipe.get("method"), str):
        masked["method"] = secrets.masked(method)
    if isinstance(parameters := recipe.get("parameters"), dict):
        masked["parameters"] = {secrets.masked(name): value for name, value in parameters.items()}
    return masked


def _list_checkpoints(table: Table, labels: Sequence[CheckpointLabel]) -> None:
    """Of two audits of one checkpoint the fuller is kept. Different weights under one name are told apart."""
    table.runs.sort(key=lambda run: (-len(run.stored.tables), not run.stored.run["settings"]["confirm"]))
    table.names = [{} for _ in table.runs]
    lineages: dict[str, Lineage] = {}
    methods: dict[str, str] = {}
    for at, run, name in _distinct(table.runs):
        record, model = run.stored.run, run.stored.run["models"][name]
        if (shown := name if name == record["reference"] else run.secrets.masked(name)) != name:
            warn(f"The name {name} gives the forget set away, so it is published as {shown}.")
        table.names[at][name] = shown = f"{shown}-{model['fingerprint'][:6]}" if shown in lineages else shown
        given = run.labelled(name, labels)
        recipe, label = _recipe_without(run.secrets, model["recipe"]), given[-1] if given else label_of(name, record)
        lineage, method = lineage_of(name, {**model, "recipe": recipe}, label), lineage_of(name, model, label).method
        masked = run.secrets.masked(method)
        if masked in methods.values():  # Two methods must not become one method's seeds.
            masked += f" {len(methods) + 1}"
        lineages[shown] = replace(lineage, method=methods.setdefault(method, masked))
        table.entries.append(
            {
                "name": shown,
                "run": at + 1,
                "failed": name in record["failures"],
                "confirmed": bool(record["settings"]["confirm"]),
                "reference": name == record["reference"],
                "recipe": public_recipe(recipe),
                "weights": model["fingerprint"],
                **{key: why for key in ("too_far", "no_verdict") if (why := record["suite"].get(key))},
            }
        )
    for entry, own in zip(table.entries, told_apart(lineages).values(), strict=True):
        entry |= {"method": own.method, "seed": own.seed, "step": own.step}
    table.entries.sort(key=lambda entry: (entry["method"], entry["seed"] or 0, entry["step"] or 0))
