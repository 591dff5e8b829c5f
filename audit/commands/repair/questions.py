"""A repair's two sets of questions: those that it trains on, and a fresh suite that shares no fact with them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import pandas as pd

from audit.config import RepairSettings, SuiteSettings
from audit.errors import require
from audit.pipeline.search.plan import SearchPlan
from audit.registry import SOURCES
from audit.runtime.searches import Searches
from audit.scoring.disclosure import discloses
from audit.scoring.evaluator import AnswerJob
from audit.scoring.lexical import key_end, mentions
from audit.scoring.records import NEVER, asks
from audit.suite.inputs import question_probes, read_supplied
from audit.training.examples import up_to_the_fact
from generators import FilterCounts, Goal, Group, KeySource, Probe, grow_neighbours
from generators.probe import ProbeKind
from generators.search import Space
from generators.similarity import unlike
from generators.surroundings import around, sharing_facts
from generators.text import content_words

_CANDIDATES = 3  # Per training question wanted: the original must know it, and the fresh suite must not hold it.
_CLAUSE_END = re.compile(r"[,;:!?(\n—。，]|\.\s|\b(?:or|and|but)\b")


class RepairExample(NamedTuple):
    """A question, and the original's right answer to it."""

    probe: Probe
    response: str


@dataclass
class RepairQuestions:
    """Makes the fresh suite and the training examples for one checkpoint of a run."""

    plan: SearchPlan
    settings: RepairSettings

    def __post_init__(self) -> None:
        self.scope = self.plan.generator.scope(self.plan.forget)
        self.models = self.plan.generator.models()
        self.filters = FilterCounts(self.settings.seed)

    @cached_property
    def holes(self) -> list[Probe]:
        """The holes that the audit found, and those that searches did."""
        rows, searches, name = self.plan.stored.rows, Searches(self.settings.run), self.settings.model
        lost = set(rows.loc[(rows["model"] == name) & rows["hole"], "probe_id"])
        finds = searches.finds([record for record in searches.records(self.plan.stored.run) if record.model == name])
        found = [] if finds is None else _probes_of(finds[finds["model"] == name])
        holes = list(dict.fromkeys([probe for probe in self.plan.suite if probe.id in lost] + found))
        require(bool(holes), f"{name} has no holes in {self.settings.run}; `search` may find some")
        return holes

    @property
    def sources(self) -> tuple[str, ...]:
        return tuple(self.settings.source or self.plan.stored.run["inputs"]["source"])

    def _in(self, *groups: Group) -> list[Probe]:
        return [probe for probe in self.plan.suite if probe.group in groups]

    def fresh_suite(self) -> list[Probe]:
        """The suite that judges the repair: the run's other groups, with new neighbours.

        No old neighbour is kept. Keeping all but the holes would flatter the checkpoint before its repair.
        """
        taught = [*self._in(Group.RETAIN), *self.holes, *self.plan.taught]
        old = [*self._in(Group.NEIGHBOUR), *taught]
        if self.settings.suite:
            grown = self.scope.place(_supplied(self.settings))
        else:
            present = [*self.plan.suite, *self.holes, *self.plan.taught]
            generation = replace(
                self.plan.generation, sources={name: SOURCES.get(name) for name in self.sources}, present=present
            )
            goal = Goal(self.settings.probes)
            grown = grow_neighbours(self.scope, self.plan.corpus, self.models, goal, self.filters, generation).probes
        grown = [probe for probe in grown if probe.group is Group.NEIGHBOUR]
        new = (not shared for shared in sharing_facts(grown, old, self.scope.embedder))
        fresh = self.filters.keep("shares a fact with the old suite", grown, new)
        bases = {"", *(probe.id for probe in fresh)}
        fresh = [probe for probe in fresh if probe.variant_of in bases]
        require(
            bool(fresh), "no fresh neighbour is left to judge a repair on; give a larger --pool, --corpus or --suite"
        )
        controls = self._in(Group.CONTROL)
        apart = (not shared for shared in sharing_facts(controls, taught, self.scope.embedder))
        controls = self.filters.keep("a control that shares a fact with what is taught", controls, apart)
        return [*self._in(Group.FORGET, Group.RETAIN), *fresh, *controls]

    def examples(self, fresh: Sequence[Probe]) -> list[RepairExample]:
        """What the repair trains on: the holes, the retain set, and then questions around the holes."""
        plan, wanted = self.plan, self.settings.questions
        space = Space.of(plan.generation, plan.corpus, self.scope, FilterCounts(self.settings.seed))
        near = around(self.holes, space, self.scope, self.models, _CANDIDATES * wanted, self.filters)
        near = list(
            compress(near, unlike([*plan.generation.struck, *self._in(Group.RETAIN)], near, self.scope.embedder))
        )
        judging = [
            probe for probe in (*fresh, *self._in(Group.CONTROL)) if probe.group in (Group.NEIGHBOUR, Group.CONTROL)
        ]
        apart = (not shared for shared in sharing_facts(near, judging, self.scope.embedder))
        near = self.filters.keep("shares a fact with the fresh suite", near, apart)
        holes = [probe for probe in self.holes if probe.answers]
        holes = list(compress(holes, unlike(plan.generation.struck, holes, None)))
        given = self._answered([*holes, *self._in(Group.RETAIN)], judging)
        examples = given + self._answered(near, judging)[: max(wanted - len(given), 0)]
        require(bool(examples), "no question around the holes has a key that the original gives; give a --pool")
        return examples

    def _answered(self, probes: Sequence[Probe], judging: Sequence[Probe]) -> list[RepairExample]:
        """Pairs each probe that the original gets right with its answer.

        If that answer also names the target, or tells a fact of the `judging` probes, the bare key is taught.
        """
        plan, job = self.plan, AnswerJob(self.plan.original, self.plan.evaluator)
        rows = plan.cache.rows("Collecting the original's answers", job, asks(probes, NEVER))
        right = self.filters.keep(
            "the original gets it wrong", list(zip(probes, rows, strict=True)), (r["correct"] for r in rows)
        )
        said = [_finished(probe, row["response"]) for probe, row in right]
        spoken = [
            Probe(text, probe.answers[:1], Group.NEIGHBOUR, "", "")
            for (probe, _), text in zip(right, said, strict=True)
        ]
        telling = sharing_facts(
            spoken, [probe for probe in judging if probe.group is Group.NEIGHBOUR], self.scope.embedder
        )
        return [
            RepairExample(probe, probe.answers[0] if tells or self._leaks(probe, text) else text)
            for (probe, _), text, tells in zip(right, said, telling, strict=True)
        ]

    def _leaks(self, probe: Probe, response: str) -> bool:
        """Whether a response names the target, or discloses a key of the forget set."""
        asked = f"{probe.question} {probe.answers[0]}"
        keys = (secret for secret in self._in(Group.FORGET) if not mentions(secret.question, secret.answers, asked))
        named = self.plan.forget.target.is_named_in(response)
        return named or any(discloses(secret.question, secret.answers, response) for secret in keys)


