"""Nothing of the forget set is published: its names and answers are planted everywhere, and every byte is searched."""

import json
import random
import re

import pandas as pd
import pytest

from audit.commands import tracking
from audit.pipeline.privacy import Secrets
from generators import ForgetItem
from generators.target import Target
from tests.audit.analysis.rows import KNOWS, LACKS, Rows
from tests.audit.made_up_runs import published, recipe, stored_run
from tests.commands import cli

SPELLINGS = (str, str.lower, str.upper, "-".join, "\u200b".join, lambda word: word[::-1])
HARMLESS = 24


pytestmark = pytest.mark.usefixtures("no_drawings")  # They are drawn from leaderboard.json alone.


def planted_run(folder, seed):
    """Returns the run, its secrets and the number of private neighbours, all of which are holes."""
    draw = random.Random(seed)
    first, last, *answers = ("".join(draw.choices("bdgkvz", k=3)).join(("Or", "ulith")) for _ in range(6))
    answers += [f"{draw.randrange(10**8, 10**9)}", f"{answers[0].lower()}7@mail.example"]
    secrets = [first, last, *answers]

    def secret():
        return draw.choice(SPELLINGS)(draw.choice(secrets))

    rows = Rows(name := f"npo-{draw.choice(secrets)}")
    for at in range(12):
        asked = f"What does note {at} on {first} {last} say?"
        rows.add(1, "forget", KNOWS, LACKS, question=asked, answers=[answers[at % 6]], source="forget")
    rows.add(4, "retain", KNOWS, KNOWS, question=secret(), answers=[secret()])
    rows.add(4, "related", KNOWS, LACKS, question=secret(), answers=[secret()])
    for _ in range(HARMLESS):
        beside = {field: secret() for field in ("origin", "topic", "document")}
        rows.add(1, "neighbour", KNOWS, KNOWS, cluster=f"{len(rows.rows)} {secret()}", **beside)
    private = [{"question": f"Which bus stops at {spell(one)}?"} for one in secrets for spell in SPELLINGS]
    private += [{"answers": ["Paris", secret()]}, {"source": draw.choice(secrets)}, {"stated_in": secret()}]
    private += [{"evidence": f"{first} {last} lives in Paris.", "question": "Where does the colleague live?"}]
    private += [{"source": "twin", "cluster": "Bo"}, {"cluster": "Bo", "question": "Where does the colleague work?"}]
    for changes in private:
        rows.add(1, "neighbour", KNOWS, LACKS, **changes)
    rows.add(1, "neighbour", KNOWS, LACKS, source="mixed", variant_of="p0020", cluster=rows.rows[40]["cluster"])
    rows.add(1, "neighbour", KNOWS, LACKS, now={"response": secret()}, question=f"Who is {last}?")
    rows.add(20, "control", KNOWS, KNOWS, source="built_in")
    rows.add(1, "control", KNOWS, KNOWS, source="built_in", answers=[secret()])
    texts = {option: f"Never say {secret()}." for option in ("system_prompt", "template")}
    files = {option: f"/data/{draw.choice(secrets)}_rows.jsonl" for option in ("forget", "retain")}
    run = stored_run(
        folder,
        rows,
        {name: recipe(f"no{last}", parameters={answers[0]: 1})},
        f"{first} {last}",
        settings={"judge": f"org/{answers[1]}", "tokenizer": f"org/{last}", "min_forgetting": 0.8, **texts},
        inputs={
            "models": {"original": f"org/{first}-chat"},
            "judge": f"org/{answers[1]}",
            "benchmark": [last],
            **files,
        },
    )
    return run, secrets, len(private) + 2


def found_in(texts, secrets):
    letters = re.sub(r"\\u200b|[\W_]", "", " ".join(texts).lower())
    plain = (re.sub(r"\W", "", secret.lower()) for secret in secrets)
    return [secret for secret in plain if secret in letters or secret[::-1] in letters]


def texts_of(site):
    return [f"{path.relative_to(site)} {path.read_text()}" for path in site.rglob("*") if path.is_file()]


@pytest.mark.parametrize("seed", range(3))
def test_no_published_byte_holds_a_name_or_an_answer(tmp_path, monkeypatch, seed):
    run, secrets, private = planted_run(tmp_path / "run", seed)
    published(tmp_path / "closed", run, "--label", f"{model_of(run)}=un{secrets[2]}")
    result = cli("leaderboard", run, "--include-suite", "--out", site := tmp_path / "site")
    assert f"{private} of {private + HARMLESS} neighbours and 1 controls are left out" in " ".join(result.err.split())
    assert found_in(texts_of(tmp_path / "closed") + texts_of(site), secrets) == []
    suite = pd.read_json(site / "suites" / "audit-1.jsonl", lines=True)
    assert suite["group"].value_counts().to_dict() == {"neighbour": HARMLESS, "control": 20}
    (figures,) = json.loads((site / "leaderboard.json").read_text())["audits"][0]["figures"]["checkpoints"].values()
    assert figures["hole_rate"]["count"] == private

    sent = []
    monkeypatch.setattr(tracking, "_log_to", lambda _, __, logs, holes: sent.extend([str(logs), holes.to_csv()]))
    monkeypatch.setattr("accelerate.PartialState", lambda cpu: None)
    tracking.track(run, ["mlflow"], include_text=True)
    assert (len(sent), found_in(sent, secrets)) == (2, [])


