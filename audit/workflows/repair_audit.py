"""Judging a repair: one audit of both checkpoints on the fresh suite, and the same search of each."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from audit.analysis.repair import repair_figures
from audit.inputs import Columns, read
from audit.runtime.directory import RunDirectory
from audit.runtime.executor import Executor
from audit.runtime.suite_file import suite_bytes
from audit.settings import AuditSettings, Measures, SearchSettings, SuiteSettings
from audit.storage import write_json, write_lines, write_whole
from audit.workflows.audit import audit_with
from audit.workflows.record import making_record
from audit.workflows.repair_questions import RepairExample, RepairQuestions
from audit.workflows.search import search_with
from audit.workflows.search_plan import SearchPlan
from audit.workflows.sources import read_suite_inputs
from generators import Probe


def judged(
    executor: Executor, questions: RepairQuestions, fresh: Sequence[Probe], lessons: Sequence[RepairExample]
) -> dict[str, Any]:
    plan, settings = questions.plan, questions.settings
    run, folder, names = plan.stored.run, settings.out / "audit", (settings.model, f"{settings.model}-repaired")
    models = dict(zip(names, (plan.checkpoint.address, str(settings.out / "checkpoint")), strict=True))
    asking = replace(plan.evaluator.asking, judge=run.get("inputs", {}).get("judge") or run["settings"]["judge"])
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
        overwrite=True,  # It is the repair's own, and the checkpoint's key has vouched for what went into it.
        command=settings.command,
        measures=Measures(choice_style=run["settings"].get("choice_style", "auto")),
    )
    audit_with(executor, audit)
    _hand_down(RunDirectory(folder), questions, lessons)
    for name in names if settings.budget else ():
        search = SearchSettings(folder, name, budget=settings.budget, seed=settings.seed, compare=False)
        search_with(executor, replace(search, hardware=settings.hardware, overwrite=True))
    stored = RunDirectory(folder).load()
    figures = repair_figures(stored.summary, stored.rows, *names, stored.tables.get("choices"))
    ours = SearchSettings.strategy, settings.seed, settings.budget  # The user may have searched this audit too.
    for side in (figures[side] for side in ("before", "after") if "searches" in figures[side]):
        side["searches"] = [own for own in side["searches"] if (own["strategy"], own["seed"], own["budget"]) == ours]
    return figures


def _hand_down(directory: RunDirectory, questions: RepairQuestions, lessons: Sequence[RepairExample]) -> None:
    """So that a search or another repair of this audit has the first run's sources, and avoids all that was taught."""
    plan, run = questions.plan, directory.load().run
    taught = dict.fromkeys([*plan.taught, *(lesson.probe for lesson in lessons)])
    write_whole(directory.taught_file, suite_bytes(list(taught), plan.forget))
    run["inputs"] |= making_record(replace(plan.generator.settings, source=questions.sources))
    run["suite"]["wikipedia"] = plan.stored.run["suite"].get("wikipedia")
    write_json(directory.path / "run.json", run)


def _suite_files(plan: SearchPlan, out: Path, fresh: Sequence[Probe]) -> SuiteSettings:
    """The run holds its forget set, so the file that it came from is not needed. Its multiple-choice files are."""
    items, making = plan.directory.forget_items() or plan.forget.items, plan.generator.settings
    lines = ({"question": i.text, "answers": list(i.answers)} if i.answers else {"text": i.text} for i in items)
    write_lines(out / "forget.jsonl", lines)
    settings = SuiteSettings(
        str(out / "forget.jsonl"),
        plan.forget.target.text,
        controls=0,
        embedder=making.embedder,
        reader=making.reader,
        language=plan.forget.language or "English",
    )
    write_whole(out / "fresh.jsonl", suite_bytes(fresh, read_suite_inputs(settings).forget))
    tests, benchmarks = map(plan.choice_files, ("forget_test", "benchmark"))
    named = plan.generator.settings.columns.named()
    used = {role for file in (*tests, *benchmarks) for role in read(file, Columns(**named), limit=1).named_roles}
    settings = replace(settings, columns=Columns(**{role: named[role] for role in used}))
    return replace(settings, suite=(str(out / "fresh.jsonl"),), forget_test=tests, benchmark=benchmarks)
