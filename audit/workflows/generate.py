"""`generate`: a suite without an audit."""

from pathlib import Path

from audit.errors import BadInputError
from audit.runs.directory import scratch_beside, scratch_path
from audit.runs.suite_file import Suite, suite_bytes
from audit.runs.team import Team, as_team
from audit.settings import Asking, Hardware, SuiteSettings
from audit.storage import PRIVATE, write_whole
from audit.workflows.answering import AnswerJob, Examiner
from audit.workflows.sources import read_sources
from audit.workflows.suite import build_suite
from audit.workflows.toolkit import Toolkit


def generate_suite(
    settings: SuiteSettings,
    out: Path,
    *,
    original: str | None = None,
    asking: Asking = Asking(),
    hardware: Hardware = Hardware(),
    seed: int = 0,
    overwrite: bool = False,
) -> Suite:
    """Writes the suite to `out`. With `original`, questions without a passage are added where it agrees."""
    options = settings, out, original, asking, seed, overwrite
    return as_team(lambda team: generate_with(team, *options), hardware)


def generate_with(
    team: Team,
    settings: SuiteSettings,
    out: Path,
    original: str | None = None,
    asking: Asking = Asking(),
    seed: int = 0,
    overwrite: bool = False,
) -> Suite:
    if out.is_dir() or out.suffix != ".jsonl":
        raise BadInputError(f"--out {out}: name a file that ends in .jsonl")
    if out.exists() and not overwrite:
        raise BadInputError(f"--out {out} exists; choose another name, or add --overwrite")
    sources = read_sources(settings)
    shards = scratch_path(out) / "shards"
    team.host.expect(original, settings.writer)
    checkpoint = team.host.find(original, shards, chat=asking.template is None) if original else None
    answers = AnswerJob(checkpoint, Examiner.of(checkpoint, asking, seed)) if checkpoint else None
    toolkit = Toolkit(team, shards, settings, seed, answers)
    toolkit.check()
    with scratch_beside(out):
        suite = build_suite(sources, toolkit)
        write_whole(out, suite_bytes(suite.probes, sources.forget), mode=PRIVATE)
    return suite
