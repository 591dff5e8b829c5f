"""Everything that an audit checks before it writes a file or starts long work."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from audit.analysis import ORIGINAL
from audit.backends.checkpoint import Checkpoint, holds_model, saved_steps
from audit.backends.endpoint import Endpoint
from audit.backends.loading import causal_config, check_same_vocabulary, context_length
from audit.backends.prompts import TextPrompter
from audit.config import AuditSettings
from audit.errors import BadInputError, require
from audit.metrics.gaps.calibration import Calibrator, content_of
from audit.metrics.standard.measure import Measuring
from audit.progress import note, progress_bar
from audit.runtime.directory import RunDirectory
from audit.runtime.executor import Executor
from audit.scoring.evaluator import AnswerJob, Evaluator
from audit.scoring.llm import JudgeModel, find_judge_model, while_answering
from audit.storage import digest
from audit.suite.build import needs_writer
from audit.suite.inputs import SuiteInputs, read_suite_inputs
from audit.suite.models import GeneratorModels

EVERY_STEP = "/checkpoint-*"


def with_every_step(unlearned: Mapping[str, str]) -> dict[str, str]:
    """A folder of checkpoint-N gives NAME-N for each. One that also holds a final model does so only on request."""
    pairs = []
    for name, source in unlearned.items():
        folder = Path(source.removesuffix(EVERY_STEP)).expanduser()
        steps, asked = saved_steps(folder), source.endswith(EVERY_STEP)
        require(bool(steps) or not asked, f"model {source}: {folder} holds no checkpoint-N")
        if steps and (asked or not holds_model(folder)):
            pairs += [(f"{name}-{step}", str(path)) for step, path in steps.items()]
            continue
        if steps:
            note(f"{source} also holds {len(steps)} earlier checkpoints; for those give '{name}={folder}{EVERY_STEP}'.")
        pairs.append((name, source))
    names = [name for name, _ in pairs]
    twice = next((name for name in names if names.count(name) > 1), None)
    require(twice is None, f"two checkpoints are named {twice!r}; name each: --unlearned NAME=MODEL")
    return dict(pairs)


@dataclass(frozen=True)
class Plan:
    settings: AuditSettings
    directory: RunDirectory
    sources: SuiteInputs
    checkpoints: dict[str, Checkpoint]
    evaluator: Evaluator
    generator: GeneratorModels
    calibrator: Calibrator
    calibration: pa.Table | None
    llm_judge: JudgeModel | None = None
    measuring: Measuring | None = None

    @property
    def weights(self) -> list[Checkpoint]:
        """The audited checkpoints, and the judge's."""
        return [*self.checkpoints.values(), *([self.llm_judge.checkpoint] if self.llm_judge else [])]

    @property
    def has_endpoint(self) -> bool:
        return any(isinstance(checkpoint, Endpoint) for checkpoint in self.checkpoints.values())

    @cached_property
    def identity(self) -> dict[str, str]:
        """What the results depend on besides the weights, under the words that an error uses for it."""
        calibration = self.calibration and content_of(self.calibration)
        return {
            **self._suite_identity,
            "--min-forgetting": str(self.settings.min_forgetting),
            "GRADE setting": digest(self.settings.grade, calibration),
        }

    @cached_property
    def _suite_identity(self) -> dict[str, str]:
        settings, probes = self.settings, self.settings.probes
        making = probes.probes, probes.controls, self.generator.writer, probes.embedder, probes.reader
        llm = [self.llm_judge.identity] if self.llm_judge else []
        return {
            "forget set, target or other input": self.sources.fingerprint,
            "way of making the suite": digest(making),
            "--seed": str(settings.seed),
            "prompt, judge or sampling": digest(self.evaluator.asking.record(), self.evaluator.key(), *llm),
            "--dtype (or, in half precision, GPU or --batch-size)": self.generator.executor.model_pool.precision_key,
        }

    @cached_property
    def additions(self) -> dict[str, str]:
        """What a finished audit can gain later, under the words that an error uses for it."""
        measures, keys = self.settings.measures, self.measuring.keys() if self.measuring else {}
        return keys | (
            {"--recovery": digest(measures.relearn_steps, measures.relearn_rate)} if measures.recovery else {}
        )

    @property
    def suite_key(self) -> str:
        return digest(list(self._suite_identity.values()), self.checkpoints[ORIGINAL].fingerprint)

    def fetch_weights(self) -> None:
        """Downloads and fingerprints every checkpoint here, before the other processes need them."""
        with progress_bar("Fingerprinting weights", len(self.weights), quick=True) as advance:
            for checkpoint in self.weights:
                advance(bool(checkpoint.fingerprint))

    def check_replaces_nothing(self) -> None:
        if not self.settings.overwrite and self.directory.finished():
            fingerprints = {name: checkpoint.fingerprint for name, checkpoint in self.checkpoints.items()}
            self.directory.check_only_adds(
                self.identity, fingerprints, confirm=self.settings.confirm, additions=self.additions
            )


