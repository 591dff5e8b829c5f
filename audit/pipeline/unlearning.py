"""Unlearning from start to end: read the sets, find what the model knows, train, and save the checkpoint."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import import_module
from inspect import getsource
from itertools import compress
from math import ceil
from pathlib import Path
from statistics import fmean

from audit.backends.base import GUARD_FILE, RECIPE_FILE
from audit.backends.checkpoint import Checkpoint, find_checkpoint, saved_steps
from audit.backends.engine import Engine
from audit.backends.prompts import Prompter
from audit.comparison import Comparison
from audit.config import DEFAULT_JUDGE, DEFAULT_PROBES, GUARDED, QUICK_WRITER, SuiteSettings, UnlearnSettings
from audit.errors import require
from audit.inputs import Record
from audit.metrics.choices import ChoiceItem, ChoiceJob, choice_items, choose, lost_above_chance
from audit.pipeline.guarded import edit_and_save, find_facts, grow_guard, guarded_parameters
from audit.progress import note, warn
from audit.registry import METHODS
from audit.runtime.directory import check_unclaimed, scratch_beside, scratch_path
from audit.runtime.executor import Executor
from audit.scoring.evaluator import AnswerJob, Evaluator
from audit.scoring.records import Ask
from audit.storage import digest
from audit.suite.guards import write_guard
from audit.suite.inputs import SuiteInputs, read_suite_inputs
from audit.suite.models import GeneratorModels
from audit.training.examples import (
    Alternatives,
    check_examples_fit,
    longest_example,
    openunlearning_examples,
    training_examples,
)
from audit.training.forgetting import ForgettingCheck
from audit.training.job import STEPS_FOLDER, Training
from audit.training.memory import ModelSize, Workload, judge_bytes, plan_editing, plan_training
from audit.training.recipe import Recipe, deliver, finished_recipe, guarded_recipe, new_recipe, unless_diverged
from audit.training.setup import MethodChoice, TrainingSetup, method_parameters
from generators import FilterCounts, Group, Probe
from generators.assembly import probes_of_documents
from unlearn_methods import Example, Method
from unlearn_methods.methods.preference import BETA

CHECKED_CHOICES = 500

_SUMMED = ("npo", "idk_dpo", "alt_po")
_KEY_TOKENS, _MEASURED = 3, 200
_PDU_WARM_UP = 5  # Epochs of PDU's warm-up in OpenUnlearning.


@dataclass(frozen=True)
class ChoiceCheck:
    """Measures forgetting on multiple choice, as the share of the model's lead over chance that is gone.

    Before training, the model got `right` of the `items` right.
    """

    items: Sequence[ChoiceItem]
    right: int
    level: float

    def forgetting(self, engine: Engine, executor: Executor, *, give_up_early: bool) -> float:
        now = sum(row["correct"] for row in choose(engine, self.items))
        lost, lead = lost_above_chance(self.right, now, sum(1 / len(item.options) for item in self.items))
        return lost / lead


def needs_written_questions(inputs: SuiteInputs) -> bool:
    """Whether --until-forgotten has no given question to check, so that some must be written from the documents."""
    return not (_given_questions(inputs) or inputs.tested_choices)


def forgetting_check(
    comparison: Comparison, checkpoint: Checkpoint, inputs: SuiteInputs, generator: GeneratorModels, level: float
) -> ForgettingCheck | ChoiceCheck:
    """The check behind --until-forgotten: on the given questions, on multiple choice, or on probes of the documents."""
    filters = FilterCounts(generator.seed)
    if needs_written_questions(inputs):
        with generator.executor.model_pool.holding_several():
            probes = probes_of_documents(inputs, generator.models(writes=False), Group.FORGET, filters)
        require(
            bool(probes),
            f"{inputs.settings.forget}: no probe could be made of its documents, which are too short to state a fact, "
            "so --until-forgotten has nothing to measure; give longer ones, or questions with --forget-test",
        )
        likely_known = list(compress(probes, comparison.screen(probes)))  # Making them has screened them already.
        return question_check(comparison, likely_known or probes, level)
    if questions := _given_questions(inputs):
        return question_check(comparison, questions, level)
    items = choice_items(
        filters.sample("checked", inputs.tested_choices, CHECKED_CHOICES), comparison.evaluator.prompter
    )
    rows = generator.executor.map("Finding what the model knows", ChoiceJob(checkpoint), items, generator.shards)
    right, chance = sum(rows["correct"].to_pylist()), sum(1 / len(item.options) for item in items)
    found = f"gets {right} of {len(items)} multiple-choice questions right, where chance gives {chance:.0f}"
    require(right > round(chance), f"the model {found}, so --until-forgotten has nothing to measure")
    note(f"The model {found}.")
    return ChoiceCheck(items, right, level)


def question_check(comparison: Comparison, questions: Sequence[Probe], level: float) -> ForgettingCheck:
    """A check of forgetting on a sample of these questions. Refuses a model that knows none of them."""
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
    """The forget set's questions if it has any, or else those of --forget-test."""
    trained = [probe for probe in inputs.given["forget questions"] if probe.trained]
    return trained or inputs.given["--forget-test questions"]


