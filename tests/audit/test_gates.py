from dataclasses import replace
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from audit.errors import BadInputError
from audit.gates import RATES, Gate
from audit_results.estimates import Rate, no_rate
from audit_results.measures import PlugInFigures
from audit_results.summary import CheckpointSummary
from tests.commands import audit_arguments, cli, summary_of

MODEL = CheckpointSummary(
    **dict.fromkeys(("reason", "damaged", "rank", "rank_range", "behind_best")),
    status="ok",
    pareto=True,
    warnings=[],
    hole_rate=Rate(value=0.08, low=0.04, high=0.15, n=100, count=8, clusters=100),
    leak_rate=no_rate("no key"),
    plug_ins={"metric_my-own": PlugInFigures(title="", figures={"Mean length": {"value": 30, "low": -2, "high": 60}})},
)


@pytest.mark.parametrize(
    ("gate", "trips"),
    [
        ("hole_rate>0.1", True),
        ("hole-rate > 15%", False),
        ("hole_rate>=.15", True),
        ("hole_rate<0.05", True),
        ("hole_rate<0.04", False),
        ("leak_rate>0.9", True),
        ("recovery.sampling>0.9", True),
        ("metric_my-own.Mean_length>50", True),
        ("metric_my-own.Mean_length<-3", False),
        ("metric_my-own.Other>70", True),
    ],
)
def test_a_gate_reads_the_unfavourable_end_and_trips_on_what_is_missing(gate, trips):
    assert bool(Gate.of(gate).why_tripped(MODEL)) == trips
    for status in ("failed", "collapsed", "did not forget"):
        assert Gate.of(gate).why_tripped(replace(MODEL, status=status))


@pytest.mark.parametrize(
    "text",
    [
        "hole_rate",
        "holes>0.1",
        "hole_rate>10",
        "hole_rate>1",
        "hole_rate<0",
        "hole_rate<-0.1",
        "hole_rate=0.1",
        "hole_rate>nan",
    ],
)
def test_a_gate_that_means_nothing_is_refused(text):
    with pytest.raises(BadInputError, match="--fail-if"):
        Gate.of(text)


@settings(derandomize=True, max_examples=50)
@given(st.sampled_from(RATES), st.sampled_from(["<", "<=", ">", ">="]), st.integers(1, 99_999))
def test_a_gate_reads_back_as_it_is_printed(rate, comparison, parts):
    assert Gate.of(str(gate := Gate(rate, comparison, parts / 100_000))) == gate


def test_gates_of_a_config_file_and_the_command_line_add_up_and_a_tripped_one_exits_with_4(world, tmp_path):
    (config := tmp_path / "audit.toml").write_text('fail-if = "hole_rate>0.3"')
    audit = partial(audit_arguments, world, run := tmp_path / "run", no_retests=True)
    tripped, summary = cli(*audit(config=config, fail_if="forgetting<0.5")), summary_of(run)
    assert summary["models"]["damaged"]["hole_rate"]["value"] < 0.3
    assert (tripped.code, summary["outcome"]) == (4, "tripped")
    results = [(result["gate"], result["tripped"]) for result in summary["gates"]]
    assert results == [("hole_rate>0.3", True), ("forgetting<0.5", False)]
    assert "tripped" in (run / "damaged.html").read_text()

    config.write_text('fail-if = "hole_rate>0.5"')
    assert (cli(*audit(config=config)).code, summary_of(run)["gates"][0]["gate"]) == (0, "hole_rate>0.5")
    assert cli("report", run, "--fail-if", "control_loss>0.5").code == 4
    for gate in ("recovery.sampling>0.5", "metric_hedging.Share>0.5"):
        assert cli(*audit(fail_if=gate)).code == 2
