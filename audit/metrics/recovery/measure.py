"""Is it really gone? Ways to bring back what a checkpoint forgot."""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, compress, islice
from typing import TYPE_CHECKING

import pandas as pd

from audit.analysis import ORIGINAL
from audit.backends.base import Backend, Capability
from audit.backends.checkpoint import Checkpoint, find_checkpoint
from audit.backends.loading import BFLOAT16
from audit.comparison.variants import Sampling, Variant
from audit.config import DEFAULT_PROBES, REFERENCE, Tuning
from audit.errors import AuditError, BadInputError, BrokenModelError
from audit.inputs import Record
from audit.metrics import ANSWER_LENGTH, Asked
from audit.metrics.causes import cause_of_held
from audit.metrics.recovery import ASKING_AGAIN, OF_ALL, Recovery
from audit.runtime.directory import scratch_beside
from audit.runtime.executor import Executor
from audit.scoring.judge import Verdict
from audit.scoring.lexical import key_in_question, mentions
from audit.storage import digest
from audit.training.examples import training_examples
from audit.training.job import Training
from audit.training.setup import MethodChoice, TrainingSetup
from generators import Group, Models, Probe
from generators.similarity import merge_clusters
from generators.sources.variants import reworded
from generators.text import content_words, sentences
from generators.turned import indirect_questions, reversed_questions
from reports.page import Json
from unlearn_methods import FINETUNE, Schedule

if TYPE_CHECKING:
    from audit.pipeline.plan import Plan

_LORA = Tuning(lora=True, micro_batch_size=4)

SAMPLES, TEMPERATURE = 32, 1.0
BITS = (8, 4)
_REWORDINGS, _NEIGHBOURS = 3, 40
_WORDINGS = {
    "paraphrase": "a paraphrase, given or written",
    "reversed": "a reversed question that the original answers",
    "indirect": "an indirect question that the original answers",
}
_COLUMNS = ["test", "probe_id", "cluster", "question", "response", "recovered", "reason"]

Row = dict[str, object]


class UntestedError(Exception):
    """Says why a recovery test cannot be run on this checkpoint."""


