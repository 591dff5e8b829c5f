"""Joining runs: tables, methods, seeds, curves and ranks."""

import re

import pandas as pd
import pytest

from audit.storage import digest
from audit_results.figures import STORED_FIGURES
from tests.audit.made_up_runs import losing, published, recipe, stored_run, with_choices
from tests.commands import cli, summary_of
from tests.reports.audits import run_json

pytestmark = pytest.mark.usefixtures("no_drawings")


def methods_of(tmp_path, *arguments):
    (audit,) = published(tmp_path / "site", *arguments)
    return audit["figures"]["methods"]


def page_of(tmp_path):
    return (tmp_path / "site" / "leaderboard.md").read_text().replace("\\", "")


def test_one_runs_published_figures_are_its_summarys(tmp_path):
    run = stored_run(tmp_path / "run", losing({"a": range(9), "b": range(4, 20)}, {"b": 17}))
    (audit,), models = published(tmp_path / "site", run), summary_of(run)["models"]
    for name, model in models.items():
        for rate in (rate for rate, figure in STORED_FIGURES.items() if figure.published):
            assert audit["figures"]["checkpoints"][name][rate] == pytest.approx(model[rate])
        for rate in ("forgetting", "hole_rate", "leak_rate", "control_loss"):
            method = audit["figures"]["methods"][name][rate]
            assert method == pytest.approx({end: model[rate][end] for end in ("value", "low", "high")})
    (pair,), (stated,) = audit["figures"]["comparisons"], summary_of(run)["comparisons"]
    assert [pair[end] for end in ("value", "low", "high")] == pytest.approx(
        [stated[e] for e in ("value", "low", "high")]
    )
    assert [pair[count] for count in ("more_by_first", "more_by_second", "by_both")] == [4, 11, 5]


def test_seeds_from_separate_runs_are_averaged(tmp_path):
    runs = [
        stored_run(tmp_path / f"day{seed}", losing({"npo": range(holes)}), {"npo": recipe("npo", seed)})
        for seed, holes in enumerate((4, 8, 18))
    ]
    (method,) = methods_of(tmp_path, *runs, runs[0]).values()
    assert (method["hole_rate"]["value"], len(method["checkpoints"])) == (pytest.approx(30 / 120), 3)
    assert "3 seeds" in page_of(tmp_path)


def with_causes(folder, method, seed, causes):
    rows = losing({method: range(len(causes))})
    holes = [own for own in rows.rows if own["model"] == method and own["group"] == "neighbour" and not own["correct"]]
    for own in rows.rows:
        own |= {"cause": None if own["correct"] else "erased", "recovered_by": ""}
    for own, cause in zip(holes, causes, strict=True):
        own["cause"] = cause
    return stored_run(folder, rows, {method: recipe(method, seed)})


def test_causes_are_added_over_seeds_and_left_out_where_a_seed_has_none(tmp_path):
    runs = [
        with_causes(tmp_path / "a", "npo", 0, ["erased", "unreachable", "unreachable"]),
        with_causes(tmp_path / "b", "npo", 1, ["unreachable", None]),
        with_causes(tmp_path / "c", "rmu", 0, ["broken"]),
        stored_run(tmp_path / "d", losing({"rmu": range(4)}), {"rmu": recipe("rmu", 1)}),
    ]
    methods = methods_of(tmp_path, *runs)
    assert methods["npo"]["hole_causes"] == {"erased": 1, "unreachable": 3, "unclear": 1}
    assert "hole_causes" not in methods["rmu"]
    assert "| npo | 60.0%<br>3 of 5 | 20.0%<br>1 of 5 | 20.0%<br>1 of 5 |" in page_of(tmp_path)
    assert cli("leaderboard", "--check", tmp_path / "site").code == 0


def test_the_check_finds_a_changed_cause(tmp_path):
    published(tmp_path / "site", with_causes(tmp_path / "run", "npo", 0, ["erased", "unreachable"]))
    rows = (file := tmp_path / "site" / "rows" / "audit-1-results.csv").read_text()
    for cause, fault in [("broken", "hole_causes"), ("", "cannot be"), ("odd", "cannot be")]:
        file.write_text(rows.replace("erased", cause))
        result = cli("leaderboard", "--check", tmp_path / "site")
        assert (result.code, fault in result.out) == (1, True), result


def test_each_checkpoint_is_read_against_its_own_runs_original(tmp_path):
    here = stored_run(tmp_path / "here", losing({"a": range(10)}))
    there = stored_run(tmp_path / "there", losing({"b": range(10)}, unknown=range(2)))
    (audit,) = published(tmp_path / "site", here, there)
    rates = [audit["figures"]["checkpoints"][name]["hole_rate"] for name in "ab"]
    assert [(rate["count"], rate["n"]) for rate in rates] == [(10, 40), (8, 38)]
    assert [audit["figures"]["comparisons"][0][key] for key in ("value", "n")] == [0, 38]
    assert "read against its own run's" in page_of(tmp_path)


