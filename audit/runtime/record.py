"""run.json: how an audit was made."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any, NotRequired, TypedDict, cast

from audit import migration
from audit.config import Asking
from audit.storage import digest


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
    """The whole of run.json.

    `identity` holds hashes of what the results depend on, and `additions` one for each metric with its own rows.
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


def parse_record(stored: Mapping[str, Any]) -> RunRecord:
    """The contents of a run.json, in today's format. Raises ValueError if this version cannot read them."""
    if missing := sorted(RunRecord.__required_keys__ - stored.keys()):
        raise ValueError(f"it has format {stored.get('format')}, and lacks {', '.join(missing)}")
    return cast(RunRecord, migration.run_record(stored))


def asking_of(run: RunRecord) -> Asking:
    """How the audit asked its models."""
    given = {field.name: run["settings"][field.name] for field in fields(Asking) if field.name in run["settings"]}
    return replace(Asking(**given), examples=tuple(map(tuple, given.get("examples", ()))))


def audit_key(run: RunRecord, model: str) -> str:
    """A hash that names the audit of one checkpoint, by which a stored search is matched with it."""
    identity = migration.identity_as_in_format_1(run["identity"])
    return digest(identity, run["comparison"], run["models"][model]["fingerprint"])
