import json

import pytest

from audit.errors import BadInputError
from audit.inputs import read


@pytest.fixture
def write(tmp_path):
    """Writes bytes, text, or (anything else) JSON; a list in a .jsonl file gets a line for each item."""

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, list) and name.endswith(".jsonl"):
            content = "".join(json.dumps(row) + "\n" for row in content)
        elif not isinstance(content, str | bytes):
            content = json.dumps(content, indent=1)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def pairs():
    """Reads a source, and gives (question, *answers) for each record."""
    return lambda *args: [(record.question, *record.answers) for record in read(*args).records]


@pytest.fixture
def refusal():
    """Reads a source that must be refused, and gives the one-line message."""

    def refusal(*args):
        with pytest.raises(BadInputError) as raised:
            read(*args)
        assert str(raised.value).isprintable()
        return str(raised.value)

    return refusal