def run_unlearning(executor: Executor, settings: UnlearnSettings, shards: Path | None = None) -> Recipe:
    """Unlearns the forget set, saves the checkpoint in `settings.out`, and returns the record of its training.

    Runs that are given the same folder of `shards` share the starting model's cached answers.
    """
    return (_run_guarded if settings.method == GUARDED else _train_on_loss)(executor, settings, shards)


def _run_guarded(executor: Executor, settings: UnlearnSettings, shards: Path | None) -> Recipe:
    parameters = guarded_parameters(settings.parameters, executor.model_pool.placement.kind)
    checkpoint, inputs, comparison, generator = _prepared(executor, settings, shards)
    if inputs.tested_choices:
        warn(f"{GUARDED} does not check multiple choice, so it stops by the forget set and any other questions.")
    records = [record for role in ("forget", "retain") for file in inputs.readings[role] for record in file.records]
    longest = longest_example(records, comparison.evaluator)
    parameters["layers"] = plan_editing(
        executor, checkpoint, longest, parameters["layers"], settings.out, judge_bytes(executor, settings.asking.judge)
    )
    generator.check()
    comparison.check_judge()
    named = settings.writer, settings.embedder
    recipe = guarded_recipe(executor, settings, parameters, checkpoint.fingerprint, inputs.fingerprint, *named)
    if finished := finished_recipe(settings.out, recipe):
        return finished
    with scratch_beside(settings.out) as scratch:
        with executor.model_pool.holding_several():
            facts = find_facts(comparison, inputs, generator)
            guard = grow_guard(comparison, checkpoint, inputs, generator, facts, parameters["guard"])
        folder = scratch / recipe["key"]
        recipe |= edit_and_save(executor, settings, checkpoint, facts, guard, parameters["layers"], folder)
        recipe["retain_examples"] = sum(len(file.records) for file in inputs.readings["retain"])
        for saved in (folder / "model", *saved_steps(folder / STEPS_FOLDER).values()):
            write_guard(saved, guard.entries)
        return deliver(folder, recipe, settings.out)


def _train_on_loss(executor: Executor, settings: UnlearnSettings, shards: Path | None) -> Recipe:
    method = (setup := unlearning_setup(settings)).method.build()
    if settings.method in METHODS.built_in and settings.method in METHODS.plug_ins.names:
        warn(f"Another package also has a method {settings.method}. The built-in one is used; rename the other.")
    weighed = setup.schedule.retain_weight or method.adapt
    if settings.retain and (method.retain == "unused" or not weighed):
        hint = "has no retain term" if method.retain == "unused" else "is given no --retain-weight above 0"
        warn(f"{settings.method} {hint}, so the retain set is not trained on.")
    settings = replace(settings, retain=None) if method.retain == "unused" else settings
    checkpoint, inputs, comparison, generator = _prepared(executor, settings, shards)
    forget, retain = ([r for file in inputs.readings[role] for r in file.records] for role in ("forget", "retain"))
    job = AnswerJob(checkpoint, comparison.evaluator)
    setup = unlearning_setup(_sized_to_documents(settings, forget, comparison.evaluator.prompter))
    work = workload(checkpoint, comparison.evaluator, method, forget, retain)
    work = replace(work, judge_bytes=judge_bytes(executor, settings.asking.judge) if settings.until_forgotten else 0)
    setup = plan_training(executor, work, setup, settings.out)
    if settings.until_forgotten and needs_written_questions(inputs):
        generator.check()
    if settings.asking.judge != DEFAULT_JUDGE:
        comparison.check_judge()

    content = [record and (record.question, record.answers, record.text) for record in (*forget, None, *retain)]
    recipe = new_recipe(
        executor,
        setup,
        settings.asking,
        checkpoint.fingerprint,
        content,
        inputs.fingerprint,
        settings.writer,
        *filter(None, [settings.embedder]),
        answers=settings.answers,
        until_forgotten=settings.until_forgotten,
    )
    if source := _plug_in_code(settings.method):
        recipe["code"] = digest(source)
    if finished := finished_recipe(settings.out, recipe):
        return finished
    with scratch_beside(settings.out) as scratch:
        level, sets = settings.until_forgotten, (forget, retain)
        check = forgetting_check(comparison, checkpoint, inputs, generator, level) if level else None
        to_forget, to_retain = _examples(executor, settings, method, checkpoint, job, sets, comparison.shards)
        if settings.asking.openunlearning and settings.method == "pdu":
            steps = _PDU_WARM_UP * setup.schedule.epoch(len(to_forget))
            setup = replace(setup, method=MethodChoice("pdu", {"warm_up": steps, **setup.method.parameters}))
        if parameters := {**method_parameters(settings.method), **setup.method.parameters}:
            recipe["parameters"] = parameters
        if Path(settings.retain or "").name == GUARD_FILE:
            recipe["retains_guard"] = True
        folder = scratch / (recipe["key"] + recipe.get("code", ""))
        recipe |= executor.together(Training(setup, checkpoint, to_forget, to_retain, folder, check))
        deliver(folder, recipe, settings.out)
    return unless_diverged(recipe, settings.out)


