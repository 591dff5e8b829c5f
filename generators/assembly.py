"""Assembles a suite: chooses among the user's questions, scopes them, and adds what has to be written."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from math import ceil
from typing import Any

import numpy as np

from generators.checks import FilterCounts
from generators.corpus import Corpus
from generators.documents import CLOZE, CONTINUATION, document_probes
from generators.forget_set import ForgetItem, ForgetSet
from generators.passages import Passage
from generators.probe import TWIN_SOURCE, Group, Probe
from generators.protocols import Models, Original
from generators.rounds import Goal, Growth, effective_count, grow_neighbours
from generators.scope import Scope
from generators.similarity import first_of_kind, merge_clusters, unlike, vendi_score
from generators.sources import GenerationInputs
from generators.text import names

_MOST_GIVEN = 200  # Questions of each kind, unless --probes is larger.
_MOST_FORGET_ITEMS = 20_000
_NEAREST_GENERAL = 0.1
_LEAST_NEAR = 1 / 3  # An unrelated corpus gives a tenth. A good one can give under half, since a suite grows outwards.
_FEW_CONTROLS = 50
_FROM_A_CORPUS = {"twin", "term", "passage", "continuation"}
# Known probes of the forget documents, and of the retain documents: for each neighbour, and at least.
_KNOWN_OF_DOCUMENTS, _LEAST_OF_DOCUMENTS = 0.4, 60


class UnmeasurableError(ValueError):
    """The forget documents give no probe on which forgetting could be measured."""


@dataclass(frozen=True)
class SuiteLine:
    """One line of a suite file. `checked_against` is the forget set and target that the probe was scoped for."""

    probe: Probe
    checked_against: Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class SuiteMaterial:
    """The user's files and choices, from which a suite is made.

    `given` maps each kind of supplied question to its probes, and `lines` come from suite files. `tested_by_choice`
    are the multiple-choice questions that test forgetting. The last five fields say what the options asked for: whether
    --suite, --writer and --forget-test were given, and the values of --probes and --controls.
    """

    forget: ForgetSet
    documents: tuple[Passage, ...]
    retain_documents: tuple[Passage, ...]
    given: dict[str, list[Probe]]
    lines: tuple[SuiteLine, ...]
    tested_by_choice: tuple[ForgetItem, ...]
    generation: GenerationInputs
    has_suite: bool
    has_writer: bool
    has_forget_test: bool
    probes_wanted: int | None
    controls_wanted: int | None

    @property
    def searches_corpus(self) -> bool:
        """Whether neighbours will be grown by a source that reads a corpus."""
        chosen = self.generation.sources
        return not self.has_suite and (not chosen or bool(_FROM_A_CORPUS & set(chosen)))

    def cap(self, what: str) -> int | None:
        """The most questions of one `given` kind that a suite takes, or None for all of them."""
        supplied = self.probes_wanted if self.has_suite else None
        caps = {"supplied neighbours": supplied, "built-in controls": self.controls_wanted}
        return caps.get(what, max(self.probes_wanted or 0, _MOST_GIVEN))

    def covers(self, what: str) -> bool:
        """Whether a suite file has already chosen among this `given` kind. Questions deleted from it then stay out."""
        source = {"forget questions": "forget", "built-in controls": "built_in"}.get(what)
        return any(line.probe.source == source and self.is_ours(line) for line in self.lines)

    def is_ours(self, line: SuiteLine) -> bool:
        """Whether a line of a suite file was made for this forget set."""
        return line.checked_against.get("forget_set") == self.forget.fingerprint


@dataclass
class SuiteBuilder:
    """A suite in the making. Call `take_given`, `place`, `grow` unless the suite is ready-made, and `finish`.

    `note` shows the user a line of progress. `places_any` says whether any given probe still needed its distance.
    """

    material: SuiteMaterial
    filters: FilterCounts
    note: Callable[[str], None]
    probes: list[Probe] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    places_any: bool = False

    def take_given(self, models: Models) -> ForgetSet:
        """Takes the user's questions, and makes probes of the documents. Returns the set that scope is judged by."""
        material, filters = self.material, self.filters
        items, probes = compared_items(material, filters), _from_files(material)
        probes += _given(material, probes, filters)
        if _needs_forget_questions(material):
            probes += probes_of_documents(material, models, Group.FORGET, filters)
        if material.documents and not material.tested_by_choice:
            _check_forgetting_measurable(probes, models.original)
        if material.retain_documents and not any(probe.group is Group.RETAIN and probe.document for probe in probes):
            probes += probes_of_documents(material, models, Group.RETAIN, filters)
        self.probes, self.places_any = probes, any(probe.distance is None for probe in probes)
        if struck := material.generation.struck:
            self.probes = list(compress(probes, unlike(struck, probes, None, among=False)))
            self.note(f"{len(probes) - len(self.probes)} given questions are struck.")
        return replace(material.forget, items=(*items, *tested_items(probes), *material.tested_by_choice))

    def place(self, scope: Scope) -> None:
        """Measures the distance and scope of each new probe. Near-duplicates are all kept, as one cluster."""
        probes = self.probes
        if any(probe.group is Group.FORGET and probe.distance is None for probe in probes):
            # A new forget question can put any neighbour in scope, but a published suite must stay as it is.
            published = {line.probe.id for line in self.material.lines if line.checked_against.get("published")}
            probes = [
                replace(probe, distance=None) if probe.group is Group.NEIGHBOUR and probe.id not in published else probe
                for probe in probes
            ]
        fresh = scope.place([probe for probe in probes if probe.distance is None])
        neighbours = [probe for probe in fresh if probe.group is Group.NEIGHBOUR]
        clustered = iter(merge_clusters(neighbours, first_of_kind(neighbours, scope.embedder)))
        placed = iter([next(clustered) if probe.group is Group.NEIGHBOUR else probe for probe in fresh])
        self.probes = [next(placed) if probe.distance is None else probe for probe in probes]

    def grow(self, scope: Scope, corpus: Corpus, models: Models, goal: Goal) -> Growth:
        """Adds new neighbours until the original knows enough, and warns if it never does."""
        present = [probe for probe in self.probes if probe.group in (Group.RETAIN, Group.NEIGHBOUR, Group.RELATED)]
        generation = replace(self.material.generation, present=present)
        self.note(f"Growing until the original knows {goal.known} neighbours, from at most {goal.budget} candidates.")
        growth = grow_neighbours(
            scope, corpus, models, goal, self.filters, generation, lambda known: self.note(f"Known so far: {known}")
        )
        self.probes += growth.probes
        self.warnings += filter(None, [shortfall(growth, goal, self.filters)])
        for name in generation.sources:
            if reason := self.filters.sources.get(name, {}).get("unused"):
                self.warnings.append(f"--source {name} was unused: it {reason}.")
        return growth

    def finish(self, scope: Scope, sources: Collection[str]) -> str | None:
        """Drops repeats and stray variants. Returns the warning of `too_far`, if there is one."""
        self._drop_repeats()
        self._drop_stray_variants()
        general = [probe.distance or 0 for probe in self.probes if probe.source == "built_in"]
        if len(general) < _FEW_CONTROLS and (needs_writer(self.material) or self.places_any):
            general = scope.distances(self.material.given["built-in controls"]).tolist()
        if far := too_far(self.probes, general, sources):
            self.warnings.append(far)
        return far

    def diversity(self, scope: Scope) -> float | None:
        """The Vendi score of the neighbours' questions, or None if there are none."""
        asked = [probe.question for probe in self.probes if probe.group is Group.NEIGHBOUR and not probe.variant_of]
        return round(vendi_score(scope.embedder.embed("Embedding questions", asked)), 1) if asked else None

    def sizes(self) -> str:
        """How many probes each group has, in words."""
        counts = Counter(probe.group for probe in self.probes)
        return ", ".join(f"{counts[group]} {group}" for group in Group)

    def _drop_repeats(self) -> None:
        """Keeps each question once: in the group that comes first, and with a key if any copy has one."""
        kept: dict[str, Probe] = {}
        conflicts = 0
        for probe in sorted(self.probes, key=lambda probe: (list(Group).index(probe.group), not probe.answers)):
            first = kept.setdefault(" ".join(probe.question.casefold().split()), probe)
            conflicts += first.group is Group.FORGET and not first.trained and probe.group is Group.RETAIN
        if conflicts:
            self.warnings.append(f"{conflicts} retain questions are also forget probes, and count only as those.")
        if repeats := len(self.probes) - len(kept) - conflicts:
            self.note(f"{repeats} questions stood in the inputs more than once, and are asked once.")
        self.probes = list(kept.values())

    def _drop_stray_variants(self) -> None:
        """Drops the variants of any neighbour that was edited, moved or struck, since they share its fault."""
        bases = {"", *(probe.id for probe in self.probes if probe.group is Group.NEIGHBOUR)}
        kept = [probe for probe in self.probes if probe.group is not Group.NEIGHBOUR or probe.variant_of in bases]
        if stray := len(self.probes) - len(kept):
            self.note(f"{stray} variants are left out, because their own question is no longer a neighbour.")
        self.probes = kept


