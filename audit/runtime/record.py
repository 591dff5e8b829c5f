"""run.json: how an audit was made, in today's format whichever it was stored in."""

from collections.abc import Mapping
from typing import Any, NotRequired, TypedDict, cast

from audit.storage import digest

FORMAT = 2

# Format 1 kept `identity` and `additions` under these keys.
_FORMAT_1_KEYS = {
    "inputs": "forget set, target or other input",
    "making": "way of making the suite",
    "seed": "--seed",
    "asking": "prompt, judge or sampling",
    "precision": "--dtype (or, in half precision, GPU or --batch-size)",
    "min_forgetting": "--min-forgetting",
    "grade": "GRADE setting",
    "choices": "multiple choice",
    "metrics": "--metrics",
    "recovery": "--recovery",
}
_RETIRED_SOURCES = ("definition", "key_term", "form", "sense", "taxonomy", "paraphrase")
"""A stored run may name them. Its suite keeps their questions, and a repair grows no more of them."""


class ComparisonKeys(TypedDict):
    """What must be equal for two runs to share a leaderboard table."""

    suite: str
    original: str
    judge: str
    prompt: str
    sampling: str


class ModelRecord(TypedDict):
    source: str
    fingerprint: str
    recipe: Mapping[str, Any] | None
    revision: NotRequired[str]
    text_fingerprint: NotRequired[str]


class Making(TypedDict):
    """What new questions are made from."""

    pool: list[str]
    graph: list[str]
    corpus: list[str]
    strike: list[str]
    source: list[str]
    writer: str | None
    embedder: str | None
    columns: dict[str, str]


class Inputs(Making):
    """Where a later search finds the same files and models, from any working directory."""

    forget: NotRequired[str]
    retain: NotRequired[str | None]
    forget_test: list[str]
    benchmark: list[str]
    judge: str | None
    models: dict[str, str]


class HardwareRecord(TypedDict):
    device: str
    processes: int
    dtype: str


class RunRecord(TypedDict):
    """`identity` holds hashes of what the results depend on, and `additions` one for each metric with its own rows.

    `settings` are under the options' names. `grade` and `boundary` say how good the gap classifiers are.
    """

    format: int
    command: str
    settings: dict[str, Any]
    labels: list[str]
    identity: dict[str, str]
    additions: dict[str, str]
    reference: str | None
    suite_key: str
    comparison: ComparisonKeys
    models: dict[str, ModelRecord]
    inputs: Inputs
    versions: dict[str, str]
    hardware: HardwareRecord
    shards_by_process: list[dict[str, int]]
    seconds: dict[str, float]
    warnings: list[str]
    failures: dict[str, str]
    suite: dict[str, Any]
    grade: Mapping[str, Any]
    boundary: NotRequired[Mapping[str, Any]]


def migrated(record: Mapping[str, Any]) -> RunRecord:
    """Raises ValueError if it is of no format that this version reads."""
    if record.get("format") not in (1, FORMAT):
        raise ValueError(f"it has format {record.get('format')}, and this version reads up to {FORMAT}")
    if missing := sorted(RunRecord.__required_keys__ - record.keys()):
        raise ValueError(f"it lacks {', '.join(missing)}")
    today = {old: new for new, old in _FORMAT_1_KEYS.items()}
    parts = {
        part: {today.get(key, key): own for key, own in record[part].items()} for part in ("identity", "additions")
    }
    sources = [name for name in record["inputs"].get("source", ()) if name not in _RETIRED_SOURCES]
    parts["inputs"] = {key: value for key, value in record["inputs"].items() if key != "reader"} | {"source": sources}
    return cast(RunRecord, {**record, **parts, "format": FORMAT})


def audit_key(run: RunRecord, model: str) -> str:
    """Names the audit of one checkpoint. Stored searches hold it, so it is spelt as in format 1 for ever."""
    identity = {_FORMAT_1_KEYS[key]: value for key, value in run["identity"].items()}
    return digest(identity, run["comparison"], run["models"][model]["fingerprint"])
