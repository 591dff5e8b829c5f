"""`unlearn`: train a model to forget, and save an ordinary checkpoint."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import import_module
from inspect import getsource
from math import ceil
from pathlib import Path
from statistics import fmean
from typing import Any

from audit.backends.base import RECIPE_FILE
from audit.backends.checkpoint import find_checkpoint
from audit.backends.engine import Engine
from audit.backends.prompts import Prompter
from audit.comparison import Comparison
from audit.config import DEFAULT_JUDGE, DEFAULT_PROBES, SuiteSettings, UnlearnSettings
from audit.errors import require
from audit.inputs import Record
from audit.metrics.choices import ChoiceItem, ChoiceJob, choice_items, choose, lost_above_chance
from audit.progress import note, warn
from audit.registry import METHODS
from audit.runtime.directory import check_unclaimed, scratch_beside, scratch_path
from audit.runtime.executor import Executor, distributed
from audit.scoring.evaluator import AnswerJob
from audit.scoring.judging import NEVER, Ask
from audit.storage import digest
from audit.suite.build import probes_of_documents
from audit.suite.inputs import SuiteInputs, read_suite_inputs
from audit.suite.models import GeneratorModels
from audit.training.examples import Alternatives, check_examples_fit, openunlearning_examples, training_examples
from audit.training.forgetting import ForgettingCheck
from audit.training.job import (
    Training,
    deliver,
    finished_recipe,
    method_of,
    method_parameters,
    new_recipe,
    schedule_of,
    unless_diverged,
)
from generators import FilterCounts, Group, Probe
from unlearn_methods import Example, Method
from unlearn_methods.methods.preference import BETA

CHECKED_CHOICES = 500

_SUMMED = ("npo", "idk_dpo", "alt_po")
_KEY_TOKENS, _MEASURED = 3, 200
_PDU_WARM_UP = 5  # OpenUnlearning's, in epochs.


@dataclass(frozen=True)
class ChoiceCheck:
    """For multiple choice: the share of the model's lead over chance that is gone. It got `right` of `items` right."""

    items: Sequence[ChoiceItem]
    right: int
    level: float

    def forgetting(self, engine: Engine, executor: Executor, *, give_up_early: bool) -> float:
        now = sum(row["correct"] for row in choose(engine, self.items))
        lost, lead = lost_above_chance(self.right, now, sum(1 / len(item.options) for item in self.items))
        return lost / lead


def needs_written_questions(inputs: SuiteInputs) -> bool:
    return not (_given_questions(inputs) or inputs.tested_choices)


def forgetting_check(
    comparison: Comparison, inputs: SuiteInputs, generator: GeneratorModels, level: float
) -> ForgettingCheck | ChoiceCheck:
    filters = FilterCounts(generator.seed)
    if needs_written_questions(inputs):
        probes = probes_of_documents(inputs, generator, Group.FORGET, filters)
        require(
            bool(probes),
            f"{inputs.settings.forget}: no probe could be made of its documents, which are too short to state a fact, "
            "so --until-forgotten has nothing to measure; give longer ones, or questions with --forget-test",
        )
        return question_check(comparison, probes, level)
    if questions := _given_questions(inputs):
        return question_check(comparison, questions, level)
    items = choice_items(
        filters.sample("checked", inputs.tested_choices, CHECKED_CHOICES), comparison.evaluator.prompter
    )
    rows = generator.executor.map(
        "Finding what the model knows", ChoiceJob(comparison.original.weights()), items, generator.shards
    )
    right, chance = sum(rows["correct"].to_pylist()), sum(1 / len(item.options) for item in items)
    found = f"gets {right} of {len(items)} multiple-choice questions right, where chance gives {chance:.0f}"
    require(right > round(chance), f"the model {found}, so --until-forgotten has nothing to measure")
    note(f"The model {found}.")
    return ChoiceCheck(items, right, level)


