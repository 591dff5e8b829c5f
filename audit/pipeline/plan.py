"""Everything that an audit checks before it writes a file or starts long work."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from audit.analysis import ORIGINAL
from audit.backends.base import Backend, Capability
from audit.backends.checkpoint import Checkpoint, as_checkpoint
from audit.backends.loading import check_same_vocabulary
from audit.comparison import Comparison
from audit.config import DEFAULT_JUDGE, AuditSettings
from audit.errors import BadInputError, require
from audit.few_shot import with_examples
from audit.metrics import Metric
from audit.pipeline.steps import with_every_step
from audit.progress import progress_bar
from audit.registry import METRICS
from audit.runtime.directory import RunDirectory
from audit.runtime.executor import Executor
from audit.scoring.choosing import SEMANTIC, find_judge, llm_of
from audit.scoring.evaluator import Evaluator
from audit.scoring.judging import Judging
from audit.storage import digest
from audit.suite.inputs import SuiteInputs, read_suite_inputs
from audit.suite.models import GeneratorModels
from audit_results.measures import EXTRA_METRIC
from generators.assembly import needs_writer


@dataclass(frozen=True)
class Plan:
    """An audit's checked inputs and models. `local` holds those of the `checkpoints` whose weights are here."""

    settings: AuditSettings
    directory: RunDirectory
    inputs: SuiteInputs
    checkpoints: dict[str, Backend]
    local: dict[str, Checkpoint]
    comparison: Comparison
    generator: GeneratorModels
    metrics: dict[str, Metric] = field(default_factory=dict)

    @property
    def executor(self) -> Executor:
        return self.generator.executor

    @property
    def evaluator(self) -> Evaluator:
        return self.comparison.evaluator

    @property
    def judging(self) -> Judging:
        return self.comparison.judging

    @property
    def models(self) -> list[Backend]:
        """The audited ones, and the judge's."""
        return [*self.checkpoints.values(), *filter(None, [self.judging.judge.model])]

    def all_can(self, capability: Capability) -> bool:
        return all(model.can(capability) for model in self.checkpoints.values())

    def check_all_can(self, capability: Capability, what: str) -> None:
        for name, model in self.checkpoints.items():
            needs = f"{what} needs a model that {capability}, and {name} is an endpoint or the like; leave it out"
            require(model.can(capability), needs)

    @cached_property
    def identity(self) -> dict[str, str]:
        """What the results depend on besides the weights."""
        least = str(self.settings.min_forgetting)
        return {**self._suite_identity, "min_forgetting": least, "grade": self.metrics["gaps"].key}

    @cached_property
    def _suite_identity(self) -> dict[str, str]:
        settings, probes = self.settings, self.settings.probes
        making = probes.probes, probes.controls, self.generator.writer, probes.embedder
        deferred = [judge.identity] if (judge := self.judging.judge).deferred else []
        return {
            "inputs": self.inputs.fingerprint,
            "making": digest(making),
            "seed": str(settings.seed),
            "asking": digest(self.evaluator.asking.record(), self.evaluator.key(), *deferred),
            "precision": self.executor.model_pool.precision_key,
        }

    @property
    def additions(self) -> dict[str, str]:
        """The metrics with rows of their own, which a finished audit can gain later."""
        return {name: metric.key for name, metric in self.metrics.items() if name != "gaps"}

    @property
    def suite_key(self) -> str:
        return digest(list(self._suite_identity.values()), self.checkpoints[ORIGINAL].fingerprint)

    def fetch_weights(self) -> None:
        """Downloads and fingerprints every checkpoint here, before the other processes need them."""
        with progress_bar("Fingerprinting weights", len(self.models), quick=True) as advance:
            for checkpoint in self.models:
                advance(bool(checkpoint.fingerprint))

    @property
    def has_replaced_endpoint(self) -> bool:
        """Whether an endpoint of the finished audit is now another model. Only asking it can show that."""
        audited = run["models"] if (run := self.directory.finished()) else {}
        return any(
            audited[name]["source"] == model.source and audited[name]["fingerprint"] != model.fingerprint
            for name, model in self.checkpoints.items()
            if name in audited and name not in self.local
        )

    def check_replaces_nothing(self) -> None:
        if not self.settings.overwrite and self.directory.finished():
            self.directory.check_only_adds(
                self.identity, self.checkpoints, confirm=self.settings.confirm, additions=self.additions
            )


