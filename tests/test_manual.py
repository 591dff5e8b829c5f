"""The manual builds, its links lead somewhere, and its reference is current."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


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