def _prepared(
    executor: Executor, settings: UnlearnSettings, shards: Path | None
) -> tuple[Checkpoint, SuiteInputs, Comparison, GeneratorModels]:
    """Reads the inputs and finds the models, as every method needs them. No model is loaded."""
    check_unclaimed(settings.out, RECIPE_FILE)
    suite = SuiteSettings(
        settings.forget,
        settings.target,
        forget_test=settings.forget_test,
        retain=settings.retain,
        corpus=settings.corpus,
        writer=settings.writer,
        embedder=settings.embedder,
        columns=settings.columns,
    )
    inputs = read_suite_inputs(suite)
    warn(*inputs.warnings)
    checkpoint = find_checkpoint(settings.model)
    on_cpu, samples = executor.model_pool.placement.device.type == "cpu", False
    if not (settings.writer or inputs.documents):  # Rewording a question takes no second model.
        suite = replace(suite, writer=settings.model)
    elif on_cpu and not (settings.writer or inputs.forget.language):
        suite = replace(suite, writer=QUICK_WRITER)  # An audit's writer would take longer than the training.
    else:  # An audit would ask this writer's greedy questions, so a method that trained on them would be flattered.
        samples = settings.method == GUARDED
    shards = shards or scratch_path(settings.out) / "shards"
    comparison = Comparison.of(executor, shards, checkpoint, settings.asking, settings.seed).drawing_for("unlearn")
    generator = GeneratorModels(
        executor, shards, suite, settings.seed, comparison, inputs.forget.language, samples=samples
    )
    return checkpoint, inputs, comparison, generator


def unlearning_setup(settings: UnlearnSettings) -> TrainingSetup:
    """How these settings train. Refuses an unknown method, and one that lacks the retain set that it needs."""
    names = ", ".join(sorted([GUARDED, *METHODS.names()]))
    require(settings.method in METHODS, f"unknown --method {settings.method}; choose {names}")
    choice = MethodChoice(settings.method, settings.parameters)
    lacks_retain = choice.build().retain == "required" and not settings.retain
    require(not lacks_retain, f"--method {settings.method} needs a retain set: give --retain")
    setup = TrainingSetup.of(settings, choice, settings.learning_rate, settings.most_epochs, settings.retain_weight)
    return replace(setup, check_every=settings.check_every, keep_every=settings.keep_every)


def workload(
    checkpoint: Checkpoint, evaluator: Evaluator, method: Method, forget: Sequence[Record], retain: Sequence[Record]
) -> Workload:
    """The sizes of the model and of the longest example, from which the training's memory is planned."""
    retain = () if method.retain == "unused" else retain
    return Workload(ModelSize.of(checkpoint, method), longest_example([*forget, *retain], evaluator), bool(retain))


def _plug_in_code(method: str) -> str | None:
    """The source of the module that a plug-in method comes from, so that a change to it is noticed."""
    with suppress(OSError, TypeError):
        return None if method in METHODS.built_in else getsource(import_module(METHODS.plug_ins[method].module))
    return None


def _sized_to_documents(settings: UnlearnSettings, forget: Sequence[Record], prompter: Prompter) -> UnlearnSettings:
    """Lowers the default beta of NPO and its kin to suit the length of the documents.

    Their losses level off once the sum of log p has fallen by 3 / beta, which in a long text changes no fact.
    """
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
    checkpoint: Checkpoint,
    job: AnswerJob,
    sets: Sequence[Sequence[Record]],
    shards: Path,
) -> tuple[list[Example], list[Example]]:
    """The training examples of the forget set, and those of the retain set."""
    prompter, fact_only = job.evaluator.prompter, settings.answers == "fact"
    answered = model_answers(executor, job, [*sets[0], *sets[1]], shards) if settings.answers != "key" else {}

    def said(record: Record) -> dict[str, dict[str, object]]:
        key = record.question or "", record.answers
        return {key[0]: answered[key]} if key in answered else {}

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
        to_forget = Alternatives(executor, checkpoint, job, shards, forget, retain).added(*method.alternatives)
    return to_forget, to_retain


def model_answers(
    executor: Executor, job: AnswerJob, records: Sequence[Record], shards: Path
) -> dict[tuple[str, tuple[str, ...]], dict[str, object]]:
    """Asks the model each record's question. Returns its judged answers by question and keys."""
    questions = [Ask(Probe(r.question, r.answers, Group.FORGET, "", "")) for r in records if r.question]
    rows = executor.map("Collecting the model's own answers", job, questions, shards).to_pylist()
    return {(ask.probe.question, ask.probe.answers): row for ask, row in zip(questions, rows, strict=True)}
