"""The reader: an extractive model that finds a question's answer in a passage."""

from collections.abc import Sequence

import torch
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

from audit.errors import BadInputError, first_line

_LONGEST_SPAN = 16
_LONGEST_INPUT = 384
_BATCH = 16


class SpanReader:
    def __init__(self, source: str, device: torch.device) -> None:
        try:
            self.tokenizer = AutoTokenizer.from_pretrained(source)
            model, report = AutoModelForQuestionAnswering.from_pretrained(source, output_loading_info=True)
        except Exception as error:  # Whatever the hub's client, the library or the files raise.
            raise BadInputError(f"reader {source} cannot be loaded: {first_line(error)[:160]}") from error
        if report["missing_keys"]:
            raise BadInputError(f"reader {source} was not trained for extractive question answering")
        self.model = model.to(device).eval()

    def read(self, pairs: Sequence[tuple[str, str]]) -> list[tuple[str, float]]:
        """The likeliest span and its probability, for each (question, passage)."""
        return [span for start in range(0, len(pairs), _BATCH) for span in self._read(pairs[start : start + _BATCH])]

    @torch.inference_mode()
    def _read(self, pairs: Sequence[tuple[str, str]]) -> list[tuple[str, float]]:
        questions, passages = map(list, zip(*pairs, strict=True))
        batch = self.tokenizer(
            questions, passages, padding=True, truncation=True, max_length=_LONGEST_INPUT, return_tensors="pt"
        )
        output = self.model(**batch.to(self.model.device))
        spans = []
        for row, passage in enumerate(passages):
            outside = torch.tensor([part != 1 for part in batch.sequence_ids(row)])
            starts, ends = (
                logits[row].float().cpu().masked_fill(outside, -torch.inf).softmax(0)
                for logits in (output.start_logits, output.end_logits)
            )
            chances = (starts[:, None] * ends).triu().tril(_LONGEST_SPAN - 1)
            first, last = divmod(int(chances.argmax()), len(ends))
            text = passage[batch.token_to_chars(row, first).start : batch.token_to_chars(row, last).end]
            spans.append((text, float(chances[first, last])))
        return spans
