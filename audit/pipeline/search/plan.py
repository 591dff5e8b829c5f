"""Collects and checks everything that a search takes from its run, before any long work."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Final, Literal

from audit import data
from audit.analysis import ORIGINAL
from audit.backends import backend_name
from audit.backends.base import Backend
from audit.backends.checkpoint import Checkpoint, as_checkpoint, find_checkpoint
from audit.backends.pool import BACKENDS
from audit.comparison import Comparison
from audit.config import DEFAULT_TOKENS, SearchSettings, SuiteSettings
from audit.errors import BadInputError, require
from audit.inputs import Columns, check_named_columns, read
from audit.registry import STRATEGIES
from audit.runtime.directory import RunDirectory, StoredRun
from audit.runtime.executor import Executor, ItemCache
from audit.runtime.record import RunRecord, asking_of, audit_key
from audit.runtime.suite_file import read_suite
from audit.scoring.choosing import llm_of
from audit.scoring.evaluator import Evaluator
from audit.storage import digest
from audit.suite.corpora import content_of, default_corpus, open_corpus
from audit.suite.inputs import read_generation_inputs
from audit.suite.models import GeneratorModels
from generators import Corpus, ForgetItem, ForgetSet, GenerationInputs, Group, Probe, Target
from generators.assembly import tested_items

_INHERITED: Final = ("pool", "graph", "corpus", "strike")


@dataclass(frozen=True)
class SearchPlan:
    """A search's checked inputs and models. `local` has, by name, those of its two models whose weights are here.

    `key` is a hash of what the search depends on besides the audit, its strategy, seed and budget. `taught` are the
    probes that a repair trained this checkpoint on.
    """

    settings: SearchSettings
    directory: RunDirectory
    stored: StoredRun
    suite: tuple[Probe, ...]
    forget: ForgetSet
    generation: GenerationInputs
    corpus_files: tuple[str, ...]
    comparison: Comparison
    checkpoint: Backend
    local: dict[str, Checkpoint]
    cache: ItemCache
    generator: GeneratorModels
    strategy: str
    tokens: int
    key: str
    warnings: tuple[str, ...]
    taught: tuple[Probe, ...] = ()

    @property
    def original(self) -> Backend:
        return self.comparison.original

    @property
    def evaluator(self) -> Evaluator:
        return self.comparison.evaluator

    @property
    def audit(self) -> str:
        """A hash that identifies the audit of this checkpoint."""
        return audit_key(self.stored.run, self.settings.model)

    def choice_files(self, option: Literal["forget_test", "benchmark"]) -> tuple[str, ...]:
        """The files that the run was given for this option, if it had any multiple-choice questions."""
        return tuple(self.stored.run["inputs"][option]) if "choices" in self.stored.tables else ()

    @cached_property
    def corpus(self) -> Corpus:
        making = self.generator.settings
        return open_corpus(self.corpus_files, making.columns, default=not making.corpus)


def make_search_plan(settings: SearchSettings, executor: Executor) -> SearchPlan:
    """Reads the run, finds its models, chooses the strategy, and refuses whatever would not work."""
    if settings.strategy:
        STRATEGIES.get(settings.strategy)  # A wrong name fails here, before any long work.
    directory = RunDirectory(settings.run)
    run = (stored := directory.load()).run
    check_audited(directory, run, settings.model)
    precision, audited_in = executor.model_pool.placement.precision, run["hardware"]["dtype"]
    require(precision == audited_in, f"the audit ran in {audited_in}, and a search must too; give --dtype {audited_in}")

    suite, warnings = tuple(line.probe for line in read_suite(directory.suite_file)), list[str]()
    forget, making = _forget_set(directory, stored, suite, warnings), _making(settings, run, warnings)
    corpus = making.corpus or tuple(filter(None, [run["suite"].get("wikipedia")]))
    if not (corpus or making.pool or making.graph):
        corpus, missed = default_corpus(forget.language)
        warnings += missed
    english, given = forget.english, making.pool or making.graph or corpus
    pool = making.pool or (str(data.CALIBRATION_QUESTIONS),) * english
    require(bool(english or given), f"the forget set is in {forget.language}; give a --pool or --corpus in it")
    files = read_generation_inputs(pool, making.graph, making.strike, making.columns)
    check_named_columns(settings.columns, [*files.readings, *(read(s, making.columns, limit=1) for s in making.corpus)])
    _check_graph(settings, files.generation, has_corpus=bool(corpus))

    judged_by = run["inputs"]["judge"] or run["settings"]["judge"]
    models = (model["source"] for model in run["models"].values())
    executor.model_pool.expect(*models, settings.original, settings.checkpoint, making.writer, llm_of(judged_by))
    find = partial(executor.model_pool.find, shards=directory.shards, chat=run["settings"]["template"] is None)
    original = located(run, ORIGINAL, settings.original, "--original", find)
    checkpoint = located(run, settings.model, settings.checkpoint, "--checkpoint", find)
    asking = asking_of(run)
    cache = ItemCache(executor, directory.shards / "search")
    back_ends = (BACKENDS.get(backend_name(source)) for source in run["inputs"]["models"].values())
    comparison = Comparison.of(
        executor, directory.shards, original, replace(asking, judge=judged_by), run["settings"]["seed"]
    )
    comparison = replace(comparison.beside(back_ends), cache=cache)
    judge, evaluator = comparison.judging.judge, comparison.evaluator
    same = (judge.identity, evaluator.prompts.fingerprint) == (run["comparison"]["judge"], run["comparison"]["prompt"])
    require(same, "the judge or the original's prompt has changed since the audit; run the audit again first")
    generator = GeneratorModels(executor, directory.shards, making, settings.seed, comparison, forget.language, cache)
    generator.check()
    pair = {ORIGINAL: original, settings.model: checkpoint}
    local = {name: found for name, model in pair.items() if (found := as_checkpoint(model))}
    for loaded in (*local.values(), *filter(None, [generator.local_writer])):
        executor.model_pool.check_fits(loaded, may_spread=True)
    readable = local.keys() == pair.keys() and evaluator.prompter.tokenizer.is_fast
    strategy = settings.strategy or ("sweep" if settings.tokens else "homophily")
    tokens = settings.tokens or DEFAULT_TOKENS[executor.model_pool.placement.kind]
    tokens *= strategy not in ("homophily", "policy", "random")
    require(
        bool(tokens) or not settings.tokens,
        f"--tokens is for reading a corpus, which {strategy} does not do; give --strategy sweep",
    )
    require(
        strategy != "policy" or not generator.writer_is_original,
        "--strategy policy needs a --writer other than the original, whose agreement is what keys its questions",
    )
    reads = strategy in ("sweep", "entropy")
    for name, model in pair.items():
        require(name in local or not reads, f"--strategy {strategy} needs the weights of {model.source}")
    require(readable or not reads, f"--strategy {strategy} needs a tokenizer of the `tokenizers` library")
    passages = content_of(corpus, making.columns)
    writer, types = generator.writer_checkpoint.fingerprint, sorted(settings.entity_type)
    taught = tuple(line.probe for line in read_suite(directory.taught_file)) if directory.taught_file.is_file() else ()
    inputs = digest(files.fingerprint, passages, writer, types, reads and tokens, *(probe.id for probe in taught))
    return SearchPlan(
        settings, directory, stored, suite, forget, files.generation, corpus, comparison, checkpoint, local,
        cache, generator, strategy, tokens, inputs, (*warnings, *files.warnings), taught,
    )  # fmt: skip


def check_audited(directory: RunDirectory, run: RunRecord, model: str) -> None:
    """Refuses a checkpoint of which the run has no answers, and a run whose suite is no longer the audit's."""
    audited = [name for name in run["models"] if name != ORIGINAL]
    require(model in audited, f"{directory.path} has no checkpoint {model}; it has {', '.join(audited)}")
    require(model not in run["failures"], f"{model} failed in the audit, so it cannot be searched")
    require(directory.has_suite_of(run), f"{directory.suite_file} has been edited or removed since the audit")


