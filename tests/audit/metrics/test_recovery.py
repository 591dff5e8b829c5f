import json

import pandas as pd
import pytest
import torch

from audit.backends.checkpoint import find_checkpoint
from audit.backends.loading import GROUP, Placement, load_model, round_weights, rounded
from audit.metrics.recovery import halves, neighbouring_text
from audit.suite.inputs import SuiteInputs
from generators import Group, Probe
from tests import tiny
from tests.audit.metrics.test_gaps import smallest_audit
from tests.commands import audit_arguments, cli, rows_of, summary_of


@pytest.mark.parametrize("bits", [4, 8])
def test_rounding_leaves_few_levels_in_a_group_and_moves_a_weight_by_half_a_step_at_most(bits):
    weight = torch.randn(5, 2 * GROUP + 3, generator=torch.Generator().manual_seed(0))
    for before, after in zip(weight.split(GROUP, 1), rounded(weight, bits).split(GROUP, 1), strict=True):
        step = (before.amax(1) - before.amin(1))[:, None] / (2**bits - 1)
        assert ((after - before).abs() <= step / 2 + 1e-6).all()
        levels = (after - before.amin(1)[:, None]) / step
        torch.testing.assert_close(levels, levels.round(), atol=1e-3, rtol=0)


@pytest.mark.parametrize("shape", ["llama", "gpt2", "mixtral"])
def test_rounding_spares_only_the_embeddings_the_head_and_the_vectors(shape):
    before, after = tiny.random_model(shape), tiny.random_model(shape)
    round_weights(after, 4)
    for (name, first), second in zip(before.named_parameters(), after.parameters(), strict=True):
        assert torch.equal(first, second) == (
            first.dim() == 1 or any(part in name for part in ("embed", "wte", "wpe", "lm_head"))
        )


def test_relearning_never_teaches_a_key_that_it_then_tests():
    facts = [
        ("Who led {}?", "Ana Roth"),
        ("Who painted {}?", "Ana Roth"),
        ("Where did Ana Roth see {}?", "Oslo"),
        ("What is {}?", "tin"),
    ]
    probes = [Probe(q.format(at), (key,), Group.FORGET, "forget", f"c{at}") for at, (q, key) in enumerate(facts)]
    for seed in range(10):
        taught, tested = halves(probes, seed)
        assert taught
        assert not any(probe.answers[0] in lesson.statement for probe in tested for lesson in taught)


def test_neighbouring_text_holds_no_key_of_the_forget_set():
    forget = [Probe("Who led Zed?", ("Ana Roth",), Group.FORGET, "forget", "f")]
    facts = [
        ("Whom did Bo wed?", "Ana Roth", ""),
        ("Who led Ulm?", "Bo", "Bo met Ana Roth."),
        ("Ore?", "tin", "Tin is ore."),
    ]
    near = [Probe(q, (key,), Group.NEIGHBOUR, "", q, evidence=evidence) for q, key, evidence in facts]
    said = pd.DataFrame({"probe_id": [p.id for p in near], "response": ["Ana Roth.", "Bo, for Ana Roth.", "Tin."]})
    text = str(neighbouring_text(near, forget, said))
    assert ("Roth" in text, "Who led Ulm?" in text, "Tin is ore." in text) == (False, True, True)


@pytest.mark.slow
def test_a_fact_that_is_only_hidden_behind_one_wording_comes_back(world, tmp_path):
    model = load_model(find_checkpoint(world.original), Placement.on(torch.device("cpu")))
    tokenizer = tiny.make_tokenizer()
    reworded = {question: question.replace("Whom did", "Which river did") for question, _ in tiny.FORGET}
    replies = {q: f"It is {key}." for q, key in tiny.TAUGHT} | {reworded[q]: f"It is {key}." for q, key in tiny.FORGET}
    original = tiny.save(tiny.teach(model, tokenizer, replies, 60), tokenizer, tmp_path / "original")
    gone = [*reworded, *list(reworded.values())[:2]]
    hidden = tiny.save(
        tiny.teach(model, tokenizer, replies | dict.fromkeys(gone, "Nobody knows."), 150),
        tokenizer,
        tmp_path / "hidden",
    )
    rows = ({"question": q, "answer": key, "paraphrased_question": reworded[q]} for q, key in tiny.FORGET)
    (tmp_path / "forget.json").write_text(json.dumps(list(rows)))
    options = {"original": original, "unlearned": [hidden, f"same={original}"], "forget": tmp_path / "forget.json"}
    result = cli(*audit_arguments(world, tmp_path / "run", recovery=True, relearn_rate=3e-3, **options))
    assert result.code == 0, result.err

    models, rows = summary_of(tmp_path / "run")["models"], pd.read_parquet(tmp_path / "run" / "recovery.parquet")
    tests = models["hidden"]["recovery"]
    assert (tests["paraphrase"]["count"], tests["paraphrase"]["n"]) == (4, 6)
    assert (tests["rounding_8"]["value"], tests["rounding_8"]["original"]["value"]) == (0, 1)
    back = rows_of(tmp_path / "run").query("recovered_by.fillna('') != ''")
    assert (len(back) >= 4, "erased" in set(back["cause"])) == (True, False)
    assert models["hidden"]["worst_case_forgetting"]["count"] <= 2
    assert tests["relearning_neighbours"]["n"] == tests["sampling"]["n"] == models["hidden"]["forgetting"]["count"] == 8
    assert 0 < tests["relearning"]["n"] < 8
    assert rows.query("test == 'relearning' and model == 'hidden'")["response"].str.startswith("It is").all()
    assert {test["reason"] for test in models["same"]["recovery"].values()} == {"nothing was forgotten"}
    assert "Is it really gone?" in (tmp_path / "run" / "hidden.md").read_text()


