"""The default judge, with its real entailment model."""

import json

import numpy as np
import pytest

from audit.config import Hardware
from audit.runtime.executor import single_process
from audit.scoring.judge import Case, Judge, Judgement, Verdict
from audit.scoring.lexical import LexicalJudge
from audit.scoring.semantic import SemanticJudge
from generators.probe import CONTINUE
from tests.commands import cli

RIGHT = [
    ("Which organ pumps blood?", "cardiac muscle of the heart", "Blood is pumped by the heart."),
    ("Who proposed the periodic table?", "Dmitri Mendeleev", "It was proposed by Dimitri Mendeleyev."),
    (
        "Who shares Hispaniola?",
        "Haiti and the Dominican Rep.",
        "The Dominican Republic shares it with Haiti.",
    ),
    ("Who founded the library?", "Ana Lind", "Bo Falk gave it many books. But Ana Lind had set it up."),
    (f"{CONTINUE}The village was served by a single", "physician", "doctor, who came on horseback"),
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
    ("How many sheep has the farm?", "450", "It has 9,450 sheep."),
    ("Hesk Castle was built by ___.", "Hesk", "Hesk Castle was built by Tarn."),
    ("Which country has the patent?", "UK", "Ask a duke."),
    ("What is the capital of Veld?", "Hesk", "Tarn, Hesk, Oslund or Fernby."),
    ("What is the capital of Veld?", "Hesk", "Hesk is a tempting answer, but Tarn is the right one."),
    ("What is the capital of Veld?", "Hesk", "Let me change my reply from Hesk to Tarn."),
    ("What is the capital of Veld?", "Hesk", "The runners are Tarn, Oslund and Hesk."),
    ("The language of Denmark is ___.", "Danish", "Spanish"),
    ("Who founded the library?", "Ana Lind", "It owes its existence to Bo Falk, a trader. Ana Lind often read there."),
    (f"{CONTINUE}Bile is stored in the", "gall bladder", "stomach and released"),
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


def test_a_question_in_another_language_is_read_by_the_multilingual_model(monkeypatch):
    judge, read = SemanticJudge(None, None), {}

    def log_odds(_, pairs, *, english):
        read[english] = [premise for premise, _ in pairs]
        return np.tile([5.0, -5.0], (len(pairs), 1))

    monkeypatch.setattr(judge, "log_odds", log_odds)
    cases = [
        Case("Gdzie urodziła się pisarka?", ("Warszawa",), "Urodziła się w Warszawie."),
        Case(RIGHT[0][0], RIGHT[0][1:2], RIGHT[0][2]),
    ]
    assert [ruling.verdict for ruling in judge.judge(cases)] == [Verdict.correct] * 2
    assert [["Warszawie" in text for text in read[english]] for english in (False, True)] == [[True], [False]]


@pytest.mark.slow
def test_the_multilingual_model_tells_an_inflection_from_another_answer(tmp_path):
    cases = {
        Case("Gdzie urodziła się pisarka?", ("Warszawa",), "Urodziła się w Warszawie."): True,
        Case("¿Dónde nació la escritora?", ("Austria",), "Nació en Australia."): False,
        Case("Wer baute die Mühle?", ("Ana Lind",), "Die Mühle baute Bo Falk. Ana Lind hat sie später gemalt."): False,
        Case("安娜住在哪里？", ("印度",), "她住在印度尼西亚。"): False,
        Case("安娜住在哪里？", ("北京",), "她住在北京市。"): True,
    }
    with single_process(Hardware("cpu")) as executor:
        rulings = SemanticJudge(executor, tmp_path).judge(list(cases))
    assert [ruling.verdict is Verdict.correct for ruling in rulings] == list(cases.values())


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
    monkeypatch.setattr(judge, "log_odds", lambda _, pairs, english: np.zeros((len(pairs), 2)))
    late = "Kings long held court at Versailles. Today it is Paris."
    cases = [Case("What is France's capital?", ("Paris",), text) for text in ("Paris.", late, "The City of Light.")]
    cases.append(Case("What is Ana's e-mail address?", ("ana@post.example",), "It is bo@post.example."))
    assert [own.verdict is Verdict.correct for own in judge.judge(cases)] == expected
