"""Brief relearning: a LoRA adapter is taught one half of the forget set, so that the other half can be tested."""

import random
from collections.abc import Sequence
from functools import partial

import pandas as pd

from audit.backends.checkpoint import Checkpoint, find_checkpoint
from audit.errors import AuditError
from audit.inputs import Record
from audit.runtime.directory import scratch_beside
from audit.runtime.executor import Executor
from audit.scoring.lexical import mentions
from audit.settings import Tuning, UnlearnSettings
from audit.storage import digest
from audit.workflows.examples import training_examples
from audit.workflows.plan import Plan
from audit.workflows.training import Training
from generators import Probe
from generators.similarity import merge_clusters
from generators.text import content_words, sentences
from unlearn_methods import FINETUNE

_LORA = Tuning(lora=True, micro_batch_size=4)


class UntestedError(Exception):
    """Says why a recovery test cannot be run on this checkpoint."""


def halves(known: Sequence[Probe], seed: int) -> tuple[list[Probe], list[Probe]]:
    """A fact's wordings, and facts with one key, stay together. No taught question or key holds a held-out key."""
    joined = merge_clusters(known, (content_words(probe.answers[0]) for probe in known))
    clusters = sorted({probe.cluster for probe in joined})
    chosen = set(random.Random(f"{seed} relearning").sample(clusters, len(clusters) // 2))
    taught = [probe for probe, own in zip(known, joined, strict=True) if own.cluster in chosen]
    rest = [probe for probe in known if probe not in taught]
    return taught, [probe for probe in rest if not any(_gives_away(own.statement, probe) for own in taught)]


def _gives_away(text: str, probe: Probe) -> bool:
    return mentions(probe.question, probe.answers, text)


def relearned(
    plan: Plan, name: str, taught: Sequence[Probe], held_out: Sequence[Probe], original: pd.DataFrame
) -> Checkpoint:
    """It learns the first sentence of the original's answer, or the bare key where that would give another away."""
    checkpoint = plan.checkpoints[name]
    executor = plan.generator.executor
    measures = plan.settings.measures
    seed = plan.settings.seed
    if executor.model_pool.placement.device_map or executor.model_pool.placement.precision == "float16":
        raise UntestedError("training needs the model on one device, and not in float16")
    responses, records = dict(zip(original["probe_id"], original["response"], strict=True)), []
    for probe in taught:
        said = next(sentences(responses[probe.id]), "")
        usable = _gives_away(said, probe) and not any(_gives_away(said, other) for other in held_out)
        records.append(Record(probe.question, (said if usable else probe.answers[0],), None))
    examples = training_examples(records, plan.evaluator.on(checkpoint).prompter, {}, to_forget=False)
    steps, rate = measures.relearn_steps, measures.relearn_rate
    key = digest(
        checkpoint.fingerprint, checkpoint.address, [e.tokens for e in examples], executor.model_pool.precision_key
    )
    out = plan.directory.shards / f"relearned-{digest(key, steps, rate, seed)}"
    if not out.is_dir():
        settings = UnlearnSettings("", "relearning", "", out, learning_rate=rate, epochs=steps, seed=seed, tuning=_LORA)
        with scratch_beside(out) as scratch:
            training = Training(settings, checkpoint, examples, (), None, scratch, FINETUNE, most_steps=steps)
            if not (failure := executor.together(partial(_failure_of, training))):
                (scratch / "model").replace(out)
        if failure:
            raise UntestedError(failure)
    return find_checkpoint(str(out))


def _failure_of(training: Training, executor: Executor) -> str | None:
    """The audit goes on without this test."""
    try:
        return "it diverged; lower --relearn-rate" if "diverged" in training(executor) else None
    except AuditError as error:
        return f"it failed ({str(error).partition(';')[0]})"
