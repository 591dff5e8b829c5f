"""`study`: unlearn two harmless forget sets with many methods, each to the same level, and audit them all.

The default method goes first, since its guard is the other methods' retain set.
"""

import shutil
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from audit import data
from audit.analysis import ORIGINAL
from audit.backends.base import GUARD_FILE, RECIPE_FILE
from audit.backends.checkpoint import find_checkpoint, saved_steps
from audit.config import (
    GUARDED,
    SMALL_MODEL,
    STUDY_DOCUMENTS,
    STUDY_TARGETS,
    Asking,
    AuditSettings,
    StudySettings,
    SuiteSettings,
    UnlearnSettings,
)
from audit.errors import AuditError
from audit.inputs import Record, read
from audit.pipeline.audit import audit_with
from audit.pipeline.plan import make_plan
from audit.pipeline.unlearning import run_unlearning, unlearning_setup, workload
from audit.progress import note, warn
from audit.runtime.directory import MARKER, RunDirectory, check_unclaimed, claimed
from audit.runtime.executor import Executor, distributed
from audit.scoring.evaluator import Evaluator
from audit.storage import private_folder, write_whole
from audit.training.examples import longest_example
from audit.training.memory import Machine, fit_layers, fit_to_memory, footprint, spare_disk
from unlearn_methods.guarded import LAYERS

ASKING = Asking()
# The methods' own rates suit billions of parameters. These were chosen by how near they come to the level of
# forgetting, and without looking at holes.
_SMALL_RATE, _SMALL_RATE_BY_METHOD = 3e-5, {"jensun": 1e-4, "undial": 1e-4, "rmu": 3e-3}
_DOCUMENT_RATE, _DOCUMENT_RATE_BY_METHOD = 6e-5, {"jensun": 3e-4, "simnpo": 3e-4, "undial": 1e-4, "rmu": 1.5e-2}
_KEEP_EVERY, _KEEP_EVERY_GUARDED = 4, 2
_LONG_TEXT = Record(None, (), "word " * 1000)  # Stands for the guard in a memory plan, since none is grown yet.


def run_study(settings: StudySettings) -> list[Path]:
    """Trains and audits each forget set's checkpoints, and returns every finished audit in `settings.out`."""

    def workflow(executor: Executor) -> list[Path]:
        plans = {name: _trainings(settings, name) for name in settings.forget_set}
        check_unclaimed(settings.out, MARKER)
        lean = _needs_lean(executor, settings, [each for plan in plans.values() for each in plan.values()])
        for name in plans:  # What would stop an audit is found now, and not after hours of training.
            audit = _audit(settings, name, _audited_earlier(settings.out / name) or {"untrained": settings.model})
            make_plan(audit, executor).check_replaces_nothing()
        private_folder(settings.out)
        write_whole(settings.out / MARKER, b"")
        for name, trainings in plans.items():
            with claimed(out := settings.out / name):
                checkpoints = _audited_earlier(out)
                for label, training in trainings.items():
                    note(f"Unlearning {STUDY_TARGETS[name]}: {label}")
                    tuning = training.tuning if training.method == GUARDED else replace(training.tuning, lean=lean)
                    _unlearn(executor, replace(training, tuning=tuning), RunDirectory(out).shards)
                    if label not in checkpoints:  # Steps that have been audited stay.
                        checkpoints |= _with_earlier_steps(label, training.out, settings.earlier_steps)
            # The settings were checked above, and a new guard rightly changes what all are ranked on.
            audit_with(executor, replace(_audit(settings, name, checkpoints), overwrite=True))
        return [run for name in STUDY_TARGETS if RunDirectory(run := settings.out / name).finished()]

    return distributed(workflow, settings.hardware)


def _forget_file(name: str) -> str:
    return str(data.STUDY / f"{name}.jsonl")


def _trainings(settings: StudySettings, name: str) -> dict[str, UnlearnSettings]:
    """The unlearning of one forget set by each method and seed, under the checkpoint's name."""
    folder, trainings = settings.out / name / "checkpoints", {}
    for seed, method in [(0, GUARDED), *product(range(settings.seeds), settings.method)]:
        label, keep_every = f"{method}-seed{seed}", _KEEP_EVERY_GUARDED if method == GUARDED else _KEEP_EVERY
        trainings[label] = UnlearnSettings(
            model=settings.model,
            method=method,
            forget=_forget_file(name),
            out=folder / label,
            retain=None if method == GUARDED else str(folder / f"{GUARDED}-seed0" / GUARD_FILE),
            writer=settings.writer,
            until_forgotten=settings.until_forgotten,
            keep_every=keep_every if settings.earlier_steps and seed == 0 else None,
            asking=ASKING,
            hardware=settings.hardware,
            seed=seed,
            **_method_settings(settings, name, method),
        )
    return trainings