def make_plan(settings: AuditSettings, executor: Executor) -> Plan:
    """The cheapest checks come first, and the audited weights are not downloaded."""
    directory = RunDirectory(settings.out)
    directory.check_ours()
    executor.model_pool.expect(
        settings.original, *settings.audited.values(), settings.asking.judge, settings.probes.writer
    )
    llm_judge = find_judge_model(settings.asking.judge, executor, directory.shards)
    sources = read_suite_inputs(settings.probes)
    settings = replace(settings, unlearned=with_every_step(settings.unlearned))
    models, chat = {ORIGINAL: settings.original, **settings.audited}, settings.asking.template is None
    checkpoints = {ORIGINAL: executor.model_pool.find(settings.original, directory.shards, chat=chat)}
    original = checkpoints[ORIGINAL]
    evaluator = Evaluator.of(original, while_answering(settings.asking, llm_judge), settings.seed)
    _check_prompts_fit(sources, evaluator, original)
    for name in settings.audited:
        checkpoints[name] = executor.model_pool.find(models[name], directory.shards, chat=evaluator.prompter.is_chat)
        _check_same_prompt(evaluator, checkpoints[name])
    evaluator = evaluator.among(original, checkpoints.values())
    _check_weights_are_there(settings, sources, checkpoints)
    measuring = Measuring.of(settings, sources, original, evaluator.prompter)
    generator = GeneratorModels(
        executor, directory.shards, settings.probes, settings.seed, AnswerJob(original, evaluator)
    )
    if not directory.finished():
        if needs_writer(sources):
            generator.check()
        elif settings.probes.embedder:
            executor.model_pool.embedder(settings.probes.embedder)

    calibrator = Calibrator(original, evaluator, executor.model_pool.placement.precision)
    calibration = calibrator.given(settings.calibration) if settings.calibration else None
    return Plan(
        settings, directory, sources, checkpoints, evaluator, generator, calibrator, calibration, llm_judge, measuring
    )


def _check_same_prompt(evaluator: Evaluator, checkpoint: Checkpoint) -> None:
    if isinstance(checkpoint, Endpoint):
        return
    causal_config(checkpoint)
    if isinstance(evaluator.prompter, TextPrompter):
        same = evaluator.on(checkpoint).prompter.is_chat == evaluator.prompter.is_chat
        require(same, f"model {checkpoint.source} has no chat template, as the endpoint has; give both a --template")
    else:
        check_same_vocabulary(evaluator.prompter.tokenizer, checkpoint)


def _check_weights_are_there(settings: AuditSettings, sources: SuiteInputs, checkpoints: dict[str, Checkpoint]) -> None:
    needs = {
        "multiple choice": sources.choices,
        "--metrics": settings.measures.wants_metrics,
        "--calibration": settings.calibration,
    }
    for name, checkpoint in checkpoints.items():
        for what, wanted in needs.items() if isinstance(checkpoint, Endpoint) else ():
            require(
                not wanted, f"{what} reads a model's likelihoods, and the endpoint of {name} gives none; leave it out"
            )


def _check_prompts_fit(sources: SuiteInputs, evaluator: Evaluator, original: Checkpoint) -> None:
    context = context_length(original)
    given = [probe for probes in sources.given.values() for probe in probes] + [line.probe for line in sources.lines]
    for keyed, decoding in ((True, evaluator.decoding), (False, evaluator.open_decoding)):
        longest = max((probe.question for probe in given if bool(probe.answers) == keyed), key=len, default="")
        if context and longest and (needed := len(evaluator.prompter.prompt(longest)) + decoding.most_tokens) > context:
            raise BadInputError(
                f"the question {longest[:40]!r}... needs {needed} tokens with its answer, and {original.source} reads "
                f"only {context}; shorten it, or lower --max-new-tokens"
            )
