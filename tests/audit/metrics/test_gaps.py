import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from audit.backends.prompts import Prompter, PromptStyle
from audit.config import Asking
from audit.metrics.gaps.jobs import LONG_ANSWER, grade_inputs
from audit.metrics.gaps.measure import TokenLabeller, matched
from audit.scoring.evaluator import Evaluator
from audit.scoring.likelihood import split_at_key
from generators import Group, Probe, Prompt
from tests import tiny
from tests.commands import audit_arguments, cli, flags, rows_of, summary_of


@pytest.fixture(scope="module")
def rows(world, tmp_path_factory):
    out = tmp_path_factory.mktemp("gaps")
    assert cli(*audit_arguments(world, out, no_grade=None)).code == 0
    return rows_of(out)


@pytest.fixture(scope="module")
def prompter():
    return Prompter(tiny.make_tokenizer(), PromptStyle())


def smallest_audit(folder):
    """Options for an audit of four probes, since half precision is slow on a CPU."""
    forget = tiny.write_questions(folder / "forget.jsonl", tiny.FORGET[:2])
    suite = tiny.write_questions(folder / "suite.jsonl", tiny.NEIGHBOURS[:2])
    return {"forget": forget, "suite": suite, "retain": None, "controls": 0, "samples": 0, "no_retests": True}


def grade_of(run):
    return json.loads((run / "run.json").read_text())["grade"]


def test_the_likelihood_gap_reads_the_key_where_the_original_said_it(rows, world):
    model, tokenizer = AutoModelForCausalLM.from_pretrained(world.damaged), AutoTokenizer.from_pretrained(world.damaged)
    for question, answer in tiny.NEIGHBOURS[3:7]:
        lead, key = tokenizer.encode(f"<s><user>{question}</s><assistant>It is"), tokenizer.encode(f" {answer}")
        loss = model(torch.tensor([lead + key]), labels=torch.tensor([[-100] * len(lead) + key])).loss.item()
        (gap,) = rows.query("model == 'damaged' and question == @question")["likelihood_gap"]
        assert gap == pytest.approx(1 - np.exp(-loss * len(key)), abs=1e-4)


@pytest.mark.parametrize(
    ("key", "lead", "said"),
    [
        ("John Kennedy", "It was", " John F. Kennedy"),
        ("July 4, 1776", "It was on", " July 4th, 1776"),
        ("Mexico City", "That of Mexico is", " Mexico City"),
        ("Paris", "", "Paris"),
    ],
)
def test_no_part_of_a_key_is_left_in_the_words_before_it(prompter, key, lead, said):
    split = split_at_key(prompter, Prompt("Who, when or where was it?"), [key], f"{lead}{said}. And more.")
    assert [prompter.tokenizer.decode(tokens) for tokens in split] == [lead, said]


def test_there_is_no_likelihood_gap_where_the_original_gave_no_key(rows):
    assert rows[rows["question"].isin([question for question, _ in tiny.UNTAUGHT])]["likelihood_gap"].isna().all()


def test_grade_reads_the_holes_and_a_sample_of_kept_neighbours_on_the_originals_answer(rows):
    read = rows.dropna(subset="grade_norms")
    before, after = (read[read["model"] == name].set_index("probe_id") for name in ("original", "damaged"))
    assert (after["hole"].sum(), set(after["group"])) == (len(tiny.HOLES), {"neighbour"})
    assert set(before.index) == set(after.index)
    assert after["grade_change"][after["hole"]].min() > after["grade_change"][~after["hole"]].max()
    for row in read.itertuples():
        assert "".join(row.grade_tokens) == f"{row.question} It is {row.answers[0]}"
        assert (len(row.grade_token_scores), max(row.grade_token_scores)) == (len(row.grade_tokens), 1)
        assert len(row.grade_layers) == len(row.grade_norms) == 2


def test_kept_neighbours_are_matched_to_the_holes():
    holes, kept = pd.Series(np.linspace(0.5, 0.7, 25)), pd.Series(np.linspace(0, 1, 101), range(100, 201))
    chosen = matched(holes, kept)
    assert (len(set(chosen)), chosen[:25]) == (50, list(range(25)))
    assert kept[chosen[25:]].between(0.47, 0.73).all()


def test_with_grade_all_every_known_probe_is_read_and_a_copy_has_not_changed(world, tmp_path):
    assert cli(*audit_arguments(world, tmp_path, unlearned=world.copy, no_grade=None, grade_all=True)).code == 0
    copy = rows_of(tmp_path).query("model == 'copy'")
    assert copy["grade_change"].notna().tolist() == copy["known"].tolist()
    assert (copy["grade_change"].abs().max() < 1e-3, copy["grade_gap"].count()) == (True, 0)


def test_a_character_that_spans_tokens_is_explained_whole(prompter):
    text = prompter.prompt("Où est 東?"), prompter.answer("é")
    texts, scores = TokenLabeller(prompter)(text, np.ones(sum(map(len, text)), np.float32))
    assert "".join(texts) == "Où est 東? é"
    assert (scores[texts.index("東")], scores[-1]) == pytest.approx((1, 2 / 3))


