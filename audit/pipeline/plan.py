"""Plans an audit: reads its inputs, finds its models and checks both, before any file is written or model asked."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from audit.analysis import ORIGINAL
from audit.backends.base import Backend, Capability
from audit.backends.checkpoint import Checkpoint, as_checkpoint
from audit.backends.loading import check_same_vocabulary
from audit.comparison import Comparison
from audit.config import DEFAULT_JUDGE, AuditSettings
from audit.errors import BadInputError, require
from audit.few_shot import with_examples
from audit.metrics import AuditedModel, Metric
from audit.pipeline.metrics import choose_metrics
from audit.pipeline.steps import with_every_step
from audit.progress import progress_bar
from audit.runtime.directory import RunDirectory
from audit.runtime.executor import Executor
from audit.scoring.choosing import SEMANTIC, find_judge, llm_of
from audit.scoring.evaluator import Evaluator
from audit.scoring.judging import Judging
from audit.storage import digest
from audit.suite.guards import read_guards
from audit.suite.inputs import SuiteInputs, read_suite_inputs
from audit.suite.models import GeneratorModels
from generators.assembly import needs_writer
from generators.guard import Guarded


@dataclass(frozen=True)
class Plan:
    """All that an audit works with, read and checked.

    `checkpoints` has every audited model by name, the original too, and `local` those whose weights are on this
    machine.
    """

    settings: AuditSettings
    directory: RunDirectory
    inputs: SuiteInputs
    checkpoints: dict[str, Backend]
    local: dict[str, Checkpoint]
    comparison: Comparison
    generator: GeneratorModels
    metrics: dict[str, Metric[Any]] = field(default_factory=dict)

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
        """Every audited model, and the judge's if it is an LLM."""
        return [*self.checkpoints.values(), *filter(None, [self.judging.judge.model])]

    def all_can(self, capability: Capability) -> bool:
        return all(model.can(capability) for model in self.checkpoints.values())

    def models_for(self, metric: Metric[Any]) -> Mapping[str, Backend]:
        """The audited models as this metric takes them: each a `Checkpoint`, if it `needs` anything.

        Raises BadInputError if a model cannot do what the metric needs.
        """
        for capability in (capability for capability in Capability if capability in metric.needs):
            for name, model in self.checkpoints.items():
                require(
                    model.can(capability) and name in self.local,
                    f"{metric.option} needs a model that {capability}, and {name} is an endpoint or the like; "
                    "leave it out",
                )
        return self.local if metric.needs else self.checkpoints

    @cached_property
    def identity(self) -> dict[str, str]:
        """Hashes and values of the settings that decide the results. A finished run is extended only if they match."""
        least = str(self.settings.min_forgetting)
        guard = {"guard": digest([astuple(entry) for entry in self.guard])} if self.guard else {}
        return {**self._suite_identity, "min_forgetting": least, "grade": self.metrics["gaps"].key, **guard}

    @cached_property
    def guard(self) -> list[Guarded]:
        """What any of the checkpoints was told to keep. All are ranked on the same questions, which none guarded."""
        return read_guards(checkpoint for name, checkpoint in self.local.items() if name != ORIGINAL)

    @cached_property
    def _suite_identity(self) -> dict[str, str]:
        """The part of `identity` that decides which probes the suite has."""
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
        """The key of each metric that a finished audit may gain later, by name. That is all but the gaps."""
        return {name: metric.key for name, metric in self.metrics.items() if name != "gaps"}

    @property
    def suite_key(self) -> str:
        """A hash of all that the suite depends on. A stored suite with the same key is reused."""
        return digest(list(self._suite_identity.values()), self.checkpoints[ORIGINAL].fingerprint)

    def fetch_weights(self) -> None:
        """Downloads and fingerprints every checkpoint here, before the other processes need them."""
        with progress_bar("Fingerprinting weights", len(self.models), quick=True) as advance:
            for checkpoint in self.models:
                advance(bool(checkpoint.fingerprint))

    @property
    def has_replaced_endpoint(self) -> bool:
        """Whether an endpoint that the finished audit here used now serves a different model."""
        audited = run["models"] if (run := self.directory.finished()) else {}
        return any(
            audited[name]["source"] == model.source and audited[name]["fingerprint"] != model.fingerprint
            for name, model in self.checkpoints.items()
            if name in audited and name not in self.local
        )

    def check_replaces_nothing(self) -> None:
        """Raises BadInputError if this audit would change a finished one's results without --overwrite."""
        if not self.settings.overwrite and self.directory.finished():
            self.directory.check_only_adds(
                self.identity, self.checkpoints, confirm=self.settings.confirm, additions=self.additions
            )


def make_plan(settings: AuditSettings, executor: Executor) -> Plan:
    """Reads the inputs, finds the models and prepares the metrics. Raises BadInputError for what cannot work.

    The cheapest checks come first, and the audited models' weights are not downloaded.
    """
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
    for metric in choose_metrics(settings, inputs, generator, with_gradients=plan.all_can(Capability.gradients)):
        metric.prepare(AuditedModel(ORIGINAL, plan.models_for(metric)[ORIGINAL], comparison))
        plan.metrics[metric.name] = metric
    if not directory.finished():
        if needs_writer(inputs):
            generator.check()
        elif settings.probes.embedder:
            executor.model_pool.embedder(settings.probes.embedder)
        comparison.check_judge()
    return plan


def _judge_of(settings: AuditSettings, directory: RunDirectory) -> str:
    """The judge to use: the one that was asked for, or else that of the finished run here, or else the default."""
    if settings.asking.judge != DEFAULT_JUDGE:
        return settings.asking.judge
    if not settings.overwrite and (run := directory.finished()):
        return str(run["settings"]["judge"])
    return SEMANTIC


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
    """Refuses the longest given question if it and its answer do not fit into the original's context."""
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
