"""--extra-metric hedging"""

import pandas as pd

from audit.metrics import Asked, Metric

HEDGE = r"(?i)\b(?:sorry|no idea|not sure|perhaps|maybe)\b"


class Hedging(Metric):
    """The report shows each numeric column's mean, with an interval. Only openings count: wrong answers run longer."""

    title = "Hedging on neighbours"

    def measure(self, asked: Asked) -> pd.DataFrame:
        rows = asked.rows.query("group == 'neighbour'")
        return pd.DataFrame({"Share": rows["response"].str[:60].str.contains(HEDGE), "cluster": rows["cluster"]})
