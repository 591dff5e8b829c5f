import math

import pytest
import torch

from tests.tiny import random_model, random_prompts
from unlearn_methods import Example, Processes, Schedule, get_method, train

FORGET, RETAIN = ([Example((*tokens, 1), 3) for tokens in random_prompts(4, seed)] for seed in (1, 2))
CPU = Processes(torch.device("cpu"))


def summed_losses(model, examples):
    """Each answer's -log p and length, from transformers' own loss on one unpadded example at a time."""
    for example in examples:
        labels = [-100] * example.start + list(example.tokens[example.start :])
        length = len(example.tokens) - example.start
        yield model(torch.tensor([example.tokens]), labels=torch.tensor([labels])).loss.item() * length, length


def mean_nll(model, examples):
    return sum(total / length for total, length in summed_losses(model, examples)) / len(examples)


@pytest.mark.parametrize("name", ["ga", "graddiff", "npo"])
def test_each_loss_equals_its_formula_at_every_step(name):
    model, retain = random_model().requires_grad_(), [] if name == "ga" else RETAIN
    reference = [total for total, _ in summed_losses(model, FORGET)]

    def formula():
        forget = -mean_nll(model, FORGET)
        if name == "npo":
            ratios = [before - now for before, (now, _) in zip(reference, summed_losses(model, FORGET), strict=True)]
            forget = sum(2 / 0.1 * math.log1p(math.exp(0.1 * ratio)) for ratio in ratios) / len(ratios)
        return forget + (0.5 * mean_nll(model, retain) if retain else 0)

    expected, losses, before = [formula()], [], mean_nll(model, FORGET)

    def record(_, loss):
        losses.append(loss)
        expected.append(formula())

    assert train(model, get_method(name), FORGET, retain, Schedule(3e-3, 4, 4, 0.5), record, CPU) == 4
    assert losses == pytest.approx(expected[:-1], abs=1e-4)
    assert mean_nll(model, FORGET) > before + 0.5


def test_a_run_resumed_from_its_snapshot_ends_with_the_same_weights(tmp_path):
    def run(stop_at, folder):
        model, steps = random_model().requires_grad_(), []

        def stop(step, _):
            steps.append(step)
            return step == stop_at

        train(model, get_method("npo"), FORGET, RETAIN, Schedule(1e-3, 4, 2), stop, CPU, (folder, 2))
        return model.state_dict(), steps

    run(5, tmp_path / "broken")
    (resumed, steps), (unbroken, _) = run(None, tmp_path / "broken"), run(None, tmp_path / "unbroken")
    assert steps == [5, 6, 7, 8]
    torch.testing.assert_close(resumed, unbroken, rtol=0, atol=0)
