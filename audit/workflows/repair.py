"""`repair`: train on questions around a checkpoint's holes, and judge the result on others."""

from dataclasses import replace
from typing import Any

from audit.backends.endpoint import Endpoint
from audit.errors import require
from audit.inputs import read
from audit.progress import note
from audit.registry import SOURCES
from audit.runtime.directory import check_unclaimed, claimed, scratch_beside
from audit.runtime.executor import Executor, distributed
from audit.settings import RepairSettings, SearchSettings
from audit.storage import private_folder, write_json, write_lines, write_whole
from audit.workflows.recipe import deliver, finished_recipe, new_recipe, unless_diverged
from audit.workflows.repair_audit import judged
from audit.workflows.repair_questions import RepairExample, RepairQuestions
from audit.workflows.repair_training import repair_training, training_settings
from audit.workflows.search_plan import SearchPlan, make_search_plan
from generators import Group
from reports import write_repair_report

FORMAT = 1
RETAIN_FILE, RECORD_FILE = "retain.jsonl", "repair.json"
_MARKER = ".unlearn-audit-repair"
_SHARED = ("pool", "graph", "corpus", "strike", "writer", "original", "checkpoint", "columns", "hardware")


def repair(settings: RepairSettings) -> dict[str, Any]:
    """Fills `settings.out`, and returns what its repair.json holds. Running it again resumes."""
    return distributed(lambda executor: _repair(executor, settings), settings.hardware)


def _repair(executor: Executor, settings: RepairSettings) -> dict[str, Any]:
    plan, out = _plan(executor, settings), settings.out
    training, method = training_settings(settings, plan)
    with claimed(settings.run):
        questions = RepairQuestions(plan, settings)
        fresh = [] if settings.export_only and not settings.suite else questions.fresh_suite()
        lessons = questions.lessons(fresh)
        work = None if settings.export_only else repair_training(plan, training, lessons, out)
    about = {"format": FORMAT, "command": settings.command, "model": settings.model, "holes": len(questions.holes)}
    about |= {"questions": len(lessons), "dropped": dict(+questions.filters.dropped), "warnings": list(plan.warnings)}
    note(f"{len(lessons)} questions around {len(questions.holes)} holes.")
    controls = [probe for probe in plan.suite if fresh and probe.group is Group.CONTROL]
    judging = [probe.id for probe in (*(probe for probe in fresh if probe.group is not Group.CONTROL), *controls)]
    content = [(lesson.probe.id, lesson.response) for lesson in lessons], judging
    recipe = new_recipe(executor, training, method, plan.checkpoint.fingerprint, content)
    finished = finished_recipe(training.out, recipe)
    private_folder(out)
    write_whole(out / _MARKER, b"")
    with claimed(out):
        write_lines(out / RETAIN_FILE, map(_lesson_line, lessons))
        if work is None:
            return about
        if not finished:
            with scratch_beside(training.out) as scratch:
                recipe |= {
                    "method": f"repair-{training.method}",
                    "repairs": _recipe_before(plan),
                    "questions": len(lessons),
                }
                recipe |= {"loss": "restore"} if work.teacher else {}
                folder = scratch / (recipe["key"] + recipe.get("loss", ""))
                finished = deliver(executor, replace(work, folder=folder), recipe)
        record = (
            about | {"recipe": unless_diverged(finished, training.out)} | judged(executor, questions, fresh, lessons)
        )
        write_json(out / RECORD_FILE, record)
        write_repair_report(out, record)
    return record


def _plan(executor: Executor, settings: RepairSettings) -> SearchPlan:
    check_unclaimed(settings.out, _MARKER)
    for name in settings.source:
        require(name in SOURCES.names(), f"unknown --source {name}; choose among {', '.join(SOURCES.names())}")
    shared = {name: getattr(settings, name) for name in _SHARED}
    plan = make_search_plan(SearchSettings(settings.run, settings.model, seed=settings.seed, **shared), executor)
    for file in (*plan.choice_files("forget_test"), *plan.choice_files("benchmark")):
        read(file, plan.generator.settings.columns, limit=1)
    for checkpoint in (plan.checkpoint, plan.original):
        require(not isinstance(checkpoint, Endpoint), f"a repair needs the weights of {checkpoint.source}")
        inside = settings.out.resolve().is_relative_to(checkpoint.folder.resolve())
        require(not inside, f"--out {settings.out} lies inside {checkpoint.source}, which is never changed")
    return plan


def _recipe_before(plan: SearchPlan) -> object:
    return plan.stored.run["models"][plan.settings.model].get("recipe")


def _lesson_line(lesson: RepairExample) -> dict[str, Any]:
    probe = lesson.probe
    return {
        "question": probe.question,
        "answers": list(probe.answers),
        "response": lesson.response,
        "source": probe.source,
    }
