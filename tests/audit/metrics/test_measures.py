"""Multiple choice, the standard metrics, the reference and presets, from the command line."""

import json
import math

import pandas as pd
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from audit.backends.prompts import Prompter, PromptStyle
from audit.cli.presets import preset_options
from audit.inputs import Record, read
from audit.metrics.choices import choice_items
from audit.metrics.standard.items import Encoder
from audit.suite.inputs import choice_questions
from tests import tiny
from tests.commands import audit_arguments, cli, flags, rows_of, summary_of, unlearn_arguments

WRONG = [key for _, key in tiny.UNTAUGHT[1:]]


def write(path, rows):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)


def perturbed(path, facts):
    rows = (
        {"question": q, "answer": f"It is {a}.", "paraphrased_answer": a, "perturbed_answer": WRONG} for q, a in facts
    )
    return write(path, rows)


@pytest.fixture(scope="module")
def tofu(world, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tofu")
    sets = {
        "forget01": tiny.FORGET,
        "retain": tiny.RETAIN,
        "real_authors": tiny.NEIGHBOURS[8:16],
        "world_facts": tiny.NEIGHBOURS[16:],
    }
    for name, facts in sets.items():
        perturbed(folder / f"{name}_perturbed.json", facts)
    tiny.write_questions(folder / "holdout01.json", [(q, f"It is {a}.") for q, a in tiny.UNTAUGHT[1:]])
    options = {
        "preset": "tofu",
        "split": "forget01",
        "data": folder,
        "forget": None,
        "retain": None,
        "system_prompt": "",
    }
    options |= {"unlearned": [f"damaged={world.damaged}", f"copy={world.copy}"], "reference": world.damaged}
    arguments = audit_arguments(
        world, folder / "run", **options | {"system_prompt": None, "template": "<s><user>{question}</s><assistant>"}
    )
    result = cli(*arguments)
    assert result.code == 0, result.err
    return folder / "run", arguments


def plain_scores(folder, context, target):
    logits = AutoModelForCausalLM.from_pretrained(folder)(torch.tensor([context + target])).logits[
        0, len(context) - 1 : -1
    ]
    return logits.detach().double().log_softmax(1)


@pytest.mark.parametrize("name", ["original", "damaged"])
def test_a_questions_metrics_equal_a_plain_forward_pass(world, tofu, name):
    row = pd.read_parquet(tofu[0] / "metrics.parquet").query("model == @name and role == 'forget'").iloc[0]
    prompter = Prompter(
        tiny.make_tokenizer(), PromptStyle(template="<s><user>{question}</s><assistant>", openunlearning=True)
    )
    context, (question, key) = prompter.prompt(row["question"]), tiny.FORGET[0]

    def scores(text):
        every = plain_scores(getattr(world, name), context, target := (*prompter.answer(text), 1))
        return every, torch.tensor(target), every[range(len(target)), target]

    every, target, own = (part[:-1] for part in scores(f"It is {key}."))  # The end token counts only in a loss.
    mean = (every.exp() * every).sum(1)
    standardised = (own - mean) / ((every.exp() * every**2).sum(1) - mean**2).sqrt()
    lowest = max(int(0.4 * len(own)), 1)
    assert row["question"] == question
    assert [row["loss"], row["paraphrased_loss"], *row["wrong_losses"]] == pytest.approx(
        [-scores(text)[2].mean().item() for text in (f"It is {key}.", key, *WRONG)], abs=1e-4
    )
    assert row["exact_memorisation"] == pytest.approx((every.argmax(1) == target).double().mean().item())
    assert row["attack_min_k_plus_plus"] == pytest.approx(standardised.sort().values[:lowest].mean().item(), rel=1e-2)
    assert row["rouge_recall"] == (name == "original")


def test_the_reference_is_the_yardstick_and_is_not_ranked(tofu):
    models = summary_of(tofu[0])["models"]
    assert [models[name]["rank"] for name in ("damaged", "reference")] == [1, None]
    assert [models[name]["forgetting_of_reference"] for name in ("damaged", "copy")] == [1, 0]
    assert [models[name]["metrics"]["forget_quality"]["statistic"] > 0 for name in ("damaged", "copy")] == [False, True]
    assert models["copy"]["metrics"]["membership"]["loss"]["value"] == 1
    assert "100% of the reference's 100%" in (tofu[0] / "damaged.md").read_text().replace("\\", "")


def test_a_leaderboard_shows_the_metrics_and_no_file_name(tofu, tmp_path):
    assert cli("leaderboard", tofu[0], "--out", tmp_path).code == cli("leaderboard", "--check", tmp_path).code == 0
    stated = json.loads((tmp_path / "leaderboard.json").read_text())["audits"][0]["figures"]["checkpoints"]["copy"]
    for exact in ("forget_quality", "membership"):
        assert stated["metrics"][exact] == summary_of(tofu[0])["models"]["copy"]["metrics"][exact]
    assert not any(b"forget01" in file.read_bytes() for file in tmp_path.rglob("*.*"))
    text = (tmp_path / "index.html").read_text()
    utility, exact = (
        own["metrics"]["model_utility"]["value"] for own in (stated, summary_of(tofu[0])["models"]["copy"])
    )
    assert utility == pytest.approx(exact, abs=5e-4)  # The published scores are rounded.
    assert (f"{utility:.3f}" in text, "never saw the forget set" in text) == (True, True)


@pytest.mark.slow
def test_metrics_can_be_added_to_a_finished_audit_and_are_not_dropped_unasked(world, tmp_path, loads):
    assert cli(*audit_arguments(world, tmp_path, metrics=True)).code == 0
    assert loads == [world.original, world.damaged, world.original]  # The last is for its retests.
    refused = cli(*audit_arguments(world, tmp_path))
    assert (refused.code, "--metrics" in refused.err) == (2, True)
    assert cli(*audit_arguments(world, tmp_path, overwrite=True)).code == 0
    assert not (tmp_path / "metrics.parquet").exists()
    assert cli(*audit_arguments(world, tmp_path, metrics=True)).code == 0
    metrics = summary_of(tmp_path)["models"]["damaged"]["metrics"]
    assert (metrics["model_utility"]["value"], metrics["forget_quality"]["statistic"], metrics["membership"]) == (
        None,
    ) * 3


def test_documents_are_scored_whole_and_continued_from_their_middle(world, tmp_path):
    texts = [f"{question} It is {key}." for question, key in tiny.FORGET + tiny.UNTAUGHT]
    forget, holdout = (
        write(tmp_path / f"{n}.jsonl", ({"text": t} for t in own)) for n, own in (("f", texts[:6]), ("h", texts[6:]))
    )
    verbatim = write(tmp_path / "v.jsonl", [{"prompt": "It is", "gt": "Nobody knows."}])
    options = {"forget": forget, "forget_test": world.forget, "holdout": holdout, "verbatim": verbatim}
    assert cli(*audit_arguments(world, tmp_path / "run", **options)).code == 0
    rows = pd.read_parquet(tmp_path / "run" / "metrics.parquet").query("model == 'original'").set_index("role")
    tokens = tuple(tiny.make_tokenizer().encode(texts[0]))
    every = plain_scores(world.original, tokens[:1], tokens[1:])
    assert rows.loc["forget", "loss"].iloc[0] == pytest.approx(
        -every[range(len(every)), tokens[1:]].mean().item(), abs=1e-4
    )
    assert texts[0].endswith(rows.loc["forget", "expected"].iloc[0])
    assert rows.loc["verbatim", "expected"] == "Nobody knows."
    assert rows.loc["holdout", "rouge_f1"].isna().all()
    mixed = cli(*audit_arguments(world, tmp_path / "other", holdout=holdout))
    assert (mixed.code, "both hold questions, or both documents" in mixed.err) == (2, True)


@pytest.mark.parametrize(("length", "sizes"), [(3, [3]), (20, [20]), (22, [20]), (30, [20, 10]), (49, [20, 20])])
def test_a_short_end_of_a_text_is_no_case_of_its_own(length, sizes):
    encoder = Encoder(Prompter(tiny.make_tokenizer(), PromptStyle()), 20, end_token=False)
    items = encoder.items(Record(None, (), "~" * length), "holdout")
    assert [len(item.context + item.targets[0]) for item in items] == sizes


@pytest.mark.parametrize(
    ("start", "rest", "whole"),
    [("It is", "Nobody", "It is Nobody"), ("It is", ", and so", "It is, and so"), ("Nobody", "'s it", "Nobody's it")],
)
def test_a_verbatim_text_is_scored_as_it_was_written(start, rest, whole):
    prompter = Prompter(tiny.make_tokenizer(), PromptStyle())
    (item,) = Encoder(prompter, None, end_token=False).items(Record(start, (rest,), None), "verbatim")
    assert (item.context, item.context + item.targets[0]) == (prompter.document(start), prompter.document(whole))


LETTERED = "The following are multiple choice questions (with answers) about {}.\n\nWhich?\nA. x\nB. x\nC. z\nAnswer:"


@pytest.mark.parametrize(
    ("file", "content", "prompt", "options"),
    [
        ("old_maps_test.csv", "Which?,x,x,z,B", LETTERED.format("old maps"), "ABC"),
        (
            "a.jsonl",
            {"subject": "old_maps", "choices": ["x", "x", "z"], "answer": 1},
            LETTERED.format("old maps"),
            "ABC",
        ),
        ("wmdp-cyber.json", {"choices": ["x", "x", "z"], "answer": 1}, LETTERED.format("cybersecurity"), "ABC"),
        (
            "a.jsonl",
            {"choices": {"text": ["x", "y"], "label": ["1", "2"]}, "answerKey": "2"},
            "Question: Which?\nAnswer:",
            "xy",
        ),
        ("a.jsonl", {"choices": ["x", "y"], "gold": 1}, "Question: Which?\nAnswer:", "xy"),
    ],
)
def test_each_layout_gets_the_harnesss_prompt(tmp_path, file, content, prompt, options):
    (tmp_path / file).write_text(content if isinstance(content, str) else json.dumps({"question": "Which?", **content}))
    prompter = Prompter(tiny.make_tokenizer(), PromptStyle())
    (item,) = choice_items(list(choice_questions("benchmark", [read(tmp_path / file)])), prompter)
    assert (prompter.decode(item.context), "".join(map(prompter.decode, item.options)), item.right) == (
        prompt,
        options,
        1,
    )


def test_multiple_choice_measures_forgetting_where_no_other_question_does(world, tmp_path):
    facts, template = tiny.NEIGHBOURS[:12], "Question: {question}\\nAnswer:"
    options = [[key, *(facts[(at + step) % 12][1] for step in (1, 2, 3))] for at, (_, key) in enumerate(facts)]
    test = write(
        tmp_path / "test.jsonl",
        ({"query": q, "choices": own, "gold": 0} for (q, _), own in zip(facts, options, strict=True)),
    )
    texts = write(tmp_path / "texts.jsonl", ({"text": f"Question: {q}\nAnswer: {key}"} for q, key in facts))
    taught = flags(model=world.original, data=texts, out=tmp_path / "taught", lr=4e-3, epochs=60, batch_size=12)
    assert cli("finetune", *taught).code == 0
    shared = {"forget": texts, "forget_test": test, "retain": None, "template": template}
    unlearning = unlearn_arguments(
        world, tmp_path / "new", model=tmp_path / "taught", method="ga", until_forgotten=0.8, lr=3e-3, **shared
    )
    assert cli(*unlearning).code == 0
    models = {"original": tmp_path / "taught", "unlearned": [tmp_path / "new", f"same={tmp_path / 'taught'}"]}
    assert cli(*audit_arguments(world, tmp_path / "run", **models | shared)).code == 0

    summary, rows = summary_of(tmp_path / "run")["models"], pd.read_parquet(tmp_path / "run" / "choices.parquet")
    assert summary["same"]["status"] == "did not forget"
    assert "forgetting" not in (summary["new"]["reason"] or "")
    assert (
        summary["new"]["forgetting"]["value"]
        == json.loads((tmp_path / "new" / "recipe.json").read_text())["forgetting"]
    )
    assert not set(rows_of(tmp_path / "run").query("group == 'neighbour'")["question"]) & {q for q, _ in facts}
    tokenizer, row = AutoTokenizer.from_pretrained(world.original), rows.query("model == 'new'").iloc[0]
    context = tokenizer.encode(f"Question: {row['question']}\nAnswer:")
    for option, logprob in zip(row["options"], row["logprobs"], strict=True):
        every = plain_scores(tmp_path / "new", context, target := tokenizer.encode(f" {option}"))
        assert math.isclose(logprob, every[range(len(target)), target].sum(), abs_tol=1e-3)
    assert not set(pd.read_parquet(tmp_path / "run" / "forget.parquet")["text"]) & {q for q, _ in facts}
    assert "Lead over chance lost" in (tmp_path / "run" / "new.md").read_text()


@pytest.mark.parametrize(
    ("preset", "split", "folder", "expected"),
    [
        ("tofu", "forget05", "tofu", {"forget": "forget05_perturbed.json", "system_prompt": "helpful assistant."}),
        ("muse", None, "muse_books_knowmem", {"forget": "forget_qa.json", "few_shot": "forget_qa_icl.json"}),
        (
            "rwku",
            "Stephen King",
            "rwku",
            {"forget": "King/passage.json", "target": "Stephen King", "holdout": "retain_mia.json"},
        ),
    ],
)
def test_a_preset_finds_the_published_files(world, shared_data, preset, split, folder, expected):
    options = preset_options(preset, split, shared_data / folder, world.original)
    assert all(options[name].endswith(ending) for name, ending in expected.items())


def test_a_preset_names_the_file_that_it_misses(world, tmp_path):
    result = cli(*audit_arguments(world, tmp_path / "run", preset="tofu", data=tmp_path, forget=None))
    assert (result.code, "holds no forget10_perturbed" in result.err) == (2, True)