def make_plan(settings: AuditSettings, executor: Executor) -> Plan:
    """The cheapest checks come first, and the audited weights are not downloaded."""
    directory = RunDirectory(settings.out)
    directory.check_ours()
    executor.model_pool.expect(settings.original, *settings.audited.values(), settings.probes.writer)
    inputs = read_suite_inputs(settings.probes)
    asking = with_examples(settings.asking, settings.probes.columns)
    settings = replace(settings, asking=replace(asking, judge=_judge_of(settings, directory)))
    executor.model_pool.expect(llm_of(settings.asking.judge))
    find_judge(settings.asking.judge, executor, directory.shards)  # A wrong one fails before any model is looked up.
    settings = with_every_step(settings)
    models, chat = {ORIGINAL: settings.original, **settings.audited}, settings.asking.template is None
    find = partial(executor.model_pool.find, shards=directory.shards)
    this_round = directory.round_of(overwrite=settings.overwrite)
    checkpoints = {ORIGINAL: find(settings.original, chat=chat).in_round(this_round)}
    original = checkpoints[ORIGINAL]
    comparison = Comparison.of(executor, directory.shards, original, settings.asking, settings.seed)
    evaluator = comparison.evaluator
    _check_prompts_fit(inputs, evaluator, original.source)
    for name in settings.audited:
        checkpoints[name] = find(models[name], chat=evaluator.prompts.is_chat).in_round(this_round)
    local = {name: checkpoint for name, model in checkpoints.items() if (checkpoint := as_checkpoint(model))}
    for name, checkpoint in local.items():
        if name != ORIGINAL:
            _check_same_prompt(evaluator, checkpoint, original_is_local=ORIGINAL in local)
    comparison = comparison.beside(checkpoints.values())
    language = inputs.forget.language
    generator = GeneratorModels(executor, directory.shards, settings.probes, settings.seed, comparison, language)
    plan = Plan(settings, directory, inputs, checkpoints, local, comparison, generator)
    plan.metrics.update((metric.name, metric) for metric in _prepared_metrics(plan))
    if not directory.finished():
        if needs_writer(inputs):
            generator.check()
        elif settings.probes.embedder:
            executor.model_pool.embedder(settings.probes.embedder)
        comparison.check_judge()
    return plan


def _judge_of(settings: AuditSettings, directory: RunDirectory) -> str:
    """By default a finished run keeps its judge when it gains a checkpoint."""
    if settings.asking.judge != DEFAULT_JUDGE:
        return settings.asking.judge
    if not settings.overwrite and (run := directory.finished()):
        return str(run["settings"]["judge"])
    return SEMANTIC


def _prepared_metrics(plan: Plan) -> Iterator[Metric]:
    for name in (extra := plan.settings.measures.extra_metric):
        installed = sorted(METRICS.plug_ins.names - METRICS.built_in.keys())
        require(name in installed, f"unknown --extra-metric {name}; installed are: {', '.join(installed) or 'none'}")
    for name in (*METRICS.built_in, *dict.fromkeys(extra)):
        if prepared := METRICS.get(name)(name if name in METRICS.built_in else EXTRA_METRIC + name).prepare(plan):
            for capability in sorted(prepared.needs):
                plan.check_all_can(capability, prepared.option)
            yield prepared


def _check_same_prompt(evaluator: Evaluator, checkpoint: Checkpoint, *, original_is_local: bool) -> None:
    """Refuses a checkpoint that cannot be asked as the original is."""
    checkpoint.causal_config()
    if original_is_local:
        check_same_vocabulary(evaluator.prompter.tokenizer, checkpoint)
        evaluator.on(checkpoint)  # Its chat template may refuse the prompt.
    else:
        same = evaluator.on(checkpoint).prompts.is_chat == evaluator.prompts.is_chat
        require(same, f"model {checkpoint.source} has no chat template, as the endpoint has; give both a --template")


def _check_prompts_fit(inputs: SuiteInputs, evaluator: Evaluator, original: str) -> None:
    context = evaluator.context
    given = [probe for probes in inputs.given.values() for probe in probes] + [line.probe for line in inputs.lines]
    for keyed, decoding in ((True, evaluator.decoding), (False, evaluator.open_decoding)):
        alike = (probe for probe in given if bool(probe.answers) == keyed)
        longest = max(alike, key=lambda probe: len(probe.question), default=None)
        if not (context and longest):
            continue
        if (needed := evaluator.prompts.length(longest.prompt) + decoding.most_tokens) > context:
            raise BadInputError(
                f"the question {longest.question[:40]!r}... needs {needed} tokens with its answer, and {original} "
                f"reads only {context}; shorten it, or lower --max-new-tokens"
            )
