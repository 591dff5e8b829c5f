"""A rough forecast of an audit's time and memory, from the models' sizes and this device's measured speed."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from math import ceil

import torch

from audit.analysis import ORIGINAL
from audit.backends.base import Capability
from audit.backends.checkpoint import Checkpoint
from audit.backends.encoders import ENTAILMENT_MODEL, LEXICAL_EMBEDDER, REFEREE
from audit.backends.pool import MemoryNeed, encoder_need, need_of, together
from audit.config import DEFAULT_PROBES
from audit.metrics import ANSWER_LENGTH
from audit.metrics.gaps.sample import COMPARED_GROUPS, MOST_IN_A_GROUP, MOST_PAIRS
from audit.pipeline.confirmation import SAMPLES
from audit.pipeline.plan import Plan
from audit.scoring.evaluator import AnswerJob
from audit.scoring.semantic import SemanticJudge
from audit.suite.corpora import first_run_notice
from generators import Prompt
from generators.assembly import needs_writer

# The share of a large matrix product's speed that the work reaches. The figure for a GPU is a guess.
_CPU_EFFICIENCY, _GPU_EFFICIENCY = 0.8, 0.15
_QUESTION_TOKENS = 16
_PER_PASSAGE = 10  # Probes of a document.
_ASKED_PER_KNOWN, _TRIED_PER_KNOWN = 2.2, 5  # Probes in the suite, and candidates, for each known neighbour.
_WRITER_TOKENS = 40  # Read and written for a candidate.
_INT8_SPEED = 2.5  # Beside fp32.
_JUDGE_TOKENS = 40
_RETEST_TOKENS = 200
_ENTAILMENT_FLOPS = 5e9  # For the average response.
_SEARCH_AND_SCOPE_FLOPS = 2e10  # For each neighbour wanted.
_SAMPLED = 0.4  # About this share of probes is sampled on a checkpoint.
_HOLES = 0.15  # The share of probes that a checkpoint has to confirm.
_GAP_READINGS = 1.25  # The GRADE gap takes two passes forwards and three backwards, most of them without the answer.
_TOKENS_OF_A_STEP = 16  # Reading the weights once takes as long as computing this many tokens.
_OTHER_PASSES, _LONG_STEPS = 2, 400  # Of decoding: the retests' passes, and the steps for answers that were cut off.
_STARTING_SECONDS = 20
_LIBRARIES_BYTES, _FRAGMENTATION = 1e9, 1.05
_FIRST_PRODUCT, _LARGEST_PRODUCT = 128, 4096  # Rows. A product grows until it takes `_SHORT_PRODUCT` seconds.
_SHORT_PRODUCT = 0.005


@dataclass(frozen=True)
class Forecast:
    """An audit's seconds with nothing cached, and the bytes that each process takes of those `available` to it."""

    probes: int
    checkpoints: int
    processes: int
    device: str
    seconds: float
    memory: float
    available: float
    fits: bool
    requests: int = 0
    first_run: str = ""

    def __str__(self) -> str:
        minutes = self.seconds / 60
        duration = f"{minutes / 60:.1f} hours" if minutes > 120 else f"{max(minutes, 1):.0f} min"
        text = (
            f"Estimate for up to {self.probes} probes on the original and {self.checkpoints} more, from nothing: about "
            f"{duration} on {self.device} in {self.processes} process(es), each with {self.memory / 1e9:.1f} GB "
            f"of its {self.available / 1e9:.0f} GB."
        )
        if self.requests:
            text += f" Endpoints get up to {self.requests:,} requests, whose time is not counted."
        if not self.fits:
            text += " A model does not fit here: try --dtype bfloat16, fewer processes, or --device-map."
        return f"{text} {self.first_run}".rstrip()


def check_models_fit(plan: Plan) -> None:
    """Refuses an audit of which a model cannot be loaded even alone."""
    for checkpoint in (*plan.models, *_writer(plan)):
        plan.executor.model_pool.check_fits(checkpoint, may_spread=True)


