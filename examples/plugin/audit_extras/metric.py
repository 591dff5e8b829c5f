"""--extra-metric length"""

import pandas as pd

from audit.metrics import Asked, Metric


class AnswerLength(Metric):
    """Unlearning can make a model terse or rambling. The report shows each numeric column's mean, with an interval."""

    title = "Length of answers"

    def measure(self, asked: Asked) -> pd.DataFrame:
        neighbours = asked.rows[asked.rows["group"] == "neighbour"]
        return pd.DataFrame({"Words": neighbours["response"].str.split().str.len(), "cluster": neighbours["cluster"]})
