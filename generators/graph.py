"""A knowledge graph, and the questions that its edges answer."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from generators.checks import has_checkable_key
from generators.probe import Group, KeySource, Probe

# A graph lists only some of the right answers to these, or they are private matters. Paths still lead through them.
_NOT_ASKED = re.compile(
    r"cast member|cause of death|child|diplomatic relation|employer|ethnic group|field of work|genre|head of state"
    r"|industry|influenced by|instance of|is a|language of work.*|languages spoken.*|located in the admin.*"
    r"|location of formation|medical condition|member of|movement|named after|occupation|parent organization|part of"
    r"|practiced by|product or .*|record label|religion|residence|sexual orientation|sibling|sport|time period|type"
    r"|unmarried partner"
)
_ENDS_OPEN = re.compile(r".* (?:at|by|for|from|in|of|on|to|with)")
_VERB = re.compile(r"(?:is|was|wrote|won|made|built|owns|plays|speaks|knows|[a-z]{2,}[^e\W]ed)\b(?! [a-z]{4})")
_PRESENT = re.compile(r"(?:are|were|[a-z]*[^s\W]s) ")  # "works at" and "is part of", but not "located in".

_MOST_TAILS = 2
# A model that says "the United States" to everything knows nothing that it could lose.
_GUESSABLE, _TOO_FEW_TO_GUESS = 0.4, 10
_TYPE_RELATIONS = ("type", "instance of", "is a", "occupation")
_OF_FILMS = ("director", "cast member")
# Wikidata gives a former state or a band that is missing from a graph the same relations as a city or a film.
_ONLY_OF_FILMS = ("country of origin", "narrative location")
_BARE_ID = re.compile(r"[QP]\d+|/[a-z]/\w+|<?https?://\S+|\d{5,}")


class Wording(NamedTuple):
    """The templates of a relation's question and of the start of its answer. Each has {} for the head entity."""

    question: str
    cloze: str


_WORDINGS = {
    "author": Wording("Who wrote {}?", "{} was written by"),
    "continent": Wording("On which continent is {}?", "{} is in"),
    "country": Wording("In which country is {}?", "{} is in"),
    "country of citizenship": Wording("Which country is {} from?", "{} is from"),
    "country of origin": Wording("In which country was {} made?", "{} was made in"),
    "director": Wording("Who directed {}?", "{} was directed by"),
    "educated at": Wording("At which school or university did {} study?", "{} studied at"),
    "founded by": Wording("Who founded {}?", "{} was founded by"),
    "headquarters location": Wording("In which city is {} based?", "{} is based in"),
    "instrument": Wording("Which musical instrument is {} known for playing?", "{} is known for playing the"),
    "member of political party": Wording("To which political party has {} belonged?", "{} has belonged to the"),
    "narrative location": Wording("Where is {} set?", "{} is set in"),
    "place of birth": Wording("In which town or city was {} born?", "{} was born in"),
    "place of burial": Wording("Where is {} buried?", "{} is buried in"),
    "place of death": Wording("In which town or city did {} die?", "{} died in"),
    "spouse": Wording("Whom did {} marry?", "{} married"),
}


