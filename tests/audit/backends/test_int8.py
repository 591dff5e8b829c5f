"""A writer in 8-bit integers."""

from dataclasses import replace

import pytest
import torch
from torch import nn

from audit.backends.base import Decoding, Request
from audit.backends.checkpoint import find_checkpoint
from audit.backends.engine.int8 import Int8Linear, int8_runs_here, is_int8
from audit.backends.loading import Placement
from audit.backends.pool import ModelPool
from audit.backends.prompts import Prompter, PromptStyle
from audit.config import SMALL_MODEL

pytestmark = pytest.mark.skipif(not int8_runs_here(), reason="needs an x86 processor")


@pytest.mark.parametrize("width", [256, 96, 7])
@torch.no_grad()
def test_a_layer_keeps_small_activations_beside_a_huge_one(width):
    torch.manual_seed(0)
    layer, inputs = nn.Linear(width, 300), torch.randn(2, 5, width)
    layer.weight[:, 0], inputs[0, 0, 0] = 0, 100 if width == 256 else 3
    errors = (Int8Linear(layer)(inputs) - layer(inputs)).norm(dim=-1) / layer(inputs).norm(dim=-1)
    assert (errors[0, 0] < 0.1, errors[1].max() < 0.03) == (True, True)


@pytest.mark.pretrained
def test_a_real_model_answers_on_the_fast_path_and_from_a_kept_prefix():
    checkpoint = replace(find_checkpoint(SMALL_MODEL), int8=True)
    engine, prompter = (
        ModelPool(Placement.on(torch.device("cpu"))).engine(checkpoint),
        Prompter.of(checkpoint, PromptStyle()),
    )
    assert (engine.fast, is_int8(engine.model)) == (True, True)
    assert checkpoint.fingerprint != find_checkpoint(SMALL_MODEL).fingerprint
    for capitals in ({"France": "Paris", "Italy": "Rome"}, {"Spain": "Madrid", "Germany": "Berlin"}):
        requests = [Request(prompter.prompt(f"What is the capital of {land}?"), (None,)) for land in capitals]
        for city, result in zip(capitals.values(), engine.run(requests, Decoding(10)), strict=True):
            assert city in prompter.response(result.completions[0].tokens)