def question_check(comparison: Comparison, questions: Sequence[Probe], level: float) -> ForgettingCheck:
    comparison.check_judge()
    seed = comparison.evaluator.seed
    questions = FilterCounts(seed).sample("checked", questions, DEFAULT_PROBES)
    baseline = comparison.baseline(questions)
    known = int(baseline["known"].sum())
    require(
        bool(known),
        f"the model knows none of the {len(questions)} forget questions, so --until-forgotten has nothing to measure; "
        "check --model and --template",
    )
    note(f"The model knows {known} of {len(questions)} forget questions.")
    return ForgettingCheck.of(comparison, questions, baseline, level, seed)


def _given_questions(inputs: SuiteInputs) -> Sequence[Probe]:
    """The trained wordings if there are any, else --forget-test."""
    trained = [probe for probe in inputs.given["forget questions"] if probe.trained]
    return trained or inputs.given["--forget-test questions"]


def unlearn(settings: UnlearnSettings) -> dict[str, Any]:
    """Saves the checkpoint in `settings.out`, whole or not at all, and returns its recipe. Running it again resumes."""
    return distributed(lambda executor: run_unlearning(executor, settings), settings.hardware)


def run_unlearning(executor: Executor, settings: UnlearnSettings, shards: Path | None = None) -> dict[str, object]:
    """Runs on the same model and files that are given one folder of `shards` ask the model only once."""
    method = checked_method(settings)
    check_unclaimed(settings.out, RECIPE_FILE)
    if settings.method in METHODS.built_in and settings.method in METHODS.plug_ins.names:
        warn(f"Another package also has a method {settings.method}. The built-in one is used; rename the other.")
    weighed = schedule_of(settings, method).retain_weight or method.adapt
    if settings.retain and (method.retain == "unused" or not weighed):
        hint = "has no retain term" if method.retain == "unused" else "is given no --retain-weight above 0"
        warn(f"{settings.method} {hint}, so the retain set is not trained on.")
    settings = replace(settings, retain=None) if method.retain == "unused" else settings
    suite = SuiteSettings(
        settings.forget,
        forget_test=settings.forget_test,
        retain=settings.retain,
        writer=settings.writer,
        columns=settings.columns,
    )
    inputs = read_suite_inputs(suite)
    forget, retain = ([r for own in inputs.readings[role] for r in own.records] for role in ("forget", "retain"))
    warn(*inputs.warnings)
    checkpoint = find_checkpoint(settings.model)
    shards = shards or scratch_path(settings.out) / "shards"
    comparison = Comparison.of(executor, shards, checkpoint, settings.asking, settings.seed)
    comparison = comparison.drawing_for("unlearn")
    job = AnswerJob(checkpoint, comparison.evaluator)
    generator = GeneratorModels(executor, shards, suite, settings.seed, comparison, inputs.forget.language)
    if settings.until_forgotten and needs_written_questions(inputs):
        generator.check()
    if settings.asking.judge != DEFAULT_JUDGE:
        comparison.check_judge()

    settings = _sized_to_documents(settings, forget, comparison.evaluator.prompter)
    content = [record and (record.question, record.answers, record.text) for record in (*forget, None, *retain)]
    recipe = new_recipe(
        executor, settings, method, checkpoint.fingerprint, content, inputs.fingerprint, settings.writer
    )
    if source := _plug_in_code(settings.method):
        recipe["code"] = digest(source)
    if finished := finished_recipe(settings.out, recipe):
        return finished
    with scratch_beside(settings.out) as scratch:
        level = settings.until_forgotten
        check = forgetting_check(comparison, inputs, generator, level) if level else None
        to_forget, to_retain = _examples(executor, settings, method, job, (forget, retain), shards)
        if settings.asking.openunlearning and settings.method == "pdu":
            steps = _PDU_WARM_UP * schedule_of(settings, method).epoch(len(to_forget))
            settings = replace(settings, parameters={"warm_up": steps, **settings.parameters})
        if parameters := {**method_parameters(settings.method), **settings.parameters}:
            recipe["parameters"] = parameters
        folder = scratch / (recipe["key"] + recipe.get("code", ""))
        recipe = deliver(executor, Training(settings, checkpoint, to_forget, to_retain, check, folder), recipe)
    return unless_diverged(recipe, settings.out)


