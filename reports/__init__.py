"""The tables it is handed -> pages, tables and drawings. Computes no statistics."""

from reports.folder import report_exports, write_repair_report, write_reports
from reports.render import as_csv, cell_text
from reports.site import site_drawings, site_pages

__all__ = [
    "as_csv",
    "cell_text",
    "report_exports",
    "site_drawings",
    "site_pages",
    "write_repair_report",
    "write_reports",
]
