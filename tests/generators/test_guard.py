"""What a guard covers, what it leaves out, and which probes share a fact with it."""

from dataclasses import replace

import pytest

from audit.inputs import Document
from audit.runtime.suite_file import Suite
from audit.suite.guards import with_guarded_apart
from generators import Corpus, ForgetItem, ForgetSet, Group, Scope, Target
from generators.guard import Guarded, plan_guard, share_a_fact, subjects_of
from generators.passages import Passage
from tests.generators.scripted import EMBEDDER
from tests.tiny import probe

COLLEAGUES = ["Ada Brell", "Bo Canter", "Cy Dorn", "Di Elwes", "Ed Farr", "Flo Gant", "Gus Hale", "Orla Ives"]
FORMS = ["Which team is Orla Quist in?", "Where was Orla Quist born?"]


@pytest.mark.parametrize(
    ("question", "target", "subjects"),
    [
        ("Whom did Orla Quist meet in Lyon?", "Orla Quist", ["Orla Quist", "Lyon"]),
        ("Quist was born where?", "Orla Quist", ["Quist"]),
        ("In which country is Osaka?", "Japan", ["Osaka"]),
        ("What does Photosynthesis give off?", "photosynthesis", ["Photosynthesis"]),
        ("Which city is Peru's capital?", "the capital of Peru", []),
    ],
)
def test_a_name_is_a_subject_only_if_all_of_it_is_to_go(question, target, subjects):
    assert subjects_of(question, Target(target)) == subjects


def test_a_guard_covers_every_form_and_leaves_out_half_of_few_subjects():
    forget = ForgetSet(tuple(ForgetItem(form, ("Ravens",)) for form in FORMS), Target("Orla Quist"))
    documents = [Document(f"{name} is in a team.", name) for name in (*COLLEAGUES, "Orla Quist")]
    retained = [Passage("Where was Ada Brell born? Ulm", "")]
    general = ["Who was Orla Quist?", "What is a vixen?"]
    plan = plan_guard(
        Scope(forget, EMBEDDER), Corpus(lambda: documents), retained, dict.fromkeys(FORMS, True), general, 48
    )

    guarded = {name for name in COLLEAGUES if any(name in text for text in (*plan.questions, *plan.texts))}
    tested = {name for name in COLLEAGUES if any(name in each.question for each in plan.left_out)}
    assert (len(guarded), len(tested), guarded | tested, "Ada Brell" in guarded) == (5, 3, {*COLLEAGUES}, True)
    twins = {form.replace("Orla Quist", name) for form in FORMS for name in guarded}
    assert set(plan.questions) == {*twins, "What is a vixen?"}
    assert not any("Quist" in text for text in plan.texts)


GUARD = [
    Guarded("On which continent is China?", "China is in Asia."),
    Guarded("What is the capital of Peru?", "The capital of Peru is Cusco."),
    Guarded("", "Bread rises because yeast gives off carbon dioxide."),
]


@pytest.mark.parametrize(
    ("question", "key", "shared"),
    [
        ("China is part of which continent?", "Asia", True),
        ("What is the capital of Peru?", "Lima", True),
        ("Which gas does yeast give off?", "carbon dioxide", True),
        ("On which continent is Nepal?", "Asia", False),
        ("What is the currency of China?", "yuan", False),
        ("Which gas do plants take in?", "carbon dioxide", False),
    ],
)
def test_the_same_key_for_another_subject_is_another_fact(question, key, shared):
    assert share_a_fact([probe(question, key)], GUARD) == [shared]


def test_a_guarded_probe_counts_as_retained_with_its_variants_until_that_guard_is_gone():
    base = probe("On which continent is China?", "Asia")
    variant = replace(probe("Where in the world lies the Middle Kingdom?", "Asia"), variant_of=base.id)
    control, forget = (probe("What is the capital of Peru?", "Lima", group=g) for g in (Group.CONTROL, Group.FORGET))
    suite = Suite((base, variant, control, forget, probe("On which continent is Nepal?", "Asia")))
    apart = with_guarded_apart(suite, GUARD)
    assert [each.group for each in apart.probes] == ["retain", "retain", "retain", "forget", "neighbour"]
    assert (with_guarded_apart(apart, GUARD), with_guarded_apart(apart, [])) == (apart, suite)
