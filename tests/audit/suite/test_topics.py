from types import SimpleNamespace

import pytest
import torch

from audit.backends import pool
from audit.backends.encoders import LEXICAL_EMBEDDER
from audit.backends.loading import Placement
from audit.config import DEFAULT_EMBEDDER
from audit.errors import BadInputError
from audit.runtime.directory import RunDirectory
from audit.runtime.executor import Executor
from audit.runtime.suite_file import Suite
from audit.suite.models import GeneratorModels
from audit.suite.topics import topics_of
from generators import Group, Probe
from tests.generators.test_topics import NAMES

NOVELS = [f"Who wrote the novel {name}?" for name in NAMES[:700:100]]
CITIES = [f"What is the capital city of {name}?" for name in NAMES[1000:1700:100]]


def suite_of(questions, embedder):
    probes = [Probe(question, ("key",), Group.NEIGHBOUR, "supplied", question) for question in questions]
    return Suite((Probe("Who wrote Emma?", ("key",), Group.FORGET, "forget", ""), *probes), {"embedder": embedder})


def generator_in(folder):
    directory, executor = RunDirectory(folder), Executor(pool.ModelPool(Placement(torch.device("cpu"), torch.float32)))
    return GeneratorModels(executor, directory.shards, SimpleNamespace(embedder=None, writer=None), 0)


@pytest.fixture
def loads(monkeypatch):
    """The embedders that are asked for, on a machine that has no pretrained one."""
    sources, load = [], pool.load_embedder

    def offline(source, device):
        sources.append(source)
        if source != LEXICAL_EMBEDDER:
            raise BadInputError("no network")
        return load(source, device)

    monkeypatch.setattr(pool, "load_embedder", offline)
    return sources


@pytest.mark.parametrize(("embedder", "tried"), [(None, [DEFAULT_EMBEDDER]), ("gone", ["gone"]), ("lexical", [])])
def test_topics_fall_back_to_letters_and_are_found_only_once(tmp_path, loads, embedder, tried):
    for _ in range(2):
        topics = topics_of(generator_in(tmp_path), suite_of(NOVELS + CITIES, embedder))
        assert topics == [None, *["Who wrote the novel…"] * 7, *["Capital city"] * 7]
        assert loads == [*tried, LEXICAL_EMBEDDER]


def test_a_suite_without_neighbours_loads_no_embedder(tmp_path, loads):
    assert (topics_of(generator_in(tmp_path), suite_of([], None)), loads) == ([None], [])
