"""The recipe of a checkpoint that OpenUnlearning trained, from the Hydra configuration that it saves."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from audit.storage import digest

_ARGUMENTS = {"learning_rate": "learning_rate", "weight_decay": "weight_decay", "seed": "seed"}
_ARGUMENTS |= {"most_epochs": "num_train_epochs", "warm_up": "warmup_epochs"}
_INCIDENTAL = ("seed", "output_dir", "logging_", "report_to", "save_", "eval_", "do_eval", "per_device_eval")


def openunlearning_recipe(folder: Path, *, is_step: bool) -> dict[str, Any]:
    """How OpenUnlearning trained the checkpoint in `folder`. Empty if it did not."""
    with suppress(OSError, ValueError, yaml.YAMLError, LookupError, TypeError, AttributeError):
        config = yaml.safe_load(((folder.parent if is_step else folder) / ".hydra" / "config.yaml").read_bytes())
        if config["mode"] == "unlearn":
            state = folder / "trainer_state.json"
            return _recipe(config) | (
                {"steps": json.loads(state.read_bytes())["global_step"]} if state.exists() else {}
            )
    return {}


def _recipe(config: dict[str, Any]) -> dict[str, Any]:
    trainer = config["trainer"]
    arguments, method_args = trainer["args"], trainer.get("method_args") or {}
    numbers = {name: value for name, value in method_args.items() if type(value) in (int, float)}
    splits = {name: value for name, value in config.items() if name.endswith("_split") or name == "question_key"}
    kept = {name: value for name, value in arguments.items() if not name.startswith(_INCIDENTAL)}
    recipe = {
        "method": _method(config),
        "trained_by": "OpenUnlearning",
        **{ours: arguments.get(theirs) for ours, theirs in _ARGUMENTS.items()},
        # It does not save how many processes there were.
        "batch_per_process": arguments["per_device_train_batch_size"] * arguments.get("gradient_accumulation_steps", 1),
        "decay": arguments.get("lr_scheduler_type", "linear") == "linear" or None,
        "retain_weight": numbers.pop("alpha", None),
        "parameters": numbers or None,
        **splits,
        "from": digest(config["model"]),
        "data": digest(config["data"], splits, kept, method_args),
    }
    return {name: value for name, value in recipe.items() if value is not None}


def _method(config: dict[str, Any]) -> str:
    """The unlearning method, by this project's name for it if it has one."""
    trainer = config["trainer"]
    if trainer["handler"] == "GradDiff" and trainer["method_args"].get("retain_loss_type") == "KL":
        return "ga_kl"
    if trainer["handler"] == "DPO" and any(
        dataset["handler"] == "QAwithIdkDataset" for dataset in config["data"]["forget"].values()
    ):
        return "idk_dpo"
    return "ga" if trainer["handler"] == "GradAscent" else str(trainer["handler"]).lower()
