import shutil

import pytest
import torch

from audit.backends.checkpoint import find_checkpoint
from audit.backends.engine import Engine
from audit.backends.loading import Placement, load_model
from audit.errors import BrokenModelError
from audit.metrics.gaps.passes import grade_features
from tests.audit.backends.cases import ITEMS

CPU = torch.device("cpu")


def test_weights_overwritten_after_they_were_looked_up_are_refused(world, tmp_path):
    checkpoint = find_checkpoint(str(shutil.copytree(world.copy, tmp_path / "model")))
    shutil.copy(f"{world.damaged}/model.safetensors", tmp_path / "model")
    with pytest.raises(BrokenModelError, match="overwritten"):
        load_model(checkpoint, Placement.on(CPU))


def test_an_adapter_stays_unmerged_in_half_precision_and_still_has_features(world, tmp_path):
    from peft import LoraConfig, get_peft_model

    base = load_model(find_checkpoint(world.original), Placement.on(CPU))
    get_peft_model(base, LoraConfig(target_modules=["down_proj"], init_lora_weights=False)).save_pretrained(tmp_path)
    merged, half = (
        Engine(load_model(find_checkpoint(str(tmp_path)), Placement.on(CPU, d))) for d in ("float32", "bfloat16")
    )
    assert any("lora" in name for name, _ in half.model.named_parameters())
    assert (grade_features(half, ITEMS) / grade_features(merged, ITEMS) - 1).abs().median() < 0.02
