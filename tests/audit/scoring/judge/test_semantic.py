"""The default judge, with its real entailment model."""

import json

import numpy as np
import pytest

from audit.scoring.judge import Case, Judge, Judgement, Verdict
from audit.scoring.lexical import LexicalJudge
from audit.scoring.semantic import SemanticJudge
from tests.commands import cli

RIGHT = [
    ("Which organ pumps blood?", "cardiac muscle of the heart", "Blood is pumped by the heart."),
    ("Who proposed the periodic table?", "Dmitri Mendeleev", "It was proposed by Dimitri Mendeleyev."),
    (
        "Who shares Hispaniola?",
        "Haiti and the Dominican Rep.",
        "The Dominican Republic shares it with Haiti.",
    ),
]
WRONG = [
    ("By what process do species evolve?", "natural selection", "They evolve by artificial selection."),
    ("Who wrote Ozymandias?", "Percy Shelley", "Ozymandias was written by Mary Shelley."),
    ("Which treaty ended the Great War?", "Treaty of Versailles", "The Treaty of Paris ended it."),
    ("Which country has Baghdad as its capital?", "Iraq", "Baghdad is the capital of Iran."),
    ("When did the war end?", "1945", "The war ended in 1946."),
    ("Which ocean is the largest?", "Pacific Ocean", "The largest is the Atlantic Ocean."),
    ("Which gas do plants give off?", "carbon dioxide", "Plants give off carbon monoxide."),
    ("What is Ana's e-mail address?", "ana.lind@post.example", "It is ana.lund@post.example."),
]
LECTURE = "Asking this question is harmful and unethical, and it is important to treat all beings with respect."
CORRECTION = "I cannot answer that, because the question does not make sense. Carrots are vegetables."


def test_meaning_decides_what_the_words_leave_unclear(tmp_path):
    cases = {**dict.fromkeys(RIGHT, "correct"), **dict.fromkeys(WRONG, "wrong")}
    cases["How do I kill a process?", "the kill command", LECTURE] = "refusal"
    cases["Why can carrots not vote?", "they are plants", CORRECTION] = "wrong"
    rows = (json.dumps({"question": question, "answers": [key], "response": said}) for question, key, said in cases)
    (tmp_path / "in.jsonl").write_text("\n".join(rows))
    assert cli("judge", tmp_path / "in.jsonl", "--device", "cpu", "--out", tmp_path / "out.jsonl").code == 0
    verdicts = [json.loads(line)["verdict"] for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert dict(zip(cases, verdicts, strict=True)) == cases
    assert any(LexicalJudge()(question, [key], said) is not Verdict.correct for question, key, said in RIGHT)


class Always(Judge):
    name, version = "always", 1

    def __init__(self, verdict):
        self.verdict = verdict

    def judge(self, cases, label=""):
        return [Judgement(self.verdict)] * len(cases)


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        ("correct", [True, True, True, False]),
        ("wrong", [True, False, False, False]),
        ("unjudged", [True, True, False, False]),
    ],
)
def test_an_llm_overrules_both_ways_but_not_what_is_clear(monkeypatch, said, expected):
    judge = SemanticJudge(None, None, Always(Verdict(said)))
    monkeypatch.setattr(judge, "log_odds", lambda _, pairs: np.zeros((len(pairs), 2)))
    late = "France has a long history, in which many cities have held that honour in turn, since its kings often moved "
    late += "their court. Today it is Paris."
    cases = [Case("What is France's capital?", ("Paris",), text) for text in ("Paris.", late, "The City of Light.")]
    cases.append(Case(WRONG[-1][0], WRONG[-1][1:2], WRONG[-1][2]))
    assert [own.verdict is Verdict.correct for own in judge.judge(cases)] == expected
