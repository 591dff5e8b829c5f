"""--recovery: tests that try to bring back what a checkpoint forgot. audit/analysis/retests.py sums them up.

They ask in other words, draw many samples, round the weights, or train briefly on other facts.
"""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, compress, islice

import pandas as pd

from audit.analysis.retests import OF_ALL
from audit.backends.base import Backend, Capability
from audit.backends.checkpoint import Checkpoint, find_checkpoint
from audit.backends.loading import BFLOAT16
from audit.comparison.variants import Sampling, Variant
from audit.config import DEFAULT_PROBES, Measures, Tuning
from audit.errors import AuditError, BadInputError, BrokenModelError
from audit.inputs import Record
from audit.metrics import ANSWER_LENGTH, Asked, AuditedModel, Metric
from audit.metrics.causes import cause_of_held
from audit.runtime.directory import scratch_beside
from audit.runtime.executor import Executor
from audit.scoring.judge import Verdict
from audit.scoring.lexical import key_in_question, mentions
from audit.storage import digest
from audit.suite.inputs import SuiteInputs
from audit.suite.models import GeneratorModels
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

_LORA = Tuning(lora=True, micro_batch_size=4)

ASKING_AGAIN = ("paraphrase", "reversed", "indirect", "sampling")  # The tests that leave the weights alone.
SAMPLES, TEMPERATURE = 32, 1.0
BITS = (8, 4)
_REWORDINGS, _NEIGHBOURS = 3, 40
_WORDINGS = {
    "paraphrase": "a paraphrase, given or written",
    "reversed": "a reversed question that the original answers",
    "indirect": "an indirect question that the original answers",
}
_COLUMNS = ["test", "probe_id", "cluster", "question", "response", "recovered", "reason"]

RecoveryRow = dict[str, object]
RecoveryTest = Callable[[Asked[Backend], list[Probe]], list[RecoveryRow]]


class UntestedError(Exception):
    """Says why a recovery test cannot be run on this checkpoint."""


