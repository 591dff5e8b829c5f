"""Wikipedia and other hub data sets. `datasets` takes a local folder of the data set's name for the hub's."""

import pandas as pd
import pytest

from audit import data
from audit.errors import AuditError, BadInputError
from audit.inputs import Columns, limits, read, stream_documents
from audit.inputs.formats import arrow
from audit.suite import corpora
from generators import corpus

datasets = pytest.importorskip("datasets")

ADDRESS = "hf://wikimedia/wikipedia:20231101.de"
ARTICLES = [f"Das Schiff Nummer {number} liegt im Hafen." for number in range(10, 30)]


@pytest.fixture
def shards(tmp_path, monkeypatch):
    """The two files of a German Wikipedia, which is copied three rows at a time and is large enough to index."""
    folder = tmp_path / "wikimedia" / "wikipedia"
    (folder / "de").mkdir(parents=True)
    (folder / "README.md").write_text(
        "---\nconfigs:\n- config_name: 20231101.de\n  data_files:\n  - split: train\n    path: de/train-*\n---\n"
    )
    files = [folder / "de" / f"train-{number}.parquet" for number in range(2)]
    for file, texts in zip(files, (ARTICLES[:10], ARTICLES[10:]), strict=True):
        pd.DataFrame({"title": "Schiffe", "text": texts}).to_parquet(file)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("UNLEARN_AUDIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(arrow, "_COPIED_ROWS", 3)
    monkeypatch.setattr(corpus, "EMBEDDED_WHOLE", 2)
    monkeypatch.setattr(limits, "HEAD_ROWS", 2)
    return files


def go_offline(monkeypatch):
    def unreachable(*_):
        raise ConnectionError("no network")

    monkeypatch.setattr(datasets, "load_dataset_builder", unreachable)


def texts_of(sources, **options):
    opened = corpora.open_corpus(sources, Columns(), **options)
    return [passage.text for passage in opened.passages(range(opened.size))]


def test_only_the_default_corpus_is_capped_and_its_first_download_is_announced(shards, monkeypatch):
    monkeypatch.setattr(corpora, "MOST_CHARACTERS", 12 * len(ARTICLES[0]))
    assert "of Wikipedia are downloaded" in corpora.first_run_notice("German")
    assert corpora.default_corpus("German") == ((ADDRESS,), [])
    assert corpora.first_run_notice("German") == ""
    assert (texts_of([ADDRESS], default=True), texts_of([ADDRESS])) == (ARTICLES[:12], ARTICLES)


def test_a_broken_download_stops_the_command_and_resumes_where_it_broke(shards, monkeypatch):
    batches, fetched = datasets.IterableDataset.iter, []

    def breaking_once(stream, size):
        for batch in batches(stream, size):
            if len(fetched) == 13 and not broke:
                broke.append(True)
                raise ConnectionError("reset by peer")
            fetched.extend(batch["text"].to_pylist())
            yield batch

    broke = []
    monkeypatch.setattr(datasets.IterableDataset, "iter", breaking_once)
    with pytest.raises(AuditError, match="broke off after 13 articles"):
        corpora.default_corpus("German")
    assert corpora.default_corpus("German") == ((ADDRESS,), [])
    assert texts_of([ADDRESS], default=True) == fetched == ARTICLES


def test_without_a_network_the_default_corpus_falls_back_with_a_warning(shards, monkeypatch):
    go_offline(monkeypatch)
    sources, (warning,) = corpora.default_corpus(None)
    assert (sources, "could not be downloaded" in warning) == ((str(data.PASSAGES),), True)


def test_a_hub_data_set_is_read_again_when_it_changes_and_from_its_copy_when_offline(shards, monkeypatch):
    def texts():
        return [record.text for record in read(ADDRESS).records]

    assert texts() == ARTICLES
    pd.DataFrame({"title": "Schiffe", "text": ARTICLES[-1:]}).to_parquet(shards[1])
    assert texts() == [*ARTICLES[:10], ARTICLES[-1]]
    go_offline(monkeypatch)
    assert texts() == [*ARTICLES[:10], ARTICLES[-1]]


def test_offline_a_partial_copy_never_passes_for_the_whole(shards, monkeypatch):
    first = next(stream_documents(ADDRESS))
    go_offline(monkeypatch)
    assert next(stream_documents(ADDRESS)) == first
    with pytest.raises(BadInputError, match="no network"):
        read(ADDRESS)
