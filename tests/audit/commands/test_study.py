import json
import re
from dataclasses import replace
from functools import partial

import pytest

from audit import data
from audit.commands import study
from audit.config import Asking
from tests import tiny
from tests.commands import cli, flags, summary_of


@pytest.fixture
def arguments(world, tmp_path, monkeypatch):
    """The tiny world stands in for the built-in sets, and a rate that suits it for the small model's."""
    (sets := tmp_path / "sets").mkdir()
    tiny.write_questions(sets / "japan.jsonl", tiny.FORGET)
    given = {"suite": (world.suite,), "embedder": "lexical", "source": (), "corpus": ()}
    suite = study.SuiteSettings
    monkeypatch.setattr(study, "SuiteSettings", lambda *first, **rest: replace(suite(*first, **rest), **given))
    monkeypatch.setattr(data, "STUDY", sets)
    monkeypatch.setattr(study, "ASKING", Asking(max_new_tokens=8, judge="lexical", samples=2))
    monkeypatch.setattr(study, "SMALL_MODEL", world.original)
    monkeypatch.setattr(study, "_SMALL_RATE", 1e-3)
    options = {"model": world.original, "forget_set": "japan", "method": "npo", "controls": 3, "seeds": 1}
    options |= {"earlier_steps": 0, "until_forgotten": 0.8, "corpus": world.corpus, "writer": world.original}
    monkeypatch.setattr(study, "UnlearnSettings", partial(study.UnlearnSettings, embedder="lexical"))
    monkeypatch.setattr(study, "AuditSettings", partial(study.AuditSettings, retests=False))
    return lambda **changes: ["study", *flags(**options | changes, device="cpu", out=tmp_path / "study")]


def test_a_study_trains_rivals_on_the_guard_to_one_level_and_more_seeds_train_only_what_is_new(
    arguments, tmp_path, monkeypatch
):
    monkeypatch.setattr(study, "_KEEP_EVERY", 1)
    monkeypatch.setattr(study, "_KEEP_EVERY_GUARDED", 1)
    first, steps = cli(*arguments(earlier_steps=2)), sorted(tmp_path.glob("study/japan/checkpoints/*/checkpoint-*"))
    second = cli(*arguments(earlier_steps=1, seeds=2))
    assert (first.code, second.code) == (0, 0), second.err
    assert [result.err.count("The model knows") for result in (first, second)] == [2, 1]
    assert "also holds" not in second.err
    assert (sorted(tmp_path.glob("study/japan/checkpoints/*/checkpoint-*")), len(steps)) == (steps, 4)
    (audit,) = json.loads(((site := tmp_path / "study" / "leaderboard") / "leaderboard.json").read_text())["audits"]
    last = [entry["recipe"] for entry in audit["entries"] if "forgetting" in entry["recipe"]]
    assert [(recipe["method"], recipe["forgetting"] >= 0.8) for recipe in last].count(("npo", True)) == 2
    npo = audit["figures"]["methods"]["npo"]
    assert (len(npo["checkpoints"]), len(npo["curves"]), list(npo["at_forgetting"])) == (2, 1, ["0.5", "0.8", "0.9"])
    guard = (tmp_path / "study" / "japan" / "checkpoints" / "guarded-seed0" / "guard.jsonl").read_text()
    assert {recipe["retain_examples"] for recipe in last if recipe["method"] == "npo"} == {guard.count("\n")}
    commands = r"--method guarded .* --out (\S+)\nunlearn-audit unlearn .*--retain \1/guard.jsonl --method npo"
    assert len(re.findall(commands, (site / "leaderboard.md").read_text())) == 2
    assert cli("leaderboard", "--check", site).code == 0


@pytest.mark.slow
def test_a_finished_study_gains_a_method_and_refuses_another_suite_before_it_trains(arguments, tmp_path):
    assert [cli(*arguments(method=name, epochs=1)).code for name in ("npo", "graddiff")] == [0, 0]
    models = summary_of(tmp_path / "study" / "japan")["models"]
    assert (list(models), models["npo-seed0"]["status"]) == (
        ["guarded-seed0", "npo-seed0", "graddiff-seed0"],
        "did not forget",
    )
    result = cli(*arguments(method="wga", controls=4))
    assert (result.code, "--overwrite" in result.err, "Unlearning" in result.err) == (2, True, False)


@pytest.mark.parametrize(
    "change", [{"method": "magic"}, {"forget_set": "atlantis"}, {"benchmark": "missing.csv"}], ids=str
)
def test_bad_input_ends_a_study_before_it_trains(arguments, tmp_path, change):
    result = cli(*arguments(**change))
    assert (result.code, next(iter(change.values())) in result.err, (tmp_path / "study").exists()) == (2, True, False)