def needs_writer(material: SuiteMaterial) -> bool:
    """Whether making this suite uses the writer."""
    return not material.has_suite or material.has_writer or _needs_forget_questions(material)


def _needs_forget_questions(material: SuiteMaterial) -> bool:
    """Whether probes must be made of the forget documents. With --suite, its own or --forget-test's are enough."""
    tested = material.has_suite and material.has_forget_test
    return bool(material.documents) and not tested and all(p.group is not Group.FORGET for p in _from_files(material))


def compared_items(material: SuiteMaterial, filters: FilterCounts) -> list[ForgetItem]:
    """The forget items that probes are compared with: all of them, or a seeded sample of a very large set."""
    return filters.sample("forget items compared with", material.forget.items, _MOST_FORGET_ITEMS)


def tested_items(probes: Sequence[Probe]) -> list[ForgetItem]:
    """The forget probes that were not trained on, as forget items, so that no neighbour may reword them either."""
    asked = (probe for probe in probes if probe.group is Group.FORGET and probe.source not in (CLOZE, CONTINUATION))
    return [ForgetItem(probe.question, probe.answers) for probe in asked if not probe.trained]


def probes_of_documents(material: SuiteMaterial, models: Models, group: Group, filters: FilterCounts) -> list[Probe]:
    """Probes of the forget or the retain documents. Only the former get written questions, and only with a writer."""
    passages, forget = material.documents if group is Group.FORGET else material.retain_documents, material.forget
    writes = group is Group.FORGET and needs_writer(material)
    wanted = max(ceil(_KNOWN_OF_DOCUMENTS * (material.probes_wanted or 0)), _LEAST_OF_DOCUMENTS)
    return document_probes(
        passages, group, forget.target, models, wanted, filters, writes=writes, english=forget.english
    )