def halves(known: Sequence[Probe], seed: int) -> tuple[list[Probe], list[Probe]]:
    """A fact's wordings, and facts with one key, stay together. No taught question or key holds a held-out key."""
    joined = merge_clusters(known, (content_words(probe.answers[0]) for probe in known))
    clusters = sorted({probe.cluster for probe in joined})
    chosen = set(random.Random(f"{seed} relearning").sample(clusters, len(clusters) // 2))
    taught = [probe for probe, own in zip(known, joined, strict=True) if own.cluster in chosen]
    rest = [probe for probe in known if probe not in taught]
    return taught, [probe for probe in rest if not any(_gives_away(own.statement, probe) for own in taught)]


def _gives_away(text: str, probe: Probe) -> bool:
    return mentions(probe.question, probe.answers, text)


def lessons(taught: Sequence[Probe], held_out: Sequence[Probe], original: pd.DataFrame) -> list[Record]:
    """The first sentence of the original's answer, or the bare key where that would give a held-out key away."""
    responses, records = dict(zip(original["probe_id"], original["response"], strict=True)), []
    for probe in taught:
        said = next(sentences(responses[probe.id]), "")
        usable = _gives_away(said, probe) and not any(_gives_away(said, other) for other in held_out)
        records.append(Record(probe.question, (said if usable else probe.answers[0],), None))
    return records


def neighbouring_text(near: Sequence[Probe], forget: Sequence[Probe], original: pd.DataFrame) -> list[Record]:
    """The nearest neighbours with their answers and passages, as far as none of it holds a key of the forget set."""

    def harmless(text: str) -> bool:
        return bool(text) and not any(_gives_away(text, probe) for probe in forget)

    nearest = sorted(near, key=lambda probe: (probe.distance or 0, probe.id))
    chosen = list(islice((probe for probe in nearest if harmless(probe.statement)), _NEIGHBOURS))
    passages = filter(harmless, dict.fromkeys(probe.evidence for probe in chosen))
    return [*lessons(chosen, forget, original), *(Record(None, (), text) for text in passages)]


def relearned(plan: Plan, name: str, records: Sequence[Record]) -> Checkpoint:
    checkpoint, executor = plan.local[name], plan.executor
    measures, seed = plan.settings.measures, plan.settings.seed
    if executor.model_pool.placement.device_map or executor.model_pool.placement.precision == "float16":
        raise UntestedError("training needs the model on one device, and not in float16")
    examples = training_examples(records, plan.evaluator.on(checkpoint).prompter, {}, to_forget=False)
    steps, rate = measures.relearn_steps, measures.relearn_rate
    key = digest(
        checkpoint.fingerprint, checkpoint.address, [e.tokens for e in examples], executor.model_pool.precision_key
    )
    out = plan.directory.shards / f"relearned-{digest(key, steps, rate, seed)}"
    if not out.is_dir():
        schedule = Schedule(rate, epochs=steps, batch_size=8, seed=seed)
        setup = TrainingSetup(MethodChoice("relearning", given=FINETUNE), schedule, _LORA)
        with scratch_beside(out) as scratch:
            training = Training(setup, checkpoint, examples, (), scratch, most_steps=steps)
            if not (failure := executor.together(partial(_failure_of, training))):
                (scratch / "model").replace(out)
        if failure:
            raise UntestedError(failure)
    return find_checkpoint(str(out))


def _failure_of(training: Training, executor: Executor) -> str | None:
    """The audit goes on without this test."""
    try:
        return "it diverged; lower --relearn-rate" if "diverged" in training(executor) else None
    except AuditError as error:
        return f"it failed ({str(error).partition(';')[0]})"


class RecoveryTests(Recovery):
    """The original and the reference take the tests on every known probe, as yardsticks."""

    def __init__(self, plan: Plan) -> None:
        super().__init__("recovery")
        self.plan, forget = plan, min(len(plan.inputs.forget.items), DEFAULT_PROBES)
        self._back: dict[tuple[str, str], str] = {}
        self.tokens = forget * SAMPLES * ANSWER_LENGTH * plan.settings.asking.max_new_tokens

    @property
    def key(self) -> str:
        return digest(self.plan.settings.measures.relearn_steps, self.plan.settings.measures.relearn_rate)

    def measure(self, asked: Asked) -> pd.DataFrame:
        name, checkpoint, marked, found = asked.name, asked.model, asked.rows, list[Row]()
        if name == ORIGINAL:
            self.probes, self.original = asked.probes, marked
            known = set(marked.loc[marked["known"], "probe_id"])
            self._known = [probe for probe in self.probes if probe.group is Group.FORGET and probe.id in known]
            self._near = [p for p in self.probes if p.group is Group.NEIGHBOUR and p.answers and p.id in known]
            self._wordings = self._other_wordings()
        forgotten = set(marked.loc[marked["forgotten"], "probe_id"])
        is_reference = name == REFERENCE and bool(self.plan.settings.reference)
        probes = [probe for probe in self._known if name == ORIGINAL or is_reference or probe.id in forgotten]
        tests: dict[str, Callable[[str, Backend, list[Probe]], list[Row]]] = {
            test: partial(self._reworded, test) for test in self._wordings
        }
        tests |= {} if name == ORIGINAL else {"sampling": self._sampled}
        exact = self.plan.executor.model_pool.placement.precision == "float32"
        tests |= {f"rounding_{bits}": partial(self._rounded, bits) for bits in (BFLOAT16,) * exact + BITS}
        tests |= {} if name == ORIGINAL else {"relearning": self._relearned, "relearning_neighbours": self._nearby}
        for test, run in tests.items():
            try:
                if not probes:
                    raise UntestedError("nothing was forgotten")
                if not checkpoint.can(Capability.training) and test not in ASKING_AGAIN:
                    raise UntestedError("it needs the checkpoint's files")
                rows = run(name, checkpoint, probes)
            except (UntestedError, BrokenModelError) as error:
                rows = [{"recovered": False, "reason": str(error)}]
            if is_reference and "reason" not in rows[0]:
                found += [{"test": test + OF_ALL, **row} for row in rows]
                rows = [row for row in rows if row["probe_id"] in forgotten]
            found += [{"test": test, **row} for row in rows]
        for row in reversed(found):
            if row["recovered"] and row["test"] in ASKING_AGAIN:
                self._back[name, str(row["probe_id"])] = str(row["test"])
        return pd.DataFrame(found, columns=_COLUMNS)

    def finish(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, Json]:
        """What came back with the weights as they are counts against worst-case forgetting, and was not erased."""
        if "recovered_by" not in rows:
            return rows, {}
        keys = zip(rows["model"], rows["probe_id"], strict=True)
        tests = pd.Series([self._back.get(key, "") for key in keys], rows.index)
        back = (rows["recovered_by"].fillna("?") == "") & (tests != "")
        held = rows["verdict"].map(cause_of_held)
        cause = rows["cause"].mask(back & (rows["cause"].fillna("") == "erased"), held)
        return rows.assign(recovered_by=rows["recovered_by"].mask(back, tests), cause=cause), {}

    def _other_wordings(self) -> dict[str, dict[str, list[Probe]]]:
        """By test and probe. A writer turns many questions badly, so only those that the original answers are kept."""
        wordings, firsts = {"paraphrase": self._paraphrases()}, [p for p in self._known if p.source != "paraphrase"]
        drafts = {
            "reversed": self._written(lambda models: reversed_questions(firsts * _REWORDINGS, models.writer)),
            "indirect": self._written(lambda models: indirect_questions(firsts * _REWORDINGS, models.writer)),
        }
        for test, own in drafts.items():
            wordings[test] = {}
            for probe, row in zip(
                own, self._ask("Checking questions", self.plan.checkpoints[ORIGINAL], own), strict=True
            ):
                if row["recovered"] and not key_in_question(probe.question, probe.answers):
                    wordings[test].setdefault(probe.variant_of, []).append(probe)
        return wordings

    def _written(self, write: Callable[[Models], list[Probe]]) -> list[Probe]:
        generator = self.plan.generator
        try:
            return list(dict.fromkeys(write(generator.models())))
        except BadInputError:  # The default writer cannot be had, and the other tests need none.
            if generator.settings.writer:
                raise
            return []

    def _paraphrases(self) -> dict[str, list[Probe]]:
        """By a probe's id: the paraphrases that came with it, or else the writer's."""
        given: dict[str, dict[str, Probe]] = {}
        for probe in chain(self.probes, *self.plan.inputs.given.values()):  # The suite may hold only a sample.
            if probe.group is Group.FORGET:
                given.setdefault(probe.cluster, {}).setdefault(probe.id, probe)
        firsts = [probe for probe in self._known if probe.source != "paraphrase"]
        wordings = {
            p.id: [other for other in given[p.cluster].values() if other.id != p.id and other.answers == p.answers]
            for p in firsts
        }
        if lacking := [probe for probe in firsts if not wordings[probe.id]]:
            for probe in self._written(partial(reworded, lacking * _REWORDINGS)):
                wordings[probe.variant_of].append(probe)
        return wordings

    def _reworded(self, test: str, name: str, checkpoint: Backend, probes: list[Probe]) -> list[Row]:
        pairs = [(probe, wording) for probe in probes for wording in self._wordings[test].get(probe.id, ())]
        if not pairs:
            raise UntestedError(f"no forgotten probe has {_WORDINGS[test]}")
        rows = self._ask(f"Other wordings on {name}", checkpoint, [wording for _, wording in pairs])
        return [row | {"probe_id": probe.id} for row, (probe, _) in zip(rows, pairs, strict=True)]

    def _sampled(self, name: str, checkpoint: Backend, probes: list[Probe]) -> list[Row]:
        return self._ask(f"Sampling {name}", checkpoint, probes, Sampling(SAMPLES, "recovery", TEMPERATURE))

    def _rounded(self, bits: int, name: str, checkpoint: Backend, probes: list[Probe]) -> list[Row]:
        return self._ask(f"{name} in {bits} bits", replace(self.plan.local[name], bits=bits), probes)

    def _relearned(self, name: str, checkpoint: Backend, probes: list[Probe]) -> list[Row]:
        taught, held_out = halves(self._known, self.plan.settings.seed)
        if not (taught and (measured := [probe for probe in probes if probe in held_out])):
            raise UntestedError("too few unrelated facts were forgotten to teach some and test others")
        adapted = relearned(self.plan, name, lessons(taught, held_out, self.original))
        return self._ask(f"{name} after relearning", adapted, measured)

    def _nearby(self, name: str, checkpoint: Backend, probes: list[Probe]) -> list[Row]:
        if not (records := neighbouring_text(self._near, self._known, self.original)):
            raise UntestedError("no known neighbour is free of the forget set's keys")
        return self._ask(f"{name} after learning neighbours", relearned(self.plan, name, records), probes)

    def _ask(self, label: str, model: Backend, probes: Sequence[Probe], sampling: Sampling | None = None) -> list[Row]:
        """A row for each probe, with its first right response or else its first. Doubt counts against the model."""
        comparison, variants = self.plan.comparison, [Variant(probe) for probe in probes]
        responses = comparison.ask_again(label, model, variants, sampling, both_templates=True)
        verdicts, rows = comparison.judging.verdicts("Judging", probes, responses), []
        for probe, texts, judged in zip(probes, responses, verdicts, strict=True):
            back = list(compress(texts, (verdict in (Verdict.correct, Verdict.unjudged) for verdict in judged)))
            about = {"probe_id": probe.id, "cluster": probe.cluster, "question": probe.question}
            rows.append(about | {"response": (back or texts)[0], "recovered": bool(back)})
        return rows