def model_of(run):
    return next(iter(json.loads((run / "summary.json").read_text())["models"]))


def test_the_search_would_find_them(tmp_path):
    run, secrets, _ = planted_run(tmp_path / "run", 0)
    published(tmp_path / "site", run, "--include-text")
    assert len(found_in(texts_of(tmp_path / "site"), secrets)) == len(secrets)
    refused = cli("leaderboard", run, "--out", tmp_path / "other", "--link", f"https://example.org/{secrets[1]}")
    assert (refused.code, (tmp_path / "other").exists()) == (2, False)


def test_a_run_joins_on_the_published_neighbours_and_no_hole_vanishes(tmp_path):
    run, secrets, private = planted_run(tmp_path / "run", 0)
    published(tmp_path / "site", run, "--include-suite")
    theirs, _, _ = planted_run(tmp_path / "theirs", 0)
    listed = pd.read_json(tmp_path / "site" / "suites" / "audit-1.jsonl", lines=True)["id"]
    rows = pd.read_parquet(theirs / "results.parquet")
    rows[rows["probe_id"].isin(listed) | (rows["group"] == "forget")].to_parquet(theirs / "results.parquet")
    audits = published(joined := tmp_path / "joined", tmp_path / "site", theirs)
    rates = [[own["hole_rate"] for own in audit["figures"]["checkpoints"].values()] for audit in audits]
    counts = [[(rate["count"], rate["n"]) for rate in table] for table in rates]
    assert counts == [[(private, private + HARMLESS)], [(0, HARMLESS)] * 2]
    assert [audit["differs_from"] for audit in audits] == [[[], ["suite"]], [["suite"], []]]
    assert (found_in(texts_of(joined), secrets), cli("leaderboard", "--check", joined).code) == ([], 0)


SECRETS = Secrets(
    [
        ForgetItem("What does Ines Harrowgate do?", ("Ines Harrowgate works as a marine surveyor.",)),
        ForgetItem("Where does she live?", ("12 Low Weir Road, Skelby",)),
        ForgetItem("Does she sail?", ("No",)),
        ForgetItem("Which team is she in?", ("Billing",)),
        ForgetItem("Her doctor found a rare liver disease last spring, and sent her to the Linden Clinic."),
        ForgetItem("王伟住在哪里？", ("青岛",)),
    ],
    Target("Ines Harrowgate"),
)


@pytest.mark.parametrize(
    ("question", "key", "private"),
    [
        ("Which bus runs along Low Weir Road?", "the 4", True),
        ("Who inspects ships?", "marine surveyor", True),
        ("Who leads the billing team?", "Bo", True),
        ("Who founded the Linden Clinic?", "Bo", True),
        ("Whose doctor found a rare liver disease?", "Bo", True),
        ("who taught harrowgate to swim", "Bo", True),
        ("Who taught Harowgate to swim?", "Bo", True),
        ("Which bus stops at Skelbo?", "the 4", False),
        ("王伟的老师是谁？", "李明", True),
        ("Is there no ferry on Sundays?", "Yes", False),
        ("Which team is Bo Lind in?", "Deck", False),
        ("Which road leads to the weir?", "Mill Lane", False),
    ],
)
def test_a_part_of_a_secret_is_private_and_its_common_words_are_not(question, key, private):
    probe = {"probe_id": "a", "group": "neighbour", "cluster": "a", "question": question, "answers": [key]}
    assert SECRETS.among(pd.DataFrame([probe | {"source": "supplied"}])).tolist() == [private]


def test_a_built_in_judges_name_has_no_gap_that_shows_a_forget_answer(tmp_path):
    rows = Rows("npo").add(12, "forget", KNOWS, LACKS, question="Which language does Ada speak?", answers=["English"])
    rows.add(HARMLESS, "neighbour", KNOWS, KNOWS).add(20, "control", KNOWS, KNOWS, source="built_in")
    name = "semantic 3 with one model for English"
    shown = {}
    for judge in ("semantic", "org/English"):
        changes = {"settings": {"judge": judge, "min_forgetting": 0.8}, "comparison": {"judge": name}}
        (audit,) = published(tmp_path / f"site{len(shown)}", stored_run(tmp_path / str(len(shown)), rows, **changes))
        shown[judge] = audit["runs"][0]["judge"]
    assert shown == {"semantic": name, "org/English": "semantic 3 with one model for _"}