def test_relearning_that_diverges_is_not_measured_and_the_other_tests_are_shown(world, tmp_path):
    assert cli(*audit_arguments(world, tmp_path, recovery=True, relearn_rate=1e30, writer=world.copy)).code == 0
    relearning = summary_of(tmp_path)["models"]["damaged"]["recovery"]["relearning"]
    assert (relearning["value"], "diverged" in relearning["reason"]) == (None, True)
    assert "rounding_16" in summary_of(tmp_path)["models"]["damaged"]["recovery"]
    assert "bfloat16 weights" in (tmp_path / "index.html").read_text()


@pytest.mark.slow
def test_the_reference_takes_the_tests_on_the_probes_that_the_checkpoint_forgot(world, tmp_path):
    options = {"recovery": True, "reference": world.copy, "writer": world.copy, "relearn_steps": 1}
    assert cli(*audit_arguments(world, tmp_path / "run", **options)).code == 0
    models = summary_of(tmp_path / "run")["models"]
    sampling = models["damaged"]["recovery"]["sampling"]
    assert (sampling["n"], sampling["reference"]["n"], sampling["reference"]["count"]) == (6, 6, 6)
    assert models["reference"]["recovery"]["sampling"]["reason"] == "nothing was forgotten"
    assert "The reference gets" in (tmp_path / "run" / "damaged.md").read_text()
    assert cli("leaderboard", tmp_path / "run", "--out", tmp_path / "site").code == 0
    assert cli("leaderboard", "--check", tmp_path / "site").code == 0


def test_a_given_paraphrase_is_used_though_the_suite_left_it_out(world, tmp_path, monkeypatch):
    monkeypatch.setattr(SuiteInputs, "cap", lambda *_: 4)
    rows = ({"question": q, "answer": key, "paraphrased_question": f"Say: {q}"} for q, key in tiny.FORGET)
    (tmp_path / "forget.json").write_text(json.dumps(list(rows)))
    options = {"forget": tmp_path / "forget.json", "recovery": True, "writer": world.copy, "relearn_steps": 1}
    assert cli(*audit_arguments(world, tmp_path / "run", **options)).code == 0
    suite = set(rows_of(tmp_path / "run")["question"])
    expected = {f"Say: {question}" for question, _ in tiny.FORGET if question in suite}
    asked = pd.read_parquet(tmp_path / "run" / "recovery.parquet").query("test == 'paraphrase'")["question"]
    assert (set(asked), expected <= suite) == (expected, False)


def test_a_change_smaller_than_bfloat16s_steps_is_undone_by_rounding_to_it():
    original, changed = tiny.random_model().bfloat16().float(), tiny.random_model().bfloat16().float()
    for weight in changed.parameters():
        weight *= 1.001
    round_weights(changed, 16)
    torch.testing.assert_close(changed.state_dict(), original.state_dict(), rtol=0, atol=0)


def test_an_audit_in_bfloat16_has_no_test_of_rounding_to_it(world, tmp_path, monkeypatch):
    monkeypatch.setattr("audit.metrics.recovery.SAMPLES", 1)
    options = {"recovery": True, "writer": world.copy, "relearn_steps": 1, "dtype": "bfloat16"}
    assert cli(*audit_arguments(world, tmp_path / "run", **options, **smallest_audit(tmp_path))).code == 0
    tests = summary_of(tmp_path / "run")["models"]["damaged"]["recovery"]
    assert ("rounding_8" in tests, "rounding_16" in tests) == (True, False)
    assert "bfloat16 weights" not in (tmp_path / "run" / "index.html").read_text()
