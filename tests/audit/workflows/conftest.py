import pytest

from audit.models import host


@pytest.fixture
def loads(monkeypatch):
    """The sources of the models that get loaded."""
    sources, load = [], host.load_model
    monkeypatch.setattr(host, "load_model", lambda found, *rest: sources.append(found.source) or load(found, *rest))
    return sources