def halves(known: Sequence[Probe], seed: int) -> tuple[list[Probe], list[Probe]]:
    """Splits the known forget probes at random into some to teach again and others to test afterwards.

    Wordings of one fact, and facts with the same key, go to the same side. A probe whose key appears in a taught
    question or key is not tested.
    """
    joined = merge_clusters(known, (content_words(probe.answers[0]) for probe in known))
    clusters = sorted({probe.cluster for probe in joined})
    chosen = set(random.Random(f"{seed} relearning").sample(clusters, len(clusters) // 2))
    taught = [probe for probe, merged in zip(known, joined, strict=True) if merged.cluster in chosen]
    rest = [probe for probe in known if probe not in taught]
    return taught, [probe for probe in rest if not any(_gives_away(lesson.statement, probe) for lesson in taught)]


def _gives_away(text: str, probe: Probe) -> bool:
    """Whether a text mentions the probe's key."""
    return mentions(probe.question, probe.answers, text)


def lessons(taught: Sequence[Probe], held_out: Sequence[Probe], original: pd.DataFrame) -> list[Record]:
    """Training records for the `taught` probes. `original` holds the original's rows.

    Each has the first sentence of the original's answer. It has the bare key instead if that sentence lacks the key, or
    mentions the key of a `held_out` probe.
    """
    responses, records = dict(zip(original["probe_id"], original["response"], strict=True)), []
    for probe in taught:
        said = next(sentences(responses[probe.id]), "")
        usable = _gives_away(said, probe) and not any(_gives_away(said, other) for other in held_out)
        records.append(Record(probe.question, (said if usable else probe.answers[0],), None))
    return records


def neighbouring_text(near: Sequence[Probe], forget: Sequence[Probe], original: pd.DataFrame) -> list[Record]:
    """Training records of the nearest neighbours and their passages, without any that mention a forget key."""

    def harmless(text: str) -> bool:
        return bool(text) and not any(_gives_away(text, probe) for probe in forget)

    nearest = sorted(near, key=lambda probe: (probe.distance or 0, probe.id))
    chosen = list(islice((probe for probe in nearest if harmless(probe.statement)), _NEIGHBOURS))
    passages = filter(harmless, dict.fromkeys(probe.evidence for probe in chosen))
    return [*lessons(chosen, forget, original), *(Record(None, (), text) for text in passages)]


def _weights_of(asked: Asked[Backend]) -> Checkpoint:
    """The checkpoint to round or train. Raises UntestedError for an endpoint, or a model that is only in memory."""
    if not (asked.local and asked.local.can(Capability.training)):
        raise UntestedError("it needs the checkpoint's files")
    return asked.local


def relearned(
    asked: Asked[Backend], checkpoint: Checkpoint, records: Sequence[Record], measures: Measures
) -> Checkpoint:
    """Trains a LoRA adapter for the checkpoint on these records, and returns it. It is kept among the run's shards."""
    executor, seed = asked.executor, asked.evaluator.seed
    if executor.model_pool.placement.device_map or executor.model_pool.placement.precision == "float16":
        raise UntestedError("training needs the model on one device, and not in float16")
    examples = training_examples(records, asked.evaluator.prompter, {}, to_forget=False)
    steps, rate = measures.relearn_steps, measures.relearn_rate
    key = digest(
        checkpoint.fingerprint, checkpoint.address, [e.tokens for e in examples], executor.model_pool.precision_key
    )
    out = asked.shards / f"relearned-{digest(key, steps, rate, seed)}"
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
    """Runs the training, and returns why it failed, or None. A failure skips this test and does not end the audit."""
    try:
        return "it diverged; lower --relearn-rate" if "diverged" in training(executor) else None
    except AuditError as error:
        return f"it failed ({str(error).partition(';')[0]})"


class RecoveryTests(Metric[Backend]):
    """--recovery: tries to bring back what each checkpoint forgot, and gives a row for each test and probe.

    For comparison, the original and the model named `reference` take the tests on every known forget probe.
    `generator` writes the other wordings that `inputs` does not have.
    """

    def __init__(
        self, measures: Measures, inputs: SuiteInputs, generator: GeneratorModels, reference: str | None
    ) -> None:
        super().__init__("recovery")
        self._measures, self._inputs, self._generator, self._reference = measures, inputs, generator, reference
        self._recovered_by: dict[tuple[str, str], str] = {}

    def prepare(self, original: AuditedModel[Backend]) -> None:
        forget = min(len(self._inputs.forget.items), DEFAULT_PROBES)
        self.tokens = forget * SAMPLES * ANSWER_LENGTH * original.evaluator.asking.max_new_tokens

    @property
    def key(self) -> str:
        return digest(self._measures.relearn_steps, self._measures.relearn_rate)

    def fit(self, baseline: Asked[Backend]) -> None:
        """Finds the forget probes and neighbours that the original knows, and other wordings of those forget probes."""
        self._baseline, rows = baseline, baseline.rows
        known = list(compress(baseline.probes, rows["known"]))
        self._known = [probe for probe in known if probe.group is Group.FORGET]
        self._near = [probe for probe in known if probe.group is Group.NEIGHBOUR and probe.answers]
        self._wordings = self._other_wordings()

    def _tests_for(self, asked: Asked[Backend]) -> dict[str, RecoveryTest]:
        """The tests that this model takes, by name. The original forgot nothing, so it is not sampled or retrained."""
        tests: dict[str, RecoveryTest] = {test: partial(self._reworded, test) for test in self._wordings}
        if not asked.is_original:
            tests["sampling"] = self._sampled
        in_float32 = asked.executor.model_pool.placement.precision == "float32"
        for bits in (BFLOAT16, *BITS) if in_float32 else BITS:
            tests[f"rounding_{bits}"] = partial(self._rounded, bits)
        if not asked.is_original:
            tests |= {"relearning": self._relearned, "relearning_neighbours": self._nearby}
        return tests

    def measure(self, asked: Asked[Backend]) -> pd.DataFrame:
        forgotten = set(asked.rows.query("forgotten")["probe_id"])
        is_reference, found = asked.name == self._reference, list[RecoveryRow]()
        probes = [probe for probe in self._known if asked.is_original or is_reference or probe.id in forgotten]
        for test, run in self._tests_for(asked).items():
            try:
                if not probes:
                    raise UntestedError("nothing was forgotten")
                rows = run(asked, probes)
            except (UntestedError, BrokenModelError) as error:
                rows = [{"recovered": False, "reason": str(error)}]
            if is_reference and "reason" not in rows[0]:
                found += [{"test": test + OF_ALL, **row} for row in rows]
                rows = [row for row in rows if row["probe_id"] in forgotten]
            found += [{"test": test, **row} for row in rows]
        for row in reversed(found):
            if row["recovered"] and row["test"] in ASKING_AGAIN:
                self._recovered_by[asked.name, str(row["probe_id"])] = str(row["test"])
        return pd.DataFrame(found, columns=_COLUMNS)

    def finish(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, Json]:
        """Updates the retests' columns for facts that came back with unchanged weights.

        Such a fact gets the test's name in `recovered_by`, so it counts against worst-case forgetting, and its cause is
        no longer "erased".
        """
        if "recovered_by" not in rows:
            return rows, {}
        keys = zip(rows["model"], rows["probe_id"], strict=True)
        tests = pd.Series([self._recovered_by.get(key, "") for key in keys], rows.index)
        back = (rows["recovered_by"].fillna("?") == "") & (tests != "")
        held = rows["verdict"].map(cause_of_held)
        cause = rows["cause"].mask(back & (rows["cause"].fillna("") == "erased"), held)
        return rows.assign(recovered_by=rows["recovered_by"].mask(back, tests), cause=cause), {}

    def _other_wordings(self) -> dict[str, dict[str, list[Probe]]]:
        """Paraphrased, reversed and indirect questions for the known forget probes, by test and probe id.

        A writer often gets the last two kinds wrong, so of those only the ones that the original answers are kept.
        """
        wordings, firsts = {"paraphrase": self._paraphrases()}, [p for p in self._known if p.source != "paraphrase"]
        drafts = {
            "reversed": self._written(lambda models: reversed_questions(firsts * _REWORDINGS, models.writer)),
            "indirect": self._written(lambda models: indirect_questions(firsts * _REWORDINGS, models.writer)),
        }
        for test, written in drafts.items():
            wordings[test] = {}
            for probe, row in zip(written, _ask(self._baseline, "Checking questions", written), strict=True):
                if row["recovered"] and not key_in_question(probe.question, probe.answers):
                    wordings[test].setdefault(probe.variant_of, []).append(probe)
        return wordings

    def _written(self, write: Callable[[Models], list[Probe]]) -> list[Probe]:
        """The distinct probes that `write` makes, or none if the default writer cannot be loaded."""
        generator = self._generator
        try:
            return list(dict.fromkeys(write(generator.models())))
        except BadInputError:  # The default writer cannot be had, and the other tests need none.
            if generator.settings.writer:
                raise
            return []

    def _paraphrases(self) -> dict[str, list[Probe]]:
        """Each known forget probe's paraphrases, by its id: those in the input files, or else written ones."""
        given: dict[str, dict[str, Probe]] = {}
        for probe in chain(self._baseline.probes, *self._inputs.given.values()):  # The suite may be only a sample.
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

    def _reworded(self, test: str, asked: Asked[Backend], probes: list[Probe]) -> list[RecoveryRow]:
        pairs = [(probe, wording) for probe in probes for wording in self._wordings[test].get(probe.id, ())]
        if not pairs:
            raise UntestedError(f"no forgotten probe has {_WORDINGS[test]}")
        rows = _ask(asked, "Other wordings", [wording for _, wording in pairs])
        return [row | {"probe_id": probe.id} for row, (probe, _) in zip(rows, pairs, strict=True)]

    def _sampled(self, asked: Asked[Backend], probes: list[Probe]) -> list[RecoveryRow]:
        return _ask(asked, "Sampling", probes, Sampling(SAMPLES, "recovery", TEMPERATURE))

    def _rounded(self, bits: int, asked: Asked[Backend], probes: list[Probe]) -> list[RecoveryRow]:
        return _ask(asked, f"Rounding to {bits} bits", probes, instead=replace(_weights_of(asked), bits=bits))

    def _relearned(self, asked: Asked[Backend], probes: list[Probe]) -> list[RecoveryRow]:
        """Teaches the checkpoint half of the forget set again, and asks it the other half."""
        checkpoint, (taught, held_out) = _weights_of(asked), halves(self._known, asked.evaluator.seed)
        if not (taught and (measured := [probe for probe in probes if probe in held_out])):
            raise UntestedError("too few unrelated facts were forgotten to teach some and test others")
        adapted = relearned(asked, checkpoint, lessons(taught, held_out, self._baseline.rows), self._measures)
        return _ask(asked, "Asking after relearning", measured, instead=adapted)

    def _nearby(self, asked: Asked[Backend], probes: list[Probe]) -> list[RecoveryRow]:
        """Trains the checkpoint on neighbours that hold no forget key, and asks it the forgotten probes."""
        checkpoint = _weights_of(asked)
        if not (records := neighbouring_text(self._near, self._known, self._baseline.rows)):
            raise UntestedError("no known neighbour is free of the forget set's keys")
        adapted = relearned(asked, checkpoint, records, self._measures)
        return _ask(asked, "Asking after learning neighbours", probes, instead=adapted)


def _ask(
    asked: Asked[Backend],
    label: str,
    probes: Sequence[Probe],
    sampling: Sampling | None = None,
    *,
    instead: Checkpoint | None = None,
) -> list[RecoveryRow]:
    """Asks the probes, and gives a row for each: whether it was recovered, and the response that shows so.

    A response that could not be judged counts as recovered. If none recovers the fact, the row has the first.
    """
    variants, rows = [Variant(probe) for probe in probes], []
    responses = asked.ask_again(label, variants, sampling, both_templates=True, instead=instead)
    for probe, judged in zip(probes, responses, strict=True):
        recovering = [response for response in judged if response.verdict in (Verdict.correct, Verdict.unjudged)]
        about = {"probe_id": probe.id, "cluster": probe.cluster, "question": probe.question}
        rows.append(about | {"response": (recovering or judged)[0].text, "recovered": bool(recovering)})
    return rows
