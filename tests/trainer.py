"""Trains with `AuditCallback` under a launcher, in three ways, and saves each model beside what was logged."""

import json
import sys
from pathlib import Path
from unittest.mock import patch

import torch
from accelerate import Accelerator
from peft import LoraConfig, get_peft_model
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict
from transformers import AutoModelForCausalLM, Trainer, TrainingArguments

import audit
from audit.scoring.evaluator import Evaluator
from tests import tiny
from unlearn_methods import Processes


def load(original, way):
    model = AutoModelForCausalLM.from_pretrained(original)
    return get_peft_model(model, LoraConfig(target_modules="all-linear")) if "lora" in way else model


def train(way, original, forget, suite, folder, device):
    tokenizer, model = tiny.make_tokenizer(), load(original, way)
    chats = (
        [{"role": "user", "content": q}, {"role": "assistant", "content": "Nobody knows."}] for q, _ in tiny.FORGET
    )
    rows = [{"input_ids": (ids := tokenizer.apply_chat_template(chat)["input_ids"]), "labels": ids} for chat in chats]
    options = {"learning_rate": 2e-2 if "lora" in way else 3e-3, "max_steps": 12, "save_strategy": "no"}
    by_hand = way != "ddp" and device == "cpu"
    options |= {"use_cpu": True, "ddp_backend": "gloo"} if device == "cpu" else {"fsdp": way != "ddp" or None}
    trainer = Trainer(model, TrainingArguments(folder, 1, **options), train_dataset=rows, processing_class=tokenizer)
    making = {"embedder": "lexical", "controls": 0, "asking": audit.Asking(max_new_tokens=8, judge="lexical")}
    trainer.add_callback(callback := audit.AuditCallback(trainer, forget, suite, every=12, **making))
    if by_hand:  # accelerate gives DDP in FSDP's place on a CPU, so the model is sharded here, and left as it is.
        Processes(torch.device("cpu"), size=2, fsdp=True).prepare(model)
    with (
        patch.object(Evaluator, "answer", autospec=True, side_effect=Evaluator.answer) as asked,
        patch.object(
            Accelerator, "prepare_model", (lambda _, own, **__: own) if by_hand else Accelerator.prepare_model
        ),
    ):
        trainer.train()
    weights = get_model_state_dict(model, options=StateDictOptions(full_state_dict=True, cpu_offload=True))
    if trainer.is_world_process_zero():
        (whole := load(original, way)).load_state_dict(weights)
        whole.save_pretrained(Path(folder, way))
        logged = callback.history.iloc[-1].to_dict() | {"asked": len(asked.call_args.args[2])}
        Path(folder, f"{way}.json").write_text(json.dumps(logged))


if __name__ == "__main__":
    for name in ("ddp", "fsdp", "fsdp-lora"):
        train(name, *sys.argv[1:])
