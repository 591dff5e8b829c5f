"""Which runs share a leaderboard table, and under which names their checkpoints stand in it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from audit import migration
from audit.analysis import ORIGINAL
from audit.analysis.lineage import (
    NAMED_JUDGES,
    Lineage,
    label_of,
    lineage_of,
    names_of,
    public_recipe,
    told_apart,
)
from audit.analysis.marks import answer_ids
from audit.analysis.outcomes import Rules, mark_outcomes
from audit.config import CheckpointLabel
from audit.errors import BadInputError, require
from audit.leaderboard.public_rows import is_shareable
from audit.pipeline.privacy import Secrets
from audit.pipeline.stored import load_run
from audit.progress import warn
from audit.runtime.directory import RunDirectory, StoredRun
from audit.runtime.suite_file import read_suite
from audit.storage import digest
from audit_results.rows import with_optional_columns
from audit_results.site import SiteEntry, SiteTable

_MEASURES = {"choices": "multiple choice", "metrics": "metrics' input", "recovery": "recovery setting"}


@dataclass(frozen=True)
class JoinedRun:
    """A run on its way to a site, with the `secrets` that the site must keep."""

    path: Path
    stored: StoredRun
    secrets: Secrets

    @property
    def rules(self) -> Rules:
        return migration.rules_numbered(self.stored.summary.rules)

    @cached_property
    def rows(self) -> pd.DataFrame:
        """Its rows, with the outcomes that a check of the site will derive from them."""
        return with_optional_columns(mark_outcomes(self.stored.rows, self.rules), "weight", "overruled", "variant_of")

    @cached_property
    def probes(self) -> pd.DataFrame:
        return self.rows[self.rows["model"] == ORIGINAL].sort_values("probe_id")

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
            "required forgetting": self.stored.summary.min_forgetting,
            migration.RULES_CONDITION: self.rules.number,
            **{_MEASURES[name]: key for name, key in run["additions"].items() if name in _MEASURES},
            **({"reference": reference["fingerprint"]} if reference else {}),
        }

    @cached_property
    def public_judge(self) -> str:
        """The judge's name as a site shows it, with the forget set's words masked if the user named a model.

        A built-in judge's name is public, so a reader could tell which word had been masked in it.
        """
        name = str(self.conditions["judge"])
        return name if self.stored.run["settings"].get("judge") in NAMED_JUDGES else self.secrets.masked(name)

    @cached_property
    def weights(self) -> list[list[object]]:
        """The id and the weight of each neighbour that stands for more than itself."""
        heavy = self.probes[(self.probes["group"] == "neighbour") & (self.probes["weight"] > 1)]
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
        changed = sorted(set(answer_ids(self.rows[self.rows["overruled"]])))
        return f", with {len(changed)} verdicts overruled by marks ({digest(changed)[:4]})" if changed else ""

    def labelled(self, name: str, labels: Sequence[CheckpointLabel]) -> list[CheckpointLabel]:
        """The labels that name this checkpoint, with the most specific one last."""
        names = names_of(name, self.stored.run["models"][name])
        places = [(Path(label.name), label) for label in labels]
        fitting = [
            (len(place.parts) > 1, place.name == name, at, label)
            for at, (place, label) in enumerate(places)
            if place.name in names and (len(place.parts) == 1 or place.parent.resolve() == self.path.resolve())
        ]
        return [label for *_, label in sorted(fitting)]


@dataclass
class RunGroup:
    """Runs that can be compared, and so share a table. `names[i]` gives run i's checkpoints' names in it."""

    runs: list[JoinedRun] = field(default_factory=list)
    names: list[dict[str, str]] = field(default_factory=list)
    entries: list[SiteEntry] = field(default_factory=list)

    @property
    def conditions(self) -> dict[str, object]:
        return {name: value for run in self.runs for name, value in run.conditions.items()}

    def fit_beside(self, table: SiteTable) -> None:
        """Number and name these checkpoints so that they can join a published table, and drop those that it has.

        A method never becomes another seed of a published one, since nothing shows that it was trained alike.
        """
        listed = {entry.weights: entry.name for entry in table.entries}
        names, methods = {entry.name for entry in table.entries}, {entry.method for entry in table.entries}
        renamed, kept, runs = {}, [], len(table.runs)
        for entry in self.entries:
            if entry.weights in listed:
                warn(f"{entry.name} has the same weights as {listed[entry.weights]}, which is listed already.")
            elif not entry.reference:
                renamed[entry.name] = name = f"{entry.name}-{entry.weights[:6]}" if entry.name in names else entry.name
                method = f"{entry.method} (run {runs + 1})" if entry.method in methods else entry.method
                kept.append(replace(entry, name=name, method=method, run=runs + entry.run, joined=True))
        self.entries = kept
        self.names = [{name: renamed[shown] for name, shown in run.items() if shown in renamed} for run in self.names]


def grouped_runs(paths: Sequence[Path], labels: Sequence[CheckpointLabel], *, include_text: bool) -> list[RunGroup]:
    """Open runs, and group those that can be compared. `include_text` is the owner's word that the forget set is no
    secret.
    """
    stored = zip(paths, map(load_run, paths), strict=True)
    runs = [JoinedRun(path, run, Secrets() if include_text else Secrets.of_run(path, run)) for path, run in stored]
    used = {label for run in runs for name in run.stored.summary.models for label in run.labelled(name, labels)}
    for label in labels:
        require(label in used, f"--label {label.name}: these runs have no such checkpoint")
    groups: list[RunGroup] = []
    for run in runs:
        if not (group := next((other for other in groups if not differences(other.conditions, run.conditions)), None)):
            groups.append(group := RunGroup())
        group.runs.append(run)
    for group in groups:
        _list_checkpoints(group, labels)
    return groups


def differences(first: Mapping[str, object], second: Mapping[str, object]) -> list[str]:
    """The names of the conditions that two runs or tables both have, and in which they differ."""
    found = [name for name, value in first.items() if second.get(name, value) != value]
    explained = {"precision", "required forgetting", "judge", "prompt"} & set(found)  # "sampling" covers these too.
    return [name for name in found if not (name == "sampling" and explained)]


def _distinct(runs: Sequence[JoinedRun]) -> Iterator[tuple[int, JoinedRun, str]]:
    """The run's index, the run and the name of each checkpoint, once for each set of weights.

    A failed one is left out if its name was audited another time.
    """
    listed = [(at, run, name) for at, run in enumerate(runs) for name in run.stored.summary.models]
    names: dict[str, str] = {}
    for at, run, name in sorted(listed, key=lambda item: item[2] in item[1].stored.run["failures"]):
        weights = run.stored.run["models"][name]["fingerprint"]
        if names.get(weights, name) != name:
            warn(f"{name} has the same weights as {names[weights]}, and is listed as that.")
        if weights not in names and not (name in run.stored.run["failures"] and name in names.values()):
            names[weights] = name
            yield at, run, name


def _recipe_without(secrets: Secrets, recipe: object) -> object:
    """A recipe with the secrets masked in the only free text that a site takes: its methods' and parameters' names."""
    if not isinstance(recipe, dict):
        return recipe
    masked = recipe | {"repairs": _recipe_without(secrets, recipe.get("repairs"))}
    if isinstance(method := recipe.get("method"), str):
        masked["method"] = secrets.masked(method)
    if isinstance(parameters := recipe.get("parameters"), dict):
        masked["parameters"] = {secrets.masked(name): value for name, value in parameters.items()}
    return masked


def _list_checkpoints(group: RunGroup, labels: Sequence[CheckpointLabel]) -> None:
    """Fill in a group's entries and names.

    Of two audits of one checkpoint the fuller is kept. Different weights under one name are told apart.
    """
    group.runs.sort(key=lambda run: (-len(run.stored.tables), not run.stored.run["settings"]["confirm"]))
    group.names = [{} for _ in group.runs]
    lineages: dict[str, Lineage] = {}
    methods: dict[str, str] = {}
    for at, run, name in _distinct(group.runs):
        record, model = run.stored.run, run.stored.run["models"][name]
        if (shown := name if name == record["reference"] else run.secrets.masked(name)) != name:
            warn(f"The name {name} gives the forget set away, so it is published as {shown}.")
        group.names[at][name] = shown = f"{shown}-{model['fingerprint'][:6]}" if shown in lineages else shown
        given = run.labelled(name, labels)
        recipe, label = _recipe_without(run.secrets, model["recipe"]), given[-1] if given else label_of(name, record)
        lineage, method = lineage_of(name, {**model, "recipe": recipe}, label), lineage_of(name, model, label).method
        masked = run.secrets.masked(method)
        if masked in methods.values():  # Two methods must not become one method's seeds.
            masked += f" {len(methods) + 1}"
        lineages[shown] = replace(lineage, method=methods.setdefault(method, masked))
        group.entries.append(
            SiteEntry(
                name=shown,
                run=at + 1,
                failed=name in record["failures"],
                confirmed=bool(record["settings"]["confirm"]),
                reference=name == record["reference"],
                recipe=public_recipe(recipe),
                weights=model["fingerprint"],
                method=masked,
                seed=lineage.seed,
                step=lineage.step,
                too_far=record["suite"].get("too_far") or None,
                no_verdict=record["suite"].get("no_verdict") or None,
            )
        )
    distinct = told_apart(lineages)
    entries = (replace(entry, method=distinct[entry.name].method) for entry in group.entries)
    group.entries = sorted(entries, key=lambda entry: (entry.method, entry.seed or 0, entry.step or 0))
