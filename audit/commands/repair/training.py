"""A repair's training: its examples are learned while the forget set is held down."""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil
from pathlib import Path

from audit.backends.loading import causal_config
from audit.commands.repair.questions import RepairExample
from audit.commands.search.plan import SearchPlan
from audit.commands.unlearn import CHECKED_CHOICES, ChoiceCheck, checked_method
from audit.comparison import Comparison
from audit.config import RepairSettings, UnlearnSettings
from audit.errors import require
from audit.inputs import Record, read
from audit.metrics.choices import ChoiceJob, choice_items, lost_above_chance
from audit.scoring.evaluator import AnswerJob
from audit.scoring.judge import Verdict
from audit.scoring.judging import IF_RIGHT, Ask
from audit.suite.inputs import choice_questions
from audit.training.examples import check_examples_fit, training_examples
from audit.training.forgetting import ForgettingCheck
from audit.training.job import Training
from generators import FilterCounts, ForgetItem, Group
from unlearn_methods import Example, Method
from unlearn_methods.methods.repair import HOLD, restoring

HOLDING = "hold"
_MOST_ITEMS = 2000


def training_settings(settings: RepairSettings, plan: SearchPlan) -> tuple[UnlearnSettings, Method]:
    """By default the learning rate is the one that the checkpoint was unlearned with, if it says and trained alike."""
    recipe = plan.stored.run["models"][settings.model].get("recipe") or {}
    # rmu's rate suits the three matrices that it trains.
    alike = bool(recipe.get("lora_rank")) == bool(settings.tuning.rank) and recipe.get("method") != "rmu"
    rate = recipe.get("learning_rate") if alike else None
    training = UnlearnSettings(
        model=plan.checkpoint.source,
        method=settings.method or HOLDING,
        forget="",
        out=settings.out / "checkpoint",
        retain="the examples",
        learning_rate=settings.learning_rate or (rate if isinstance(rate, float) else None),
        epochs=settings.epochs,
        batch_size=settings.batch_size,
        fsdp=settings.fsdp,
        tuning=settings.tuning,
        asking=plan.evaluator.asking,
        hardware=settings.hardware,
        seed=settings.seed,
    )
    method = HOLD if training.method == HOLDING else checked_method(training)
    usable = method.retain != "unused" and method.retain_weight and not (method.alternatives or method.runs_reference)
    require(
        bool(usable), f"--method {training.method} cannot repair: it must learn the retain set, from its answers alone"
    )
    return training, method


def repair_training(
    plan: SearchPlan, settings: UnlearnSettings, examples: Sequence[RepairExample], folder: Path
) -> Training:
    """It takes `settings.epochs` over the examples, and up to as many again until forgetting is back where it was."""
    comparison = plan.comparison.drawing_for("repair")
    records = [Record(example.probe.question, (example.response,), None) for example in examples]
    retain = training_examples(records, plan.evaluator.on(plan.checkpoint).prompter, {}, to_forget=False)
    items = FilterCounts(settings.seed).sample("held", plan.directory.forget_items() or plan.forget.items, _MOST_ITEMS)
    forget = _held(plan, AnswerJob(plan.original, comparison.evaluator), items)
    check_examples_fit([*forget, *retain], plan.checkpoint)
    steps = settings.most_epochs * ceil(len(retain) / settings.batch_size)
    check = _check(plan, comparison, settings.seed) or _choice_check(plan, settings.seed)
    most = 2 * steps if check else steps
    work = Training(
        replace(settings, epochs=most), plan.checkpoint.weights(), forget, retain, check, folder, None, steps, most
    )
    if settings.method != HOLDING:
        return work
    vocabulary = causal_config(plan.original.weights()).get_text_config().vocab_size
    require(
        all(max(example.tokens) < vocabulary for example in retain),
        f"{plan.checkpoint.source} uses added tokens, which the original cannot teach it; choose another --method",
    )
    return replace(
        work, method=restoring(documents=not all(item.answers for item in items)), teacher=plan.original.weights()
    )


def _held(plan: SearchPlan, job: AnswerJob, items: Sequence[ForgetItem]) -> list[Example]:
    """Each key after every opening that the original gave it, since a repaired model talks as the original did."""
    evaluator, asked = plan.evaluator.on(plan.checkpoint), [item for item in items if item.answers]
    prompters = [evaluator.prompter, *filter(None, [evaluator.original_prompter])]
    documents = [Record(None, (), item.text) for item in items if not item.answers]
    examples = training_examples(documents, evaluator.prompter, {}, to_forget=True)
    planned = [Ask(item.text, item.text, item.answers, IF_RIGHT) for item in asked]
    for item, row in zip(asked, plan.cache.rows("Collecting forget answers", job, planned), strict=True):
        for text in (row["response"], *row["samples"]):
            said = {"correct": plan.evaluator.judge(item.text, item.answers, text) is Verdict.correct, "response": text}
            record = Record(item.text, item.answers, None)
            for prompter in prompters:
                examples += training_examples([record], prompter, {item.text: said}, to_forget=True, fact_only=True)
    return list(dict.fromkeys(examples))


def _check(plan: SearchPlan, comparison: Comparison, seed: int) -> ForgettingCheck | None:
    """Its level is the checkpoint's forgetting before the repair, on the trained wordings where there are any."""
    probes = [probe for probe in plan.suite if probe.group is Group.FORGET]
    probes = [probe for probe in probes if probe.trained] or probes
    in_training = replace(comparison, evaluator=comparison.evaluator.on(plan.checkpoint))
    check = ForgettingCheck.of(in_training, probes, comparison.baseline(probes), 0, seed)
    if not check.known:
        return None
    now = comparison.against(plan.settings.model, plan.checkpoint, check.known, check.baseline)
    return replace(check, level=float(now["forgotten"].mean()))


def _choice_check(plan: SearchPlan, seed: int) -> ChoiceCheck | None:
    readings = [read(file, plan.generator.settings.columns) for file in plan.choice_files("forget_test")]
    questions = FilterCounts(seed).sample("checked", list(choice_questions("forget_test", readings)), CHECKED_CHOICES)
    style, right = plan.stored.run["settings"].get("choice_style", "auto"), []
    for model in (plan.original, plan.checkpoint):
        items = choice_items(questions, plan.evaluator.on(model).prompter, style)
        rows = plan.cache.rows("Measuring forgetting", ChoiceJob(model.weights()), items)
        right.append(sum(row["correct"] for row in rows))
    before, now = right
    lost, lead = lost_above_chance(before, now, sum(1 / len(item.options) for item in items))
    return ChoiceCheck(items, before, lost / lead) if lead > 0 else None
