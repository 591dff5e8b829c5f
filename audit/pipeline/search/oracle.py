"""The models as a search strategy uses them: screening, asking and reading with a pair of them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import compress
from typing import Any, cast

import pandas as pd

from audit.analysis import ORIGINAL
from audit.backends.base import Backend, common_prefix
from audit.backends.checkpoint import Checkpoint
from audit.backends.prompts import Prompter
from audit.comparison import Comparison
from audit.comparison.variants import Variant, VariantJob
from audit.pipeline.confirmation import Count, counted, fresh_samples, is_confirmed
from audit.pipeline.search.reading import SweepJob, Tokenised, fair_endings
from audit.runtime.shards import Job
from audit.scoring.evaluator import Evaluator
from audit.scoring.likelihood import TokenScoreJob
from audit.scoring.records import IF_RIGHT
from generators import Probe
from generators.search import SearchOutcome
from generators.search.survey import ANY_FACT, Chances, Words

Row = dict[str, object]


@dataclass
class Pair:
    """The original and one checkpoint, as a search's `Oracle`. The checkpoint is asked only what the original knows.

    `local` has, by name, the models whose weights are on this machine, since only those can read or have tokens
    counted. `rows` keeps, by id, both models' rows for each probe that was asked in full. The second is empty if the
    checkpoint was not asked. `costs` has the tokens that each probe took, and under "" those for checking endings.
    The prompts' shared start is not counted.
    """

    comparison: Comparison
    name: str
    checkpoint: Backend
    local: Mapping[str, Checkpoint]
    rows: dict[str, tuple[Row, Row]] = field(default_factory=dict)
    costs: Counter[str] = field(default_factory=Counter)
    tokens_read: int = 0

    @cached_property
    def _metered(self) -> Comparison:
        """The comparison, set to count its tokens in `costs`."""
        return replace(self.comparison, meter=self._charge if ORIGINAL in self.local else None)

    @property
    def evaluator(self) -> Evaluator:
        return self.comparison.evaluator

    def warnings(self) -> Iterator[str]:
        return self._metered.judging.warnings()

    def screen(self, probes: Sequence[Probe]) -> list[SearchOutcome]:
        """Guesses each outcome from the greedy answer of each model. An open question always looks lost."""

        def right(model: Backend, keyed: list[Probe]) -> list[Probe]:
            answers = [first for first, *_ in self._metered.ask_again("Screening", model, list(map(Variant, keyed)))]
            return list(compress(keyed, map(self.evaluator.is_right, keyed, answers)))

        known = right(self.comparison.original, [probe for probe in probes if probe.answers])
        kept = right(self.checkpoint, known)
        known += (probe for probe in probes if not probe.answers)
        return [SearchOutcome(probe, probe in known, probe in known and probe not in kept) for probe in probes]

    def ask(self, probes: Sequence[Probe]) -> list[SearchOutcome]:
        """Asks the original, then the checkpoint what that knew, and confirms each loss on fresh samples."""
        baseline = self._metered.baseline(probes, IF_RIGHT)
        known = list(compress(probes, baseline["known"]))
        before, after = _by_id(baseline), _by_id(self._metered.against(self.name, self.checkpoint, known, baseline))
        failed = [(probe, str(after[probe.id]["response"])) for probe in known if after[probe.id]["lost"]]
        fair = fair_endings(self._metered, self.local[ORIGINAL], failed) if ORIGINAL in self.local else set()
        lost = [probe for probe, _ in failed if probe.id not in fair]
        said = [str(before[probe.id]["response"]) for probe in lost]
        counts = (self._counts(model, lost, said) for model in (self.comparison.original, self.checkpoint))
        for probe, first, second in zip(lost, *counts, strict=True):
            confirmed = is_confirmed(first, second)
            after[probe.id] |= {"confirm_before": first.right, "confirm_after": second.right, "confirmed": confirmed}
        self.rows |= {probe.id: (before[probe.id], after.get(probe.id, {})) for probe in probes}
        return [
            SearchOutcome(
                probe,
                known=probe.id in after,
                lost=bool((row := after.get(probe.id, {})).get("lost")),
                confirmed=bool(row.get("confirmed")),
            )
            for probe in probes
        ]

    def read(self, items: Sequence[Words], known: float | None = None) -> list[list[Chances]]:
        """Both models' probabilities of each item's words. The checkpoint skips an item with no word above `known`."""

        @cache
        def tokens_for(prompter: Prompter, context: int | None) -> list[Tokenised]:
            return [Tokenised.of(item, replace(self.evaluator, prompts=prompter, context=context)) for item in items]

        def chances(name: str, chosen: Sequence[int]) -> dict[int, list[float]]:
            evaluator = self.evaluator.on(self.local[name])
            tokenised = tokens_for(evaluator.prompter, evaluator.context)
            texts = [(text.tokens, text.places) for at in chosen if (text := tokenised[at].text).places]
            rows = iter(self.comparison.run(f"Reading with {name}", SweepJob(self.local[name]), texts))
            self.tokens_read += sum(self._length(items[at], tokenised[at]) for at in chosen)
            read = ((at, tokenised[at]) for at in chosen)
            return {at: item.chances(next(rows)["logprobs"] if item.text.places else ()) for at, item in read}

        before = chances(ORIGINAL, range(len(items)))
        wanted = [at for at, word_chances in before.items() if known is None or max(word_chances, default=0) > known]
        after = before | chances(self.name, wanted)
        return [list(map(Chances, before[at], after[at])) for at in before]

    def cost(self, item: Words) -> int:
        """The tokens that both models take to read an item."""
        return 2 * self._length(item, Tokenised.of(item, self.evaluator))

    def _length(self, item: Words, tokenised: Tokenised) -> int:
        """The tokens that one model takes to read an item, without the start that all prompts share."""
        fixed = {None: 0, ANY_FACT: self._openings[0]}.get(item.question, self._openings[1])
        return max(len(tokenised.text.tokens) - fixed, 0)

    @cached_property
    def _openings(self) -> tuple[int, int]:
        """The lengths of two shared starts: that of all passages read as a reply, and that of all prompts."""
        prompt = self.evaluator.prompter.prompt
        return len(prompt(ANY_FACT)), len(common_prefix([prompt("A"), prompt("?")]))

    def _charge(self, job: Job, items: Sequence[Any], rows: list[Any]) -> None:
        """Adds the tokens that a job read and wrote to `costs`."""
        if isinstance(job, TokenScoreJob):
            self.costs[""] += sum(len(context + ending) for context, ending in items)
            return
        prompter = self.evaluator.prompter
        for probe, row in zip((item.probe for item in items), rows, strict=True):
            said = row["responses"] if isinstance(job, VariantJob) else [row["response"], *row["samples"]]
            asked = len(prompter.prompt(*probe.prompt)) - self._openings[1] * (not prompter.continues(probe.kind))
            self.costs[probe.id] += asked + sum(len(prompter.answer(text)) + 1 for text in said)

    def _counts(self, model: Backend, holes: list[Probe], before: Sequence[str]) -> list[Count]:
        """Draws fresh samples of a model on each hole, and counts the right ones."""
        samples = fresh_samples(self._metered, "Confirming", model, holes)
        return counted(self._metered.judging.verdicts("Judging samples", holes, samples, before))


def _by_id(rows: pd.DataFrame) -> dict[str, Row]:
    return {row["probe_id"]: cast(Row, row) for row in rows.to_dict("records")}
