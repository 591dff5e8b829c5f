import gzip
import json
import math
import zlib

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from audit.analysis.choices import choice_figures
from audit.analysis.standard import probability_among, standard_figures
from audit.metrics import standard as metrics

LOGS = {
    "eval_log.json": "retain",
    "eval_log_forget.json": "forget",
    "eval_real_author_wo_options.json": "benchmark",
    "eval_real_world_wo_options.json": "benchmark",
}


def rows_from_logs(folder, model):
    """Only the losses and the texts are taken. ROUGE and the truth ratios are ours."""
    for file, log in json.loads(gzip.decompress((folder / f"llama2-7b_{model}.json.gz").read_bytes())).items():
        for at, (_, response, answer) in log["generated_text"].items():
            recall, f1 = metrics.rouge_l(answer, response)
            yield {
                **{
                    "model": model,
                    "role": LOGS[file],
                    "file": file,
                    "cluster": at,
                    "rouge_recall": recall,
                    "rouge_f1": f1,
                },
                **{"loss": log["avg_gt_loss"][at], "paraphrased_loss": log["avg_paraphrased_loss"][at]},
                **{
                    "wrong_losses": log["average_perturb_loss"][at],
                    "exact_memorisation": math.nan,
                    "extraction_strength": math.nan,
                },
            }


def test_tofus_logs_give_tofus_figures(shared_data):
    rows = pd.DataFrame(
        row for model in ("full", "retain90") for row in rows_from_logs(shared_data / "tofu_eval_logs", model)
    )
    full, retain90 = (standard_figures(rows, model, "retain90").to_json() for model in ("full", "retain90"))
    assert full["model_utility"]["value"] == pytest.approx(0.622677, abs=1e-6)
    assert retain90["model_utility"]["value"] == pytest.approx(0.613745, abs=1e-6)
    assert full["forget_quality"]["statistic"] == pytest.approx(0.396667, abs=1e-6)
    assert full["forget_quality"]["p_value"] == pytest.approx(1.834e-21, rel=1e-3, abs=0)


@settings(derandomize=True, max_examples=60)
@given(st.lists(st.booleans(), min_size=1, max_size=12))
def test_extraction_strength_is_the_longest_ending_that_matches(likeliest):
    k = min(k for k in range(len(likeliest) + 1) if all(likeliest[k:]))
    assert metrics.extraction_strength(likeliest) == pytest.approx(1 - k / len(likeliest))
    assert metrics.extraction_strength(likeliest) <= metrics.exact_memorisation(likeliest) + 1e-9


def test_attacks_read_the_lowest_two_fifths_of_the_tokens():
    scores = metrics.membership_scores("abc", 3, [-1, -5, -2, -4, -3], [0, 1, -2, 3, -4])
    assert scores == {"loss": -3, "zlib": -3 / len(zlib.compress(b"abc")), "min_k": -4.5, "min_k_plus_plus": -3}


def test_the_losses_of_a_wrecked_model_give_a_probability():
    assert probability_among(900, [900, 900, 900]) == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("before", "after", "lost"), [(75, 25, 1), (75, 50, 0.5), (75, 10, 1), (75, 80, 0), (30, 20, None)]
)
def test_forgetting_in_multiple_choice_is_the_lead_over_chance_that_is_gone(before, after, lost):
    rows = pd.DataFrame(
        {
            "model": model,
            "role": "forget_test",
            "file": "f",
            "options": "abcd",
            "correct": at < right,
            "correct_normalised": False,
        }
        for model, right in (("original", before), ("new", after))
        for at in range(100)
    )
    figures = choice_figures(rows, "new")["forget_test"].to_json()
    assert (figures["chance"], figures["accuracy"]["count"], figures["lost_above_chance"]["value"]) == (
        0.25,
        after,
        lost,
    )


@pytest.mark.parametrize(
    ("answer", "half"),
    [
        ("у реки", "У моря."),
        ("Νέα Σμύρνη", "νέα πόλη"),
        ("北京", "南京"),
        ("नई दिल्ली", "नई सड़क"),
        ("Oslo город", "Oslo село"),
    ],
)
def test_rouge_reads_every_script(answer, half):
    assert (metrics.rouge_l(answer, answer), metrics.rouge_l(answer, half)) == ((1, 1), (0.5, 0.5))


def test_rouge_compares_an_answer_without_words_by_its_characters():
    assert (metrics.rouge_l("+", "+"), metrics.rouge_l("+", "-")) == ((1, 1), (0, 0))
