"""The tables it is handed -> pages, tables and drawings. Computes no statistics."""

from reports.exports import report_exports
from reports.folder import write_repair_report, write_reports
from reports.sheets import as_csv, cell_text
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