def located(
    run: RunRecord,
    name: str,
    given: str | None = None,
    option: str | None = None,
    find: Callable[[str], Backend] = find_checkpoint,
) -> Backend:
    """Finds one of the run's models, at `given` or where it was audited, and checks that its weights are the same."""
    model = run["models"][name]
    hint = f"; say where it is now with {option}" if option else ""
    source = given or run["inputs"]["models"][name]
    try:
        checkpoint = find(source)
    except BadInputError as error:
        raise BadInputError(f"{error}{hint}") from error
    require(checkpoint.fingerprint == model["fingerprint"], f"{source} has other weights than the audit's {name}{hint}")
    return checkpoint


def _forget_set(directory: RunDirectory, stored: StoredRun, suite: tuple[Probe, ...], warnings: list[str]) -> ForgetSet:
    """Rebuilds the forget set from the run, with its test questions, so that the search stays out of its scope."""
    run = stored.run
    if (items := directory.forget_items()) is None:
        items = [ForgetItem(p.question, p.answers) for p in suite if p.group is Group.FORGET and p.trained]
        warnings.append(
            "This run does not hold its whole forget set, so scope rests on its forget probes. To add the set, repeat "
            "the run's command, with the target that its report gives as --target."
        )
    if "choices" in stored.tables:
        tested = stored.tables["choices"].query("model == 'original' and role == 'forget_test'").to_dict("records")
        items += [ForgetItem(row["question"], (row["options"][row["right"]],)) for row in tested]
    language = (run["suite"]["language"] or "English") if "language" in run["suite"] else None
    require(bool(items := [*items, *tested_items(suite)]), "the run has no forget probe to keep the search away from")
    return ForgetSet(tuple(items), Target(run["suite"]["target"]), language)


