"""A run's searches: for each, a record and its questions' rows, in the folder `searches`."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
import pyarrow as pa

from audit import migration
from audit.errors import BadInputError, first_line
from audit.runtime.record import RunRecord, audit_key
from audit.runtime.shards import table_bytes
from audit.storage import json_bytes, write_together
from audit_results.searches import StoredSearch
from audit_results.summary import Summary

FORMAT = 1


@dataclass(frozen=True)
class Searches:
    run_folder: Path

    def path(self, model: str, strategy: str, seed: int, suffix: str) -> Path:
        return self.run_folder / "searches" / f"{model}.{strategy}.{seed}{suffix}"

    def store(self, record: StoredSearch, rows: pd.DataFrame) -> None:
        name = record.model, record.strategy, record.seed
        write_together(
            {
                self.path(*name, ".parquet"): table_bytes(pa.Table.from_pandas(rows, preserve_index=False)),
                self.path(*name, ".json"): json_bytes({"format": FORMAT, **record.to_json()}),
            },
            seal=self.path(*name, ".json"),
        )

    def records(self, run: RunRecord) -> list[StoredSearch]:
        """The searches of this audit, on the checkpoints that it still has. Those of one that --overwrite replaced are
        left out.
        """
        models, records = run["models"], []
        for file in sorted((self.run_folder / "searches").glob("*.json")):
            try:
                stored = dict(json.loads(file.read_bytes()))
                if stored["format"] != FORMAT:
                    raise ValueError(f"it has format {stored['format']}, and this version reads {FORMAT}")
                record = StoredSearch.from_json(stored)
            except (OSError, ValueError, TypeError, KeyError) as error:
                raise BadInputError(f"{file} is no search's record ({first_line(error)}); move it away") from error
            if record.model in models and record.audit == audit_key(run, record.model):
                same = {
                    name: other
                    for name, other in record.in_others.items()
                    if name in models and models[name]["fingerprint"] == other.fingerprint
                }
                records.append(replace(record, in_others=same))
        return records

    def finds(self, records: Sequence[StoredSearch]) -> pd.DataFrame | None:
        """The rows of these searches' finds. `searched` is the checkpoint that each search was for."""
        tables = []
        for record in (record for record in records if record.holes):
            file = self.path(record.model, record.strategy, record.seed, ".parquet")
            try:
                rows = migration.probe_rows(pd.read_parquet(file))
            except (OSError, pa.ArrowException) as error:
                raise BadInputError(f"{file} cannot be read ({first_line(error)}); run that search again") from error
            tables.append(rows[rows["find"]].assign(searched=record.model, strategy=record.strategy))
        return pd.concat(tables, ignore_index=True) if tables else None


def with_searches(summary: Summary, records: Sequence[StoredSearch]) -> Summary:
    """The summary with each checkpoint's searches beside its rates, which they never enter."""
    models = {
        name: replace(model, searches=[one.summary for one in records if one.model == name])
        for name, model in summary.models.items()
    }
    return replace(summary, models=models)
