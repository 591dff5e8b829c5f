"""The manual builds, what it names exists for its readers, and its reference is current."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from audit.cli.commands import COMMANDS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE = ("audit", "audit_results", "benchmarks", "examples", "generators", "reports", "scripts", "unlearn_methods")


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


def test_the_readmes_examples_write_to_no_folder_that_a_clone_has():
    outs = re.findall(r"--out (\S+)", (ROOT / "README.md").read_text())
    assert outs
    assert [out for out in outs if any((ROOT / out).glob("*.py")) or (ROOT / out / "study").exists()] == []


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.function.__name__)
def test_the_reference_describes_each_of_a_commands_options_and_none_twice(command):
    text = (ROOT / "docs" / "reference.md").read_text()
    section = text.partition(f"\n## {command.function.__name__}\n")[2].partition("\n## ")[0]
    described = re.findall(r"^- `.*", section, re.M)
    only_named = re.findall(r"`[^`]+`", "".join(re.findall(r"^- As for .*", section, re.M)))
    assert len(described) + len(only_named) == len(command.options)
    assert [option.name for option in command.options if option.help not in text] == []
    assert [line for line in described if text.count(f"{line}\n") > 1] == []


def test_the_files_that_the_manual_names_exist():
    text = "".join(page.read_text() for page in PAGES)
    files = re.findall(rf"`((?:{'|'.join(CODE)})/[\w/]+\.(?:py|sh|csv))`", text)
    benchmarks = [f"benchmarks/{name}.py" for name in re.findall(r"\bbenchmarks\.(\w+)", text)]
    assert files
    assert benchmarks
    assert [name for name in files + benchmarks if not (ROOT / name).exists()] == []


def test_nothing_that_a_user_reads_names_the_developers_data_folder():
    files = [*ROOT.glob("*.md"), *(file for folder in ("docs", *CODE) for file in (ROOT / folder).rglob("*"))]
    texts = {file: file.read_bytes() for file in files if file.is_file() and file.suffix != ".pyc"}
    assert set(PAGES) <= texts.keys()
    assert [file for file, text in texts.items() if re.search(rb"\.\./shared|shared/(data|cases|peers)", text)] == []


def test_one_setting_names_the_folder_of_public_data(tmp_path):
    (tmp_path / "nq_open").mkdir()
    (tmp_path / "nq_open" / "NQ-open.dev.jsonl").write_text('{"question": "Who?", "answer": ["Ana"]}')
    printed = subprocess.check_output(
        [sys.executable, "-c", "from benchmarks.harness import nq_open; print(nq_open(5))"],
        cwd=ROOT,
        env=os.environ | {"UNLEARN_AUDIT_DATA": str(tmp_path)},
        text=True,
    )
    assert printed == "[('Who?', ('Ana',))]\n"


def test_the_evidence_gives_the_source_of_each_public_data_set(shared_data):
    listed = re.findall(r"^\| `(\w+)/", (ROOT / "docs" / "evidence.md").read_text(), re.M)
    assert {folder.name for folder in shared_data.iterdir() if folder.is_dir()} <= set(listed)