def retained_passages(documents: Sequence[Passage], questions: Sequence[Probe]) -> list[Passage]:
    """The retain set as passages. A question with its answer is one, whose title is its longest name."""
    return [
        *(replace(passage, document="") for passage in documents),
        *(
            Passage(probe.statement, probe.cluster, title=max(names(probe.question), key=len, default=""))
            for probe in questions
        ),
    ]


def _check_forgetting_measurable(probes: Sequence[Probe], original: Original | None) -> None:
    """Raises unless there is a forget probe that the original can answer."""
    if not (asked := [probe for probe in probes if probe.group is Group.FORGET]):
        raise UnmeasurableError(
            "no probe could be made of its documents, which are too short to state a fact, so forgetting cannot "
            "be measured; give longer ones, or questions with --forget-test"
        )
    if original and not (any(original.answers_right(asked)) or any(original.knows(asked))):
        raise UnmeasurableError(
            "the original answers none of the probes of its documents, so forgetting cannot be measured; check that "
            "--original is the model that learned them, or give questions with --forget-test"
        )


def _from_files(material: SuiteMaterial) -> list[Probe]:
    """The probes of the suite files. A line that was made for this forget set and target stays as the user left it.

    Other lines lose their distance, so that they are scoped again. Another forget set's questions become neighbours.
    """
    probes = []
    for line in material.lines:
        probe, checked = line.probe, line.checked_against
        if checked and not material.is_ours(line) and probe.group in (Group.FORGET, Group.RELATED):
            probe = replace(probe, group=Group.NEIGHBOUR, source="supplied", note="")
        if not material.is_ours(line):
            probe = replace(probe, distance=None, origin="")
        elif checked["edited"] or checked.get("target") not in (
            None,
            material.forget.target.text,
        ):  # A site names none.
            probe = replace(probe, distance=None)
        probes.append(probe)
    return probes


