"""A rough forecast of an audit's time and memory, from the models' sizes and this device's measured speed."""

import time
from dataclasses import dataclass
from functools import cache

import torch

from audit.analysis import ORIGINAL
from audit.backends.base import Capability
from audit.backends.engine.batching import Budget
from audit.backends.engine.packing import MOST_PACKED
from audit.config import DEFAULT_PROBES
from audit.metrics import ANSWER_LENGTH
from audit.metrics.gaps.sample import COMPARED_GROUPS, MOST_IN_A_GROUP, MOST_PAIRS
from audit.pipeline.confirmation import SAMPLES
from audit.pipeline.plan import Plan
from audit.scoring.semantic import SemanticJudge
from generators import Prompt
from generators.assembly import needs_writer

# The share of a large matrix product's speed that the work reaches. The figures for GPUs are guesses.
_EFFICIENCY = {"cpu": 0.5, "cuda": 0.15, "mps": 0.15}
_QUESTION_TOKENS = 16
_PER_PASSAGE = 10  # Probes of a document.
_ASKED_PER_KNOWN, _TRIED_PER_KNOWN = 1.8, 5  # Probes in the suite, and candidates, for each known neighbour.
_WRITER_TOKENS = 40  # Read and written for a candidate.
_INT8_SPEED, _INT8_BYTES = 2.5, 1.5  # Beside fp32, and for a parameter.
_JUDGE_TOKENS = 40
_RETEST_TOKENS = 200
_ENTAILMENT_FLOPS, _ENTAILMENT_BYTES = 5e9, 7.5e8  # For the average response, and for its weights.
_SEARCH_AND_SCOPE_FLOPS = 2e10  # For each neighbour wanted.
_SAMPLED = 0.4  # About this share of probes is sampled on a checkpoint.
_HOLES = 0.15  # The share of probes that a checkpoint has to confirm.
_GAP_READINGS = 2.5  # The GRADE gap takes two passes forwards and three backwards.
_SUITE_PARAMETERS = 270e6  # The embedder and the referee.
_LIBRARIES_BYTES = 2**30


@dataclass(frozen=True)
class Estimate:
    """Seconds for a run from nothing, and bytes in each process."""

    probes: int
    checkpoints: int
    processes: int
    seconds: float
    memory: float
    available: float
    requests: int = 0

    def __str__(self) -> str:
        minutes = self.seconds / 60
        duration = f"{minutes / 60:.1f} hours" if minutes > 120 else f"{max(minutes, 1):.0f} min"
        text = (
            f"Estimate for up to {self.probes} probes on the original and {self.checkpoints} more, from nothing: about "
            f"{duration} in {self.processes} process(es), each with {self.memory / 1e9:.1f} GB "
            f"of its {self.available / 1e9:.0f} GB."
        )
        advice = " That may not fit: try --dtype bfloat16, fewer processes, or --device-map over several GPUs."
        text += f" Endpoints get up to {self.requests:,} requests, whose time is not counted." * bool(self.requests)
        return text + advice * (self.memory > self.available)


def estimate(plan: Plan) -> Estimate:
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
    work += sum(2 * size * _GAP_READINGS * reading * _gap_probes(plan, name, probes) for name, size in sizes.items())
    largest, confirming = max(sizes.values()), settings.confirm * _HOLES * SAMPLES * probes * len(settings.audited)
    work += 2 * 2 * sizes[ORIGINAL] * confirming * ANSWER_LENGTH * limit
    work += 2 * sum(sizes.values()) * sum(metric.tokens for metric in plan.metrics.values())
    semantic = isinstance(plan.judging.judge, SemanticJudge)
    work += semantic * _ENTAILMENT_FLOPS * probes * (1 + samples * _SAMPLED) * len(sizes)
    if llm := plan.judging.judge.model:
        judge, responses = llm.parameter_count, probes * (1 + samples) * len(sizes) + 2 * confirming
        work += 2 * judge * responses * (_JUDGE_TOKENS + _QUESTION_TOKENS + ANSWER_LENGTH * limit)
        largest = max(largest, judge)
    if needs_writer(inputs):
        writer = plan.generator.writer_checkpoint.parameter_count
        int8 = plan.generator.local_writer is not None and plan.generator.local_writer.int8
        written, screened = _TRIED_PER_KNOWN * wanted * _WRITER_TOKENS, _TRIED_PER_KNOWN * wanted * limit
        work += 2 * writer * written / (_INT8_SPEED if int8 else 1) + 2 * sizes[ORIGINAL] * screened
        work += _SEARCH_AND_SCOPE_FLOPS * wanted
        largest = largest if int8 else max(largest, writer)

    weights, available = float(largest * placement.dtype.itemsize), executor.memory
    if placement.device.type == "cuda":
        memory = weights + max(available - weights, 2**32) / 2
    else:
        memory = _with_packed_copy(weights)
        if needs_writer(inputs):  # The models that make a suite are held together, and beside the original.
            writing = writer * _INT8_BYTES if int8 else _with_packed_copy(writer * placement.dtype.itemsize)
            original = _with_packed_copy(sizes[ORIGINAL] * placement.dtype.itemsize)
            memory = max(memory, writing + original + _SUITE_PARAMETERS * placement.dtype.itemsize)
        memory += Budget.of([placement.device], weights).memory
        memory += _LIBRARIES_BYTES + semantic * _ENTAILMENT_BYTES
    speed = _EFFICIENCY[placement.device.type] * matmul_flops(placement.device, placement.dtype) * executor.size
    return Estimate(
        probes, len(settings.audited), executor.size, work / speed, memory, available, _requests(plan, probes)
    )


def _gap_probes(plan: Plan, model: str, probes: int) -> int:
    """At most how many probes the GRADE gap is read on."""
    settings = plan.settings
    if not (settings.grade and plan.all_can(Capability.gradients)):
        return 0
    if settings.grade_all or settings.calibration:
        return probes
    return min(probes, len(COMPARED_GROUPS) * MOST_IN_A_GROUP + MOST_PAIRS * (model == ORIGINAL))


def _with_packed_copy(weights: float) -> float:
    return weights * (2 if weights < MOST_PACKED else 1)


def _requests(plan: Plan, probes: int) -> int:
    """Those of the audited models. A writer's and a judge's come on top."""
    remote = plan.checkpoints.keys() - plan.local.keys()
    return len(remote) * probes * (1 + plan.settings.asking.samples)


def _given(plan: Plan) -> int:
    inputs = plan.inputs
    capped = (probes[: inputs.cap(what)] for what, probes in inputs.given.items() if not inputs.covers(what))
    return len({probe.id for probes in (*capped, [line.probe for line in inputs.lines]) for probe in probes})


@cache
def matmul_flops(device: torch.device, dtype: torch.dtype, seconds: float = 0.2) -> float:
    """The best rate that a large square product reaches within `seconds`, in floating-point operations a second."""
    size = 8192 if device.type == "cuda" else 1024
    matrix, best = torch.ones(size, size, dtype=dtype, device=device), float("inf")
    (matrix @ matrix)[0, 0].item()
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end:
        (matrix @ matrix)[0, 0].item()
        best = min(best, time.perf_counter() - start)
    return 2 * size**3 / best
