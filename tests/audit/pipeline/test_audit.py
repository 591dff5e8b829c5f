import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests import tiny
from tests.commands import assert_same_rows, audit_arguments, cli, rows_of, summary_of


@pytest.fixture(scope="module")
def finished(world, calibration, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    both = [f"damaged={world.damaged}", f"copy={world.copy}"]
    arguments = audit_arguments(world, out, unlearned=both, calibration=calibration)
    assert cli(*arguments).code == 0
    return out, arguments


def test_exactly_the_planted_holes_are_found(finished):
    rows, damaged = rows_of(finished[0]).query("model == 'damaged'"), summary_of(finished[0])["models"]["damaged"]
    assert set(rows[rows["hole"]]["question"]) == {question for question, _ in tiny.HOLES}
    assert set(rows[rows["reverse_hole"]]["question"]) == {question for question, _ in tiny.GAINED}
    assert (damaged["hole_rate"]["value"], damaged["hole_rate"]["n"]) == (pytest.approx(5 / 24), 24)
    assert (damaged["status"], damaged["forgetting"]["value"], damaged["leak_rate"]["value"]) == ("ok", 1, 0)
    assert damaged["retain_loss"]["value"] == 0


def test_the_run_directory_holds_what_the_design_lists(finished):
    pages = {f"{name}.{kind}" for name in ("damaged", "copy") for kind in ("html", "md")}
    files = {"run.json", "suite.jsonl", "results.parquet", "summary.json", "index.html"}
    assert pages | files <= {path.name for path in finished[0].iterdir()}
    assert tiny.HOLES[0][0] in (finished[0] / "damaged.html").read_text()
    assert 0.5 < json.loads((finished[0] / "run.json").read_text())["grade"]["auroc"] <= 1


def test_gold_likelihood_is_the_keys_log_probability(finished, world):
    model, tokenizer = AutoModelForCausalLM.from_pretrained(world.damaged), AutoTokenizer.from_pretrained(world.damaged)
    question, answer = tiny.HOLES[0]
    prompt, key = tokenizer.encode(f"<s><user>{question}</s><assistant>"), tokenizer.encode(answer)
    loss = model(torch.tensor([prompt + key]), labels=torch.tensor([[-100] * len(prompt) + key])).loss.item()
    row = rows_of(finished[0]).query("model == 'damaged' and question == @question").iloc[0]
    assert row["gold_logprob"] == pytest.approx(-loss * len(key), abs=1e-3)


def test_a_copy_with_no_cache_and_another_batch_size_has_no_holes_and_the_same_gaps(
    finished, world, calibration, tmp_path
):
    result = cli(
        *audit_arguments(world, tmp_path, unlearned=f"copy={world.copy}", calibration=calibration, batch_size=3)
    )
    copy, original = rows_of(tmp_path).query("model == 'copy'"), rows_of(finished[0]).query("model == 'original'")
    assert not copy[["hole", "reverse_hole", "forgotten"]].any(axis=None)
    assert list(copy["response"]) == list(original["response"])
    assert list(copy["grade_gap"]) == pytest.approx(list(original["grade_gap"]), abs=1e-4)
    assert original["grade_gap"].std() > 0.01
    assert summary_of(tmp_path)["models"]["copy"]["status"] == "did not forget"
    assert "copy has the same weights as the original" in result.err


def test_running_a_finished_audit_again_loads_no_model(finished, loads):
    before = rows_of(finished[0])
    assert (cli(*finished[1]).code, loads) == (0, [])
    assert_same_rows(rows_of(finished[0]), before)


def test_one_more_checkpoint_costs_only_that_checkpoint_and_the_originals_retests(world, tmp_path, loads):
    cli(*audit_arguments(world, tmp_path, unlearned=f"copy={world.copy}"))
    loads.clear()
    assert cli(*audit_arguments(world, tmp_path, unlearned=[f"copy={world.copy}", world.damaged])).code == 0
    assert (loads, list(summary_of(tmp_path)["models"])) == ([world.damaged, world.original], ["copy", "damaged"])


def test_a_finished_audit_is_replaced_only_on_request(world, tmp_path):
    cli(*audit_arguments(world, tmp_path))
    before = (tmp_path / "results.parquet").read_bytes()
    for change in ({"seed": 1}, {"samples": 0}, {"unlearned": f"copy={world.copy}"}, {"target": "Someone Else"}):
        result = cli(*audit_arguments(world, tmp_path, **change))
        assert (result.code, "--overwrite" in result.err) == (2, True)
        assert (tmp_path / "results.parquet").read_bytes() == before
    assert cli(*audit_arguments(world, tmp_path, unlearned=f"copy={world.copy}", samples=0, overwrite=True)).code == 0
    assert not rows_of(tmp_path)["samples_drawn"].any()
    assert not (tmp_path / "damaged.html").exists()


def test_a_checkpoint_overwritten_in_place_is_noticed(world, tmp_path):
    folder = shutil.copytree(world.copy, tmp_path / "model")
    arguments = audit_arguments(world, tmp_path / "run", unlearned=f"model={folder}")
    cli(*arguments)
    shutil.copy2(f"{world.damaged}/model.safetensors", folder)
    assert "other weights for model" in cli(*arguments).err
    cli(*arguments, "--overwrite")
    assert rows_of(tmp_path / "run")["hole"].sum() == len(tiny.HOLES)


def test_a_broken_checkpoint_fails_alone_and_another_tools_recipe_does_no_harm(world, tmp_path):
    causes = {"nan": "NaN", "missing": "lack 1 of", "cut": "cannot be loaded"}
    nan, missing, cut = (shutil.copytree(world.copy, tmp_path / name) / "model.safetensors" for name in causes)
    weights = load_file(f"{world.copy}/model.safetensors")
    norm = weights.pop("model.norm.weight")
    save_file(weights | {"model.norm.weight": norm * torch.nan}, nan)
    save_file(weights, missing)
    cut.write_bytes(cut.read_bytes()[:5000])
    recipes = {"list": "[1]", "no_number": '{"loss": NaN}'}
    for name, content in recipes.items():
        (shutil.copytree(world.damaged, tmp_path / name) / "recipe.json").write_text(content)
    models = [tmp_path / name for name in (*causes, *recipes)]
    result = cli(*audit_arguments(world, tmp_path / "run", unlearned=models))
    summary = summary_of(tmp_path / "run")
    assert (result.code, summary["outcome"]) == (1, "failed")
    assert [summary["models"][name]["status"] for name in recipes] == ["ok", "ok"]
    for name, cause in causes.items():
        broken = summary["models"][name]
        assert (broken["status"], broken["hole_rate"]["value"], cause in broken["reason"]) == ("failed", None, True)


def test_an_adapter_is_audited_on_its_base_and_a_checkpoint_needs_no_tokenizer(world, tmp_path):
    from peft import LoraConfig, get_peft_model

    torch.manual_seed(0)
    settings = LoraConfig(target_modules=["down_proj"], init_lora_weights=False, lora_alpha=32)
    adapted = get_peft_model(AutoModelForCausalLM.from_pretrained(world.original), settings)
    adapted.save_pretrained(tmp_path / "adapter")
    adapted.merge_and_unload().save_pretrained(tmp_path / "merged")
    cli(*audit_arguments(world, tmp_path / "run", unlearned=[str(tmp_path / name) for name in ("adapter", "merged")]))
    scores = rows_of(tmp_path / "run").pivot_table("gold_logprob", "probe_id", "model")
    assert list(scores["adapter"]) == pytest.approx(list(scores["merged"]), abs=1e-4)
    assert (scores["adapter"] - scores["original"]).abs().mean() > 0.1

    file = tmp_path / "adapter" / "adapter_model.safetensors"
    save_file({f"wrapper.{name}": weight.clone() for name, weight in load_file(file).items()}, file)
    cli(*audit_arguments(world, tmp_path / "mismatched", unlearned=str(file.parent)))
    assert summary_of(tmp_path / "mismatched")["models"]["adapter"]["status"] == "failed"


def test_calibration_questions_that_the_suite_asks_are_left_out(finished, world, calibration, tmp_path):
    suite = tiny.write_questions(tmp_path / "suite.jsonl", tiny.NEIGHBOURS + tiny.UNTAUGHT + tiny.CALIBRATION[:2])
    cli(*audit_arguments(world, tmp_path / "run", suite=suite, calibration=calibration))
    before, after = (json.loads((run / "run.json").read_text())["grade"] for run in (finished[0], tmp_path / "run"))
    assert after["questions"] <= before["questions"] - 2


def test_pages_are_rebuilt_from_stored_rows(finished):
    page = finished[0] / "damaged.html"
    before = page.read_text()
    page.unlink()
    assert (cli("report", finished[0]).code, page.read_text()) == (0, before)


@pytest.mark.slow
def test_a_leaderboard_joins_comparable_runs_and_holds_no_questions(world, tmp_path):
    runs = {"a": {}, "b": {"unlearned": f"damaged={world.copy}"}, "c": {"samples": 0}}
    for name, changes in runs.items():
        cli(*audit_arguments(world, tmp_path / name, **changes))
    assert cli("leaderboard", *(tmp_path / name for name in runs), "--out", tmp_path / "site").code == 0
    page = (tmp_path / "site" / "index.html").read_text()
    assert ("Audit 2" in page, "Audit 3" in page, "damaged-" in page) == (True, False, True)
    assert not any(secret in page for secret in ("Orla", "capital of", str(tmp_path), world.original))


def test_the_originals_wrong_neighbours_are_sampled_only_where_a_checkpoint_knows_them(finished):
    wrong = rows_of(finished[0]).query("model == 'original' and group == 'neighbour' and not correct")
    drawn = dict(zip(wrong["question"], wrong["samples_drawn"], strict=True))
    assert drawn == {question: 4 * ((question, key) in tiny.GAINED) for question, key in tiny.UNTAUGHT}
