"""Bounds far above real use. Beyond them a source is refused before it can exhaust memory."""

MAX_CHARACTERS = 256_000_000  # In one line or paragraph, or in a JSON file that must be parsed whole.
MAX_ROWS = 5_000_000  # Held in memory by `read`. A streamed corpus has no limit.
MAX_DEPTH = 32  # Of lists and objects that enclose rows or answers.
MAX_EXPANSION = 500  # Unpacked size over packed size. Text reaches about 10, and deflate's ceiling is 1,032.
FREE_EXPANSION = 4_000_000  # Bytes that may be unpacked at any ratio.

HEAD_ROWS = 1_000  # The rows that decide how a file is laid out.


def expands_too_far(packed: int, unpacked: int) -> bool:
    return unpacked > max(FREE_EXPANSION, MAX_EXPANSION * packed)
