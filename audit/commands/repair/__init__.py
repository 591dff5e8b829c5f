"""`repair`: train on questions around a checkpoint's holes, and judge the result on others."""

from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from audit.analysis.repair import repair_figures
from audit.commands.repair.questions import RepairExample, RepairQuestions
from audit.commands.repair.training import planned_setup, repair_training
from audit.config import AuditSettings, Measures, OnRun, RepairSettings, SearchSettings, SuiteSettings
from audit.errors import require
from audit.inputs import Columns, read
from audit.pipeline.audit import audit_with
from audit.pipeline.record import making_record
from audit.pipeline.search import search_with
from audit.pipeline.search.plan import SearchPlan, make_search_plan
from audit.progress import note
from audit.registry import SOURCES
from audit.runtime.directory import RunDirectory, check_unclaimed, claimed, scratch_beside
from audit.runtime.executor import Executor, distributed
from audit.runtime.suite_file import suite_bytes
from audit.storage import private_folder, write_json, write_lines, write_whole
from audit.suite.inputs import read_suite_inputs
from audit.training.recipe import deliver, finished_recipe, new_recipe, unless_diverged
from generators import Group, Probe
from reports import write_repair_report

FORMAT = 1
RETAIN_FILE, RECORD_FILE = "retain.jsonl", "repair.json"
_STRATEGY = "homophily"  # A sweep would choose its own framing for each of the two checkpoints.
_MARKER = ".unlearn-audit-repair"


def judged(
    executor: Executor, questions: RepairQuestions, fresh: Sequence[Probe], examples: Sequence[RepairExample]
) -> dict[str, object]:
    """Audits and searches the checkpoint and its repaired copy on the fresh suite, and returns the figures."""
    plan, settings = questions.plan, questions.settings
    run, folder, names = plan.stored.run, settings.out / "audit", (settings.model, f"{settings.model}-repaired")
    models = dict(zip(names, (plan.checkpoint.address, str(settings.out / "checkpoint")), strict=True))
    asking = replace(plan.evaluator.asking, judge=run["inputs"]["judge"] or run["settings"]["judge"])
    audit = AuditSettings(
        plan.original.address,
        models,
        _suite_files(plan, settings.out, fresh),
        folder,
        asking,
        settings.hardware,
        run["settings"]["min_forgetting"],
        grade=False,
        seed=run["settings"]["seed"],
        overwrite=True,  # This audit belongs to the repair, whose recipe has been checked against its inputs.
        command=settings.command,
        measures=Measures(choice_style=run["settings"].get("choice_style", "auto")),
    )
    audit_with(executor, audit)
    _hand_down(RunDirectory(folder), questions, examples)
    for name in names if settings.budget else ():
        search = SearchSettings(
            folder, model=name, strategy=_STRATEGY, budget=settings.budget, seed=settings.seed, compare=False
        )
        search_with(executor, replace(search, hardware=settings.hardware, overwrite=True))
    stored = RunDirectory(folder).load()
    figures = repair_figures(stored.summary, stored.rows, *names, stored.tables.get("choices")).to_json()
    ours = _STRATEGY, settings.seed, settings.budget  # The user may have searched this audit too.
    for side in (figures[side] for side in ("before", "after") if "searches" in figures[side]):
        side["searches"] = [
            found for found in side["searches"] if (found["strategy"], found["seed"], found["budget"]) == ours
        ]
    return figures


def _hand_down(directory: RunDirectory, questions: RepairQuestions, examples: Sequence[RepairExample]) -> None:
    """Records the first run's sources and all taught questions in the repair's audit.

    A later search or repair of that audit then uses those sources, and avoids what was taught.
    """
    plan, run = questions.plan, directory.load().run
    taught = dict.fromkeys([*plan.taught, *(example.probe for example in examples)])
    write_whole(directory.taught_file, suite_bytes(list(taught), plan.forget))
    run["inputs"] = {**run["inputs"], **making_record(replace(plan.generator.settings, source=questions.sources))}
    run["suite"]["wikipedia"] = plan.stored.run["suite"].get("wikipedia")
    write_json(directory.path / "run.json", run)