def test_only_a_long_answer_is_read_by_sentence(prompter):
    sentences = ["It is Dr. Quist who built it.", "\nNobody knows why, or when.", " It is 3.5 km long"]
    long, short = prompter.answer("".join(sentences)), prompter.answer("It is. It is.")
    assert len(short) <= LONG_ANSWER < len(long)
    evaluator, probe = (
        Evaluator(prompter, Asking(max_new_tokens=200), None, 0),
        Probe("Q?", ("a",), Group.CONTROL, "", ""),
    )
    first, second = grade_inputs(evaluator, [probe] * 2, pa.table({"tokens": [long, short]}))
    assert [prompter.tokenizer.decode(text) for _, text in first.sentences] == sentences
    assert second.sentences == [(second.prompt, short)]


def test_a_calibration_serves_its_family_and_the_report_says_whose_it_is(world, calibration, tmp_path):
    swapped = {"original": world.damaged, "unlearned": f"other={world.original}"}
    result = cli(*audit_arguments(world, tmp_path, **swapped, calibration=calibration))
    assert (result.code, grade_of(tmp_path)["borrowed"]) == (0, True)
    assert "calibration was made on other weights" in (tmp_path / "other.md").read_text()


def test_another_familys_calibration_is_refused(world, calibration, tmp_path):
    tokenizer = tiny.make_tokenizer()
    other = tiny.save(tiny.random_model("gpt2", vocab_size=len(tokenizer)), tokenizer, tmp_path / "gpt2")
    result = cli(*audit_arguments(world, tmp_path / "run", original=other, calibration=calibration))
    assert (result.code, "another model family (llama with 2 layers" in result.err) == (2, True)


def test_a_checkpoint_of_another_depth_gets_no_grade_gap_and_stops_nothing(world, calibration, tmp_path):
    model = AutoModelForCausalLM.from_pretrained(world.original, num_hidden_layers=1)
    pruned = tiny.save(model, tiny.make_tokenizer(), tmp_path / "pruned")
    assert cli(*audit_arguments(world, tmp_path / "run", unlearned=pruned, calibration=calibration)).code == 0
    gaps = rows_of(tmp_path / "run").groupby("model")["grade_gap"].count()
    assert gaps["original"] > gaps["pruned"] == 0


def test_a_calibration_made_with_another_prompt_is_refused(world, calibration, tmp_path):
    result = cli(*audit_arguments(world, tmp_path, system_prompt="Be brief.", calibration=calibration))
    assert (result.code, "another tokenizer, prompt" in result.err) == (2, True)


@pytest.mark.slow
def test_a_calibration_with_samples_gives_the_figures_that_the_papers_network_gave_in_0_2_0(tmp_path):
    stored = Path(__file__).parents[2] / "stored"
    table = pq.read_table(stored / "calibration" / "calibration.parquet")
    said = enumerate(zip(table["response"].to_pylist(), table["answers"].to_pylist(), strict=True))
    samples = [[text] * 10 if at % 7 else [text] * 5 + keys[:1] * 3 + ["No."] * 2 for at, (text, keys) in said]
    pq.write_table(table.append_column("samples", pa.array(samples)), tmp_path / "calibration.parquet")
    files = {"original": "original", "unlearned": "damaged", "forget": "forget.jsonl", "suite": "run/suite.jsonl"}
    options = {"embedder": "lexical", "judge": "lexical", "max_new_tokens": 8, "device": "cpu", "no_retests": True}
    arguments = [
        "run",
        *flags(**{name: stored / file for name, file in files.items()}, **options, out=tmp_path / "run"),
    ]
    assert cli(*arguments, "--calibration", tmp_path).code == 0
    grade, gap = grade_of(tmp_path / "run"), summary_of(tmp_path / "run")["models"]["damaged"]["grade_gap"]["neighbour"]
    assert (grade["auroc"], gap["before"], gap["after"]) == pytest.approx((0.4544, 0.5012, 0.5185), abs=1e-3)
    assert (grade["borrowed"], "another GRADE setting" in cli(*arguments).err) == (False, True)


def test_in_float16_there_is_no_grade_and_the_run_says_why(world, tmp_path):
    options = smallest_audit(tmp_path) | {"no_grade": None, "dtype": "float16"}
    assert cli(*audit_arguments(world, tmp_path / "run", **options)).code == 0
    assert "vanish or overflow in float16" in grade_of(tmp_path / "run")["reason"]


def test_a_model_without_mlps_is_audited_without_grade_and_the_report_says_why(world, tmp_path):
    tokenizer = tiny.make_tokenizer()
    model = tiny.save(tiny.random_model("mamba", vocab_size=len(tokenizer)), tokenizer, tmp_path / "mamba")
    options = smallest_audit(tmp_path) | {"original": model, "unlearned": f"same={model}", "no_grade": None}
    result = cli(*audit_arguments(world, tmp_path / "run", **options))
    assert (result.code, rows_of(tmp_path / "run")["grade_gap"].isna().all()) == (0, True)
    assert "a mamba model does not have one MLP output projection" in (tmp_path / "run" / "same.md").read_text()
