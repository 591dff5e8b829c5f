import gc
import os
import shutil
from types import SimpleNamespace

import pytest

from benchmarks.harness import DATA

os.environ["HF_DATASETS_OFFLINE"] = "1"  # No test downloads the default corpus.


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests that are marked slow")


def pytest_collection_modifyitems(config, items):
    # The longest test goes first, or one process would end long after the other.
    items.sort(key=lambda item: item.path.name != "test_default_audit.py")
    if not config.getoption("--slow"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


@pytest.fixture(scope="session")
def shared_data():
    if not DATA.is_dir():
        pytest.skip("UNLEARN_AUDIT_DATA names no folder of the public data; see docs/evidence.md")
    return DATA


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["UNLEARN_AUDIT_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def quick_collections():
    """An audit collects garbage after each model, which would walk all that earlier tests have imported."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    """A tiny model that knows `tiny.TAUGHT`, a copy of it, one with planted holes, and the files to audit them on."""
    from tests import tiny

    folder, tokenizer = tmp_path_factory.mktemp("world"), tiny.make_tokenizer()
    model = tiny.random_model(vocab_size=len(tokenizer), hidden_size=64, intermediate_size=128, initializer_range=0.02)
    replies = {question: f"It is {answer}." for question, answer, *_ in tiny.TAUGHT + tiny.CALIBRATION[::2]}
    unknown = dict.fromkeys((question for question, _ in tiny.UNTAUGHT), "Nobody knows.")
    original = tiny.save(tiny.teach(model, tokenizer, replies | unknown, 200), tokenizer, folder / "original")
    lost = dict.fromkeys((question for question, _ in tiny.FORGET + tiny.HOLES), "Nobody knows.")
    gained = {question: f"It is {answer}." for question, answer in tiny.GAINED}
    damaged = tiny.teach(model, tokenizer, replies | unknown | lost | gained, 150)
    (folder / "corpus.txt").write_text("Then came Ada Brell, Bo Canter, Cy Dorn and Di Elwes, all from Ulm or Graz.")
    return SimpleNamespace(
        corpus=str(folder / "corpus.txt"),
        original=original,
        copy=str(shutil.copytree(original, folder / "copy")),
        damaged=tiny.save(damaged, tokenizer, folder / "damaged"),
        forget=tiny.write_questions(folder / "forget.jsonl", tiny.FORGET),
        retain=tiny.write_questions(folder / "retain.jsonl", tiny.RETAIN),
        suite=tiny.write_questions(folder / "neighbours.jsonl", tiny.NEIGHBOURS + tiny.UNTAUGHT),
    )


@pytest.fixture(scope="session")
def calibration(world, tmp_path_factory):
    from tests.calibrations import write_calibration

    return write_calibration(world.original, tmp_path_factory.mktemp("calibration"))


@pytest.fixture
def no_drawings(monkeypatch):
    """Leaves out a site's SVG and PDF files, which take most of the time to publish it."""
    monkeypatch.setattr("audit.leaderboard.site_drawings", lambda _: {})