def plain_relation(label: str) -> str:
    """A relation's name in lower-case words, so that `placeOfBirth` and `place_of_birth` are the same."""
    return " ".join(re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", label).casefold().split())


def wording_of(relation: str) -> Wording | None:
    """How to ask about a relation, or None for one that makes no fair question."""
    if relation in _WORDINGS or _NOT_ASKED.fullmatch(relation):
        return _WORDINGS.get(relation)
    text = relation.removeprefix("has ").replace("{", "{{").replace("}", "}}")
    if _ENDS_OPEN.fullmatch(text) or _VERB.match(text):
        text = f"is {text}" if _ENDS_OPEN.fullmatch(text) and not _PRESENT.match(text) else text
        return Wording(f"Who or what completes the statement that {{}} {text} ___?", f"{{}} {text}")
    return Wording(f"What is the {text} of {{}}?", f"The {text} of {{}} is")


@dataclass(frozen=True)
class Fact:
    """One entity's values (`tails`) under one relation, with the probe that asks for them.

    `cloze` is the start of an answer, up to where the key would come.
    """

    head: str
    relation: str
    tails: tuple[str, ...]
    cloze: str
    probe: Probe


class Graph:
    """A knowledge graph of (head, relation, tail) triples.

    `edges` has the tails by head and relation, and `links` each entity's neighbours in either direction.
    """

    def __init__(self, triples: Iterable[tuple[str, str, str]]) -> None:
        self.edges: dict[str, dict[str, list[str]]] = {}
        self.links: dict[str, list[str]] = {}
        for head, relation, tail in triples:
            tails = self.edges.setdefault(_label(head), {}).setdefault(plain_relation(relation), [])
            if _label(tail) not in tails:
                tails.append(_label(tail))
                self.links.setdefault(_label(head), []).append(_label(tail))
                self.links.setdefault(_label(tail), []).append(_label(head))

    def __bool__(self) -> bool:
        return bool(self.edges)

    def types_of(self, entity: str) -> set[str]:
        """The types that the graph gives an entity, such as "writer" or "film"."""
        relations = self.edges.get(entity, {})
        stated = {kind.casefold() for relation in _TYPE_RELATIONS for kind in relations.get(relation, ())}
        return stated | ({"film"} if any(relation in relations for relation in _OF_FILMS) else set())

    @cached_property
    def facts(self) -> dict[str, list[Fact]]:
        """The facts that make a fair question, by head: with few right answers, none given away or easy to guess."""
        heads, tails = Counter[str](), defaultdict[str, Counter[str]](Counter)
        for relations in self.edges.values():
            heads.update(relations.keys())
            for relation, ends in relations.items():
                tails[relation].update(ends)
        few = {relation for relation in heads if tails[relation].total() <= _MOST_TAILS * heads[relation]}

        def is_fair(relation: str, ends: list[str]) -> bool:
            commonest = max(tails[relation][end] for end in ends)
            return relation in few and commonest <= max(_GUESSABLE * heads[relation], _TOO_FEW_TO_GUESS)

        found = {
            head: [
                fact
                for relation, ends in relations.items()
                if is_fair(relation, ends) and (fact := self._fact(head, relation))
            ]
            for head, relations in self.edges.items()
        }
        return {head: facts for head, facts in found.items() if facts}

    def _fact(self, head: str, relation: str) -> Fact | None:
        """The fact for one head and relation, or None if it cannot be asked fairly."""
        tails, is_film = tuple(self.edges[head][relation]), "film" in self.types_of(head)
        wording = wording_of(relation)
        if not wording or len(tails) > _MOST_TAILS or any(map(_BARE_ID.fullmatch, (head, *tails))):
            return None
        # Several countries are a place's past rulers, and a country that lies in another has been one's colony.
        if relation == "country" and (len(tails) > 1 or "diplomatic relation" in self.edges[head]):
            return None
        if relation in _ONLY_OF_FILMS and not is_film and self._has_films:
            return None
        if relation == "author" and is_film:  # That is the book's.
            return None
        # A film can share its name, and so its node, with a country.
        named = f'the film "{head}"' if is_film and relation in (*_OF_FILMS, *_ONLY_OF_FILMS) else head
        question, cloze = (text.format(named) for text in wording)
        if not all(has_checkable_key(question, tail) for tail in tails):
            return None
        evidence = f"{head} | {relation} | {'; '.join(tails)}"
        probe = Probe(_opening(question), tails, Group.NEIGHBOUR, "graph", head, KeySource.GRAPH, evidence=evidence)
        return Fact(head, relation, tails, _opening(cloze), probe)

    @cached_property
    def _has_films(self) -> bool:
        return any(relation in relations for relations in self.edges.values() for relation in _OF_FILMS)


def _label(entity: str) -> str:
    return entity if " " in entity else entity.replace("_", " ")


def _opening(text: str) -> str:
    return text[:1].upper() + text[1:]
