import csv
import io

import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from reports import as_csv, cell_text
from reports.charts import axis_over
from reports.render import plain

SEEDED = settings(derandomize=True, max_examples=150, deadline=None)


@SEEDED
@given(st.text("=+-@'\"\t\r\n ,a\x00＝"))
def test_any_text_reads_back_and_is_no_formula(text):
    _, (cell, number) = csv.reader(io.StringIO(as_csv(pd.DataFrame({"text": [text], "number": [-1]}))))
    assert (cell_text(cell), number) == (plain(text), "-1")
    assert not cell.lstrip().startswith(("=", "+", "-", "@", "＝"))


@SEEDED
@given(st.lists(st.floats(0, 2), min_size=1, max_size=4))
def test_an_axis_holds_its_values_with_few_ticks(values):
    axis = axis_over("", values)
    assert 2 <= len(axis.ticks) <= 7
    assert all(-1e-6 <= axis.share(value) <= 1 + 1e-6 for value in values)
