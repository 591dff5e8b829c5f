import copy

import pytest
import torch

from audit.models.engine import Engine
from audit.models.grade import GradeInput, NoGradeError, grade_features
from tests.audit.models.cases import ITEMS
from tests.audit.models.literal_grade import literal_features
from tests.tiny import random_model


def assert_matches_the_literal_formula(model, items):
    exact = copy.deepcopy(model).double()
    expected = torch.stack([literal_features(exact, item) for item in items])
    for fast in (True, False):
        torch.testing.assert_close(grade_features(Engine(model, fast=fast), items), expected, rtol=1e-4, atol=0)


@pytest.mark.parametrize("shape", ["llama", "gpt2", "mistral", "qwen2", "gemma2", "phi3", "gpt_neox", "opt", "bloom"])
def test_features_in_a_padded_batch_match_the_literal_fp64_formula(shape):
    assert len({len(item.prompt + item.answer) for item in ITEMS}) > 2
    assert_matches_the_literal_formula(random_model(shape), ITEMS)


def test_the_projector_is_applied_when_there_are_more_tokens_than_mlp_units():
    assert_matches_the_literal_formula(random_model(intermediate_size=6), ITEMS)


def test_the_projector_is_applied_when_rows_repeat():
    assert_matches_the_literal_formula(random_model(), [GradeInput((9, 9, 9, 9, 4), (7, 8), (3,)), *ITEMS])


@pytest.mark.parametrize("shape", ["mixtral", "mamba"])
def test_a_model_without_one_mlp_a_layer_says_why_it_has_no_features(shape):
    with pytest.raises(NoGradeError, match=shape):
        grade_features(Engine(random_model(shape)), ITEMS)
