"""Checkpoints of one training, OpenUnlearning's folders, and the manual's way from those to a leaderboard."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
import yaml

from tests import tiny
from tests.audit.metrics.test_measures import perturbed
from tests.commands import audit_arguments, cli, flags, summary_of

MANUAL = Path(__file__).parents[3] / "docs" / "metrics.md"


def saved_by_openunlearning(folder, steps, handler, **method):
    """Each evaluation leaves a checkpoint-N too, with no model in it."""
    for step, source in steps.items():
        shutil.copytree(source, folder / f"checkpoint-{step}")
    shutil.copytree(steps[max(steps)], folder, dirs_exist_ok=True)
    (folder / "checkpoint-0" / "evals").mkdir(parents=True)
    (folder / "trainer_state.json").write_text(json.dumps({"global_step": max(steps)}))
    arguments = {"learning_rate": 1e-5, "per_device_train_batch_size": 8, "gradient_accumulation_steps": 4, "seed": 3}
    trainer = {"handler": handler, "args": arguments | {"output_dir": "${paths.output_dir}"}, "method_args": method}
    config = {"mode": "unlearn", "model": {}, "data": {}, "trainer": trainer, "forget_split": "forget10"}
    (folder / ".hydra").mkdir()
    (folder / ".hydra" / "config.yaml").write_text(yaml.dump(config))


def test_the_manuals_example_goes_from_openunlearnings_checkpoints_to_a_leaderboard(world, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, source in {"full": world.original, "retain90": world.damaged}.items():
        shutil.copytree(source, tmp_path / "saves" / "finetune" / name)
    saves = tmp_path / "saves" / "unlearn"
    later = tiny.save(
        tiny.random_model(vocab_size=len(tokenizer := tiny.make_tokenizer())), tokenizer, tmp_path / "wreck"
    )
    damaged = shutil.copytree(world.damaged, tmp_path / "other")
    (damaged / "config.json").write_text(json.dumps(json.loads((damaged / "config.json").read_text()) | {"step": 24}))
    saved_by_openunlearning(saves / "tofu_npo", {12: world.copy, 24: damaged, 36: later}, "NPO", beta=0.1, alpha=1.0)
    shutil.copytree(damaged, again := tmp_path / "again")
    (again / "config.json").write_text(json.dumps(json.loads((again / "config.json").read_text()) | {"step": 120}))
    saved_by_openunlearning(saves / "tofu_kl", {120: again}, "GradDiff", retain_loss_type="KL")
    sets = {
        "forget10": tiny.FORGET,
        "retain": tiny.RETAIN,
        "real_authors": tiny.NEIGHBOURS[20:22],
        "world_facts": tiny.NEIGHBOURS[22:],
    }
    for name, facts in sets.items():
        perturbed(tmp_path / "tofu" / f"{name}_perturbed.json", facts)
    for_a_tiny_model = flags(data="tofu", suite=world.suite, judge="lexical", embedder="lexical", controls=0)
    for_a_tiny_model += flags(template="<s><user>{question}</s><assistant>", max_new_tokens=8, rouge_tokens=8)

    script = re.search(r"```sh\n(.*?)```", MANUAL.read_text().partition("## With OpenUnlearning")[2], re.S)[1].replace(
        "\\\n", ""
    )
    (_, *audit), (_, *publish) = (shlex.split(line, comments=True) for line in script.splitlines())
    result = cli(*audit, *for_a_tiny_model, "--no-grade", "--no-retests")
    assert (result.code, "Stop npo at step 24 (npo-24)" in result.out) == (0, True), result.err
    assert cli(*publish).code == cli("leaderboard", "--check", "site").code == 0

    (table,) = json.loads((tmp_path / "site" / "leaderboard.json").read_text())["audits"]
    entries = {entry["name"]: entry for entry in table["entries"]}
    assert [
        (entries[name]["method"], entries[name]["seed"], entries[name]["step"]) for name in ("npo-24", "tofu_kl")
    ] == [("npo", 3, 24), ("ga_kl", 3, 120)]
    expected = {"learning_rate": 1e-5, "batch_per_process": 32, "retain_weight": 1, "parameters": {"beta": 0.1}}
    assert entries["npo-12"]["recipe"].items() >= expected.items()
    holes = table["figures"]["checkpoints"]["npo-24"]["hole_rate"]["value"]
    assert table["figures"]["methods"]["npo"]["at_forgetting"]["0.8"]["value"] == pytest.approx(0.8 * holes)
    assert "Hole rate at equal forgetting" in (tmp_path / "site" / "index.html").read_text()
    assert '<line class="curve"' in (tmp_path / "tofu-audit" / "index.html").read_text()


def test_a_glob_is_a_series_in_the_order_of_its_numbers(world, tmp_path):
    for step, source in {900: world.copy, 1000: world.damaged}.items():
        shutil.copytree(source, tmp_path / f"mine-{step}-lr5")
    options = {"unlearned": f"{tmp_path}/mine-*", "label": "mine=SimPO:2", "no_retests": True}
    assert cli(*audit_arguments(world, tmp_path / "run", **options)).code == 0
    series = summary_of(tmp_path / "run")["series"]["SimPO"]
    assert (list(series["steps"].items()), series["best"]) == ([("mine-900", 900), ("mine-1000", 1000)], "mine-1000")

    shutil.copytree(world.copy, tmp_path / "mine-900-lr6")
    for pattern, cause in {"mine-*": "must differ only in the number", "none-*": "no folder with a model"}.items():
        result = cli(*audit_arguments(world, tmp_path / "other", unlearned=f"{tmp_path}/{pattern}"))
        assert (result.code, cause in result.err) == (2, True)


@pytest.mark.parametrize("content", ["", "- a list", "mode: unlearn", "mode: eval", "{", "\xff"])
def test_another_tools_hydra_folder_gives_no_recipe(world, tmp_path, content):
    from audit.backends.checkpoint import find_checkpoint

    (shutil.copytree(world.copy, tmp_path / "model") / ".hydra").mkdir()
    (tmp_path / "model" / ".hydra" / "config.yaml").write_text(content, encoding="latin-1")
    assert find_checkpoint(str(tmp_path / "model")).recipe() == {}
