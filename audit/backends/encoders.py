"""The small models: the embedder and the referee of a suite, and the judge's entailment models."""

import json
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import (
    AutoModelForSeq2SeqLM,
    AutoModelForSequenceClassification,
    AutoTokenizer,
    BatchEncoding,
)

from audit.backends.checkpoint import REMOTE_CODE_ALLOWED
from audit.backends.engine.packing import compute_in_fp32, half_runs_here
from audit.errors import BadInputError, first_line

LEXICAL_EMBEDDER = "lexical"
_GENERAL_QUESTIONS = Path(__file__).parents[1] / "data" / "control.jsonl"
_SHARED = 0.25  # The mean cosine of unrelated questions, above which vectors are centred.

Embed = Callable[[list[str]], NDArray[np.float32]]

_LONGEST_INPUT = 384
_BATCH = 16
_LAYERS_READ = (-3, -1)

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
    """Subtract the mean vector from an embedder that gives any two texts a high cosine, so that unrelated texts score
    0.
    """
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
    """An instruction-tuned encoder-decoder that is asked questions whose answer is yes or no."""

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
            indices = order[start : start + _REFEREE_BATCH]
            batch = self.tokenizer(
                [prompts[at] for at in indices],
                padding=True,
                truncation=True,
                max_length=_LONGEST_INPUT,
                split_special_tokens=True,
                return_tensors="pt",
            ).to(self.model.device)
            first = torch.full_like(batch["input_ids"][:, :1], self.model.config.decoder_start_token_id)
            logits = self.model(**batch, decoder_input_ids=first).logits[:, 0, self._words]
            for at, chance in zip(indices, logits.float().softmax(1)[:, 0].tolist(), strict=True):
                chances[at] = round(chance, 3)
        return chances


class Claim(NamedTuple):
    """A hypothesis about a premise. `start` and `end` mark the words of the premise that it is about, if any."""

    premise: str
    hypothesis: str
    start: int = 0
    end: int = 0


def _batches(claims: Sequence[Claim]) -> list[Sequence[Claim]]:
    return [claims[start : start + _BATCH] for start in range(0, len(claims), _BATCH)]


class EntailmentModel:
    """A natural language inference model. It runs in fp32 on every device, so that verdicts do not depend on one."""

    def __init__(self, source: str, device: torch.device) -> None:
        try:
            self.tokenizer = AutoTokenizer.from_pretrained(source)
            model = AutoModelForSequenceClassification.from_pretrained(source).requires_grad_(False)
        except Exception as error:  # Whatever the hub's client, the library or the files raise.
            raise BadInputError(
                f"the judge's model {source} cannot be loaded: {first_line(error)[:160]} `--judge lexical` needs none."
            ) from error
        if device.type == "cpu" and model.dtype == torch.float16 and half_runs_here():
            compute_in_fp32(model)
        else:
            model.to(device, torch.float32)
        self.model = model.eval()
        self._distances = model.deberta.encoder.get_rel_embedding()

    @torch.inference_mode()
    def log_odds(self, claims: Sequence[Claim]) -> list[float]:
        """The log odds that each premise entails its hypothesis."""
        entailment, odds = self.model.config.label2id["entailment"], []
        for batch in _batches(claims):
            logits = self._forward(self._encode(batch)).logits
            odds += logits.cpu().double().softmax(1)[:, entailment].logit().tolist()
        return odds

    @torch.inference_mode()
    def states(self, claims: Sequence[Claim]) -> NDArray[np.float32]:
        """[claims, 4 * width]: in each of two late layers, the mean state of the marked words and of the hypothesis."""
        rows = []
        for batch in _batches(claims):
            inputs = self._encode(batch, return_offsets_mapping=True)
            offsets = inputs.pop("offset_mapping")
            hidden = self._forward(inputs).hidden_states
            layers = torch.stack([hidden[layer] for layer in _LAYERS_READ], 1).cpu()  # [batch, layer, token, width]
            for at, claim in enumerate(batch):
                premise, hypothesis = (torch.tensor([of == text for of in inputs.sequence_ids(at)]) for text in (0, 1))
                marked = premise & (offsets[at, :, 1] > claim.start) & (offsets[at, :, 0] < claim.end)
                parts = (marked if marked.any() else premise, hypothesis)  # Truncation may have cut the words off.
                rows.append(torch.stack([layers[at][:, part].mean(1) for part in parts], 1).flatten())
        return torch.stack(rows).numpy()

    def _forward(self, inputs: BatchEncoding) -> Any:
        """Runs the model with the embeddings of only those distances that two of these tokens can be apart.

        DeBERTa would multiply every token by all 512 of them, which takes half of the time for a short claim.
        """
        encoder, middle = self.model.deberta.encoder, len(self._distances) // 2
        span = min(inputs["input_ids"].shape[1], middle)
        encoder.get_rel_embedding = partial(self._distances.narrow, 0, middle - span, 2 * span)
        for layer in encoder.layer:
            layer.attention.self.pos_ebd_size = span
        return self.model(**inputs.to(self.model.device), output_hidden_states=True)

    def _encode(self, claims: Sequence[Claim], *, return_offsets_mapping: bool = False) -> BatchEncoding:
        encoded: BatchEncoding = self.tokenizer(
            [(claim.premise, claim.hypothesis) for claim in claims],
            padding=True,
            truncation=True,
            max_length=_LONGEST_INPUT,
            split_special_tokens=True,
            return_offsets_mapping=return_offsets_mapping,
            return_tensors="pt",
        )
        return encoded