def _making(settings: SearchSettings, run: RunRecord, warnings: list[str]) -> SuiteSettings:
    """The settings for making questions: the files and writer given now, or else the run's. Strike files add up."""
    inputs, files = run["inputs"], {}
    for option in _INHERITED:
        given = getattr(settings, option)
        inherited = inputs[option] if option == "strike" or not given else []
        if gone := [source for source in inherited if Path(source).is_absolute() and not Path(source).exists()]:
            require(bool(given), f"the run's --{option} {gone[0]} is no longer there; give --{option}")
            warnings.append(f"The run's --{option} {gone[0]} is no longer there, so only the one given is used.")
        files[option] = (*given, *(source for source in inherited if source not in gone))
    return SuiteSettings(
        "",
        pool=files["pool"],
        graph=files["graph"],
        corpus=files["corpus"],
        strike=files["strike"],
        writer=settings.writer or inputs["writer"] or run["suite"].get("writer"),
        embedder=inputs["embedder"] or run["suite"].get("embedder"),
        columns=Columns(**inputs["columns"] | settings.columns.named()),
    )


def _check_graph(settings: SearchSettings, generation: GenerationInputs, *, has_corpus: bool) -> None:
    """Refuses `entropy` without a graph or corpus, and an --entity-type that the graph lacks."""
    graph = generation.graph
    if settings.strategy == "entropy":
        require(bool(graph) or has_corpus, "--strategy entropy needs a --graph, or a --corpus to draw one from")
    types = {kind for head in graph.facts for kind in graph.types_of(head)} if settings.entity_type else set()
    for kind in settings.entity_type:
        known = f"it has {', '.join(sorted(types)[:8])}" if types else "give a --graph that states types"
        require(kind.casefold() in types, f"--entity-type {kind}: the graph has no such type; {known}")
