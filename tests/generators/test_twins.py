"""A forget question about other subjects, with scripted models."""

from dataclasses import replace
from types import SimpleNamespace

from audit.inputs import Document
from generators import Group, Scope
from generators.language import InLanguage
from generators.passages import Passage
from generators.sources.twins import NAME_KIND, NAME_SUBJECT
from generators.written import OTHERS_LIKE
from tests.generators.scripted import EMBEDDER, facts_of, forget_set, grow, models, pooled

FORGET = forget_set("Ida Lund", ("Which choir does Ida Lund sing in?", "Aurora"))
CHOIRS = {"Nils Holm": "Aurora", "Eva Sand": "Boreal", "Jon Vik": "Aurora"}
CORPUS = [Document(f"{name} sings with {choir}.", name) for name, choir in CHOIRS.items()]
CORPUS += [Document("Rehearsals are in the Aurora hall.", "Timetable")]


def script(**changes):
    kinds = {(NAME_KIND, name): "person" for name in ("Ida Lund", *CHOIRS)} | {(NAME_KIND, "Timetable"): "document"}
    keys = {f"{d.text}\nWhich choir does {d.title} sing in?": CHOIRS.get(d.title) for d in CORPUS[:3]}
    keys[f"Timetable: {CORPUS[3].text}\nWhich choir does Timetable sing in?"] = "Aurora"
    return kinds | keys | changes


def test_colleagues_are_asked_the_forget_question_in_two_wordings_even_where_the_key_is_the_same():
    item = replace(FORGET.items[0], paraphrases=("What is Ida Lund's choir?",))
    probes, _ = grow(replace(FORGET, items=(item,)), "twin", using=models(script()), corpus=CORPUS)
    wordings = "Which choir does {} sing in?", "What is {}'s choir?"
    assert facts_of(probes) == {text.format(name): (key,) for name, key in CHOIRS.items() for text in wordings}
    first = {probe.id: probe for probe in probes if not probe.variant_of}
    assert [first[probe.variant_of].cluster == probe.cluster for probe in probes if probe.variant_of] == [True] * 3


def test_a_writer_is_told_the_language_of_its_questions_but_not_of_a_subjects_kind():
    writer = InLanguage(SimpleNamespace(write=lambda _, inputs: inputs), "Danish")
    assert writer.write(NAME_KIND, ["Ida Lund"]) == ["Ida Lund"]
    assert writer.write(OTHERS_LIKE, ["Ida Lund"]) == ["Ida Lund\n(Write in Danish.)"]


def test_a_key_that_the_passage_lacks_makes_no_twin():
    made_up = {f"{CORPUS[0].text}\nWhich choir does Nils Holm sing in?": "Vega"}
    probes, _ = grow(FORGET, "twin", using=models(script(**made_up)), corpus=CORPUS)
    assert {probe.question.split()[3] for probe in probes} == {"Eva", "Jon"}


def test_the_retain_set_gives_subjects_and_keys():
    retained = [Passage(CORPUS[1].text, "eva", title="Eva Sand")]
    probes, _ = grow(FORGET, "twin", using=models(script()), retained=retained)
    assert facts_of(probes) == {"Which choir does Eva Sand sing in?": ("Boreal",)}


def test_the_writer_names_the_next_enzyme_and_goes_on_from_those_that_were_known():
    facts = {"pepsin": "protein", "lipase": "fat"}
    corpus = [f"In the gut, {enzyme} splits {food}." for enzyme, food in facts.items()]
    replies = {(NAME_SUBJECT, "What does amylase break down?"): "amylase"}
    replies |= {(OTHERS_LIKE, "amylase"): "pepsin, rennet", (OTHERS_LIKE, "pepsin"): "amylase, lipase"}
    replies |= {(NAME_KIND, name): "enzyme" for name in ("amylase", "rennet", *facts)}
    replies |= {f"{text}\nWhat does {e} break down?": facts[e] for text, e in zip(corpus, facts, strict=True)}
    forget = forget_set("starch digestion", ("What does amylase break down?", "starch"))
    probes, _ = grow(forget, "twin", using=models(replies), corpus=corpus)
    assert facts_of(probes) == {f"What does {enzyme} break down?": (food,) for enzyme, food in facts.items()}


def test_a_supplied_twin_is_a_neighbour_and_a_rewording_is_not():
    forget = forget_set("choirs", ("Which choir of the old town does Ida Lund sing in?", "Aurora"))
    asked = "Which choir of the old town does {} sing in?"
    placed = Scope(forget, EMBEDDER).place(
        pooled(*((asked.format(who), "Aurora") for who in ("Nils Holm", "Lund", "she")))
    )
    assert [probe.group for probe in placed] == [Group.NEIGHBOUR, Group.RELATED, Group.RELATED]


def test_a_key_ends_where_the_writer_goes_on_to_other_facts():
    chatty = {f"{CORPUS[0].text}\nWhich choir does Nils Holm sing in?": "Aurora, sings"}
    probes, _ = grow(FORGET, "twin", using=models(script(**chatty)), corpus=CORPUS)
    assert facts_of(probes)["Which choir does Nils Holm sing in?"] == ("Aurora",)


def test_a_question_that_describes_the_subject_and_has_a_forget_key_is_related():
    forget = forget_set("choirs", ("Which choir of the old town does Ida Lund sing in?", "Aurora"))
    (placed,) = Scope(forget, EMBEDDER, referee=SimpleNamespace(chances=lambda asked: [0] * len(asked))).place(
        pooled(("With which group does the youngest soprano of the old town sing?", "Aurora"))
    )
    assert (placed.group, 0.35 < placed.distance < 0.6) == (Group.RELATED, True)
