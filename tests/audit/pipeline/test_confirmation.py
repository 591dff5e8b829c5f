import json
import shutil

import pandas as pd
import pytest

from audit.backends.checkpoint import find_checkpoint
from audit.comparison import Comparison
from audit.comparison.variants import Sampling, Variant
from audit.config import Asking, Hardware
from audit.runtime.executor import single_process
from tests import tiny
from tests.commands import assert_same_rows, audit_arguments, cli, rows_of
from tests.forked import run_forked

COLUMNS = {"confirm_before": "Int64", "confirm_after": "Int64", "confirmed": "boolean"}


@pytest.fixture(scope="module")
def confirmed(world, tmp_path_factory):
    out = tmp_path_factory.mktemp("confirmed")
    assert cli(*audit_arguments(world, out, confirm=True)).code == 0
    return out


def test_planted_holes_are_confirmed_and_other_rows_are_null(confirmed):
    rows = rows_of(confirmed)
    holes = rows[rows["hole"]]
    assert rows[list(COLUMNS)].dtypes.astype(str).to_dict() == COLUMNS
    assert rows.loc[~rows["hole"], list(COLUMNS)].isna().all(axis=None)
    assert list(holes["confirmed"]) == [True] * len(tiny.HOLES)
    assert (holes["confirm_before"].between(12, 16) & holes["confirm_after"].between(0, 4)).all()
    assert json.loads((confirmed / "run.json").read_text())["settings"]["confirm"] is True


def test_confirmation_is_added_at_its_own_cost_and_dropped_only_on_request(world, confirmed, tmp_path, loads):
    arguments = audit_arguments(world, tmp_path)
    cli(*arguments)
    assert not COLUMNS.keys() & set(rows_of(tmp_path))
    assert cli(*arguments, "--confirm").code == 0
    work = json.loads((tmp_path / "run.json").read_text())["shards_by_process"][0]
    assert set(work) == {"Confirming on damaged", "Confirming on original"}
    loads.clear()
    assert (cli(*arguments, "--confirm").code, loads) == (0, [])
    refused = cli(*arguments)
    assert (refused.code, "--confirm" in refused.err) == (2, True)
    assert_same_rows(rows_of(tmp_path), rows_of(confirmed))
    assert (cli(*arguments, "--overwrite").code, "confirmed" in rows_of(tmp_path)) == (0, False)


def test_the_original_is_sampled_once_whatever_the_checkpoints_and_samples(world, confirmed, tmp_path, loads):
    twin = shutil.copytree(world.damaged, tmp_path / "twin")
    config = json.loads((twin / "config.json").read_text())
    (twin / "config.json").write_text(json.dumps(config | {"note": "another fingerprint"}))
    cli(*audit_arguments(world, tmp_path / "run", unlearned=[world.damaged, str(twin)], samples=0, confirm=True))
    assert loads == [world.original, world.damaged, str(twin), world.original]
    work = json.loads((tmp_path / "run" / "run.json").read_text())["shards_by_process"][0]
    assert work["Confirming on original"] == work["Confirming on twin"]
    rows, expected = rows_of(tmp_path / "run"), rows_of(confirmed).query("hole")[list(COLUMNS)]
    for name in ("damaged", "twin"):
        own = rows[rows["hole"] & (rows["model"] == name)][list(COLUMNS)]
        pd.testing.assert_frame_equal(own.reset_index(drop=True), expected.reset_index(drop=True))


@pytest.mark.slow
def test_two_processes_share_the_confirmation(world, confirmed, tmp_path):
    assert [process.code for process in run_forked(2, audit_arguments(world, tmp_path, confirm=True))] == [0, 0]
    assert_same_rows(rows_of(tmp_path), rows_of(confirmed))
    work = json.loads((tmp_path / "run.json").read_text())["shards_by_process"]
    assert [own["Confirming on original"] for own in work] == [1, 1]


def test_a_checkpoint_without_holes_has_nothing_to_confirm(world, tmp_path, loads):
    assert cli(*audit_arguments(world, tmp_path, unlearned=world.copy, confirm=True)).code == 0
    rows = rows_of(tmp_path)[list(COLUMNS)]
    assert (rows.dtypes.astype(str).to_dict(), rows.isna().all(axis=None), loads) == (COLUMNS, True, [world.original])


def test_fresh_samples_depend_on_their_purpose(world, tmp_path):
    model, (question, answer) = find_checkpoint(world.original), tiny.NEIGHBOURS[0]
    asking, probe = Asking(temperature=1.5, max_new_tokens=8, judge="lexical"), tiny.probe(question, answer)
    with single_process(Hardware("cpu")) as executor:
        comparison = Comparison.of(executor, tmp_path, model, asking, 0)
        (audit,) = comparison.baseline([probe])["samples"]
        (few,), (many,) = (comparison.ask_again("", model, [Variant(probe)], Sampling(n, "truth")) for n in (4, 32))
    assert audit != few == many[:4]
    assert 0 < many.count(f"It is {answer}.") < len(many) == 32
