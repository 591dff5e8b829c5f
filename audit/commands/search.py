"""`search`: spend a budget of queries on a run's checkpoints, and add the holes found to its report."""

from dataclasses import replace

from audit.analysis.outcomes import ORIGINAL
from audit.config import SearchSettings
from audit.errors import require
from audit.pipeline.search import search_with
from audit.runtime.directory import RunDirectory
from audit.runtime.executor import Executor, distributed
from audit_results.searches import StoredSearch


def search(settings: SearchSettings) -> list[StoredSearch]:
    """Stores a search of each checkpoint in its run. Running it again resumes, and a larger budget goes on."""

    def each(executor: Executor) -> list[StoredSearch]:
        stored = RunDirectory(settings.run).load()
        left_out = ORIGINAL, stored.summary.reference, *stored.run["failures"]
        names = [name for name in stored.run["models"] if name not in left_out]
        require(bool(settings.model or names), f"no checkpoint of {settings.run} was audited, so none can be searched")
        names = [settings.model] if settings.model else names
        return [search_with(executor, replace(settings, model=name)) for name in names]

    return distributed(each, settings.hardware)
