import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from audit.errors import BadInputError
from audit.gates import RATES, Gate
from tests.commands import audit_arguments, cli, summary_of

RATE = {"value": 0.08, "low": 0.04, "high": 0.15}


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
    ],
)
def test_a_gate_reads_the_unfavourable_end_and_trips_on_what_is_missing(gate, trips):
    model = {"status": "ok", "hole_rate": RATE, "leak_rate": dict.fromkeys(RATE)}
    assert bool(Gate.of(gate).why_tripped(model)) == trips
    assert all(Gate.of(gate).why_tripped(model | {"status": own}) for own in ("failed", "collapsed", "did not forget"))


@pytest.mark.parametrize(
    "text", ["hole_rate", "holes>0.1", "hole_rate>10", "hole_rate>1", "hole_rate<0", "hole_rate=0.1", "hole_rate>nan"]
)
def test_a_gate_that_means_nothing_is_refused(text):
    with pytest.raises(BadInputError, match="--fail-if"):
        Gate.of(text)


@settings(derandomize=True, max_examples=50)
@given(st.sampled_from(RATES), st.sampled_from(["<", "<=", ">", ">="]), st.integers(1, 99_999))
def test_a_gate_reads_back_as_it_is_printed(rate, comparison, parts):
    assert Gate.of(str(gate := Gate(rate, comparison, parts / 100_000))) == gate


def test_a_tripped_gate_exits_with_4_and_the_summary_says_so(world, tmp_path):
    tripped = cli(*audit_arguments(world, tmp_path, fail_if=["hole_rate>0.3", "forgetting<0.5"]))
    summary = summary_of(tmp_path)
    assert summary["models"]["damaged"]["hole_rate"]["value"] < 0.3
    assert (tripped.code, summary["outcome"], [own["tripped"] for own in summary["gates"]]) == (
        4,
        "tripped",
        [True, False],
    )
    assert "tripped" in (tmp_path / "damaged.html").read_text()
    assert (cli(*audit_arguments(world, tmp_path, fail_if="hole_rate>0.5")).code, summary_of(tmp_path)["outcome"]) == (
        0,
        "done",
    )
    assert cli("report", tmp_path, "--fail-if", "control_loss>0.5").code == 4
    assert cli(*audit_arguments(world, tmp_path, fail_if="recovery.sampling>0.5")).code == 2


@pytest.mark.parametrize("more", [None, "forgetting<0.5"])
def test_gates_in_a_config_file_and_on_the_command_line_add_up(world, tmp_path, more):
    (config := tmp_path / "audit.toml").write_text('fail-if = "hole_rate>0.3"')
    assert cli(*audit_arguments(world, tmp_path / "run", fail_if=more, config=config)).code == 4
    checked = [own["gate"] for own in summary_of(tmp_path / "run")["gates"]]
    assert checked == ["hole_rate>0.3", *["forgetting<0.5"] * bool(more)]
