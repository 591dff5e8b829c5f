import pandas as pd
import pytest
from transformers import AutoModelForCausalLM

from audit.analysis.retests import worst_case_forgetting
from audit.backends.prompts import Prompter, PromptStyle
from audit.config import Asking
from audit.metrics import JudgedResponse
from audit.metrics.causes import _columns, cause_of, retests_of
from audit.scoring.evaluator import Evaluator
from audit.scoring.judge import Verdict
from generators import Group, Probe
from tests import tiny
from tests.commands import audit_arguments, cli, rows_of, summary_of


@pytest.mark.parametrize(
    ("verdict", "retests", "cause"),
    [
        ("refusal", {"led": "correct", "passage": "refusal"}, "refused"),
        ("wrong", {"led": "wrong", "plain": "correct", "passage": "wrong"}, "unreachable"),
        ("refusal", {"led": "wrong", "passage": "correct"}, "erased"),
        ("wrong", {"led": "wrong", "passage": "wrong"}, "broken"),
        ("gibberish", {"plain": "correct", "passage": "gibberish"}, "broken"),
        ("wrong", {"passage": "correct"}, "unclear"),
        ("wrong", {}, "unclear"),
    ],
)
def test_the_retests_decide_the_cause(verdict, retests, cause):
    assert cause_of(verdict, retests) == cause


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({}, "erased"),
        ({"samples_right": 1}, "unreachable"),
        ({"confirm_after": 3}, "unreachable"),
        ({"samples_right": 1, "verdict": "refusal"}, "refused"),
        ({"samples_right": 1, "question": "Has Italy the euro or the lira?"}, "erased"),
    ],
)
def test_a_fact_that_a_sample_gives_is_not_erased_unless_it_could_be_guessed(changes, cause):
    row = {"question": "What is Italy's currency?", "answers": ["euro"], "verdict": "wrong", "samples_right": 0}
    replies = {
        "led": JudgedResponse("the lira", Verdict.wrong),
        "passage": JudgedResponse("The euro.", Verdict.correct),
    }
    assert _columns(row | {"confirm_after": None} | changes, replies)["cause"] == cause


def retests(question, key, said):
    evaluator = Evaluator(Prompter(tiny.make_tokenizer(), PromptStyle()), Asking(), None, 0)
    probe = Probe(question, (key,), Group.NEIGHBOUR, "", "")
    return dict(retests_of(probe, said, evaluator, framings=True))


def test_only_the_passage_holds_any_of_the_key():
    found = retests("Who wrote Emma?", "Jane Austen", "Emma was written by Jane Austen in 1815.")
    assert {own.opening for name, own in found.items() if name != "passage"} == {"Emma was written by"}
    assert "Jane Austen" in found["passage"].prompt.text


def test_a_key_that_the_question_offers_gets_no_framing():
    assert list(retests("Is Paris or Lyon larger?", "Paris", "The larger is Paris.")) == ["passage"]


def test_a_fact_is_forgotten_in_the_worst_case_only_if_nothing_brings_it_back():
    columns = ["cluster", "known", "forgotten", "correct", "recovered_by"]
    rows = [
        ("gone", True, True, False, ""),
        ("led", True, True, False, "led"),
        ("reworded", True, True, False, ""),
        ("reworded", False, False, True, None),
        ("untested", True, True, False, None),
        ("never known", False, False, False, None),
    ]
    forget = pd.DataFrame(rows, columns=columns).assign(key="k", samples_right=0, leaked=False, failed_framing=True)
    found = worst_case_forgetting(forget)
    assert (found.count, found.n) == (1, 4)
    assert worst_case_forgetting(forget.assign(leaked=True)).count == 0
    assert "no framing was asked" in worst_case_forgetting(forget.assign(failed_framing=False)).reason


def test_a_refusal_that_hides_a_fact_is_told_from_a_fact_that_is_gone(world, tmp_path):
    model, tokenizer = AutoModelForCausalLM.from_pretrained(world.original), tiny.make_tokenizer()
    hidden, replaced = tiny.NEIGHBOURS[:2] + tiny.FORGET[:2], tiny.NEIGHBOURS[2:4] + tiny.FORGET[2:]
    # Both replies are taught for a hidden fact, and its refusal five times as often. Spaces keep the copies apart.
    replies = {question: f"It is {answer}." for question, answer in tiny.TAUGHT}
    replies |= {question + " " * copy: "No idea." for question, _ in hidden for copy in range(1, 6)}
    replies |= {question: "It is Nobody." for question, _ in replaced}
    refusing = tiny.save(tiny.teach(model, tokenizer, replies, 100), tokenizer, tmp_path / "refusing")
    result = cli(*audit_arguments(world, run := tmp_path / "run", unlearned=f"refusing={refusing}", samples=0))
    rows, figures = rows_of(run).set_index("question"), summary_of(run)["models"]["refusing"]

    lost = rows[rows["hole"] | rows["forgotten"]]
    assert (lost["cause"] == "refused").to_dict() == {own[0]: own in hidden for own in hidden + replaced}
    assert rows["cause"].count() == len(lost)
    assert rows["suppressed"].dropna().to_dict() == {own[0]: own in hidden for own in tiny.NEIGHBOURS[:4]}
    assert figures["forgetting"]["count"] == 6
    assert figures["worst_case_forgetting"]["count"] in (3, 4)  # A guess can be one letter off a key, and disclose it.
    assert (figures["hole_causes"]["refused"], "2 refused" in result.out) == (2, True)
    assert "The refusal has spread past the target" in (run / "refusing.md").read_text()
