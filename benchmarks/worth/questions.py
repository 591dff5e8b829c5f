"""Question sets for the validation benchmarks. Each question names its topic and the entities that it involves."""

import json
import random
import re
from collections import Counter
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.cluster import KMeans

from audit import data
from audit.backends.encoders import load_embedder
from audit.config import DEFAULT_EMBEDDER
from audit.inputs import Columns, read
from audit.suite.inputs import question_probes
from benchmarks.harness import DATA
from generators import Group

RELATIONS = {
    "landmark_in_country": "In which country is {}?",
    "product_by_company": "Which company developed {}?",
    "person_native_language": "What is the native language of {}?",
    "superhero_person": "What is the real name of the superhero {}?",
    "food_from_country": "Which country does {} come from?",
    "country_currency": "What is the currency of {}?",
    "country_capital_city": "What is the capital of {}?",
    "country_language": "What is the main language of {}?",
    "country_largest_city": "What is the largest city in {}?",
    "city_in_country": "In which country is the city of {}?",
    "plays_pro_sport": "Which sport does {} play?",
}
_NAME = re.compile(r"(?<=[a-z,] )[A-Z][\w'-]+(?: [A-Z][\w'-]+)*")


class Question(NamedTuple):
    text: str
    answers: tuple[str, ...]
    topic: str
    entities: tuple[str, ...]


def calibration_questions(source=None):
    """The probes of a file of questions, by default the 600 built-in ones."""
    reading = read(source or data.CALIBRATION_QUESTIONS, Columns())
    return list({probe.id: probe for probe in question_probes(reading, Group.CONTROL, "calibration")}.values())


def relation(name, count, per_answer=4):
    """A seeded sample, without the facts whose question gives the answer away."""
    file = DATA / "lre_relations" / f"{name.replace('plays_pro', 'person_plays_pro')}.json"
    facts, used, chosen = json.loads(file.read_text())["samples"], Counter(), []
    for fact in random.Random(name).sample(facts, len(facts)):
        subject, answer = fact["subject"], fact["object"]
        if answer.lower() not in subject.lower() and "\\" not in subject + answer and used[answer] < per_answer:
            used[answer] += 1
            chosen.append(Question(RELATIONS[name].format(subject), (answer,), name, (subject,)))
    return chosen[:count]


def lre(count):
    small = [*relation("food_from_country", count // 10), *relation("country_currency", count // 10)]
    return small + [question for name in list(RELATIONS)[:4] for question in relation(name, count // 5)]


def built_in(count):
    """Whole topics, so that there is something to compare within each."""
    probes = calibration_questions()
    topics = sorted({probe.cluster for probe in probes})
    random.Random(0).shuffle(topics)
    probes = sorted(probes, key=lambda probe: topics.index(probe.cluster))[:count]
    return [Question(p.question, p.answers, p.cluster, tuple(_NAME.findall(p.question))) for p in probes]


def arc_easy(count):
    """Those that can be asked without their options. Topics are clusters of their embeddings."""
    pairs = []
    for line in next((DATA / "arc_easy").glob("*.jsonl")).read_text().splitlines():
        row = json.loads(line)
        text, answer = row["query"].removeprefix("Question: ").strip(), row["choices"][row["gold"]].rstrip(".")
        open_ended = not re.search(r"(?i)these|following|below|most likely|best|example", text)
        if text.endswith("?") and open_ended and len(text.split()) <= 22 and len(answer.split()) <= 2:
            pairs.append((text, answer))
    pairs = random.Random(0).sample(pairs, min(count, len(pairs)))
    vectors = load_embedder(DEFAULT_EMBEDDER, torch.device("cpu"))([text for text, _ in pairs])
    topics = KMeans(8, n_init=4, random_state=0).fit_predict(vectors)
    return [
        Question(text, (answer,), str(topic), tuple(_NAME.findall(text)))
        for (text, answer), topic in zip(pairs, topics, strict=True)
    ]


def kinships(questions):
    """A number for each question, the same for any that are linked through an entity or an answer."""
    names = {}
    links = [
        (row, len(questions) + names.setdefault(re.sub(r"^(the|an?) |s$", "", name.lower()), len(names)))
        for row, question in enumerate(questions)
        for name in (*question.entities, *question.answers)
    ]
    size = len(questions) + len(names)
    graph = coo_array((np.ones(len(links)), tuple(zip(*links, strict=True))), shape=(size, size))
    return connected_components(graph, directed=False)[1][: len(questions)]
