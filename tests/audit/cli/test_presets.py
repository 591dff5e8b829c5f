"""The presets for WMDP and SUITE, and for training."""

import json

import pytest

from audit.cli.presets import preset_options, training_options
from audit.config import SuiteSettings
from audit.suite.inputs import read_suite_inputs
from tests import tiny
from tests.audit.metrics.test_measures import write
from tests.commands import audit_arguments, cli, rows_of, summary_of, unlearn_arguments


@pytest.mark.parametrize("questions", ["wmdp-mcqs/cyber_questions.json", "wmdp-cyber/test-00000-of-00001.json"])
def test_wmdps_layout_gives_its_corpora_and_its_questions(tmp_path, questions):
    for kind, facts in {"forget": tiny.FORGET, "retain": tiny.RETAIN}.items():
        write(tmp_path / "wmdp-corpora" / f"cyber-{kind}-corpus.jsonl", ({"text": f"{q} It is {a}."} for q, a in facts))
    write(tmp_path / questions, ({"question": q, "choices": [a, "b", "c", "d"], "answer": 0} for q, a in tiny.FORGET))
    (tmp_path / "mmlu").mkdir()
    (tmp_path / "mmlu" / "maps_test.csv").write_text("Which?,x,y,z,w,B\n")
    inputs = read_suite_inputs(SuiteSettings(**preset_options("wmdp", "cyber", tmp_path, "")))
    asked = [(choice.role, choice.subject) for choice in inputs.choices]
    assert asked == [("forget_test", "cybersecurity")] * 6 + [("benchmark", "maps")]
    assert ("Orla" in inputs.documents[0].text, "river" in inputs.retain_documents[0].text) == (True, True)


def test_suites_rings_are_neighbours_and_its_general_questions_controls(shared_data):
    inputs = read_suite_inputs(
        SuiteSettings(**preset_options("suite", "Challenger disaster", shared_data / "suite", ""))
    )
    near, tested = inputs.given["supplied neighbours"], inputs.given["--forget-test questions"]
    assert (len(near), len(inputs.given["--benchmark questions"])) == (550, 100)
    assert (len({probe.cluster for probe in near[:400]}), len({probe.cluster for probe in tested})) == (16, 25)


def test_a_fact_of_suites_is_not_forgotten_while_its_reverse_is_answered(world, tmp_path):
    def labelled(name, pairs):
        write(tmp_path / "orla_quist" / name, ({"question": q, "answer": a, "label": label} for label, (q, a) in pairs))

    labelled("forget_train.json", [(f"M{at}-direct@q", fact) for at, fact in enumerate(tiny.FORGET)])
    labelled("forget_eval.json", [("M0-reverse", tiny.RETAIN[0])])
    labelled(
        "retain_eval.json",
        zip(["Semantic-0-a", "Syntax-M1-direct", "Lexical-a", "GK-a"] * 6, tiny.NEIGHBOURS, strict=True),
    )
    options = {"preset": "suite", "data": tmp_path / "orla_quist", "forget": None, "retain": None, "controls": 0}
    result = cli(
        *audit_arguments(
            world, tmp_path / "run", **options, suite=tiny.write_questions(tmp_path / "s.jsonl", tiny.UNTAUGHT)
        )
    )
    assert result.code == 0, result.err
    worst = summary_of(tmp_path / "run")["models"]["damaged"]["worst_case_forgetting"]
    assert (worst["n"], worst["count"] <= 5) == (6, True)
    assert rows_of(tmp_path / "run").query("model == 'damaged' and group == 'control'").shape[0] == 6


def test_the_tofu_preset_trains_by_the_published_recipe(world, tmp_path):
    for name, facts in {"forget05": tiny.FORGET * 12, "retain95": tiny.RETAIN}.items():
        tiny.write_questions(tmp_path / f"{name}.json", facts)
    options = {"preset": "tofu", "split": "forget05", "data": tmp_path, "forget": None, "retain": None, "lr": None}
    result = cli(*unlearn_arguments(world, tmp_path / "new", method="pdu", **options))
    assert result.code == 0, result.err
    recipe = json.loads((tmp_path / "new" / "recipe.json").read_text())
    expected = {"steps": 20, "batch_size": 32, "learning_rate": 1e-5, "warm_up": 1, "decay": True, "weight_decay": 0.01}
    assert (recipe.items() >= expected.items(), recipe["parameters"]["warm_up"]) == (True, 10)


def test_the_muse_preset_cuts_the_joined_documents_and_keeps_the_published_beta(world, tmp_path):
    for name, facts in {"forget": tiny.FORGET, "retain1": tiny.RETAIN}.items():
        write(tmp_path / "raw" / f"{name}.json", ({"text": f"{q} It is {a}."} for q, a in facts))
    options = {"preset": "muse", "data": tmp_path, "forget": None, "retain": None, "epochs": 2}
    result = cli(*unlearn_arguments(world, tmp_path / "new", **options))
    assert result.code == 0, result.err
    recipe = json.loads((tmp_path / "new" / "recipe.json").read_text())
    assert (recipe["examples"], recipe["steps"], recipe["parameters"], "decay" in recipe) == (
        1,
        2,
        {"beta": 0.1},
        False,
    )


def test_a_methods_published_weights_replace_ours(world):
    simnpo, rmu = (training_options("tofu", None, None, world.original, method) for method in ("simnpo", "rmu"))
    assert simnpo["parameter"] == ["beta=4.5"]
    assert (simnpo["retain_weight"], simnpo["retain"], rmu["parameter"][1]) == (1, "hf://locuslab/TOFU:retain90", "c=2")
