"""The manual builds, its links lead somewhere, and its commands work."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from audit.cli import app
from tests import tiny
from tests.commands import cli, flags

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RUN = "--original a --unlearned b --forget c --out d"


def commands_of(page):
    script = "".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.S)).replace("\\\n", "")
    return [shlex.split(line, comments=True) for line in re.findall(r"(?:^unlearn-audit|-m audit) (.*)", script, re.M)]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    site = tmp_path_factory.mktemp("manual")
    done = subprocess.run(
        [sys.executable, "-m", "mkdocs", "build", "-d", site], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return site


def test_the_site_builds_with_no_broken_link_and_holds_the_study_unchanged(built):
    for name in ("index.html", "leaderboard.md"):
        assert (built / "study" / name).read_bytes() == (ROOT / "docs" / "study" / name).read_bytes()


@pytest.mark.parametrize("name", ["README.md", "CHANGELOG.md"])
def test_links_from_outside_the_manual_lead_somewhere(built, name):
    links = re.findall(r"\]\(([^):#]+)#?([^):]*)\)", (ROOT / name).read_text())
    assert links
    for file, anchor in links:
        assert (ROOT / file).exists(), file
        assert not anchor or f'id="{anchor}"' in (built / f"{Path(file).stem}.html").read_text(), (file, anchor)


def test_the_reference_is_what_the_code_gives():
    script = runpy.run_path(str(ROOT / "scripts" / "manual.py"))
    assert script["REFERENCE"].read_text() == script["reference"](), "run python scripts/manual.py"


def test_every_command_of_the_manual_is_understood(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(app, "config", None)  # Presets and --config would read files that are only named here.
    lines = [line for page in PAGES for line in commands_of(page)]
    assert len(lines) > 30
    for line in lines:
        left_out = RUN.split() if {"...", "--config"} & set(line) else ["--forget", "c"] * ("--preset" in line)
        words = [word for word in line if word != "..."]
        assert app.parse_args([*words, *left_out], exit_on_error=False)[0].__name__ == line[0].replace("-", "_")


def test_the_tutorial_runs_from_documents_to_a_decision(world, tmp_path, monkeypatch):
    """A tiny model and its own facts stand in for SmolLM2 and the water cycle."""
    monkeypatch.chdir(tmp_path)
    tiny_ones = {"HuggingFaceTB/SmolLM2-135M-Instruct": world.original, "6e-5": "1e-3"}
    files = {"water_cycle": world.forget, "retain_documents": world.retain}
    tiny_ones |= {f"audit/data/study/{name}.jsonl": file for name, file in files.items()}
    pool = tiny.write_questions(tmp_path / "pool.jsonl", tiny.CALIBRATION)
    more = {
        "unlearn": flags(max_new_tokens=8),
        "run": flags(suite=world.suite, embedder="lexical", judge="lexical", max_new_tokens=8),
        "search": flags(pool=pool, writer=world.damaged, strategy="sweep"),
    }
    first, *lines = commands_of(ROOT / "docs" / "index.md")
    assert "Documents   8" in cli(first[0], ROOT / first[1]).out
    results = [cli(*(tiny_ones.get(word, word) for word in line), *more.get(line[0], ())) for line in lines]
    assert [own.code for own in results] == [0, 0, 0, 4, 0], [own.err[-500:] for own in results]
    assert "What next?" in results[1].out
    assert Path("tutorial/site/index.html").is_file()


def test_the_readmes_examples_write_to_no_folder_that_a_clone_has():
    outs = re.findall(r"--out (\S+)", (ROOT / "README.md").read_text())
    assert outs
    assert [out for out in outs if any((ROOT / out).glob("*.py")) or (ROOT / out / "study").exists()] == []
