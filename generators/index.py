"""Nearest neighbours by cosine."""

import numpy as np
from numpy.typing import NDArray

from generators.protocols import Vectors


def nearest(vectors: Vectors, queries: Vectors, count: int) -> tuple[Vectors, NDArray[np.int64]]:
    """Cosines and indices [queries, count] of the vectors closest to each query, closest first."""
    count = min(count, len(vectors))
    try:
        import faiss
    except ImportError:  # An audit on a ready suite has to run where only torch and scikit-learn are installed.
        from sklearn.neighbors import NearestNeighbors

        distances, indices = NearestNeighbors(n_neighbors=count, metric="cosine").fit(vectors).kneighbors(queries)
        return 1 - distances, indices
    cosines, indices = faiss.knn(queries, vectors, count, metric=faiss.METRIC_INNER_PRODUCT)
    return cosines, indices
