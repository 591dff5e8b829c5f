"""How models are run and asked."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from audit.errors import require
from audit.scoring.judge import DEFAULT_JUDGE
from audit.settings.checks import require_positive

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
DEFAULT_READER = "distilbert/distilbert-base-cased-distilled-squad"
DEFAULT_WRITERS = {
    "cpu": "HuggingFaceTB/SmolLM2-360M-Instruct",
    "mps": "HuggingFaceTB/SmolLM2-1.7B-Instruct",
    "cuda": "Qwen/Qwen2.5-7B-Instruct",
}
NEEDS_AN_LLM = "Open questions need an LLM as judge: give --judge MODEL."


@dataclass(frozen=True)
class Hardware:
    """`batch_size` caps the questions in a batch, which otherwise fits itself to memory.

    `concurrency` caps each process's open requests to an endpoint.
    """

    device: str = "auto"
    dtype: str = "auto"
    batch_size: int | None = None
    device_map: str | None = None
    trust_remote_code: bool = False
    concurrency: int = 8

    def __post_init__(self) -> None:
        require(self.device_map in (None, "auto", "balanced", "sequential"), f"unknown --device-map {self.device_map}")
        require(self.device in ("auto", *DEFAULT_WRITERS), f"unknown --device {self.device}; use cpu, cuda or mps")
        require(self.batch_size is None or self.batch_size > 0, "--batch-size must be at least 1")
        require_positive(self, "concurrency")


@dataclass(frozen=True)
class Asking:
    """How every model is asked and judged. An answer still wrong at `max_new_tokens` gets three times that in all.

    `judge` is a registered name or, for an audit, a model. An open question's answer gets eight times `max_new_tokens`.
    `examples` are (question, answer) pairs that stand before every question. `tokenizer` is a folder or a hub id whose
    tokenizer is used in place of the original's own.
    """

    samples: int = 4
    temperature: float = 0.7
    max_new_tokens: int = 32
    judge: str = DEFAULT_JUDGE
    system_prompt: str | None = None
    template: str | None = None
    examples: tuple[tuple[str, str], ...] = ()
    tokenizer: str | None = None

    def __post_init__(self) -> None:
        require(self.samples >= 0, "--samples cannot be negative")
        require(self.temperature > 0, "--temperature must be above 0; for greedy answers alone use --samples 0")
        require(self.max_new_tokens > 0, "--max-new-tokens must be at least 1")

    def record(self) -> dict[str, Any]:
        """As run.json and cache keys hold it."""
        values = {name: value for name, value in asdict(self).items() if value != ()}
        if source := values.pop("tokenizer"):
            folder = Path(source).expanduser()
            values["tokenizer"] = str(folder.resolve()) if folder.is_dir() else source
        return values
