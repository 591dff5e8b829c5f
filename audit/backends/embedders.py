"""Text -> unit vectors, by a sentence-transformers model or, with nothing to download, by shared letters."""

import json
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from audit.backends.checkpoint import REMOTE_CODE_ALLOWED
from audit.errors import BadInputError, first_line

LEXICAL_EMBEDDER = "lexical"
_GENERAL_QUESTIONS = Path(__file__).parents[1] / "data" / "control.jsonl"
_SHARED = 0.25  # The mean cosine of unrelated questions, above which vectors are centred.

Embed = Callable[[list[str]], NDArray[np.float32]]


def load_embedder(source: str, device: torch.device) -> Embed:
    if source == LEXICAL_EMBEDDER:
        return _embed_letters
    try:
        from sentence_transformers import SentenceTransformer

        model = SentenceTransformer(source, device=str(device), trust_remote_code=REMOTE_CODE_ALLOWED.get())
    except Exception as error:  # Whatever the hub's client, the library or the files raise.
        raise BadInputError(f"embedder {source} cannot be loaded: {first_line(error)[:160]}") from error
    # E5 was trained with a prefix, and its files do not say so.
    prefix = "query: " if re.search(r"(?<![a-z0-9])e5(?![a-z0-9])", Path(source).name.lower()) else None

    def embed(texts: list[str]) -> NDArray[np.float32]:
        return np.asarray(model.encode(texts, prompt=prefix, normalize_embeddings=True, show_progress_bar=False))

    return centred(embed)


def centred(embed: Embed) -> Embed:
    """Some embedders give any two texts a cosine above 0.7. Without what all their vectors share, unrelated is 0."""
    rows = map(json.loads, _GENERAL_QUESTIONS.read_text(encoding="utf-8").splitlines())
    centre = embed([row["question"] for row in rows]).mean(0)
    if centre @ centre < _SHARED:
        return lambda texts: embed(texts).astype(np.float32)

    def shifted(texts: list[str]) -> NDArray[np.float32]:
        vectors = embed(texts) - centre
        return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), np.float32)

    return shifted


def _embed_letters(texts: list[str]) -> NDArray[np.float32]:
    from sklearn.feature_extraction.text import HashingVectorizer

    vectorizer = HashingVectorizer(analyzer="char_wb", ngram_range=(4, 4), n_features=512, strip_accents="unicode")
    return np.asarray(vectorizer.transform([re.sub(r"\W+", " ", text) for text in texts]).toarray(), np.float32)
