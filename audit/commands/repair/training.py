"""A repair's training: its examples are learned while the forget set is held down."""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil
from pathlib import Path

from audit.analysis import ORIGINAL
from audit.backends.checkpoint import Checkpoint, as_checkpoint
from audit.commands.repair.questions import RepairExample
from audit.comparison import Comparison
from audit.config import RepairSettings
from audit.errors import require
from audit.inputs import Record, read
from audit.metrics.choices import ChoiceJob, choice_items, lost_above_chance
from audit.pipeline.search.plan import SearchPlan, check_audited, located
from audit.pipeline.unlearning import CHECKED_CHOICES, ChoiceCheck
from audit.runtime.directory import RunDirectory
from audit.runtime.executor import Executor
from audit.runtime.record import RunRecord, asking_of
from audit.runtime.suite_file import read_suite
from audit.scoring.evaluator import AnswerJob, Evaluator
from audit.scoring.judge import Verdict
from audit.scoring.records import IF_RIGHT, Ask
from audit.suite.inputs import choice_questions
from audit.training.examples import check_examples_fit, longest_example, training_examples
from audit.training.forgetting import ForgettingCheck
from audit.training.job import Training
from audit.training.memory import ModelSize, Workload, judge_bytes, plan_training
from audit.training.setup import MethodChoice, TrainingSetup, default_learning_rate
from generators import FilterCounts, ForgetItem, Group, Probe
from unlearn_methods import Example, Schedule
from unlearn_methods.methods.repair import HOLD, restoring

HOLDING = "hold"
_MOST_ITEMS = 2000


def planned_setup(executor: Executor, settings: RepairSettings, out: Path) -> TrainingSetup:
    """How a repair will train, fitted to the memory and to the disk under `out`, from the run's files alone.

    The run's probes stand for the questions that have yet to be chosen.
    """
    run = (directory := RunDirectory(settings.run)).load().run
    check_audited(directory, run, settings.model)
    suite = [line.probe for line in read_suite(directory.suite_file)]
    items = _sample(directory.forget_items() or [], settings.seed)
    setup = _setup(settings, run, documents=not all(item.answers for item in items))
    if settings.export_only:
        return setup
    checkpoint = as_checkpoint(located(run, settings.model, settings.checkpoint, "--checkpoint"))
    assert checkpoint
    records = [Record(probe.question, probe.answers, None) for probe in suite if probe.answers]
    records += [
        Record(item.text, item.answers, None) if item.answers else Record(None, (), item.text) for item in items
    ]
    work = Workload(
        ModelSize.of(checkpoint, setup.method.build()),
        longest_example(records, Evaluator.of(checkpoint, asking_of(run), 0)),
        retains=True,
        has_teacher=setup.method.name == HOLDING,
        judge_bytes=judge_bytes(executor, run["inputs"]["judge"] or run["settings"]["judge"]),
    )
    return plan_training(executor, work, setup, out)


def _setup(settings: RepairSettings, run: RunRecord, *, documents: bool) -> TrainingSetup:
    """How a repair trains. Its default learning rate is the checkpoint's, if that trained the same weights."""
    name = settings.method or HOLDING
    choice = MethodChoice(name, given=HOLD if name == HOLDING else None)
    method = choice.build()
    usable = method.retain != "unused" and method.retain_weight and not (method.alternatives or method.runs_reference)
    require(bool(usable), f"--method {name} cannot repair: it must learn the retain set, from its answers alone")
    recipe = run["models"][settings.model].get("recipe") or {}
    # rmu's rate suits the three matrices that it trains.
    alike = bool(recipe.get("lora_rank")) == bool(settings.tuning.rank) and recipe.get("method") != "rmu"
    earlier = recipe.get("learning_rate") if alike else None
    default_rate = earlier if isinstance(earlier, float) else default_learning_rate(method, settings.tuning)
    schedule = Schedule(
        settings.learning_rate or default_rate,
        settings.epochs,
        settings.batch_size,
        method.retain_weight,
        settings.seed,
        as_trainer=asking_of(run).openunlearning,
    )
    choice = replace(choice, given=restoring(documents=documents)) if name == HOLDING else choice
    return TrainingSetup(choice, schedule, settings.tuning, settings.fsdp)