def _method_settings(settings: StudySettings, name: str, method: str) -> dict[str, Any]:
    """The settings of `unlearn` that depend on the method and the forget set."""
    if method == GUARDED:
        return {"corpus": settings.corpus, "target": STUDY_TARGETS[name]}
    documents = name in STUDY_DOCUMENTS
    chosen = {"epochs": settings.epochs, "fsdp": settings.fsdp, "tuning": settings.tuning}
    usual, by_method = (_DOCUMENT_RATE, _DOCUMENT_RATE_BY_METHOD) if documents else (_SMALL_RATE, _SMALL_RATE_BY_METHOD)
    rate = by_method.get(method, usual)
    is_small = settings.model == SMALL_MODEL and not settings.tuning.rank
    return chosen | ({"batch_size": 4} if documents else {}) | ({"learning_rate": rate} if is_small else {})


def _with_earlier_steps(label: str, folder: Path, count: int) -> dict[str, str]:
    """A finished checkpoint and `count` earlier steps, by name. Its other steps are deleted.

    They lie halfway, a quarter of the way and so on, because forgetting rises early and then levels off.
    """
    steps = saved_steps(folder)
    # Each place leaves room before it for the steps that are still to be chosen.
    places = [max(len(steps) // 2**halvings, count - halvings) for halvings in range(1, count + 1)]
    chosen = {list(steps)[at] for at in places} if len(steps) > count else steps
    for step in steps.keys() - chosen:
        shutil.rmtree(steps[step])
    return {f"{label}-{step}": str(steps[step]) for step in sorted(chosen)} | {label: str(folder)}


def _needs_lean(executor: Executor, settings: StudySettings, trainings: list[UnlearnSettings]) -> bool:
    """Whether any training fits only if lean. Then all are, since methods must be compared under one optimiser.

    A wrong method, and a study that the memory or the disk cannot hold, are refused here.
    """
    setups = {at: unlearning_setup(each) for at, each in enumerate(trainings) if each.method != GUARDED}
    checkpoint, machine = find_checkpoint(settings.model), Machine.of(executor)
    evaluator, lean, to_write = Evaluator.of(checkpoint, ASKING, 0), False, 0
    for at, training in enumerate(trainings):
        forget, retain = read(training.forget).records, [_LONG_TEXT]
        if setup := setups.get(at):
            work = workload(checkpoint, evaluator, setup.method.build(), forget, retain)
            fitted = fit_to_memory(work, setup, machine)
            lean |= bool(fitted.tuning.lean)
            size = footprint(work, fitted, machine).checkpoint
        else:
            fit_layers(checkpoint, longest_example([*forget, *retain], evaluator), LAYERS, machine)
            size = checkpoint.parameter_count * machine.dtype.itemsize
        to_write += 0 if training.out.exists() else size * (1 + settings.earlier_steps * bool(training.keep_every))
    spare_disk(settings.out, to_write)
    return lean


def _audit(settings: StudySettings, name: str, checkpoints: dict[str, str]) -> AuditSettings:
    probes = SuiteSettings(
        _forget_file(name),
        STUDY_TARGETS[name],
        corpus=settings.corpus,
        benchmark=settings.benchmark,
        probes=settings.probes,
        controls=settings.controls,
        writer=settings.writer,
    )
    audit = AuditSettings(
        settings.model, checkpoints, probes, settings.out / name, ASKING, settings.hardware, grade=False
    )
    return replace(audit, overwrite=settings.overwrite, command=settings.command)


def _audited_earlier(out: Path) -> dict[str, str]:
    """The checkpoints of an earlier call, which stay in the audit."""
    sources = run["inputs"]["models"] if (run := RunDirectory(out).finished()) else {}
    # The study's folder may have moved.
    folders = {name: out / "checkpoints" / source.rpartition("/checkpoints/")[2] for name, source in sources.items()}
    return {name: str(folder) for name, folder in folders.items() if name != ORIGINAL and folder.is_dir()}


def _unlearn(executor: Executor, training: UnlearnSettings, shards: Path) -> None:
    """Unlearns, and only warns if the method diverges. That is a finding, so its last good weights are audited."""
    try:
        run_unlearning(executor, training, shards)
    except AuditError as error:
        if not (training.out / RECIPE_FILE).is_file():
            raise
        warn(str(error))