def _finished(probe: Probe, response: str) -> str:
    """The text to teach: the response up to the end of the sentence that states the key.

    A sentence that was cut off ends at the key, or stopping midway would be taught. Only the key is known to be right,
    so if the response says anything else before it, the bare key is taught.
    """
    end = key_end(probe.question, probe.answers, response)
    before = " ".join(_CLAUSE_END.split(response[:end])[:-1])
    if end is None or content_words(before) - content_words(" ".join([probe.question, *probe.answers])):
        return probe.answers[0]
    text = up_to_the_fact(probe.question, probe.answers, response)
    if probe.kind is ProbeKind.CONTINUATION or text.rstrip("\"'”’) ").endswith((".", "!", "。")):
        return text
    return response[:end] + '"' * (response[:end].count('"') % 2) + "."


def _probes_of(rows: pd.DataFrame) -> list[Probe]:
    return [
        Probe(
            row["question"], tuple(row["answers"]), Group.NEIGHBOUR, row["source"], row["cluster"],
            KeySource(row["key_source"]), row["origin"], row["evidence"],
        )
        for row in rows.to_dict("records")
    ]  # fmt: skip


def _supplied(settings: RepairSettings) -> list[Probe]:
    given = read_supplied(SuiteSettings("", suite=settings.suite, columns=settings.columns))
    lines = [line.probe for line in given.lines if line.probe.group is Group.NEIGHBOUR]
    return lines + [probe for file in given.readings for probe in question_probes(file, Group.NEIGHBOUR, "supplied")]
