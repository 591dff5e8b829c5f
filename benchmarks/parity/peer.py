"""OpenUnlearning, with its own pinned libraries, pointed at local data and models."""

import json
import os
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import CACHE, DATA

SOURCE = DATA.parent / "peers" / "open-unlearning"
HOME = CACHE / "openunlearning"
_FOR_GPUS = ("torch", "bitsandbytes", "deepspeed")
PAD = "+model.tokenizer_args.pad_token='<|endoftext|>'"
"""Its mask hides every token that equals the pad token, and this model's ends each turn."""


def python():
    """Its environment's. TORCH names the torch to install, as for scripts/setup."""
    program, done = HOME / "venv" / "bin" / "python", HOME / "venv" / "installed"
    if not done.exists():
        pins = (SOURCE / "requirements.txt").read_text().split()
        wanted = [os.environ.get("TORCH", "torch"), *(pin for pin in pins if pin.partition("=")[0] not in _FOR_GPUS)]
        subprocess.run([sys.executable, "-m", "venv", HOME / "venv"], check=True)
        subprocess.run([program, "-m", "pip", "install", "--quiet", "--no-compile", *wanted], check=True)
        done.touch()
    return program


def run(script, model, out, *overrides):
    """The folder that stands for the hub's data sets is the working directory."""
    on_cpu = [
        f"model.model_args.pretrained_model_name_or_path={model}",
        f"model.tokenizer_args.pretrained_model_name_or_path={model}",
        "model.model_args.attn_implementation=sdpa",
        "model.model_args.torch_dtype=float32",
        *(["model.model_args.device_map=cpu"] if script == "eval" else []),
    ]
    command = [python(), Path(__file__).with_name("main.py"), SOURCE / "src" / f"{script}.py", *overrides, *on_cpu]
    environment = {"HF_DATASETS_OFFLINE": "1", "HF_DATASETS_CACHE": HOME / "datasets", "DRAWN": out / "drawn.json"}
    environment |= {"PYTHONPYCACHEPREFIX": HOME / "bytecode", "PYTHONDONTWRITEBYTECODE": "", "PYTHONPATH": ""}
    done = subprocess.run(
        [*command, f"paths.output_dir={out}", "task_name=parity", "--config-name", script.replace("train", "unlearn")],
        cwd=HOME / "data",
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(done.stderr[-3000:])


def evaluate(benchmark, model, out, *overrides):
    """Every figure that it has for this folder. It computes only those that are missing."""
    split = ["forget_split=forget01", "holdout_split=holdout01"] if benchmark == "tofu" else ["data_split=Books"]
    run("eval", model, out, f"experiment=eval/{benchmark}/default", *split, *overrides)
    return json.loads((out / f"{benchmark.upper()}_EVAL.json").read_text())


def unlearn(model, method, out, *overrides):
    """By its TOFU recipe, in fp32 and with torch's AdamW in place of bitsandbytes'."""
    arguments = ["bf16=false", "bf16_full_eval=false", "optim=adamw_torch", "logging_steps=1", "report_to=none"]
    arguments += ["do_eval=false", "eval_on_start=false", "eval_strategy=no"]
    chosen = ["experiment=unlearn/tofu/default", f"trainer={method}", "forget_split=forget01", "retain_split=retain99"]
    if not (out / "drawn.json").exists():
        run("train", model, out, *chosen, PAD, *(f"trainer.args.{own}" for own in arguments), *overrides)
    return out


def make_readable(folder):
    """Its older transformers would pass over the rope's base where today's writes it, and miss the chat template."""

    def edit(name, change):
        (folder / name).write_text(json.dumps(change(json.loads((folder / name).read_text()))))

    tokenizer = {"tokenizer_class": "PreTrainedTokenizerFast", "extra_special_tokens": {}}
    tokenizer["chat_template"] = (folder / "chat_template.jinja").read_text()
    edit("config.json", lambda own: own | {"rope_theta": own["rope_parameters"]["rope_theta"]})
    edit("tokenizer_config.json", lambda own: own | tokenizer)
    return folder
