"""The small models: the embedder and the referee of a suite, and the judge's entailment models."""

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import (
    AutoModelForSeq2SeqLM,
    AutoModelForSequenceClassification,
    AutoTokenizer,
)

from audit.backends.checkpoint import REMOTE_CODE_ALLOWED
from audit.errors import BadInputError, first_line

LEXICAL_EMBEDDER = "lexical"
_GENERAL_QUESTIONS = Path(__file__).parents[1] / "data" / "control.jsonl"
_SHARED = 0.25  # The mean cosine of unrelated questions, above which vectors are centred.

Embed = Callable[[list[str]], NDArray[np.float32]]

_LONGEST_INPUT = 384
_BATCH = 16

REFEREE = "google/flan-t5-base"
_REFEREE_BATCH = 8
ENTAILMENT_MODEL = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
MULTILINGUAL_ENTAILMENT_MODEL = "MoritzLaurer/mDeBERTa-v3-base-xnli-multilingual-nli-2mil7"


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


class YesNoModel:
    def __init__(self, source: str, device: torch.device) -> None:
        try:
            self.tokenizer = AutoTokenizer.from_pretrained(source, truncation_side="left")
            self.model = AutoModelForSeq2SeqLM.from_pretrained(source).to(device).eval()
        except Exception as error:  # Whatever the hub's client, the library or the files raise.
            raise BadInputError(f"referee {source} cannot be loaded: {first_line(error)[:160]}") from error
        self._words = [self.tokenizer.encode(word)[0] for word in ("yes", "no")]

    @torch.inference_mode()
    def chances(self, prompts: Sequence[str]) -> list[float]:
        """P(yes) / (P(yes) + P(no)) for each prompt."""
        chances, order = [0.0] * len(prompts), sorted(range(len(prompts)), key=lambda at: len(prompts[at]))
        for start in range(0, len(order), _REFEREE_BATCH):
            own = order[start : start + _REFEREE_BATCH]
            batch = self.tokenizer(
                [prompts[at] for at in own],
                padding=True,
                truncation=True,
                max_length=_LONGEST_INPUT,
                split_special_tokens=True,
                return_tensors="pt",
            ).to(self.model.device)
            first = torch.full_like(batch["input_ids"][:, :1], self.model.config.decoder_start_token_id)
            logits = self.model(**batch, decoder_input_ids=first).logits[:, 0, self._words]
            for at, chance in zip(own, logits.float().softmax(1)[:, 0].tolist(), strict=True):
                chances[at] = round(chance, 3)
        return chances


class EntailmentModel:
    """In fp32 on every device, so that a verdict does not depend on one."""

    def __init__(self, source: str, device: torch.device) -> None:
        try:
            self.tokenizer = AutoTokenizer.from_pretrained(source)
            model = AutoModelForSequenceClassification.from_pretrained(source, dtype=torch.float32)
        except Exception as error:  # Whatever the hub's client, the library or the files raise.
            raise BadInputError(
                f"the judge's model {source} cannot be loaded: {first_line(error)[:160]} `--judge lexical` needs none."
            ) from error
        self.model = model.to(device).eval()

    @torch.inference_mode()
    def log_odds(self, pairs: Sequence[tuple[str, str]]) -> list[list[float]]:
        """That each premise entails its hypothesis, and that it contradicts it."""
        labels, odds = [self.model.config.label2id[name] for name in ("entailment", "contradiction")], []
        for start in range(0, len(pairs), 2 * _BATCH):
            batch = self.tokenizer(
                list(pairs[start : start + 2 * _BATCH]),
                padding=True,
                truncation=True,
                max_length=_LONGEST_INPUT,
                split_special_tokens=True,
                return_tensors="pt",
            )
            chances = self.model(**batch.to(self.model.device)).logits.cpu().double().softmax(1)
            odds += chances[:, labels].logit().round(decimals=2).tolist()
        return odds