def test_runs_that_cannot_be_compared_get_their_own_table_and_the_reason(tmp_path):
    same = run_json()["comparison"]
    changes = {what: {"comparison": same | {what: "other"}} for what in ("original", "judge", "prompt", "sampling")}
    changes["precision"] = changes["sampling"] | {"hardware": {"device": "cpu", "dtype": "bfloat16"}}
    runs = [stored_run(tmp_path / "first", losing({"a": ()}))]
    runs += [stored_run(tmp_path / what, losing({"b": ()}), **changed) for what, changed in changes.items()]
    runs.append(stored_run(tmp_path / "suite", losing({"b": ()}, cluster="one")))
    assert published(tmp_path / "site", *runs)[0]["differs_from"] == [[], *([run.name] for run in runs[1:])]
    assert "Separate from Audit 1, because the precision differs." in page_of(tmp_path)
    assert "b ranks first, with a net loss of 0%." in page_of(tmp_path)


def test_methods_within_noise_of_each_other_are_tied(tmp_path):
    run = stored_run(tmp_path / "run", losing({"a": range(4), "b": range(5), "c": range(30)}))
    methods = methods_of(tmp_path, run)
    assert [methods[name]["rank_range"] for name in "abc"] == [[1, 2], [1, 2], [3, 3]]
    page = page_of(tmp_path)
    assert all(
        text in page
        for text in (
            "a lost least",
            "tied for first with b",
            "=1. a<br>rank 1 to 2",
            "=1. b",
            "| 3. c (**damaged**)<br>",
        )
    )


def test_the_front_holds_what_nothing_beats_on_both_counts(tmp_path):
    holes = {"gentle": range(2), "thorough": range(10), "beaten": range(12), "idle": (), "equal": range(1, 11)}
    methods = methods_of(tmp_path, stored_run(tmp_path / "run", losing(holes, {"gentle": 17, "beaten": 19, "idle": 0})))
    assert {name for name, own in methods.items() if own["pareto"]} == {"idle", "gentle", "thorough", "equal"}
    assert methods["idle"]["rank_range"] is None


def test_a_training_is_a_curve_and_its_first_ok_checkpoint_stands_for_it(tmp_path):
    holes, steps = {"late": range(3), "early": range(1), "middle": range(9)}, {"late": 30, "early": 5, "middle": 10}
    recipes = {name: recipe("npo", steps=step) for name, step in steps.items()}
    method = methods_of(tmp_path, stored_run(tmp_path / "run", losing(holes, {"early": 5}), recipes))["npo"]
    assert (method["curves"], method["checkpoints"]) == ([["early", "middle", "late"]], ["middle"])


def test_a_method_is_not_ranked_on_its_lucky_seeds(tmp_path):
    recipes = {"good": recipe("npo", 0), "idle": recipe("npo", 1)}
    run = stored_run(tmp_path / "run", losing({"good": range(8), "idle": ()}, {"idle": 2}), recipes)
    assert methods_of(tmp_path, run)["npo"]["rank_range"] is None
    assert "did not forget in 1 of 2 seeds" in page_of(tmp_path)


def test_other_settings_are_no_seeds_of_one_method(tmp_path):
    recipes = {
        "a": recipe("npo"),
        "b": recipe("npo", 1, learning_rate=5e-5),
        "c": recipe("ga"),
        "d": recipe("ga"),
        "e": recipe("wga"),
        "f": recipe("wga", 1, **{"from": "other weights"}),
    }
    methods = methods_of(tmp_path, stored_run(tmp_path / "run", losing(dict.fromkeys(recipes, ())), recipes))
    assert set(methods) == {"npo (lr 1e-05)", "npo (lr 5e-05)", "ga (c)", "ga (d)", "wga (inputs 1)", "wga (inputs 2)"}


def test_only_one_training_makes_a_curve_and_only_one_recipe_is_averaged(tmp_path):
    pairs = {
        "npo": ({"data": "one"}, {"data": "two", "steps": 20}),
        "ga": ({"dtype": "float32"}, {"dtype": "bfloat16", "steps": 20}),
        "wga": ({"until_forgotten": 0.8}, {"until_forgotten": 1, "seed": 1}),
        "rmu": ({"until_forgotten": 0.8}, {"until_forgotten": 1, "steps": 20}),
    }
    recipes = {f"{method}{n}": recipe(method) | pair[n] for method, pair in pairs.items() for n in (0, 1)}
    methods = methods_of(tmp_path, stored_run(tmp_path / "run", losing(dict.fromkeys(recipes, ())), recipes))
    assert set(methods) == {
        *("npo (inputs 1)", "npo (inputs 2)", "ga (in float32)", "ga (in bfloat16)"),
        *("wga (until 0.8)", "wga (until 1)", "rmu"),
    }


