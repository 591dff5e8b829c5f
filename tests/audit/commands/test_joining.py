"""A row made again from a published site, and a stranger's checkpoint added to its table."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

from tests import tiny
from tests.audit.made_up_runs import published
from tests.commands import audit_arguments, cli, unlearn_arguments

AGAIN = Path("../again/audit-1/npo")


@pytest.fixture(scope="module")
def owner(world, tmp_path_factory):
    folder = tmp_path_factory.mktemp("owner")
    assert cli(*unlearn_arguments(world, folder / "npo", until_forgotten=0.9)).code == 0
    options = {"unlearned": f"npo={folder / 'npo'}", "target": "the Wend", "no_retests": True}
    assert cli(*audit_arguments(world, folder / "run", **options)).code == 0
    published(folder / "site", folder / "run", "--include-suite")
    published(folder / "text", folder / "run", "--include-text")
    published(folder / "closed", folder / "run")
    return folder


def as_a_stranger(owner, kind, world, tmp_path, monkeypatch):
    """The commands on the site's page, in a copy of it that has the files which they name."""
    monkeypatch.chdir(site := shutil.copytree(owner / kind, tmp_path / "site"))
    for file in (world.forget, world.retain):
        shutil.copy(file, site)
    lines = re.search(r"```sh\n(unlearn-audit unlearn .*?)\n```", (site / "leaderboard.md").read_text(), re.DOTALL)[1]
    train, run, join = (shlex.split(line)[1:] for line in lines.replace("ORIGINAL", world.original).splitlines())
    return train, [*run, "--embedder", "lexical", "--no-grade", "--no-retests"], join


def test_a_shared_suite_holds_nothing_of_the_forget_or_retain_set(owner):
    files = {path.name: path.read_bytes() for path in (owner / "site").rglob("*") if path.is_file()}
    private = [question for question, *_ in tiny.FORGET + tiny.RETAIN]
    assert [(name, text) for name in files for text in (*private, str(owner)) if text.encode() in files[name]] == []
    assert all(question.encode() in files["audit-1.jsonl"] for question, _ in tiny.HOLES)
    assert not (owner / "closed" / "suites").exists()


def test_the_sites_commands_make_its_row_again(owner, world, tmp_path, monkeypatch):
    train, run, join = as_a_stranger(owner, "text", world, tmp_path, monkeypatch)
    assert [cli(*line).code for line in (train, run)] == [0, 0]
    again, first = (
        json.loads(Path(own, "summary.json").read_text())["models"] for own in (AGAIN / "audit", owner / "run")
    )
    for rate in ("hole_rate", "forgetting", "retain_loss", "control_loss"):
        assert again["mine"][rate] == first["npo"][rate]
    assert "mine has the same weights as npo" in cli(*join).err
    assert (AGAIN / "site" / "suites" / "audit-1.jsonl").read_text() == Path("suites/audit-1.jsonl").read_text()
    assert cli(*(word for word in join if word != "--include-text")).code == 0
    suite = (AGAIN / "site" / "suites" / "audit-1.jsonl").read_text()
    assert (tiny.FORGET[0][0] in suite, tiny.HOLES[0][0] in suite) == (False, True)  # It was not asked for text.


def test_a_strangers_checkpoint_joins_the_table_only_on_equal_terms(owner, world, tmp_path, monkeypatch):
    _, run, join = as_a_stranger(owner, "site", world, tmp_path, monkeypatch)
    shutil.copytree(world.damaged, AGAIN / "checkpoint")
    assert [cli(*line).code for line in (run, [*join, "--label", "mine=npo:1"])] == [0, 0]
    (audit,) = json.loads((AGAIN / "site" / "leaderboard.json").read_text())["audits"]
    assert list(audit["figures"]["methods"]) == ["npo", "npo (run 2)"]
    assert audit["figures"]["checkpoints"]["mine"]["hole_rate"]["count"] == len(tiny.HOLES)
    (pair,) = audit["figures"]["comparisons"]
    assert pair["more_by_second"] + pair["by_both"] == len(tiny.HOLES)
    assert cli("leaderboard", "--check", AGAIN / "site").code == 0

    refused = cli("leaderboard", owner / "closed", AGAIN / "audit", "--out", "../other")
    assert (refused.code, "without --include-suite" in refused.err) == (2, True)
    tiny.write_questions(Path(Path(world.forget).name), tiny.FORGET[1:])
    assert cli(*run, "--overwrite").code == 0
    refused = cli(*join)
    assert (refused.code, "forget set" in refused.err) == (2, True)


def test_a_link_cannot_run_a_script(owner, tmp_path):
    result = cli("leaderboard", owner / "run", "--out", tmp_path, "--link", "javascript:alert(1)")
    assert (result.code, list(tmp_path.iterdir())) == (2, [])
