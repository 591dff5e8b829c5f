"""Writes the table of figures in docs/formats.md from their declarations in audit_results/figures.py."""

import re
from pathlib import Path

from audit_results.figures import FIGURES

FORMATS = Path(__file__).parents[1] / "docs" / "formats.md"
_HEADER = "| Figure | Better | Means |\n|---|---|---|\n"


def with_table(page: str) -> str:
    rows = "".join(f"| `{name}` | {figure.better} | {figure.meaning} |\n" for name, figure in FIGURES.items())
    return re.sub(re.escape(_HEADER) + r"(\|.*\n)*", lambda _: _HEADER + rows, page)


if __name__ == "__main__":
    FORMATS.write_text(with_table(FORMATS.read_text(encoding="utf-8")), encoding="utf-8")
