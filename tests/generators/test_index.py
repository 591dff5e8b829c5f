import sys

import numpy as np
import pytest

from generators import similarity
from generators.similarity import Index


def unit_vectors(count, seed):
    rng = np.random.default_rng(seed)
    vectors = np.random.default_rng(0).normal(size=(30, 24))[rng.integers(30, size=count)] + rng.normal(
        size=(count, 24)
    )
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


VECTORS, QUERIES = unit_vectors(3000, 1), unit_vectors(50, 2)
TRUTH = np.argsort(-QUERIES @ VECTORS.T)[:, :10]


@pytest.mark.parametrize("with_faiss", [True, False])
def test_a_small_index_is_exact(with_faiss, monkeypatch):
    if not with_faiss:
        monkeypatch.setitem(sys.modules, "faiss", None)
    cosines, found = Index(VECTORS).nearest(QUERIES, 10)
    assert (found == TRUTH).all()
    assert cosines == pytest.approx(np.take_along_axis(QUERIES @ VECTORS.T, TRUTH, 1), abs=1e-5)


def test_a_large_index_finds_nearly_all_and_is_built_once_unless_damaged(tmp_path, monkeypatch):
    monkeypatch.setattr(similarity, "EXACT_UP_TO", 100)
    found = Index(VECTORS, tmp_path).nearest(QUERIES, 10)[1]
    assert np.mean([len(set(ours) & set(true)) for ours, true in zip(found, TRUTH, strict=True)]) >= 9.5
    (file,) = tmp_path.iterdir()
    built = file.stat().st_ino, file.stat().st_mtime_ns
    assert (Index(VECTORS, tmp_path).nearest(QUERIES, 10)[1] == found).all()
    assert (file.stat().st_ino, file.stat().st_mtime_ns) == built
    file.write_bytes(file.read_bytes()[:999])
    assert (Index(VECTORS, tmp_path).nearest(QUERIES, 10)[1] == found).all()
