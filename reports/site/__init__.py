"""A published leaderboard's files, from the contents of its leaderboard.json. Nothing else can get into them."""

from collections.abc import Sequence

import pandas as pd

from audit_results.site import SiteRecord
from reports import render
from reports.drawing import drawings
from reports.site.exports import methods_csv, model_card
from reports.site.latex import latex_tables
from reports.site.page import card_files, chart_of, figure_stem, site_page
from reports.site.ranking import full_title


def site_pages(record: SiteRecord, rows: Sequence[pd.DataFrame]) -> dict[str, str]:
    """The text of each page, table and card, by its path. `rows` holds each table's published results."""
    page = site_page(record, rows)
    pages = {
        "index.html": render.html(page),
        "leaderboard.md": render.markdown(page),
        "leaderboard.csv": methods_csv(record),
        "leaderboard.tex": latex_tables(record),
    }
    for number, audit in enumerate(record.audits, 1):
        pages |= {path: model_card(name, audit) for name, path in card_files(audit, number).items()}
    return pages


def site_drawings(record: SiteRecord) -> dict[str, bytes]:
    """Each table's plot as SVG and PDF, by its path."""
    files: dict[str, bytes] = {}
    for number, audit in enumerate(record.audits, 1):
        if chart := chart_of(audit):
            files |= drawings(chart, full_title(audit, number), figure_stem(number))
    return files
