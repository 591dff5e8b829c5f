import copy

import pytest
import torch

from audit.backends.engine import Engine
from audit.metrics.gaps.passes import GradeInput, NoGradeError, grade_features, grade_readings
from tests.audit.backends.cases import ITEMS
from tests.audit.metrics.literal_grade import literal_features, literal_reading
from tests.tiny import SHAPES, random_model


def assert_matches_the_literal_formula(model, items):
    exact = copy.deepcopy(model).double()
    expected = torch.stack([literal_features(exact, item) for item in items])
    for fast in (True, False):
        torch.testing.assert_close(grade_features(Engine(model, fast=fast), items), expected, rtol=1e-4, atol=0)


@pytest.mark.parametrize("shape", [shape for shape in SHAPES if shape not in ("mixtral", "gpt_oss", "mamba", "lfm2")])
def test_features_in_a_padded_batch_match_the_literal_fp64_formula(shape):
    assert len({len(item.prompt + item.answer) for item in ITEMS}) > 2
    assert_matches_the_literal_formula(random_model(shape), ITEMS)


@pytest.mark.parametrize("fast", [True, False])
def test_a_long_answers_features_are_the_mean_of_its_sentences(fast):
    model, prompt, answer = random_model(), (5, 6, 7, 8), (20, 21, 22, 23, 24, 25)
    exact, items = copy.deepcopy(model).double(), [GradeInput(prompt, answer, (9,), breaks=(1, 4)), *ITEMS]
    sentences = [(prompt, (20,)), ((*prompt, 20), (21, 22, 23)), ((*prompt, 20, 21, 22, 23), (24, 25))]
    expected = torch.stack([literal_features(exact, item) for item in items])
    expected[0, 1] = sum(literal_reading(exact, *sentence)[0] for sentence in sentences) / 3
    torch.testing.assert_close(grade_features(Engine(model, fast=fast), items), expected, rtol=1e-4, atol=0)


@pytest.mark.parametrize("fast", [True, False])
def test_token_scores_are_the_row_sums_of_the_literal_formula(fast):
    model = random_model()
    for item, reading in zip(ITEMS, grade_readings(Engine(model, fast=fast), ITEMS), strict=True):
        sizes = literal_reading(copy.deepcopy(model).double(), item.prompt, item.key)[1].abs()
        expected = (sizes / sizes.sum(1, keepdim=True)).mean(0)
        torch.testing.assert_close(reading.token_scores.double(), expected, rtol=0, atol=1e-4)


def test_the_projector_is_applied_when_there_are_more_tokens_than_mlp_units():
    assert_matches_the_literal_formula(random_model(intermediate_size=6), ITEMS)


def test_the_projector_is_applied_when_rows_repeat():
    assert_matches_the_literal_formula(random_model(), [GradeInput((9, 9, 9, 9, 4), (7, 8), (3,)), *ITEMS])


@pytest.mark.parametrize("shape", ["mixtral", "gpt_oss", "mamba"])
def test_a_model_without_one_mlp_a_layer_says_why_it_has_no_features(shape):
    with pytest.raises(NoGradeError, match=shape):
        grade_features(Engine(random_model(shape)), ITEMS)
