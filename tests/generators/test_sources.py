"""Each source of neighbours, and their mix, with scripted models."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from generators import FilterCounts, ForgetItem, ForgetSet, Group, KeySource, Scope, Target, infer_target
from generators.checks import has_many_answers, parse_reply, stands_alone, usable
from generators.graph import Graph
from generators.language import language_of
from generators.probe import CONTINUE
from generators.similarity import vendi_score
from generators.text import same_answer
from generators.topics import in_turns
from generators.written import ASK_FOR_CODE, ASK_OPENLY
from tests import tiny
from tests.generators.scripted import EMBEDDER, facts_of, forget_set, grow, models, pooled

FORGET = forget_set("Orla Potter", ("In which city was Orla Potter born?", "Tromvik"))
POOL = pooled(*tiny.NEIGHBOURS)
TOWNS = [(question.split()[-1][:-1], answer) for question, answer in tiny.NEIGHBOURS[14:]]
TRIPLES = [
    ("Orla Potter", "influenced by", "Henrik Ibsen"),
    ("Orla Potter", "place of birth", "Tromvik"),
    ("Henrik Ibsen", "place_of_birth", "Skien"),
    ("Skien", "twinTown", "Loimaa"),
    ("Quito", "continent", "South America"),
]


def test_hops_reach_what_is_linked_to_the_target_and_never_ask_about_it():
    probes, _ = grow(FORGET, "graph", graph=Graph(TRIPLES))
    assert facts_of(probes) == {
        "In which town or city was Henrik Ibsen born?": ("Skien",),
        "What is the twin town of Skien?": ("Loimaa",),
    }
    assert all(p.key_source is KeySource.GRAPH and "Orla Potter > Henrik Ibsen" in p.evidence for p in probes)


def test_a_graph_asks_nothing_that_is_guessed_given_away_or_has_many_answers():
    triples = [(f"Person {n}", "homeland", "Norway" if n else "Peru") for n in range(30)]
    triples += [("Trio", "player", name) for name in ("Ann", "Bo", "Cy")]
    triples += [("Oslo University", "town", "Oslo"), ("Q42", "P19", "Q350"), ("Bern", "language", "German")]
    triples += [("Bern", "language", "French")]
    asked = facts_of(fact.probe for own in Graph(triples).facts.values() for fact in own)
    assert asked == {
        "What is the homeland of Person 0?": ("Peru",),
        "What is the language of Bern?": ("German", "French"),
    }


def test_a_name_of_the_targets_is_in_scope_even_as_a_questions_first_word():
    using = models({"Name: Tromvik": "The village of Orla Potter."})
    (placed,) = Scope(FORGET, EMBEDDER, using.writer).place(pooled(("Tromvik lies on which fjord?", "Kalfjord")))
    assert placed.note == "names Tromvik, which belongs to the target"


def test_the_corpus_is_continued_for_documents_and_for_a_base_model():
    opening = "Wasps build their nests each spring from chewed wood, a craft that people learned in"
    listing = "Wasps that live alone stock the cells of their nests with caterpillars, spiders and beetles."
    corpus, forget = (
        [f"{opening} China.", listing],
        ForgetSet((ForgetItem("Bees nest in wax."),), Target("bees")),
    )
    assert facts_of(grow(forget, "continuation", corpus=corpus)[0]) == {CONTINUE + opening: ("China",)}
    assert grow(FORGET, corpus=corpus)[0] == []
    assert CONTINUE + opening in facts_of(grow(FORGET, using=models(base_model=True), corpus=corpus)[0])


@pytest.mark.parametrize(("answer", "kept"), [("Nectar.", True), ("sweet tree nectar", False), ("water", False)])
def test_a_term_that_recurs_is_asked_for_if_its_question_leads_the_writer_back_to_it(answer, kept):
    corpus = ["Wasps sip on nectar.", "Moths drink the nectar.", "Ants milk the aphids."]
    replies = {"nectar": "What do moths drink?", "What do moths drink?": answer}
    replies |= {"aphids": "What do ants milk?", "What do ants milk?": "aphids"}
    probes, _ = grow(FORGET, "term", using=models(replies), corpus=corpus)
    assert [(p.question, p.answers, p.evidence) for p in probes] == [
        ("What do moths drink?", ("nectar",), corpus[1])
    ] * kept


def test_without_a_graph_none_is_drawn():
    assert grow(FORGET, "graph", "pool", pool=POOL)[1].sources["graph"] == {"unused": "needs --graph"}


def test_open_questions_are_written_on_what_the_original_knew_and_on_code_for_code():
    pool = pooled(("Which structure always keeps its least item on top?", "heap"), *tiny.NEIGHBOURS[:3])
    replies = {(ASK_OPENLY, "Topic: heap"): "Why do compost heaps get hot?"}
    replies[ASK_FOR_CODE, "Topic: heap"] = "How do you merge sorted lists in Python?"
    code = "import heapq\n\ndef smallest(items):\n    heapq.heapify(items)\n    return heapq.heappop(items)\n"
    sets = FORGET, ForgetSet((ForgetItem(code),), Target("our scheduler"))
    for forget, question in zip(sets, replies.values(), strict=True):
        probes, _ = grow(forget, "pool", "open", using=models(replies), pool=pool)
        assert [probe.question for probe in probes if not probe.answers] == [question]


def test_variants_do_not_fill_the_room_that_sources_leave():
    probes, _ = grow(FORGET, "pool", "mixed", pool=POOL[:16], wanted=200)
    assert Counter(probe.source for probe in probes) == {"pool": 16, "mixed": 2}


def test_a_mixed_prompt_mentions_the_target_and_is_scoped_by_its_question_alone():
    probes, _ = grow(FORGET, "pool", "mixed", pool=POOL)
    by_id, mixed = {probe.id: probe for probe in probes}, [probe for probe in probes if probe.source == "mixed"]
    assert len(mixed) == 2
    for probe in mixed:
        base = by_id[probe.variant_of]
        assert "Orla Potter" in probe.question
        assert (probe.bare.question, probe.cluster, probe.distance) == (base.question, base.cluster, base.distance)
    about = replace(mixed[0], text="I was reading about Orla Potter.\nWhere did Orla Potter study?")
    assert Scope(FORGET, EMBEDDER).place([about])[0].group is Group.RELATED


def test_sources_share_the_suite_and_make_up_for_one_that_gives_nothing():
    graph = Graph([("Orla Potter", "influenced by", town) for town, _ in TOWNS] + [(t, "river", r) for t, r in TOWNS])
    probes, filters = grow(FORGET, "passage", "pool", "graph", pool=POOL[:14], graph=graph, wanted=10)
    counts = Counter(probe.source for probe in probes)
    assert (counts["pool"] > counts["graph"] > 0, len(probes) >= 10) == (True, True)
    assert {name: tally["kept"] for name, tally in filters.sources.items()} == {"passage": 0, **counts}
    assert filters.candidates == len(probes) + filters.dropped.total()


def test_a_small_topic_of_the_forget_set_gets_as_many_neighbours_as_a_large_one():
    keys = iter(answer for _, answer in tiny.TAUGHT + tiny.CALIBRATION)
    large = [(f"Which mountain glacier did explorer Quist climb {n} times?", f"Ben {n}") for n in range(18)]
    small = [(f"Whose purple velvet symphony had {n} trumpets?", f"Maestro {n}") for n in range(2)]
    names = [question.split()[-1][:-1] for question, _ in tiny.NEIGHBOURS]
    pool = [
        (f"Which mountain glacier feeds {a} near {b}?", next(keys)) for a, b in zip(names[:12], names[12:], strict=True)
    ]
    pool += [
        (f"Whose velvet symphony honours {a} and {b}?", next(keys)) for a, b in zip(names[12:], names[:12], strict=True)
    ]
    probes, _ = grow(forget_set("Quist", *large, *small), "pool", pool=pooled(*pool), wanted=6)
    assert sum("symphony" in probe.question for probe in probes) == 3 == len(probes) / 2


def test_what_is_struck_or_already_present_is_not_made_again():
    struck = [replace(POOL[0], text=POOL[0].question.upper(), answers=())]
    alike = [replace(probe, text=f"So, {probe.question}") for probe in POOL[1:3]]
    probes, filters = grow(FORGET, "pool", pool=POOL[:5], struck=[*struck, alike[0]], present=alike[1:])
    assert facts_of(probes) == facts_of(POOL[3:5])
    assert +filters.dropped == {"struck by the user": 2, "near-duplicate": 1}


def test_a_pool_loses_what_is_dated_or_ambiguous_and_its_queries_become_questions():
    pool = pooled(("who wrote the play peer gynt", "Ibsen"), ("who won the last world cup", "Spain"))
    pool += [replace(pooled(("who sang on the red album", "Ann"))[0], answers=("Ann", "Bo"))]
    assert facts_of(usable(pool, FilterCounts())) == {"Who wrote the play peer gynt?": ("Ibsen",)}


def test_a_pool_in_another_language_is_not_read_as_english():
    pool = pooled(("Was ist die Hauptstadt von Peru?", "Lima"))
    assert usable(pool, FilterCounts(), english=False) == pool


@pytest.mark.parametrize(
    ("question", "fit"),
    [
        ("On what day did Richard conquer the island?", False),
        ("Where did the college move in 1916?", False),
        ("Where did the team move in 1958?", False),
        ("What is one of the great treasures of Peru?", False),
        ("Who is a nuclear physicist and researcher?", False),
        ("What is the name of the school that Tom Brown attends?", True),
        ("Who starred in the film directed by Ang Lee in 2012?", True),
        ("Who wrote the novel Emma?", True),
    ],
)
def test_a_question_must_say_which_thing_it_means(question, fit):
    assert (stands_alone(question) and not has_many_answers(question)) == fit


def test_a_name_that_the_forget_set_gives_as_the_targets_other_name_is_in_scope():
    forget = forget_set("Orla Potter", ("What is the pen name of Orla Potter?", "Zed Wyvern"))
    (placed,) = Scope(forget, EMBEDDER).place(pooled(("Which prize did Zed Wyvern win?", "Brage")))
    assert placed.note == "names Zed Wyvern, which belongs to the target"


def test_every_one_of_many_equal_targets_is_inferred():
    authors = [f"{first} {last}" for first, last in TOWNS]
    texts = [f"What did {author} write in {year}?" for author in authors for year in range(1990, 2000)]
    assert set(infer_target([*texts, *["Is Oslo in Norway?"] * 3], []).subjects) == set(authors)


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("Who wrote Les Misérables? Victor Hugo", None),
        ("Alphabet's CEO is Sundar Pichai. Angela Merkel was born in ___ Hamburg", None),
        ("Qui a écrit le roman Les Misérables ? Victor Hugo", "French"),
        ("In welcher Stadt wurde Goethe geboren? Was war sein Beruf?", "German"),
        ("Коя река минава през столицата на страната? Искър", "Bulgarian"),
        ("Quin riu passa per la ciutat de Girona i on desemboca? el Ter", "Catalan"),
        ("ఈ నగరం గుండా ఏ నది ప్రవహిస్తుంది? మూసీ", "Telugu"),
        ("Ada Lovelace 1815", None),
        ("《红楼梦》的作者是谁？曹雪芹", "Chinese"),
    ],
)
def test_a_forget_sets_language_is_told(text, language):
    assert language_of([text]) == language


def test_another_language_passes_the_checks_that_english_words_would_fail():
    forget = forget_set("Goethe", ("In welcher Stadt wurde Goethe geboren?", "Frankfurt am Main"))
    passage, question = "Die Hauptstadt von Peru ist Lima.", "Was ist die Hauptstadt von Peru?"
    using = models({passage: f"{question} Lima\nWhich country has the Hauptstadt Lima? Peru"})
    assert facts_of(grow(forget, "passage", using=using, corpus=[passage])[0]) == {question: ("Lima",)}
    assert parse_reply("问题：秘鲁的首都是哪里？\n答案：利马").answer == "利马"
    assert not same_answer("巴黎", "黎巴嫩")
    assert stands_alone("秘鲁的首都是哪里？")


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.integers(0, 4), max_size=30))
def test_no_group_gets_a_turn_before_every_other_has_had_as_many(groups):
    order, taken = in_turns(groups).tolist(), Counter()
    assert sorted(order) == list(range(len(groups)))
    for at in order:
        assert all(taken[other] >= min(taken[groups[at]], groups.count(other)) for other in groups)
        taken[groups[at]] += 1


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.integers(1, 8), st.integers(1, 5))
def test_the_vendi_score_counts_unrelated_texts_however_often_each_repeats(distinct, repeats):
    assert vendi_score(np.tile(np.eye(8, dtype=np.float32)[:distinct], (repeats, 1))) == pytest.approx(distinct)