def repair_training(
    plan: SearchPlan, setup: TrainingSetup, examples: Sequence[RepairExample], folder: Path
) -> Training:
    """The training: its epochs over the examples, and up to as many again until forgetting is back where it was."""
    comparison, schedule = plan.comparison.drawing_for("repair"), setup.schedule
    records = [Record(example.probe.question, (example.response,), None) for example in examples]
    retain = training_examples(records, plan.evaluator.on(plan.checkpoint).prompter, {}, to_forget=False)
    items = _sample(plan.directory.forget_items() or plan.forget.items, schedule.seed)
    forget = _held(plan, AnswerJob(plan.original, comparison.evaluator), items)
    check_examples_fit([*forget, *retain], plan.checkpoint)
    steps = schedule.epochs * ceil(len(retain) / schedule.batch_size)
    check = _check(plan, comparison, schedule.seed) or _choice_check(plan, schedule.seed)
    most_steps = 2 * steps if check else steps
    if teacher := _teacher(plan, setup):
        vocabulary = teacher.causal_config().get_text_config().vocab_size
        require(
            all(max(example.tokens) < vocabulary for example in retain),
            f"{plan.checkpoint.source} uses added tokens, which the original cannot teach it; choose another --method",
        )
    # The loop counts epochs over the forget set, so it gets enough of them for `most_steps` to end it.
    setup = replace(setup, schedule=replace(schedule, epochs=most_steps))
    return Training(setup, plan.local[plan.settings.model], forget, retain, folder, check, steps, most_steps, teacher)


def _teacher(plan: SearchPlan, setup: TrainingSetup) -> Checkpoint | None:
    """The original, if the repair's loss leads back to it."""
    return plan.local[ORIGINAL] if setup.method.name == HOLDING else None


def _sample(items: Sequence[ForgetItem], seed: int) -> list[ForgetItem]:
    """The forget set, or a sample of a large one."""
    return FilterCounts(seed).sample("held", items, _MOST_ITEMS)


def _held(plan: SearchPlan, job: AnswerJob, items: Sequence[ForgetItem]) -> list[Example]:
    """The examples that must stay unlikely: each document, and each key after every opening that the original gave it.

    A repaired model talks as the original did, so those are the openings that it will use.
    """
    evaluator, asked = plan.evaluator.on(plan.checkpoint), [item for item in items if item.answers]
    prompters = [evaluator.prompter, *filter(None, [evaluator.original_prompter])]
    documents = [Record(None, (), item.text) for item in items if not item.answers]
    examples = training_examples(documents, evaluator.prompter, {}, to_forget=True)
    planned = [Ask(Probe(item.text, item.answers, Group.FORGET, "", ""), IF_RIGHT) for item in asked]
    for item, row in zip(asked, plan.cache.rows("Collecting forget answers", job, planned), strict=True):
        for text in (row["response"], *row["samples"]):
            said = {"correct": plan.evaluator.judge(item.text, item.answers, text) is Verdict.correct, "response": text}
            record = Record(item.text, item.answers, None)
            for prompter in prompters:
                examples += training_examples([record], prompter, {item.text: said}, to_forget=True, fact_only=True)
    return list(dict.fromkeys(examples))


def _check(plan: SearchPlan, comparison: Comparison, seed: int) -> ForgettingCheck | None:
    """A check whose level is the forgetting before the repair, on the trained wordings if there are any."""
    probes = [probe for probe in plan.suite if probe.group is Group.FORGET]
    probes = [probe for probe in probes if probe.trained] or probes
    in_training = replace(comparison, evaluator=comparison.evaluator.on(plan.checkpoint))
    check = ForgettingCheck.of(in_training, probes, comparison.baseline(probes), 0, seed)
    if not check.known:
        return None
    now = comparison.against(plan.settings.model, plan.checkpoint, check.known, check.baseline)
    return replace(check, level=float(now["forgotten"].mean()))


def _choice_check(plan: SearchPlan, seed: int) -> ChoiceCheck | None:
    """The same, for a run whose forgetting only multiple choice measures."""
    readings = [read(file, plan.generator.settings.columns) for file in plan.choice_files("forget_test")]
    questions = FilterCounts(seed).sample("checked", list(choice_questions("forget_test", readings)), CHECKED_CHOICES)
    style, right = plan.stored.run["settings"].get("choice_style", "auto"), []
    for model in (plan.local[ORIGINAL], plan.local[plan.settings.model]):
        items = choice_items(questions, plan.evaluator.on(model).prompter, style)
        rows = plan.cache.rows("Measuring forgetting", ChoiceJob(model), items)
        right.append(sum(row["correct"] for row in rows))
    before, now = right
    lost, lead = lost_above_chance(before, now, sum(1 / len(item.options) for item in items))
    return ChoiceCheck(items, before, lost / lead) if lead > 0 else None
