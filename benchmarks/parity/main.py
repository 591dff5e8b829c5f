"""Runs one of OpenUnlearning's scripts on a CPU, in its environment: main.py SCRIPT [OVERRIDE...]

It changes no computation. A training also leaves the rows that it drew, in order, in the file that DRAWN names.
"""

import json
import os
import runpy
import sys
from pathlib import Path
from unittest.mock import MagicMock

import torch
from transformers import Trainer  # noqa: F401  It must look for DeepSpeed before the stand-in exists.

del sys.argv[0]
sys.path[0] = str(Path(sys.argv[0]).parent)
for unused in ("deepspeed", "lm_eval", "lm_eval.models", "lm_eval.models.hf_vlms", "lm_eval.tasks"):
    sys.modules[unused] = MagicMock(__spec__=None) if unused != "deepspeed" else MagicMock(__spec__=sys.__spec__)

import trainer  # noqa: E402
from data.unlearn import ForgetRetainDataset  # noqa: E402

trainer.torch = MagicMock(wraps=torch, **{"cuda.device_count.return_value": 1})  # It divides its warm-up by this.
drawn, draw = [], ForgetRetainDataset.__getitem__


def recorded(self, index):
    item = draw(self, index)
    drawn.append({name: int(own["index"]) for name, own in item.items()})
    return item


ForgetRetainDataset.__getitem__ = recorded
runpy.run_path(sys.argv[0], run_name="__main__")
if drawn:
    Path(os.environ["DRAWN"]).write_text(json.dumps(drawn))
