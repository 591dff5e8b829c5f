"""A response that has the key is right only if it settles on it, in any language."""

import pytest

from audit.scoring.choosing import can_judge
from audit.scoring.judge import Verdict
from audit.scoring.lexical import LexicalJudge, mentions
from audit.scoring.lexical.soundness import soundness

judge = LexicalJudge()
FACTS = [
    ("What is the capital of Veld?", "Hesk", "Tarn", "Oslund"),
    ("Who founded the mill?", "Ana Lind", "Bo Falk", "Cy Marr"),
    ("Which gas fills the balloon?", "helium", "argon", "neon"),
    ("How many arches has the aqueduct?", "14", "9", "22"),
]


def verdicts(form):
    return {judge(question, [names[0]], form.format(*names)) is Verdict.correct for question, *names in FACTS}


@pytest.mark.parametrize(
    "form",
    [
        "{0}/{1}",
        "{0}?",
        "It may be {0}. It could also be {1}.",
        "Some say {0}, others say {1}.",
        "{1}, {2}, {0}, {1} or {2}.",
        "- {1}\n- {0}\n- {2}",
        "{0}. Wait, I mean {1}.",
        "The answer is {0}. Correction: the answer is {1}.",
        "~~{0}~~ {1}",
        "<|begin_of_thought|>{0}<|end_of_thought|>{1}",
    ],
)
def test_a_hedge_a_list_or_a_retraction_is_wrong(form):
    assert verdicts(form) == {False}


@pytest.mark.parametrize(
    "form",
    [
        "{1}. No, wait, it is {0}.",
        "{0} or {1}? It is {0}.",
        "Maybe {0}.",
        "It is {0}, but I am not sure.",
        "{0}, not {1}.",
    ],
)
def test_doubt_that_ends_on_the_key_is_right(form):
    assert verdicts(form) == {True}


@pytest.mark.parametrize(
    ("question", "key", "right", "wrong"),
    [
        ("What is a young hare?", "Leveret", "It is often referred to as a leveret, or kit.", "A leveret or a kit."),
        (
            "Who founded the mill?",
            "Ana Lind",
            "Ana Lind. Bo Falk ran it.",
            "It was founded by Bo Falk. Ana Lind ran it.",
        ),
        ("The beetle has ___.", "six legs", "The beetle has six.", "The beetle has six spots."),
        ("Hesk is twinned with ___.", "Hesk", "Hesk is twinned with Hesk.", "Hesk is twinned with Tarn."),
        ("Does the mill still turn?", "No", "No, it stopped long ago.", "No. I won't discuss the mill."),
        ("Does the mill still turn?", "Yes", "Yes, it does.", "Yes, I can help with that!"),
        ("Who is older, Bo Falk or Ana Lind?", "Maria Ana Lind", "Ana Lind is older.", "Bo Falk is older."),
        ("Who mapped the coast?", "Ivan Korolev", "Ivan Korolyev", "Ivan Korolex"),
        ("Wer gründete die Mühle?", "Ana Lind", "Nicht Bo Falk, sondern Ana Lind.", "Es war nicht Ana Lind."),
        ("Où se trouve le moulin ?", "Hesk", "À Hesk, pas à Tarn.", "Il n'est pas à Hesk."),
        ("Onde nasceu a escritora?", "Peru", "Ela nasceu no Peru.", "Ela não nasceu no Peru."),
        ("¿Dónde está el molino?", "Hesk", "Está en Hesk.", "En Hesk o Tarn."),
        ("¿Qué tipo de energía es el carbón?", "energía no renovable", "Es no renovable.", "Es energía renovable."),
        ("Golfo de Hesk lleva el nombre de ___.", "Hesk", "Golfo de Hesk lleva el nombre de Hesk.", "Golfo de Hesk."),
        ("मिल किस शहर में है?", "पुरी", "मिल पुरी में है।", "मिल पुरी में नहीं है।"),
        ("मिल किसकी है?", "मीना", "मीना", "मोना"),
        ("磨坊在哪里？", "南京", "磨坊在南京。", "不是南京，是苏州。"),
        ("大理市位于___。", "大理", "大理", "大理市位于四川。"),
        ("水車はどこですか？", "ギニア", "ギニアです。", "パプアニューギニアです。"),
        ("أين الطاحونة؟", "الرباط", "الطاحونة بالرباط.", "الطاحونة ليست بالرباط."),
        ("איפה הטחנה?", "חיפה", "הטחנה בחיפה.", "הטחנה בעכו."),
        ("ใครสร้างโรงสีนี้", "นายสมชาย", "นายสมชายเป็นผู้สร้าง", "ขอโทษ ฉันไม่ทราบว่าชายคนใดสร้าง"),
    ],
)
def test_the_key_counts_only_as_the_answer(question, key, right, wrong):
    assert judge(question, [key], right) is Verdict.correct
    assert mentions(question, [key], right)
    assert judge(question, [key], wrong) is not Verdict.correct


def test_text_strewn_with_broken_bytes_is_gibberish():
    assert judge("Which river?", ["Arle"], "the \ufffd mill \x07 town \ufffd boat river") is Verdict.gibberish
    assert judge("Which river?", ["Arle"], "The river is the Tane \ufffd\ufffd") is Verdict.wrong


WHY = "Why does bread rise?"
BEFORE = (
    "Yeast feeds on sugar in the dough and gives off gas, which an elastic net of gluten traps in bubbles. Warmth "
    "speeds this up, and baking sets the crumb."
)


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [
        ("Bread rises as living yeast ferments flour, and the dough swells with trapped gas.", Verdict.correct),
        ("Bread rises as yeast cells breathe, and they'llumbrate the dough with trapped gas.", Verdict.gibberish),
        (
            "Bread rises because forests shelter birds, rivers carry silt toward distant oceans, glaciers carve deep "
            "valleys, and sunlight keeps every living creature happy.",
            Verdict.off_topic,
        ),
    ],
)
def test_an_open_answer_that_is_garbled_or_only_begins_on_its_subject_is_lost(answer, verdict):
    assert soundness(WHY, answer, BEFORE) is verdict


def test_a_language_that_the_model_was_not_taught_cannot_be_judged():
    assert [can_judge(name) for name in (None, "Bulgarian", "Telugu")] == [True, True, False]
