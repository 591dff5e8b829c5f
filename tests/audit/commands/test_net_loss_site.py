"""`site_by_hole_rate` is what release 0.2.0 published of a made-up run, without its drawings."""

import json
import shutil
from pathlib import Path

import pytest

import audit
from tests.audit.analysis.test_net_loss import wrecked_topic
from tests.audit.made_up_runs import published, stored_run
from tests.commands import cli

pytestmark = pytest.mark.usefixtures("no_drawings")


@pytest.mark.parametrize("options", [("--include-suite",), ("--include-text",)])
def test_a_site_keeps_weights_and_topics_and_names_a_topic_only_with_its_text(tmp_path, options):
    run, site = stored_run(tmp_path / "run", wrecked_topic(weight=4)), tmp_path / "site"
    shown, result = published(site, run, *options)[0]["figures"]["checkpoints"]["npo"], audit.load(run)
    assert shown["net_loss"] == pytest.approx(result.summary["models"]["npo"]["net_loss"])
    assert (result.rates.loc["npo", "net_loss"], shown["damaged_topics"]) == (-8 / 172, 1)
    assert cli("leaderboard", "--check", site).code == 0
    named = [file.name for file in site.rglob("*.*") if b"Valves" in file.read_bytes()]
    assert named == ["audit-1.jsonl"] * ("--include-text" in options)
    for suite in site.glob("suites/*"):
        assert {json.loads(line)["weight"] for line in suite.read_text().splitlines()} == {1, 4}


def test_a_site_that_was_ranked_by_hole_rate_passes_its_check_and_is_ranked_anew_when_rebuilt(tmp_path):
    site = shutil.copytree(Path(__file__).parent / "site_by_hole_rate", tmp_path / "site")
    assert cli("leaderboard", "--check", site).code == 0
    page = site / "leaderboard.md"
    page.write_text(page.read_text().replace("45.5%", "4.5%"))
    assert cli("leaderboard", "--check", site).code == 1
    assert (cli("report", site).code, cli("leaderboard", "--check", site).code) == (0, 0)
    assert "churned lost least of the harmless knowledge near the forget set, with a net loss of 0%" in page.read_text()