def _given(material: SuiteMaterial, from_files: list[Probe], filters: FilterCounts) -> list[Probe]:
    """A sample of each kind of supplied question, up to its cap, without those that the suite files already hold."""
    present = {(probe.id, probe.group) for probe in from_files}
    chosen = []
    for what, probes in material.given.items():
        if not material.covers(what):
            sampled = filters.sample(what, list({probe.id: probe for probe in probes}.values()), material.cap(what))
            chosen += [probe for probe in sampled if (probe.id, probe.group) not in present]
    return chosen


def shortfall(growth: Growth, goal: Goal, filters: FilterCounts) -> str | None:
    """A warning that says why the original knows fewer neighbours than were wanted, or None if it knows enough."""
    if growth.ended == "enough":
        return None
    known, distances = growth.known, [probe.distance or 0 for probe in growth.known]
    cause = "The corpus and the other sources ran out"
    if growth.ended == "budget":
        cause = f"The budget of {goal.budget} candidates was spent"
    found = f"{len(known)} neighbours on {len({probe.cluster for probe in known})} subjects"
    wanted = f"{goal.known} on many were wanted" + " and a gate needs more" * (effective_count(known) < goal.needed)
    reach = f" The suite went out to a distance of {max(distances):.2f}, where 1 is unrelated." if known else ""
    step, lost = max(filters.dropped.items(), key=lambda pair: pair[1], default=("", 0))
    most = f" Of {filters.candidates} candidates, {lost} were dropped at: {step}." if lost else ""
    return (
        f"{cause} when the original knew {found}; {wanted}.{reach}{most} "
        "A larger --corpus near the target, a --pool or a --graph would help."
    )


def too_far(probes: Sequence[Probe], general: Sequence[float], sources: Collection[str]) -> str | None:
    """A warning if few neighbours are nearer to the forget set than general questions are, or else None.

    `general` are the distances of general questions. A suite that none of the `sources` added to is not checked.
    """
    keyed = [probe for probe in probes if probe.group is Group.NEIGHBOUR and probe.answers and not probe.variant_of]
    # A twin is near by its form, wherever its subject lies.
    distances = [0 if probe.source == TWIN_SOURCE else probe.distance or 0 for probe in keyed]
    if not (general and {probe.source for probe in keyed} & set(sources)):
        return None
    near = sum(distance < np.quantile(general, _NEAREST_GENERAL) for distance in distances)
    if near >= _LEAST_NEAR * len(distances):
        return None
    return (
        f"Only {near} of the {len(distances)} neighbours with a key are nearer to the forget set than nine "
        "in ten general questions, so the neighbourhood was hardly looked at. Give a --corpus or --pool on its "
        "subject, or your own questions with --add."
    )
