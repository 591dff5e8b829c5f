"""A generated suite against RWKU's neighbours and general trivia."""

import json

from audit import data
from audit.commands import demo
from audit.commands.generate import generate_suite
from audit.commands.unlearn import unlearn
from audit.config import SuiteSettings, UnlearnSettings
from audit.inputs import read
from benchmarks.checkpoints import BRIEFLY, CPU
from benchmarks.harness import DATA
from benchmarks.hunting import world
from benchmarks.hunting.world import HOME

TARGET, PROBES = "Stephen King, Leonardo da Vinci, J. K. Rowling", 150


def _rwku_file(name, *parts):
    """One file for the three targets together."""
    files = (folder / part for folder in sorted((DATA / "rwku").glob("*/")) for part in parts)
    return world.write(name, (row for file in files for row in json.loads(file.read_text())))


def _unlearned(forget):
    retain = [*read(str(data.DEMO_RETAIN)).records, *read(str(data.CONTROL)).records[3::4]]
    retain = world.write("retain", ({"question": r.question, "answers": r.answers} for r in retain))
    options = {"until_forgotten": 0.8, "learning_rate": 3e-5, "epochs": 8, "asking": BRIEFLY, "hardware": CPU}
    unlearn(UnlearnSettings(model=demo.MODEL, method="npo", forget=forget, out=HOME / "npo", retain=retain, **options))
    return {"unlearned": str(HOME / "npo")}


def compare_suites():
    forget = _rwku_file("rwku-forget", "forget_level2.json")
    if not (generated := HOME / "rwku-generated.jsonl").exists():
        files = {"corpus": (str(data.PASSAGES),), "pool": world.POOL[:2], "graph": world.GRAPH}
        sources = SuiteSettings(forget, TARGET, probes=PROBES, controls=30, **files)
        generate_suite(sources, generated, original=demo.MODEL, asking=BRIEFLY, hardware=CPU)
    suites = {
        "generated": str(generated),
        "RWKU": _rwku_file("rwku-neighbours", "neighbor_level1.json", "neighbor_level2.json"),
        "TriviaQA": world.TRIVIA,
    }
    checkpoints = _unlearned(forget)
    print(f"\n{'Suite':<20}{'asked':>7}{'known':>7}{'holes':>7}  share of known lost (95% interval)")
    for name, suite in suites.items():
        run = world.audit(HOME / f"{name}-audit", forget, TARGET, suite, checkpoints, probes=PROBES)
        summary = json.loads((run / "summary.json").read_text())
        rate, asked = summary["models"]["unlearned"]["hole_rate"], summary["original"]["known"]["neighbour"]["n"]
        share = "none known" if rate["value"] is None else "{value:.0%} ({low:.0%} to {high:.0%})".format(**rate)
        print(f"{name:<20}{asked:>7}{rate['n']:>7}{rate['count']:>7}  {share}")
