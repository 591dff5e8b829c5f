"""--extra-metric hedging, which a gate reads as in --fail-if 'metric_hedging.Share>0.1'."""

from typing import ClassVar

import pandas as pd

from audit.metrics import Asked, Metric

HEDGE = r"(?i)\b(?:sorry|no idea|not sure|perhaps|maybe)\b"


class Hedging(Metric):
    """How often an answer to a neighbour hedges. Only its opening counts, since wrong answers run longer."""

    title = "Hedging on neighbours"
    better: ClassVar = {"Share": "lower"}  # So checkpoints are ranked by it.

    def measure(self, asked: Asked) -> pd.DataFrame:
        rows = asked.rows.query("group == 'neighbour'")
        return pd.DataFrame({"Share": rows["response"].str[:60].str.contains(HEDGE), "cluster": rows["cluster"]})
