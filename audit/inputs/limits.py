"""Size limits for inputs, far above real use. A source beyond one is refused before it can exhaust memory."""

from audit.inputs.problems import problem

# Per row.
MAX_QUESTION = 1_000_000  # Characters in a question with its answers, options and paraphrases.
MAX_CHARACTERS = 32_000_000  # In a line or a document. War and Peace has about 3 million.
MAX_COLUMNS = 20_000  # Cells or fields. A sheet of Excel has 16,384.
MAX_FACT_COLUMNS = 500  # A wider table is not read as records.
MAX_DEPTH = 32  # Of lists and objects that enclose rows or answers.

# Per JSON value, which is parsed whole.
MAX_JSON_BYTES = 512_000_000
MAX_JSON_VALUES = 10_000_000  # Each takes up to 100 bytes once it is parsed, however short it is in the file.

# Per HTML or DOCX file, which is parsed whole.
MAX_MARKUP = 64_000_000

# Per source that is held in memory. A streamed corpus has no limit.
MAX_ROWS = 5_000_000
MAX_BYTES = 2_000_000_000

MAX_EXPANSION = 500  # Unpacked size over packed size. Text reaches about 10, and deflate's ceiling is 1,032.
FREE_EXPANSION = 4_000_000  # Bytes that may be unpacked at any ratio.

HEAD_ROWS = 1_000  # The rows that decide how a file is laid out.
ENCODING_BYTES = 32_000_000  # The bytes that decide its encoding.


def check_expansion(where: object, packed: int, unpacked: int, fix: str) -> None:
    if unpacked > max(FREE_EXPANSION, MAX_EXPANSION * packed):
        raise problem(where, f"unpacks to over {MAX_EXPANSION} times its size. {fix}")


def check(where: object, count: int, most: int, what: str, fix: str) -> None:
    if count > most:
        raise problem(where, f"has over {most:,} {what}, which is the limit. {fix}")


def check_question(where: object, characters: int) -> None:
    fix = "Shorten it, or give it as a document."
    check(where, characters, MAX_QUESTION, "characters in a question and its answers", fix)


def check_document(where: object, characters: int) -> None:
    check(where, characters, MAX_CHARACTERS, "characters in one line or document", "Divide it.")


def check_markup(where: object, characters: int) -> None:
    check(where, characters, MAX_MARKUP, "characters of markup", "Divide it, or save it as plain text.")


def check_columns(where: object, count: int) -> None:
    check(where, count, MAX_COLUMNS, "columns", "Give each question or document a row of its own.")


def check_depth(where: object, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise problem(where, f"is nested over {MAX_DEPTH} levels deep. Flatten it.")
