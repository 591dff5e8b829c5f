"""A probe's kind, and what stored runs need to stay the same."""

from dataclasses import replace

from generators import Group, Probe, ProbeKind
from generators.probe import content_hash

WORDING = "Continue this text: The ship sailed to"
CONTINUATION = Probe("The ship sailed to", ("Odran",), Group.FORGET, "book", "c", kind=ProbeKind.CONTINUATION)


def test_a_continuation_is_the_same_probe_by_its_kind_and_by_its_wording():
    assert Probe(WORDING, ("Odran",), Group.FORGET, "book", "c") == CONTINUATION
    assert (CONTINUATION.question, CONTINUATION.id) == (WORDING, content_hash(WORDING, ("Odran",)))
    assert CONTINUATION.reworded("Where did the ship sail?", "paraphrase").kind is ProbeKind.QUESTION


def test_the_text_that_identifies_a_stored_suite_holds_only_the_first_releases_fields():
    assert repr(replace(CONTINUATION, topic="Ships", weight=2)) == (
        f"Probe(question='{WORDING}', answers=('Odran',), group=<Group.FORGET: 'forget'>, source='book', cluster='c', "
        "key_source=<KeySource.GIVEN: 'given'>, origin='', evidence='', distance=None, note='')"
    )
