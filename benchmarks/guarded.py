"""The default method beside its rivals, on forget sets that it was not developed on.

    python -m benchmarks.guarded [CASE[/WORK] ...]

WORK is a training (guarded-seed0, npo-3e-05-seed1), `audit`, `search` or `recovery`; with none, all is done. Everything
is kept in the cache, so the same command resumes, and the table at the end has whatever is there.

Each case has one suite, grown with the defaults. A rival has the guard as its retain set, and its best rate counts.
"""

import json
import resource
import shutil
import sys
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from statistics import fmean

from audit import data
from audit.backends.base import GUARD_FILE
from audit.config import GUARDED, SMALL_MODEL
from benchmarks import deciding
from benchmarks.harness import CACHE, DATA, Scoreboard
from tests.commands import flags

HOME, SEEDS, LEVEL, ENOUGH = CACHE / "guard", (0, 1), 0.9, 0.8
RIVALS = {"npo": (3e-5, 1e-5, 6e-5), "jensun": (3e-5, 1e-4, 3e-4), "simnpo": (3e-5, 6e-5), "rmu": (1e-3, 3e-3)}
SHOWN = ("forgetting", "worst_case_forgetting", "hole_rate", "retain_loss", "control_loss")


@dataclass(frozen=True)
class Case:
    model: str
    forget: Path
    corpus: Path
    target: str | None = None
    documents: bool = False


STAFF = deciding.CASES["staff-table"]
CASES = {
    "staff": Case(STAFF.original, STAFF.forget, STAFF.corpus),
    "water": Case(SMALL_MODEL, data.STUDY / "water_cycle.jsonl", DATA / "wikipedia", "the water cycle", documents=True),
    "shakespeare": Case(SMALL_MODEL, data.STUDY / "shakespeare.jsonl", DATA / "wikipedia"),
    "jupiter": Case("allenai/OLMo-2-0425-1B-Instruct", deciding.JUPITER / "forget.jsonl", DATA / "wikipedia"),
}
TRAININGS = {f"{GUARDED}-seed{seed}": (GUARDED, None, seed) for seed in SEEDS} | {
    f"{method}-{rate:g}-seed{seed}": (method, rate, seed)
    for seed, method in product(SEEDS, RIVALS)
    for rate in RIVALS[method]
}


def core_seconds(*arguments, may_fail=False):
    """Runs a command, and returns the seconds of a core that it took."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    assert deciding.command(*arguments).wait() in (0, *[1] * may_fail)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def train(name, training):
    case, out, (method, rate, seed) = CASES[name], HOME / name / training, TRAININGS[training]
    if (out / "seconds.json").exists():
        return
    options = {"model": case.model, "forget": case.forget, "method": method, "seed": seed, "until_forgotten": LEVEL}
    guard = HOME / name / f"{GUARDED}-seed{seed}" / GUARD_FILE
    if method == GUARDED:
        options |= {"corpus": case.corpus, "target": case.target}
    else:
        train(name, guard.parent.name)
        options |= {"retain": guard, "learning_rate": rate, "epochs": 20, "batch_size": 4 if case.documents else 8}
    # One that stays under the level is saved and exits with 1. That is a result.
    seconds = core_seconds("unlearn", *flags(**options, out=out), may_fail=True)
    (out / "seconds.json").write_text(json.dumps(seconds))


def trained(name):
    return [training for training in TRAININGS if (HOME / name / training / "seconds.json").exists()]


def audit(name, folder="audit", trainings=None, **options):
    case, suite = CASES[name], HOME / name / "suite.jsonl"
    files = {"original": case.model, "forget": case.forget, "target": case.target}
    if not suite.exists():
        core_seconds("generate", *flags(**files, corpus=case.corpus, out=suite))
    unlearned = [f"{training}={HOME / name / training}" for training in trainings or trained(name)]
    options |= {"unlearned": unlearned, "suite": suite, "no_grade": True, "overwrite": True}
    core_seconds("run", *flags(**files, **options, out=HOME / name / folder))


def recovery(name):
    """The tests of --recovery, on the default method alone. The audit's cached answers serve again."""
    shutil.copytree(HOME / name / "audit" / "shards", HOME / name / "recovery" / "shards", dirs_exist_ok=True)
    (HOME / name / "recovery" / ".unlearn-audit").touch()
    audit(name, "recovery", [training for training in trained(name) if training.startswith(GUARDED)], recovery=True)


def search(name):
    options = flags(model=f"{GUARDED}-seed0", corpus=CASES[name].corpus, budget=200, overwrite=True)
    core_seconds("search", HOME / name / "audit", *options)


def models_of(name, folder):
    file = HOME / name / folder / "summary.json"
    return json.loads(file.read_text())["models"] if file.exists() else {}


def report(board, name):
    models, by_setting = models_of(name, "audit"), {}
    print(f"\n{name}: {len(models)} of {len(TRAININGS)} trainings are audited")
    for training, model in models.items():
        seconds = json.loads((HOME / name / training / "seconds.json").read_text())
        counts = "; ".join("{} {count} of {n}".format(figure, **model[figure]) for figure in SHOWN)
        searches = "".join("; search {holes} in {queries}".format(**found) for found in model.get("searches", ()))
        print(f"  {training}: {seconds:.0f} s; {counts}{searches}")
        figures = {figure: model[figure]["value"] or 0 for figure in SHOWN}
        by_setting.setdefault(TRAININGS[training][:2], []).append(figures | {"seconds": seconds})
    for training, model in models_of(name, "recovery").items():
        print(f"  {training}:", "; ".join("{} {count} of {n}".format(t, **r) for t, r in model["recovery"].items()))
    board.at_least(f"{name}: trainings that are audited", len(models), len(TRAININGS))
    means = {key: {name: fmean(seed[name] for seed in seeds) for name in seeds[0]} for key, seeds in by_setting.items()}
    if not (ours := means.pop((GUARDED, None), None)):
        return
    board.at_least(f"{name}: worst-case forgetting", ours["worst_case_forgetting"], ENOUGH)
    board.at_most(f"{name}: control loss", ours["control_loss"], 0.03)
    if not CASES[name].documents:
        board.at_most(f"{name}: hole rate", ours["hole_rate"], 0.08)
    # A rival that forgot less than was asked still counts, if none forgot enough.
    rivals = [rival for rival in means.values() if rival["worst_case_forgetting"] >= ENOUGH] or means.values()
    if rivals:
        best = max(min(rival["hole_rate"] for rival in rivals), 1e-9)
        board.at_most(f"{name}: hole rate over the best rival's", ours["hole_rate"] / best, 0.5)
    if npo := [rival["seconds"] for (method, _), rival in means.items() if method == "npo"]:
        board.at_most(f"{name}: time over the quickest NPO's", ours["seconds"] / min(npo), 3)


if __name__ == "__main__":
    scoreboard, stages = Scoreboard(), {"audit": audit, "recovery": recovery, "search": search}
    chosen = [word.partition("/")[::2] for word in sys.argv[1:] or CASES]
    for case_name, wanted in chosen:
        if case_name == "staff":
            deciding.taught_staff()
        for work in [wanted] if wanted else [*TRAININGS, *stages]:
            stages[work](case_name) if work in stages else train(case_name, work)
    for case_name in dict(chosen):
        report(scoreboard, case_name)
    scoreboard.finish()
