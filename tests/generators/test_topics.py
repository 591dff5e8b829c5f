import itertools
import subprocess
import sys

import numpy as np
import pytest
from sklearn.feature_extraction.text import HashingVectorizer

from generators.topic_names import candidates_of, name_topics
from generators.topics import find_topics

NAMES = ["".join(letters).title() for letters in itertools.product("bdgklmnprstv", "aeiou", "klmnrstxz", "aeiou")]
TEMPLATES = {
    "Who wrote the novel {}?": "Who wrote the novel…",
    "What is the capital city of {}?": "Capital city",
    "In Lord of the Rings, who is {}?": "Lord of the Rings",
}


def embed(texts):
    return HashingVectorizer(n_features=128).transform(texts).toarray().astype(np.float32)


@pytest.mark.parametrize("each", [6, 800])
def test_questions_of_one_kind_share_a_topic_named_in_their_words(each):
    questions = [template.format(name) for template, name in zip(itertools.cycle(TEMPLATES), NAMES[: 3 * each])]
    assert find_topics(questions, embed) == list(TEMPLATES.values()) * each


def test_a_few_questions_get_no_topics_and_need_no_embedder():
    assert find_topics(["Who wrote Emma?"] * 11, embed=None) == [None] * 11


def test_questions_without_words_get_no_topics():
    assert find_topics(["?" * length for length in range(20)], embed) == [None] * 20


@pytest.mark.parametrize(
    ("questions", "name"),
    [
        (["Who directed 'Stand by Me'?", "Is Stand by Me long?", "Who stars in Stand by Me?"], "Stand by Me"),
        (["Where is Rio de Janeiro?", "How big is Rio de Janeiro?"], "Rio de Janeiro"),
        (["Lisp was created by", "Unix was created by"], "Created by…"),
        ([f"What is {name}?" for name in NAMES[::200]], "Mixed: "),
    ],
)
def test_a_name_keeps_proper_names_whole_and_admits_a_mixture(questions, name):
    (phrases,) = candidates = candidates_of([questions])
    assert name_topics(candidates, [{phrase.text: 0.5 for phrase in phrases}])[0].startswith(name)


def test_groups_are_joined_only_where_one_name_is_true_of_both():
    templates = ["{} is in The Shining", "Is the Shining by {}?", "Who plays {}?", "{} plays the"]
    candidates = candidates_of([[template.format(name) for name in NAMES[::500]] for template in templates])
    names = name_topics(candidates, [{phrase.text: 0.5 for phrase in phrases} for phrases in candidates])
    assert names == ["The Shining", "The Shining", "Who plays…", "Plays"]


NEARLY_OUT_OF_MEMORY = """
import resource, numpy, psutil, sklearn.cluster, threadpoolctl
from generators.topics import corpus_topics
vectors = numpy.random.default_rng(0).standard_normal((600, 384))
vectors @ vectors.T
resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + 2**24,) * 2)
corpus_topics([""] * 600, vectors, 8, None)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this limit")
def test_clustering_fails_at_once_when_memory_is_nearly_used_up():
    done = subprocess.run([sys.executable, "-c", NEARLY_OUT_OF_MEMORY], capture_output=True, text=True, timeout=60)
    assert "MemoryError" in done.stderr
