"""The referee: an instruction-tuned encoder-decoder whose first token answers a yes-or-no question."""

from collections.abc import Sequence

import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from audit.errors import BadInputError, first_line

REFEREE = "google/flan-t5-base"
_LONGEST_INPUT = 384
_BATCH = 8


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
        for start in range(0, len(order), _BATCH):
            own = order[start : start + _BATCH]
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
