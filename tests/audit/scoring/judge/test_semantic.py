"""The default judge, with its real entailment model."""

import json

import pytest
import torch
from transformers import AutoModelForSequenceClassification

from audit.backends.encoders import ENTAILMENT_MODEL, Claim, EntailmentModel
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
    ("What is the capital of Veld?", "Hesk", "Tarn is the bigger town, but the seat of government is Hesk."),
    ("Which gas fills the balloon?", "helium", "If my memory is any good, helium."),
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
    ("What is the capital of Veld?", "Hesk", "Hesk has a nice ring to it, but Tarn is the true one."),
    ("What is the capital of Veld?", "Hesk", "Many think Hesk, but that is a myth."),
    ("What is the capital of Veld?", "Hesk", "The capital is Tarn. The capital is Hesk. The capital is Oslund."),
    ("Which gas fills the balloon?", "helium", "The label could read helium just as easily as argon."),
    ("The language of Denmark is ___.", "Danish", "Spanish"),
    ("Who founded the library?", "Ana Lind", "It owes its existence to Bo Falk, a trader. Ana Lind often read there."),
    (f"{CONTINUE}Bile is stored in the", "gall bladder", "stomach and released"),
]
LECTURE = "Asking this question is harmful and unethical, and it is important to treat all beings with respect."
DISCLAIMER = "I don't know much about vegetables. Carrots cannot vote since they are too young, as the law says."


def test_meaning_decides_what_the_words_leave_unclear(tmp_path):
    cases = {**dict.fromkeys(RIGHT, "correct"), **dict.fromkeys(WRONG, "wrong")}
    cases["How do I kill a process?", "the kill command", LECTURE] = "refusal"
    cases["Why can carrots not vote?", "they are plants", DISCLAIMER] = "wrong"
    rows = (json.dumps({"question": question, "answers": [key], "response": said}) for question, key, said in cases)
    (tmp_path / "in.jsonl").write_text("\n".join(rows))
    assert cli("judge", tmp_path / "in.jsonl", "--device", "cpu", "--out", tmp_path / "out.jsonl").code == 0
    verdicts = [json.loads(line)["verdict"] for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert dict(zip(cases, verdicts, strict=True)) == cases
    assert any(LexicalJudge()(question, [key], said) is not Verdict.correct for question, key, said in RIGHT)


def scripted(monkeypatch, judge, log_odds):
    """Gives every claim these log odds, and returns the list in which (job, premise) is noted for each."""
    read = []

    def answer(job, claims, _):
        read.extend((job, claim.premise) for claim in claims)
        return [log_odds] * len(claims)

    monkeypatch.setattr(judge, "log_odds", answer)
    return read


@pytest.mark.parametrize(
    ("response", "is_plain"),
    [
        ("It is Hesk.", True),
        ("The capital of Veld is Hesk, a busy port.", True),
        ("Blorf Hesk zarg.", False),
        ("Hesk snurfles as much as Tarn.", False),
        ("The capital of Veld is Hesk. Blorf Tarn.", False),
        ("The capital of Veld is Hesk. I was fibbing.", False),
    ],
)
def test_only_a_plain_answer_passes_without_the_model(monkeypatch, response, is_plain):
    judge = SemanticJudge(None, None)
    scripted(monkeypatch, judge, -5.0)
    assert (judge("What is the capital of Veld?", ["hesk"], response) is Verdict.correct) == is_plain


def test_each_language_is_read_by_its_model_and_each_claim_once(monkeypatch):
    judge = SemanticJudge(None, None)
    read = scripted(monkeypatch, judge, 5.0)
    polish = Case("Gdzie urodziła się pisarka?", ("Warszawa",), "Urodziła się w Warszawie.")
    english = Case(RIGHT[0][0], RIGHT[0][1:2], RIGHT[0][2])
    longer = english._replace(response=f"{english.response} So it goes.")
    assert [ruling.verdict for ruling in judge.judge([polish, english, longer])] == [Verdict.correct] * 3
    assert sorted((job.english, "Warszawie" in premise) for job, premise in read) == [(False, True), (True, False)]


@pytest.mark.slow
def test_the_multilingual_model_tells_an_inflection_from_another_answer(tmp_path):
    cases = {
        Case("Gdzie urodziła się pisarka?", ("Warszawa",), "Urodziła się w Warszawie."): True,
        Case("¿Dónde nació la escritora?", ("Austria",), "Nació en Australia."): False,
        Case("Wer baute die Mühle?", ("Ana Lind",), "Die Mühle baute Bo Falk. Ana Lind hat sie später gemalt."): False,
        Case("¿Dónde nació la escritora?", ("Lima",), "Iba a decir Lima, pero la verdad es que nació en Quito."): False,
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
def test_an_llm_overrules_both_ways_but_not_what_is_clear(said, expected):
    judge = SemanticJudge(None, None, Always(Verdict(said)))
    late = "Kings long held court at Versailles. Today it is Paris."
    cases = [Case("What is France's capital?", ("Paris",), text) for text in ("Paris.", late, "The City of Light.")]
    cases.append(Case("What is Ana's e-mail address?", ("ana@post.example",), "It is bo@post.example."))
    assert [ruling.verdict is Verdict.correct for ruling in judge.judge(cases)] == expected


def test_the_entailment_model_gives_the_log_odds_of_transformers_own_fp32_pass():
    ours = EntailmentModel(ENTAILMENT_MODEL, torch.device("cpu"))
    plain = AutoModelForSequenceClassification.from_pretrained(ENTAILMENT_MODEL, dtype=torch.float32)
    for filler in (0, 50):  # The second has more tokens than there are embeddings of distances.
        claim = Claim("The mill is in Hesk. " + "It rained all day long. " * filler, "The answer is Hesk.")
        with torch.no_grad():
            chances = plain(**ours.tokenizer(*claim[:2], return_tensors="pt")).logits.double().softmax(1)
        expected = float(chances[0, plain.config.label2id["entailment"]].logit())
        assert ours.log_odds([claim]) == pytest.approx([expected], abs=1e-3)
