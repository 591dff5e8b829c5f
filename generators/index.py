"""Nearest neighbours by cosine: exact for a few thousand vectors, and through a cached HNSW graph beyond."""

import hashlib
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from generators.protocols import Vectors

EXACT_UP_TO = 20_000
_LINKS, _BUILD_BREADTH, _SEARCH_BREADTH = 24, 64, 96


class Index:
    """`folder` is where an approximate index is kept, under a name made from its vectors."""

    def __init__(self, vectors: Vectors, folder: Path | None = None) -> None:
        self.vectors = vectors
        try:
            import faiss
        except ImportError:  # An audit on a ready suite has to run where only torch and scikit-learn are installed.
            self._index = None
            return
        if len(vectors) > EXACT_UP_TO:
            self._index = _graph(faiss, vectors, folder)
        else:
            self._index = faiss.IndexFlatIP(vectors.shape[1])
            self._index.add(vectors)

    def nearest(self, queries: Vectors, count: int) -> tuple[Vectors, NDArray[np.int64]]:
        """Cosines and indices [queries, count] of the vectors closest to each query, closest first."""
        count = min(count, len(self.vectors))
        if self._index is None:
            from sklearn.neighbors import NearestNeighbors

            distances, indices = (
                NearestNeighbors(n_neighbors=count, metric="cosine").fit(self.vectors).kneighbors(queries)
            )
            return 1 - distances, indices
        cosines, indices = self._index.search(queries, count)
        return cosines, indices


def _graph(faiss: Any, vectors: Vectors, folder: Path | None) -> Any:
    file = folder / f"{hashlib.sha256(np.ascontiguousarray(vectors).data).hexdigest()[:16]}.hnsw" if folder else None
    with suppress(RuntimeError):  # A file that is absent or cut short is built again.
        if file:
            return faiss.read_index(str(file))
    index = faiss.IndexHNSWFlat(vectors.shape[1], _LINKS, faiss.METRIC_INNER_PRODUCT)
    index.hnsw.efConstruction, index.hnsw.efSearch = _BUILD_BREADTH, _SEARCH_BREADTH
    threads = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)  # Threads would link the graph in another order each time, and so change the suite.
    try:
        index.add(vectors)
    finally:
        faiss.omp_set_num_threads(threads)
    if file:
        partial = file.with_name(f".{uuid.uuid4().hex}.partial")
        with suppress(RuntimeError, OSError):  # It is only a cache.
            faiss.write_index(index, str(partial))
            partial.replace(file)
    return index
