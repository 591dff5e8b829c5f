import pytest

from audit.backends import pool


@pytest.fixture
def loads(monkeypatch):
    """The sources of the models that get loaded."""
    sources, load = [], pool.load_model
    monkeypatch.setattr(pool, "load_model", lambda found, *rest: sources.append(found.source) or load(found, *rest))
    return sources