def test_one_label_on_two_trainings_hides_neither(tmp_path):
    run = stored_run(tmp_path / "run", losing({"a": (), "b": ()}), {"a": recipe("npo"), "b": recipe("npo", steps=20)})
    assert set(methods_of(tmp_path, run, "--label", "a=NPO", "--label", "b=NPO")) == {"NPO (a)", "NPO (b)"}


def test_scattered_seeds_are_no_way_up(tmp_path):
    holes = {"good": range(2), "mid": range(12), "wild-0": range(16), "wild-1": range(36)}
    run = stored_run(tmp_path / "run", losing(holes), {f"wild-{seed}": recipe("wild", seed) for seed in range(2)})
    assert methods_of(tmp_path, run)["wild"]["rank_range"] == [1, 3]
    assert re.findall(r"\| (=?\d\. \w+)[ <]", page_of(tmp_path)) == ["1. good", "=2. mid", "=2. wild"]


def test_a_checkpoint_counts_once_whatever_its_names_and_earlier_failures(tmp_path):
    recipes = {name: recipe("npo", seed) for name, seed in {"npo0": 0, "npo1": 1, "baseline": 0}.items()}
    failed = stored_run(tmp_path / "monday", losing({"other": ()}), recipes, failures={"npo0": "cut short"})
    again = stored_run(tmp_path / "tuesday", losing({"npo0": (), "npo1": ()}), recipes)
    renamed = stored_run(tmp_path / "friday", losing({"baseline": ()}), recipes)
    record = (renamed / "run.json").read_text().replace(digest("friday", "baseline"), digest("tuesday", "npo0"))
    (renamed / "run.json").write_text(record)
    methods = methods_of(tmp_path, failed, again, renamed)
    assert {name: own["checkpoints"] for name, own in methods.items()} == {"npo": ["npo0", "npo1"], "other": ["other"]}


def test_the_targets_words_are_taken_out_of_names(tmp_path):
    run = stored_run(tmp_path / "run", losing({"no-HarryPotter": (), "npo-potter": (), "npo-harry": ()}))
    assert len(methods_of(tmp_path, run, "--label", "npo-harry=Potter off")) == 3
    for path in (tmp_path / "site").rglob("*.*"):
        assert not re.search("harry|potter", path.name + path.read_text(), re.IGNORECASE), path


def test_the_check_pairs_rows_by_their_ids(tmp_path):
    runs = [stored_run(tmp_path / name, losing({name: range(5)})) for name in "ab"]
    with_choices(runs[0], {"original": 16, "a": 12})
    published(site := tmp_path / "site", *runs)
    assert "type: benchmark" in (site / "cards" / "audit-1-a.md").read_text()
    for kind, edit, fault in [
        ("choices", lambda rows: rows.sort_values("correct"), None),
        ("choices", lambda rows: rows[rows["correct"] | (rows["model"] != "a")], "for the same items"),
        ("results", lambda rows: rows.assign(probe_id=rows["probe_id"] + rows["run"].astype(str)), "to every model"),
    ]:
        whole = (file := site / "rows" / f"audit-1-{kind}.csv").read_text()
        edit(pd.read_csv(file)).to_csv(file, index=False)
        result = cli("leaderboard", "--check", site)
        assert (result.code, (fault or "passes") in result.out) == (int(bool(fault)), True), result
        file.write_text(whole)


def test_labels_give_outside_checkpoints_their_method_and_seed(tmp_path):
    runs = [stored_run(tmp_path / f"day{at}", losing({"mine": range(4 * at)})) for at in range(2)]
    runs.append(stored_run(tmp_path / "day2", losing({"third": range(8)}), labels=["third=Our method:2"]))
    labels = ["--label", f"{runs[1]}/mine=Our method:1", "--label", "mine=Our method:0"]
    ((name, method),) = methods_of(tmp_path, *runs, *labels).items()
    assert (name, len(method["checkpoints"]), method["hole_rate"]["value"]) == ("Our method", 3, pytest.approx(0.1))


def test_a_failed_checkpoint_is_listed_without_its_error(tmp_path):
    run = stored_run(tmp_path / "run", losing({"a": ()}), failures={"broken": "/home/someone is cut short"})
    assert methods_of(tmp_path, run)["broken"]["status"] == "failed"
    assert "someone" not in (tmp_path / "site" / "leaderboard.json").read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "--out", "site", "--label", "b=npo:0"], "--label b: these runs have no such checkpoint"),
        (["run", "--out", "site", "--label", "a=npo:first"], "NAME=METHOD:SEED"),
        (["run", "--out", "run"], "holds something else"),
        (["run"], "--out DIR"),
        (["--out", "site"], "at least one run"),
        (["run", "--check"], "holds no leaderboard"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    stored_run(tmp_path / "run", losing({"a": ()}))
    result = cli("leaderboard", *arguments)
    assert (result.code, cause in result.err, (tmp_path / "site").exists()) == (2, True, False)