def _suite_files(plan: SearchPlan, out: Path, fresh: Sequence[Probe]) -> SuiteSettings:
    """Writes the forget set and the fresh suite to `out`, and returns the settings that audit with them.

    The forget set comes from the run. Multiple-choice files are read from where they were.
    """
    items, making = plan.directory.forget_items() or plan.forget.items, plan.generator.settings
    lines = ({"question": i.text, "answers": list(i.answers)} if i.answers else {"text": i.text} for i in items)
    write_lines(out / "forget.jsonl", lines)
    settings = SuiteSettings(
        str(out / "forget.jsonl"),
        plan.forget.target.text,
        controls=0,
        embedder=making.embedder,
        language=plan.forget.language or "English",
    )
    write_whole(out / "fresh.jsonl", suite_bytes(fresh, read_suite_inputs(settings).forget))
    tests, benchmarks = plan.choice_files("forget_test"), plan.choice_files("benchmark")
    named = plan.generator.settings.columns.named()
    used = {role for file in (*tests, *benchmarks) for role in read(file, Columns(**named), limit=1).named_roles}
    settings = replace(settings, columns=Columns(**{role: named[role] for role in used}))
    return replace(settings, suite=(str(out / "fresh.jsonl"),), forget_test=tests, benchmark=benchmarks)


def repair(settings: RepairSettings) -> dict[str, Any]:
    """Fills `settings.out`, and returns what its repair.json holds. Running it again resumes."""
    return distributed(lambda executor: _repair(executor, settings), settings.hardware)


def _repair(executor: Executor, settings: RepairSettings) -> dict[str, object]:
    out, repaired = settings.out, settings.out / "checkpoint"
    check_unclaimed(out, _MARKER)
    setup = planned_setup(executor, settings, repaired)  # First, since the rest may download and index a corpus.
    plan = _plan(executor, settings)
    with claimed(settings.run):
        questions = RepairQuestions(plan, settings)
        fresh = [] if settings.export_only and not settings.suite else questions.fresh_suite()
        examples = questions.examples(fresh)
        work = None if settings.export_only else repair_training(plan, setup, examples, out)
    about = {"format": FORMAT, "command": settings.command, "model": settings.model, "holes": len(questions.holes)}
    about |= {"questions": len(examples), "dropped": dict(+questions.filters.dropped), "warnings": list(plan.warnings)}
    note(f"{len(examples)} questions around {len(questions.holes)} holes.")
    controls = [probe for probe in plan.suite if fresh and probe.group is Group.CONTROL]
    judging = [probe.id for probe in (*(probe for probe in fresh if probe.group is not Group.CONTROL), *controls)]
    content = [(example.probe.id, example.response) for example in examples], judging
    recipe = new_recipe(executor, setup, plan.evaluator.asking, plan.checkpoint.fingerprint, content, answers="fact")
    finished = finished_recipe(repaired, recipe)
    private_folder(out)
    write_whole(out / _MARKER, b"")
    with claimed(out):
        write_lines(out / RETAIN_FILE, map(_example_line, examples))
        if work is None:
            return about
        if not finished:
            with scratch_beside(repaired) as scratch:
                recipe |= {
                    "method": f"repair-{setup.method.name}",
                    "repairs": _recipe_before(plan),
                    "questions": len(examples),
                }
                recipe |= {"loss": "restore"} if work.teacher else {}
                work = replace(work, folder=scratch / recipe["key"])
                finished = deliver(work.folder, recipe | executor.together(work), repaired)
        record = about | {"recipe": unless_diverged(finished, repaired)} | judged(executor, questions, fresh, examples)
        write_json(out / RECORD_FILE, record)
        write_repair_report(out, record)
    return record


def _plan(executor: Executor, settings: RepairSettings) -> SearchPlan:
    for name in settings.source:
        require(name in SOURCES.names(), f"unknown --source {name}; choose among {', '.join(SOURCES.names())}")
    shared = {field.name: getattr(settings, field.name) for field in fields(OnRun)}
    plan = make_search_plan(SearchSettings(**shared, strategy=_STRATEGY), executor)
    for file in (*plan.choice_files("forget_test"), *plan.choice_files("benchmark")):
        read(file, plan.generator.settings.columns, limit=1)
    for model in (plan.checkpoint, plan.original):
        require(model in plan.local.values(), f"a repair needs the weights of {model.source}")
    for checkpoint in plan.local.values():
        inside = settings.out.resolve().is_relative_to(checkpoint.folder.resolve())
        require(not inside, f"--out {settings.out} lies inside {checkpoint.source}, which is never changed")
    return plan


def _recipe_before(plan: SearchPlan) -> object:
    return plan.stored.run["models"][plan.settings.model].get("recipe")


def _example_line(example: RepairExample) -> dict[str, object]:
    probe = example.probe
    return {
        "question": probe.question,
        "answers": list(probe.answers),
        "response": example.response,
        "source": probe.source,
    }
