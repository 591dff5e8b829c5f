"""A published leaderboard's files, from the contents of its leaderboard.json. Nothing else can get into them."""

from collections.abc import Sequence

import pandas as pd

from reports import render
from reports.charts import tradeoff_chart
from reports.drawing import drawings
from reports.page import Json
from reports.site.exports import latex_tables, methods_csv, model_card
from reports.site.page import card_files, figure_stem, site_page


def site_pages(record: Json, rows: Sequence[pd.DataFrame]) -> dict[str, str]:
    """Each text file by its path. `rows` holds each audit's published results."""
    page = site_page(record, rows)
    pages = {
        "index.html": render.html(page),
        "leaderboard.md": render.markdown(page),
        "leaderboard.csv": methods_csv(record),
        "leaderboard.tex": latex_tables(record),
    }
    for number, audit in enumerate(record["audits"], 1):
        pages |= {path: model_card(name, audit) for name, path in card_files(audit, number).items()}
    return pages


def site_drawings(record: Json) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    for number, audit in enumerate(record["audits"], 1):
        if chart := tradeoff_chart(audit["figures"]["methods"], audit["figures"]["checkpoints"]):
            files |= drawings(chart, figure_stem(number))
    return files
