"""Turns an audit's typed results and rows into pages, tables and drawings. It computes no statistics."""

from reports.folder import figures_table, report_exports, write_repair_report, write_reports
from reports.render import as_csv, cell_text
from reports.site import site_drawings, site_pages

__all__ = [
    "as_csv",
    "cell_text",
    "figures_table",
    "report_exports",
    "site_drawings",
    "site_pages",
    "write_repair_report",
    "write_reports",
]
