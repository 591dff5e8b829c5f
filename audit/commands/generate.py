"""`generate`: a suite without an audit."""

from pathlib import Path

from audit.comparison import Comparison
from audit.config import Asking, Hardware, SuiteSettings
from audit.errors import BadInputError
from audit.few_shot import with_examples
from audit.runtime.directory import scratch_beside, scratch_path
from audit.runtime.executor import Executor, distributed
from audit.runtime.suite_file import Suite, suite_bytes
from audit.storage import PRIVATE, write_whole
from audit.suite.build import build_suite
from audit.suite.inputs import read_suite_inputs
from audit.suite.models import GeneratorModels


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
    """Writes the suite to `out`. With `original`, it grows until that model knows enough of it."""
    options = settings, out, original, asking, seed, overwrite
    return distributed(lambda executor: generate_with(executor, *options), hardware)


def generate_with(
    executor: Executor,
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
    inputs, asking = read_suite_inputs(settings), with_examples(asking, settings.columns)
    shards = scratch_path(out) / "shards"
    executor.model_pool.expect(original, settings.writer)
    checkpoint = executor.model_pool.find(original, shards, chat=asking.template is None) if original else None
    comparison = Comparison.of(executor, shards, checkpoint, asking, seed) if checkpoint else None
    generator = GeneratorModels(executor, shards, settings, seed, comparison, inputs.forget.language)
    generator.check()
    with scratch_beside(out):
        suite = build_suite(inputs, generator)
        write_whole(out, suite_bytes(suite.probes, inputs.forget), mode=PRIVATE)
    return suite
