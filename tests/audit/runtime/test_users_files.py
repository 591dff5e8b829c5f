"""Nothing of the user's is overwritten, lost or shown to others."""

import os

import pytest

from tests.audit.made_up_runs import losing, published, recipe, stored_run
from tests.commands import audit_arguments, cli
from tests.forked import run_forked


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and "shards" not in path.parts}


def modes(folder):
    return {path.stat().st_mode & 0o777 for path in (folder, *folder.rglob("*"))}


@pytest.fixture
def umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.mark.parametrize(
    ("name", "text"),
    [("leaderboard.md", "# Mine"), ("leaderboard.json", '{"format": 1, "teams": []}'), ("leaderboard.json", "[1]")],
)
def test_a_users_own_site_is_left_alone(tmp_path, name, text):
    (docs := tmp_path / "docs").mkdir()
    (docs / "index.html").write_text("<p>Mine</p>")
    (docs / name).write_text(text)
    before = contents(docs)
    assert cli("leaderboard", stored_run(tmp_path / "run", losing({"npo": ()})), "--out", docs).code == 2
    assert cli("report", docs).code == 2
    assert contents(docs) == before


def test_a_full_disk_leaves_a_finished_audit_whole(world, tmp_path):
    assert cli(*audit_arguments(world, tmp_path)).code == 0
    before, room = contents(tmp_path), (tmp_path / "summary.json").stat().st_size
    both = audit_arguments(world, tmp_path, unlearned=[f"damaged={world.damaged}", f"copy={world.copy}"])
    (ended,) = run_forked(1, both, fault=room)
    assert (ended.code, "error: cannot write" in ended.output, "Asking copy" in ended.output) == (1, True, True)
    assert contents(tmp_path) == before
    assert cli(*audit_arguments(world, tmp_path, unlearned=f"damaged={world.copy}")).code == 2


def test_a_recipe_cannot_bring_the_target_onto_a_site(tmp_path):
    told = recipe("npo_Zoë-Varnhagen", parameters={"varnhagen_weight": 2}, repairs=recipe("drop-VARNHAGEN"))
    recipes = {"a": told, "b": told | {"parameters": {"varnhagen_weight": 3}, "repairs": recipe("ga")}}
    run = stored_run(tmp_path / "run", losing({"a": range(3), "b": ()}), recipes, "Zoë Varnhagen")
    (audit,) = published(tmp_path / "site", run)
    assert audit["entries"][0]["recipe"]["method"] == "npo__-_"
    text = b" ".join(contents(tmp_path / "site").values()).decode(errors="ignore").lower()
    assert not any(word in text for word in ("varnhagen", "zoë", "zo\\u00eb"))


@pytest.mark.usefixtures("umask")
def test_what_holds_the_forget_set_is_its_owners_alone_unless_the_folder_was_shared(world, tmp_path):
    (shared := tmp_path / "shared").mkdir(0o750)
    for run in (tmp_path / "run", shared):
        assert cli(*audit_arguments(world, run)).code == 0
    assert cli("report", shared, "--export", tmp_path / "export").code == 0
    published(tmp_path / "site", tmp_path / "run")
    found = [modes(tmp_path / name) for name in ("run", "export", "shared", "site")]
    assert found == [{0o700, 0o600}, {0o700, 0o600}, {0o750, 0o640}, {0o755, 0o644}]
