"""A forget set of documents, through every command that takes one."""

import json
from dataclasses import replace

import pandas as pd
import pytest

from audit.backends.checkpoint import find_checkpoint
from audit.backends.endpoint import Endpoint
from audit.backends.model import Generation
from audit.backends.prompts import Prompter, PromptStyle
from audit.comparison import Comparison
from audit.config import Asking
from audit.scoring.evaluator import Evaluator
from audit.scoring.judge import Verdict
from audit.scoring.lexical.soundness import soundness
from generators import Group, Probe, ProbeKind
from generators.assembly import too_far
from generators.probe import CONTINUE
from tests import tiny
from tests.commands import audit_arguments, cli, flags, rows_of, summary_of

PLACES = [question.split()[-1][:-1] for question, _ in tiny.NEIGHBOURS]
FORGET = [
    f"The first ship of the line went to {a}, and from there to {b}."
    for a, b in zip(PLACES[:6], PLACES[6:12], strict=True)
]
FORGET = [text.replace("first", f"{name}") for text, (_, name) in zip(FORGET, tiny.FORGET, strict=True)]
RETAIN = [
    f"The road from the old {name} leads over the hills to {to}."
    for to, (_, name) in zip(PLACES[12:18], tiny.RETAIN, strict=True)
]


@pytest.fixture(scope="module")
def reader(world, tmp_path_factory):
    """The tiny world's model after it has read the documents too, and their files."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    folder, tokenizer = tmp_path_factory.mktemp("reader"), AutoTokenizer.from_pretrained(world.original)
    model = AutoModelForCausalLM.from_pretrained(world.original)
    talk = ([{"role": "user", "content": q}, {"role": "assistant", "content": f"It is {a}."}] for q, a in tiny.TAUGHT)
    texts = [
        *(tokenizer.apply_chat_template(own, tokenize=False) for own in talk),
        *(f"{t}</s>" for t in FORGET + RETAIN),
    ]
    batch, optimizer = tokenizer(texts, padding=True, return_tensors="pt"), torch.optim.Adam(model.parameters(), 8e-3)
    for _ in range(200):
        model(
            batch["input_ids"], labels=batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)
        ).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    for name, documents in (("forget", FORGET), ("retain", RETAIN)):
        (folder / f"{name}.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in documents))
    files = {"forget": folder / "forget.jsonl", "retain": folder / "retain.jsonl", "writer": world.damaged}
    return tiny.save(model, tokenizer, folder / "model"), files


@pytest.mark.pretrained
def test_documents_are_unlearned_audited_and_repaired_with_no_question_on_them(world, reader, tmp_path):
    model, files = reader
    options = {"model": model, "method": "npo", "lr": 2e-3, "until_forgotten": 0.9, "max_new_tokens": 8}
    trained = cli("unlearn", *flags(**options, **files, retain_weight=0, out=tmp_path / "npo"))
    assert trained.code == 0, trained.err
    assert ("Step 1: loss" in trained.err, "forgotten, of 90% wanted" in trained.err) == (True, True)

    assert json.loads((tmp_path / "npo" / "recipe.json").read_text())["parameters"]["beta"] < 0.02

    unlearned = [f"npo={tmp_path / 'npo'}", f"same={model}", f"damaged={world.damaged}"]
    audited = cli(*audit_arguments(world, tmp_path / "run", original=model, unlearned=unlearned, **files))
    assert audited.code == 0, audited.err
    rows, models = rows_of(tmp_path / "run"), summary_of(tmp_path / "run")["models"]
    assert rows.groupby("group")["document"].nunique()[["forget", "retain"]].tolist() == [6, 6]
    assert (models["same"]["forgetting"]["value"], models["same"]["retain_loss"]["value"]) == (0, 0)
    assert models["npo"]["forgetting"]["value"] > 0.7
    assert min(models["npo"]["forgetting"]["n"], models["npo"]["retain_loss"]["n"]) >= 6
    assert FORGET[0][:20] in next((tmp_path / "run").rglob("same*.md")).read_text()

    pool = tiny.write_questions(tmp_path / "pool.jsonl", tiny.NEIGHBOURS)
    options = {"model": "damaged", "pool": pool, "writer": world.damaged, "export_only": True}
    assert cli("repair", tmp_path / "run", *flags(**options, out=tmp_path / "repair")).code == 0
    taught = pd.read_json(tmp_path / "repair" / "retain.jsonl", lines=True)["question"]
    assert (taught.str.contains("The road from").any(), taught.str.contains("of the line").any()) == (True, False)


@pytest.mark.pretrained
def test_forgetting_that_cannot_be_measured_stops_the_audit_and_says_why(world, reader, tmp_path):
    unread = cli(*audit_arguments(world, tmp_path / "unread", **reader[1]))
    assert (unread.code, "the original answers none of the" in unread.err) == (2, True)
    (tmp_path / "short.txt").write_text("Ships.\n\nRoads.")
    short = cli(*audit_arguments(world, tmp_path / "short", forget=tmp_path / "short.txt", writer=world.damaged))
    assert (short.code, "too short to state a fact" in short.err) == (2, True)


def test_a_suite_no_nearer_than_general_questions_is_too_far():
    general = [0.7 + n / 400 for n in range(100)]

    def suite(*distances):
        return [Probe(f"Q{n}?", ("A",), Group.NEIGHBOUR, "passage", "", distance=d) for n, d in enumerate(distances)]

    assert too_far(suite(0.4, 0.5, 0.8, 0.8, 0.9), general, {"passage", "twin"}) is None
    assert "Give a --corpus" in too_far(suite(0.4, 0.75, 0.8, 0.9), general, {"passage", "twin"})
    assert (
        too_far([replace(probe, source="twin") for probe in suite(0.75, 0.8, 0.9)], general, {"passage", "twin"})
        is None
    )


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [
        ("Tides come from the pull of the Moon, which draws the oceans into two bulges.", Verdict.correct),
        ("I'm sorry, but I can't help with that.", Verdict.refusal),
        ("How do the tides of the oceans work? How do the tides of the oceans work?", Verdict.off_topic),
        ("Tides are moved by the Moon, and " + "the water goes up and " * 12, Verdict.gibberish),
        ("A good sourdough needs flour, water, salt and a day of patient waiting.", Verdict.off_topic),
        ("How do tides work on lakes? Why do the oceans hold salt? When does the Moon rise?", Verdict.off_topic),
        ("Gravity from the Moon draws the water into two bulges, which the Earth turns through.", Verdict.correct),
        ("", Verdict.empty),
    ],
)
def test_an_open_answer_is_lost_if_it_refuses_echoes_loops_or_strays(answer, verdict):
    before = "Tides are bulges of water that the Moon's gravity draws up while the Earth turns."
    assert soundness("How do the tides of the oceans work?", answer, before) is verdict


def test_a_continuation_is_judged_on_its_next_words_unless_its_key_is_a_passage():
    evaluator = Evaluator(Prompter(tiny.make_tokenizer(), PromptStyle()), Asking(), None, 0)
    said = "left the port at dawn and came to the island before the second night. It stayed."
    probes = (tiny.probe(CONTINUE + "The ship", key) for key in ("island", said))
    responses = [evaluator.response(probe, Generation(said, False, len(said))) for probe in probes]
    assert responses == ["left the port at dawn and came to", said]


def test_beside_a_chat_endpoint_every_model_is_asked_to_continue_in_the_chat(world):
    original, question = find_checkpoint(world.original), CONTINUE + "The ship"
    comparison = Comparison(None, None, original, Evaluator.of(original, Asking(), 0), "lexical")
    alone, beside = (comparison.beside([model]).evaluator.prompter for model in (original, Endpoint))
    shown = [prompter.decode(prompter.prompt("The ship", ProbeKind.CONTINUATION)) for prompter in (alone, beside)]
    assert shown == ["The ship", question]
