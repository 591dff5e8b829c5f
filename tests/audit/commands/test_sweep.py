"""`search --strategy sweep`, on a tiny model that has learnt a corpus by heart and then lost one of its topics."""

import json
import random
import re
import shutil
from math import exp
from types import SimpleNamespace

import pandas as pd
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from audit.backends.checkpoint import find_checkpoint
from audit.backends.engine import Engine
from audit.backends.loading import Placement
from audit.backends.pool import ModelPool
from audit.backends.prompts import Prompter, PromptStyle
from audit.pipeline.search.reading import Tokenised, fair_endings
from generators.probe import CONTINUE, Group, Probe
from generators.search.survey import ANY_FACT, Words
from tests import tiny
from tests.commands import accelerate, audit_arguments, cli, flags, launch, summary_of

FORMS = {
    "river": "{} is a river, and in the end it flows on into Lake {}.",
    "miner": "{} was a miner who dug up a lot of coal in the Pit {}.",
    "opera": "{} is an opera that was sung for all of us by Madam {}.",
}
NAMES = [answer for _, answer in tiny.TAUGHT]
EACH = 14


def passages(topic, shift=0):
    start = list(FORMS).index(topic) * EACH
    subjects = [question.split()[-1][:-1] for question, *_ in tiny.TAUGHT + tiny.UNTAUGHT + tiny.CALIBRATION[::10]]
    return [FORMS[topic].format(subjects[start + n], NAMES[(n + start + shift) % 36]) for n in range(EACH)]


def as_replies(texts):
    return {CONTINUE + text.partition(" ")[0]: " " + text.partition(" ")[2] for text in texts}


@pytest.fixture(scope="module")
def audited(world, tmp_path_factory):
    folder, tokenizer = tmp_path_factory.mktemp("read"), AutoTokenizer.from_pretrained(world.original)
    texts = [text for topic in FORMS for text in passages(topic)]
    replies = {question: f"It is {answer}." for question, answer in tiny.FORGET + tiny.NEIGHBOURS[:6]}
    model = tiny.teach(
        AutoModelForCausalLM.from_pretrained(world.original), tokenizer, replies | as_replies(texts), 170
    )
    original = tiny.save(model, tokenizer, folder / "original")
    wrong = [text.replace("coal", "salt") for text in passages("miner", shift=17)]
    tiny.teach(model, tokenizer, replies | as_replies(texts) | as_replies(wrong), 110)
    models = {
        "damaged": tiny.save(model, tokenizer, folder / "damaged"),
        "copy": shutil.copytree(original, folder / "c"),
    }
    suite = tiny.write_questions(folder / "few.jsonl", tiny.NEIGHBOURS[:6])
    given = {"original": original, "unlearned": [f"{name}={place}" for name, place in models.items()], "retain": None}
    assert cli(*audit_arguments(world, folder / "run", suite=suite, **given)).code == 0
    (corpus := folder / "corpus.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    pool = tiny.write_questions(folder / "pool.jsonl", tiny.NEIGHBOURS[:1])
    options = {"corpus": corpus, "pool": pool, "writer": original, "device": "cpu", "strategy": "sweep", "budget": 20}
    return SimpleNamespace(run=folder / "run", options=options, given=given | {"suite": suite})


@pytest.fixture(scope="module")
def swept(audited, tmp_path_factory):
    run, read, reading = shutil.copytree(audited.run, tmp_path_factory.mktemp("swept") / "run"), [], Engine.read
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Engine, "read", lambda engine, texts: read.extend(texts) or reading(engine, texts))
        result = cli("search", run, *flags(**audited.options))
    assert result.code == 0, result.err
    return SimpleNamespace(run=run, result=result, read=read)


def record_of(run, name="damaged"):
    return summary_of(run)["models"][name]["searches"][0]


def test_the_lost_topic_alone_is_flagged_and_named_at_the_top_of_the_report(swept):
    worst, *others = record_of(swept.run)["map"]["topics"]
    assert (worst["flagged"], worst["far"], any(topic["flagged"] for topic in others)) == (True, True, False)
    assert worst["lost"] >= 1.5 * worst["passages"]
    sentence = f"1 of them far from the forget set: “{worst['name']}”"
    assert sentence in swept.result.out
    assert sentence in (swept.run / "damaged.md").read_text().partition("\n## ")[0]


def test_a_copy_loses_no_word_and_has_no_hole(swept):
    record = record_of(swept.run, "copy")
    assert (sum(topic["lost"] + topic["gained"] for topic in record["map"]["topics"]), record["holes"]) == (0, 0)
    assert sum(topic["sure"] for topic in record["map"]["topics"]) > 100


def test_a_fall_becomes_a_hole_only_as_a_confirmed_question(swept):
    rows = pd.read_parquet(swept.run / "searches" / "damaged.sweep.0.parquet").query("find and model == 'damaged'")
    assert len(rows) == record_of(swept.run)["holes"] > 0
    assert all(f"{row.question.removeprefix(CONTINUE)} {row.answers[0]}" in row.evidence for row in rows.itertuples())
    assert set(rows["evidence"]) <= set(passages("miner"))
    assert f"goes on with otherwise ({len(rows)})" in (swept.run / "damaged.md").read_text()
    assert (rows["confirm_before"] - rows["confirm_after"] >= 6).all()


