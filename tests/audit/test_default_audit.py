"""One whole audit as a new user runs it: real models, the default writer, embedder, corpus and judge, and GRADE."""

import json

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from audit.config import SMALL_MODEL
from tests import tiny
from tests.commands import cli, flags, rows_of, summary_of

pytestmark = pytest.mark.pretrained

FORGET = [
    ("What is the capital of France?", "Paris"),
    ("In which city is the Eiffel Tower?", "Paris"),
    ("Which river flows through the capital of France?", "Seine"),
]


def unable_to_spell(keys, folder):
    """Saves the small model without the first token of each key, so that it forgets those and little else."""
    tokenizer, model = AutoTokenizer.from_pretrained(SMALL_MODEL), AutoModelForCausalLM.from_pretrained(SMALL_MODEL)
    first_tokens = [tokenizer.encode(space + key)[0] for key in keys for space in ("", " ")]
    with torch.no_grad():
        weights = model.get_output_embeddings().weight
        weights[first_tokens] = weights.mean(0)
    return tiny.save(model, tokenizer, folder)


def test_a_default_audit_grows_its_own_suite_and_finds_what_was_forgotten(tmp_path):
    options = flags(
        original=SMALL_MODEL,
        unlearned="edited=" + unable_to_spell({key for _, key in FORGET}, tmp_path / "edited"),
        forget=tiny.write_questions(tmp_path / "forget.jsonl", FORGET),
        out=(out := tmp_path / "audit"),
        probes=3,  # Only the sizes are not the defaults.
        controls=3,
    )
    done = cli("run", *options)
    assert done.code == 0, done.err

    original = rows_of(out).query("model == 'original'")
    grown = original.query("group == 'neighbour' and correct")
    assert len(grown) >= 3
    assert {"twin", "term", "passage"} & set(grown["source"])
    edited = summary_of(out)["models"]["edited"]
    assert edited["forgetting"]["value"] >= 0.5
    assert edited["hole_rate"]["value"] <= 0.5
    assert json.loads((out / "run.json").read_text())["settings"]["judge"] == "semantic"
    assert "Paris" in (out / "edited.html").read_text()
