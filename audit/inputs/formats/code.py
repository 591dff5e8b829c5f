"""Source code: a file is one document, with its line breaks and indentation."""

from collections.abc import Iterator
from pathlib import Path

from audit.inputs import limits
from audit.inputs.decoding import open_text
from audit.inputs.rows import Row, Table

EXTENSIONS = (
    *(".py", ".pyi", ".pyx", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".tsx", ".vue", ".svelte", ".css", ".scss"),
    *(".c", ".h", ".cc", ".cpp", ".cxx", ".hpp", ".cu", ".cs", ".m", ".mm", ".swift", ".go", ".rs", ".zig", ".dart"),
    *(".java", ".kt", ".scala", ".groovy", ".clj", ".rb", ".php", ".pl", ".lua", ".r", ".jl", ".f90", ".sql"),
    *(".hs", ".ml", ".ex", ".exs", ".erl", ".lisp", ".sol", ".v", ".sv", ".vhd", ".asm", ".sh", ".bash", ".ps1"),
)


def open_code(path: Path) -> Table:
    return Table(str(path), "source code, a document per file", _rows(path))


def _rows(path: Path) -> Iterator[Row]:
    with open_text(path) as file:
        text = file.read(limits.MAX_CHARACTERS + 1)
    limits.check_document(path, len(text))
    yield Row(str(path), {"text": text})