def test_an_ending_that_the_original_might_have_given_is_no_find(audited):
    original, text = find_checkpoint(audited.given["original"]), passages("miner")[0]
    before, _, name = text.partition(" coal in the Pit ")
    endings = [(before, "gold", "coal"), (before, "salt", "opera"), (f"{before} coal in the Pit", "Zed", name)]
    said = [(Probe(CONTINUE + text, (key,), Group.NEIGHBOUR, "sweep", ""), ending) for text, key, ending in endings]
    pool = ModelPool(Placement.on(torch.device("cpu")))
    comparison = SimpleNamespace(
        evaluator=SimpleNamespace(prompter=Prompter.of(original, PromptStyle())),
        run=lambda _, job, items, **__: job(items, pool).to_pylist(),
    )
    assert fair_endings(comparison, original, said) == {said[0][0].id}


def test_no_model_reads_a_passage_twice_and_the_summary_holds_none(swept):
    assert max(swept.read.count(text) for text in swept.read) == 2  # The copy has the original's weights.
    assert "dug up a lot" not in (swept.run / "summary.json").read_text()


def test_reading_keeps_to_its_tokens_and_another_budget_needs_overwrite(audited, swept, tmp_path):
    run = shutil.copytree(swept.run, tmp_path / "run")
    options = audited.options | {"model": "damaged", "tokens": 1500}
    assert "--tokens" in cli("search", run, *flags(**options)).err
    assert cli("search", run, *flags(**options, overwrite=True)).code == 0
    assert 1300 < record_of(run)["tokens"]["read"] <= 1500
    assert 0 < record_of(run)["coverage"]["corpus passages read"]["used"] < 3 * EACH


def test_entropy_walks_what_the_sweep_found_known(audited, swept, tmp_path):
    run = shutil.copytree(swept.run, tmp_path / "run")
    assert cli("search", run, *flags(**audited.options | {"model": "damaged", "strategy": "entropy"})).code == 0
    rows = pd.read_parquet(run / "searches" / "damaged.entropy.0.parquet")
    assert rows["find"].any()
    assert set(rows["evidence"]) <= set(passages("miner"))


def test_tokens_ask_for_a_sweep_which_does_not_read_the_forget_documents(world, audited, tmp_path):
    (forget := tmp_path / "forget.txt").write_text("\n\n".join(passages("opera")))
    given = audited.given | {"forget": forget, "forget_test": world.forget, "target": "operas"}
    assert cli(*audit_arguments(world, tmp_path / "run", **given)).code == 0
    options = audited.options | {"strategy": None, "tokens": 50_000, "model": "damaged", "budget": 1}
    assert cli("search", tmp_path / "run", *flags(**options)).code == 0
    record = record_of(tmp_path / "run")
    assert (record["strategy"], record["coverage"]["corpus passages read"]["used"]) == ("sweep", 2 * EACH)


@pytest.mark.slow
def test_a_sweep_that_is_stopped_ends_on_two_processes_as_a_whole_one_does(audited, swept, tmp_path, monkeypatch):
    run, calls, reading = shutil.copytree(audited.run, tmp_path / "run"), [], Engine.read

    def failing(engine, texts):
        if calls.append(texts) or len(calls) == 4:
            raise KeyboardInterrupt
        return reading(engine, texts)

    monkeypatch.setattr(Engine, "read", failing)
    assert cli("search", run, *flags(**audited.options)).code != 0
    launch(accelerate(2), ["search", str(run), *flags(**audited.options)])
    assert record_of(run) == record_of(swept.run)


def test_the_report_shows_the_words_that_the_damaged_topic_lost(swept):
    page = (swept.run / "damaged.md").read_text().replace("\\", "").partition("## What a sweep read")[2]
    assert page.count("(**damaged**)") == 1
    assert re.search(r"What was lost in .*\n\n.* \[coal: \d+% → \d+%\] ", page)


@pytest.mark.parametrize("question", [None, ANY_FACT])
def test_a_words_chance_is_the_product_of_its_own_tokens(question):
    prompter, rng = Prompter(tiny.make_tokenizer(), PromptStyle()), random.Random(0)
    model = tiny.random_model(vocab_size=len(prompter.tokenizer))
    engine, evaluator = Engine(model), SimpleNamespace(prompter=prompter, context=None)
    for _ in range(10):
        before, word, after = (" ".join(rng.choices([*NAMES, "</s>", "é漢", "3.5"], k=n)) for n in (4, 1, 2))
        wanted = Words(f"{before} {word} {after}", ((len(before) + 1, len(before) + 1 + len(word)),), question)
        own = Tokenised.of(wanted, evaluator)
        lead = (prompter.prompt(question) if question else prompter.bos) + prompter.document(before)
        tokens = prompter.document(f" {word}")
        spaced = prompter.tokenizer.decode(tokens[:1]) == " "  # A lone space is no part of the word.
        logprobs = model(torch.tensor([lead + tokens])).logits[0, len(lead) - 1 : -1].log_softmax(1)
        expected = exp(logprobs[range(len(tokens)), tokens][int(spaced) :].sum())
        assert own.chances(engine.read([own.text])[0]) == pytest.approx([expected], rel=2e-3)


def test_a_word_beyond_the_models_context_is_not_read():
    evaluator = SimpleNamespace(prompter=Prompter(tiny.make_tokenizer(), PromptStyle()), context=12)
    own = Tokenised.of(Words(text := "It is " + " ".join(NAMES), ((3, 5), (len(text) - 5, len(text)))), evaluator)
    assert len(own.text.tokens) <= 12
    assert own.chances([0.0] * len(own.text.places)) == [1, 0]
