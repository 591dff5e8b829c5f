import tracemalloc

import numpy as np
import pytest

from generators import similarity
from generators.similarity import Index, first_of_kind
from tests.generators.scripted import EMBEDDER, pooled


def unit_vectors(count, seed):
    rng = np.random.default_rng(seed)
    vectors = np.random.default_rng(0).normal(size=(30, 24))[rng.integers(30, size=count)] + rng.normal(
        size=(count, 24)
    )
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


VECTORS, QUERIES = unit_vectors(3000, 1), unit_vectors(50, 2)
TRUTH = np.argsort(-QUERIES @ VECTORS.T)[:, :10]


@pytest.mark.parametrize("count", [1, 10])
@pytest.mark.parametrize("at_once", [100, 20_000, 10**7])
def test_the_search_is_exact_in_blocks_of_any_size(monkeypatch, count, at_once):
    monkeypatch.setattr(similarity, "_COSINES_AT_ONCE", at_once)
    cosines, found = Index(VECTORS).nearest(QUERIES, count)
    assert (found == TRUTH[:, :count]).all()
    assert cosines == pytest.approx(np.take_along_axis(QUERIES @ VECTORS.T, found, 1), abs=1e-5)


def test_a_million_vectors_are_searched_without_holding_all_their_cosines():
    vectors = np.random.default_rng(0).standard_normal((10**6, 8), np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    tracemalloc.start()
    found = Index(vectors).nearest(vectors[::10_000], 1)[1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found[:, 0].tolist() == list(range(0, 10**6, 10_000))
    assert peak < 100 * vectors[:, 0].nbytes / 4


@pytest.mark.parametrize("at_once", [1, 10**7])
def test_a_repeat_points_to_the_first_of_its_kind_across_blocks(monkeypatch, at_once):
    monkeypatch.setattr(similarity, "_COSINES_AT_ONCE", at_once)
    nile, carmen = ("Which river flows through Cairo?", "Nile"), ("Who composed Carmen?", "Bizet")
    assert first_of_kind(pooled(nile, carmen, *[nile] * 12, carmen), EMBEDDER) == [0, 1, *[0] * 12, 1]
