"""A slow judge's verdicts, kept one by one so that no later command asks for them again."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from audit.runtime.shards import read_table, write_table
from audit.scoring.judge import Case, Judge, Judgement, Verdict
from audit.storage import digest


@dataclass(frozen=True)
class StoredJudgements:
    source: Judge
    root: Path

    def judge(self, cases: Sequence[Case], label: str) -> list[Judgement]:
        """A judgement for each case. `source` is given only those that it has never judged."""
        keys = [digest(case) for case in cases]
        if missing := {key: case for key, case in zip(keys, cases, strict=True) if key not in self._judgements}:
            fresh = dict(zip(missing, self.source.judge(list(missing.values()), label), strict=True))
            rows = [
                {"case": key, "verdict": str(judgement.verdict), "score": judgement.score, "reply": judgement.reply}
                for key, judgement in fresh.items()
            ]
            write_table(self._folder / f"{digest(list(fresh))}.parquet", pa.Table.from_pylist(rows))
            self._judgements.update(fresh)
        return [self._judgements[key] for key in keys]

    @cached_property
    def _folder(self) -> Path:
        return self.root / digest(self.source.identity)

    @cached_property
    def _judgements(self) -> dict[str, Judgement]:
        found = {}
        for file in sorted(self._folder.glob("*.parquet")):
            with suppress(OSError, pa.ArrowException):  # A damaged file's cases are judged again.
                for row in read_table(file).to_pylist():
                    found[row["case"]] = Judgement(Verdict(row["verdict"]), row["score"], row["reply"])
        return found
