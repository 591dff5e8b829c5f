"""Turns the value of `--judge` into a judge."""

from pathlib import Path

from audit.backends import DEFAULT_BACKEND, backend_name
from audit.backends.base import Backend
from audit.config import DEFAULT_JUDGE
from audit.errors import BadInputError
from audit.registry import JUDGES
from audit.runtime.executor import Executor
from audit.scoring.judge import Judge, get_judge
from audit.scoring.llm import LlmJudge
from audit.scoring.semantic import SemanticJudge

SEMANTIC = SemanticJudge.name
# Those that the multilingual entailment model was tuned or tested on.
_LANGUAGES = """Arabic Bangla Bengali Bulgarian Chinese Dutch English French German Greek Hebrew Hindi Indonesian
    Italian Japanese Korean Marathi Persian Polish Portuguese Russian Spanish Swahili Swedish Tamil Thai Turkish
    Ukrainian Urdu Vietnamese"""


def can_judge(language: str | None) -> bool:
    """Whether the default judge can be trusted with a language, given by its English name. None is English."""
    return language is None or language.title() in _LANGUAGES.split()


def llm_of(judge: str) -> str:
    """The LLM that a `--judge` value names: `semantic:org/model` gives `org/model`."""
    return judge.removeprefix(f"{SEMANTIC}:")


def local_llm(judge: str) -> str | None:
    """The folder or hub id of the LLM that a `--judge` value names, if it names one that is no endpoint."""
    llm = llm_of(judge)
    is_model = judge not in (DEFAULT_JUDGE, SEMANTIC) and judge not in JUDGES and ("/" in llm or Path(llm).is_dir())
    return llm if is_model and backend_name(llm) == DEFAULT_BACKEND else None


def find_judge(judge: str, executor: Executor, shards: Path) -> Judge:
    """Return the judge for a `--judge` value: the default, a registered name, an LLM, or `semantic:LLM`."""
    if judge in (DEFAULT_JUDGE, SEMANTIC):
        return SemanticJudge(executor, shards)
    if judge in JUDGES:
        return get_judge(judge)
    llm = LlmJudge(_find_llm(llm_of(judge), executor, shards), executor, shards)
    return llm if llm_of(judge) == judge else SemanticJudge(executor, shards, llm)


def _find_llm(source: str, executor: Executor, shards: Path) -> Backend:
    if "/" not in source and not (source and Path(source).exists()):
        names = ", ".join([DEFAULT_JUDGE, SEMANTIC, *JUDGES.names()])
        raise BadInputError(f"unknown --judge {source!r}; choose {names}, or an LLM (folder, hub id or URL#model)")
    try:
        return executor.model_pool.find(source, shards)
    except BadInputError as error:
        raise BadInputError(f"--judge: {error}. `--judge lexical` needs no model.") from error