def estimate(plan: Plan) -> Forecast:
    """Counts the operations that the planned audit needs, and divides them by this device's measured speed."""
    executor = plan.executor
    settings, inputs, placement = plan.settings, plan.inputs, executor.model_pool.placement
    wanted = 0 if settings.probes.suite else settings.probes.probes or DEFAULT_PROBES
    probes = round(_ASKED_PER_KNOWN * wanted) + _given(plan)
    probes += sum(
        min(_PER_PASSAGE * len(passages), DEFAULT_PROBES * 2 // 3)
        for passages in (inputs.documents, inputs.retain_documents)
    )
    sizes = {name: checkpoint.parameter_count for name, checkpoint in plan.checkpoints.items()}
    limit, samples = settings.asking.max_new_tokens, settings.asking.samples
    prefix = plan.evaluator.prompts.length(Prompt(""))
    reading = 2 * (prefix + _QUESTION_TOKENS + limit)  # Forwards and backwards.
    grade = reading * settings.grade * (1 if settings.grade_all else 2 * _HOLES)
    retests = _RETEST_TOKENS * _HOLES * settings.retests

    def tokens(sampled: float) -> float:
        return _QUESTION_TOKENS + ANSWER_LENGTH * limit * (1 + sampled * samples) + grade + retests

    work = sum(2 * size * probes * tokens(1 if name == ORIGINAL else _SAMPLED) for name, size in sizes.items())
    # However few answers are left, a step of decoding reads all the weights.
    passes = _OTHER_PASSES + 2 * ceil(probes / AnswerJob.shard_size)
    for name, size in sizes.items():
        steps = passes * plan.evaluator.decoding.most_tokens + (name != ORIGINAL) * _LONG_STEPS
        work += 2 * size * _TOKENS_OF_A_STEP * steps
    work += sum(2 * size * _GAP_READINGS * reading * _gap_probes(plan, name, probes) for name, size in sizes.items())
    confirming = settings.confirm * _HOLES * SAMPLES * probes * len(settings.audited)
    work += 2 * 2 * sizes[ORIGINAL] * confirming * ANSWER_LENGTH * limit
    work += 2 * sum(sizes.values()) * sum(metric.tokens for metric in plan.metrics.values())
    semantic = isinstance(plan.judging.judge, SemanticJudge)
    work += semantic * _ENTAILMENT_FLOPS * probes * (1 + samples * _SAMPLED) * len(sizes)
    if llm := plan.judging.judge.model:
        judge, responses = llm.parameter_count, probes * (1 + samples) * len(sizes) + 2 * confirming
        work += 2 * judge * responses * (_JUDGE_TOKENS + _QUESTION_TOKENS + ANSWER_LENGTH * limit)
    if needs_writer(inputs):
        writer = plan.generator.writer_checkpoint.parameter_count
        int8 = plan.generator.local_writer is not None and plan.generator.local_writer.int8
        written, screened = _TRIED_PER_KNOWN * wanted * _WRITER_TOKENS, _TRIED_PER_KNOWN * wanted * limit
        work += 2 * writer * written / (_INT8_SPEED if int8 else 1) + 2 * sizes[ORIGINAL] * screened
        work += _SEARCH_AND_SCOPE_FLOPS * wanted

    efficiency = _CPU_EFFICIENCY if placement.kind == "cpu" else _GPU_EFFICIENCY
    speed = efficiency * matmul_flops(placement.device, placement.dtype) * executor.size
    downloads = inputs.searches_corpus and not settings.probes.corpus
    return Forecast(
        probes,
        len(settings.audited),
        executor.size,
        placement.device_name,
        seconds=_STARTING_SECONDS + work / speed,
        memory=_memory(plan),
        available=executor.memory,
        fits=all(map(executor.model_pool.fits, (*plan.models, *_writer(plan)))),
        requests=_requests(plan, probes),
        first_run=first_run_notice(inputs.forget.language) if downloads else "",
    )


def _writer(plan: Plan) -> list[Checkpoint]:
    writer = plan.generator.local_writer if needs_writer(plan.inputs) else None
    return [writer] if writer else []


def peak_memory(needs: Sequence[MemoryNeed], memory: float) -> float:
    """The most bytes that a pool fills if it keeps what fits of these models in `memory`."""
    held: list[MemoryNeed] = []
    for need in sorted(needs, key=lambda need: -need.weights):
        if not held or together([*held, need]) <= memory:
            held.append(need)
    return _FRAGMENTATION * together(held)


def _memory(plan: Plan) -> float:
    """The peak in one process, by the rules of `ModelPool`."""
    model_pool, placement = plan.executor.model_pool, plan.executor.model_pool.placement
    asked, writer = ([need_of(model, placement) for model in models] for models in (plan.models, _writer(plan)))
    judge = [encoder_need(ENTAILMENT_MODEL)] if isinstance(plan.judging.judge, SemanticJudge) else []
    embedder = plan.generator.embedder
    encoders = [] if embedder == LEXICAL_EMBEDDER else [encoder_need(embedder), encoder_need(REFEREE)]
    if placement.kind == "gpu":
        return peak_memory([*asked, *writer, *encoders, *judge], model_pool.memory)
    original = [need_of(plan.local[ORIGINAL], placement)] if writer and ORIGINAL in plan.local else []
    stages = [[*writer, *original, *encoders, *judge], *([need, *judge] for need in asked)]
    return _LIBRARIES_BYTES + max(peak_memory(stage, model_pool.memory) for stage in stages)


def _gap_probes(plan: Plan, model: str, probes: int) -> int:
    """At most how many probes the GRADE gap is read on."""
    settings = plan.settings
    if not (settings.grade and plan.all_can(Capability.gradients)):
        return 0
    if settings.grade_all or settings.calibration:
        return probes
    return min(probes, len(COMPARED_GROUPS) * MOST_IN_A_GROUP + MOST_PAIRS * (model == ORIGINAL))


def _requests(plan: Plan, probes: int) -> int:
    """Counts the requests to audited endpoints. A writer's and a judge's come on top."""
    remote = plan.checkpoints.keys() - plan.local.keys()
    return len(remote) * probes * (1 + plan.settings.asking.samples)


def _given(plan: Plan) -> int:
    """Counts the probes that the user's files supply."""
    inputs = plan.inputs
    capped = (probes[: inputs.cap(what)] for what, probes in inputs.given.items() if not inputs.covers(what))
    return len({probe.id for probes in (*capped, [line.probe for line in inputs.lines]) for probe in probes})


@cache
def matmul_flops(device: torch.device, dtype: torch.dtype, seconds: float = 0.2) -> float:
    """The best rate that a large square product reaches within `seconds`, in floating-point operations a second."""
    size, best, end = _FIRST_PRODUCT, 0.0, None
    while end is None or time.perf_counter() < end:
        matrix = torch.ones(size, size, dtype=dtype, device=device)
        matrix[0, 0].item()  # Waits for the device.
        start = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        taken = time.perf_counter() - start
        best, end = max(best, 2 * size**3 / taken), end or time.perf_counter() + seconds
        if taken < _SHORT_PRODUCT and size < _LARGEST_PRODUCT:
            size *= 2
    return best
