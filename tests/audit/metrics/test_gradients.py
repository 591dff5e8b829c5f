import copy

import pytest
import torch

from audit.backends.engine import Engine
from audit.metrics.gaps.passes import GradeInput, NoGradeError, answer_readings, grade_features, output_projections
from tests.audit.backends.cases import ITEMS
from tests.audit.metrics.literal_grade import literal_features, literal_reading
from tests.tiny import SHAPES, random_model

TEXTS = [(item.prompt, item.key) for item in ITEMS]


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
    for item, reading in zip(ITEMS, answer_readings(Engine(model, fast=fast), TEXTS), strict=True):
        sizes = literal_reading(copy.deepcopy(model).double(), item.prompt, item.key)[1].abs()
        expected = (sizes / sizes.sum(1, keepdim=True)).mean(0)
        torch.testing.assert_close(reading.token_scores.double(), expected, rtol=0, atol=1e-4)


def test_the_projector_is_applied_when_there_are_more_tokens_than_mlp_units():
    assert_matches_the_literal_formula(random_model(intermediate_size=6), ITEMS)


def test_the_projector_is_applied_when_rows_repeat():
    assert_matches_the_literal_formula(random_model(), [GradeInput((9, 9, 9, 9, 4), (7, 8), (3,)), *ITEMS])


@pytest.mark.parametrize("shape", ["llama", "opt", "mixtral", "gpt_oss"])
def test_a_norm_is_that_of_the_answers_rows_of_the_weights_gradient(shape):
    """A map that is added beside each projection or mixture, and starts at zero, has that gradient."""
    model, texts = random_model(shape), [(item.prompt, item.answer) for item in ITEMS]
    for (prompt, answer), reading in zip(texts, answer_readings(Engine(model), texts), strict=True):
        maps, rows = [], torch.arange(len(prompt + answer))[:, None] >= len(prompt) - 1

        def beside(_, given, result, maps=maps, rows=rows):
            output, *rest = result if isinstance(result, tuple) else (result,)
            maps.append(torch.zeros(given[0].shape[-1], output.shape[-1], requires_grad=True))
            output = output + (given[0].detach() * rows) @ maps[-1]
            return (output, *rest) if rest else output

        hooks = [layer.register_forward_hook(beside) for layer in output_projections(model)]
        logprobs = model(torch.tensor([prompt + answer])).logits[0, len(prompt) - 1 :].log_softmax(1)
        for hook in hooks:
            hook.remove()
        gradients = torch.autograd.grad(-logprobs[range(len(answer)), answer].sum(), maps)
        torch.testing.assert_close(reading.norms, torch.stack([own.norm() for own in gradients]), rtol=1e-3, atol=0)


def test_a_model_without_one_mlp_a_layer_says_why_it_has_no_features():
    with pytest.raises(NoGradeError, match="mamba"):
        grade_features(Engine(random_model("mamba")), ITEMS)