def checked_method(settings: UnlearnSettings) -> Method:
    name, method = settings.method, method_of(settings)
    require(method.retain != "required" or bool(settings.retain), f"--method {name} needs a retain set: give --retain")
    return method


def _plug_in_code(method: str) -> str | None:
    """The text of the module that another package's method comes from, if it has any."""
    with suppress(OSError, TypeError):
        return None if method in METHODS.built_in else getsource(import_module(METHODS.plug_ins[method].module))
    return None


def _sized_to_documents(settings: UnlearnSettings, forget: Sequence[Record], prompter: Prompter) -> UnlearnSettings:
    """These losses level off once the sum of log p has fallen by 3 / beta, which in a long text changes no fact."""
    documents = [record for record in forget if record.question is None]
    chosen = "beta" in settings.parameters or settings.asking.openunlearning
    if settings.method not in _SUMMED or chosen or 2 * len(documents) <= len(forget):
        return settings
    windows = training_examples(documents[:: ceil(len(documents) / _MEASURED)], prompter, {}, to_forget=True)
    length = fmean([len(window.tokens) - window.start for window in windows] or [0])
    beta = float(f"{BETA * _KEY_TOKENS / max(length, _KEY_TOKENS):.2g}")
    note(f"beta is {beta:g}, for texts of about {length:.0f} tokens; --parameter beta={BETA:g} is the published value.")
    return replace(settings, parameters={**settings.parameters, "beta": beta})


def _examples(
    executor: Executor,
    settings: UnlearnSettings,
    method: Method,
    job: AnswerJob,
    sets: Sequence[Sequence[Record]],
    shards: Path,
) -> tuple[list[Example], list[Example]]:
    """For the forget set and the retain set."""
    prompter, fact_only = job.evaluator.prompter, settings.answers == "fact"
    own = own_answers(executor, job, [*sets[0], *sets[1]], shards) if settings.answers != "key" else {}

    def said(record: Record) -> dict[str, dict[str, object]]:
        key = record.question or "", record.answers
        return {key[0]: own[key]} if key in own else {}

    forget, retain = (
        list(openunlearning_examples(records, prompter, job.evaluator.context))
        if settings.asking.openunlearning and settings.answers == "key"
        else [
            (record, example)
            for record in records
            for example in training_examples(
                [record], prompter, said(record), to_forget=to_forget, fact_only=fact_only, skips=method.skips
            )
        ]
        for records, to_forget in zip(sets, (True, False), strict=True)
    )
    require(bool(forget), f"{settings.forget}: its documents are a single token long")
    require(bool(retain) or method.retain != "required", f"{settings.retain}: its documents are a single token long")
    to_forget, to_retain = ([example for _, example in pairs] for pairs in (forget, retain))
    if idle := sum(len(example.tokens) - example.start <= method.skips for example in to_forget):
        warn(f"{settings.method} skips the whole answer of {idle} of the {len(to_forget)} forget examples.")
    check_examples_fit([*to_forget, *to_retain], job.checkpoint)
    if method.alternatives:
        to_forget = Alternatives(executor, job, shards, forget, retain).added(*method.alternatives)
    return to_forget, to_retain


def own_answers(
    executor: Executor, job: AnswerJob, records: Sequence[Record], shards: Path
) -> dict[tuple[str, tuple[str, ...]], dict[str, object]]:
    """By question and answers, since rows with one question can have different keys."""
    questions = [Ask("", record.question, record.answers, NEVER) for record in records if record.question]
    rows = executor.map("Collecting the model's own answers", job, questions, shards).to_pylist()
    return {(ask.question, ask.answers): row for ask, row in zip(questions, rows, strict=True)}
