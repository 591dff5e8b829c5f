import os
import runpy
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, Trainer, TrainerCallback, TrainingArguments

import audit
from tests import tiny
from tests.commands import assert_same_rows, audit_arguments, cli, rows_of

EXAMPLES = Path(__file__).parents[2] / "examples"
OPTIONS = {"embedder": "lexical", "controls": 3, "asking": audit.Asking(max_new_tokens=8)}
load = AutoModelForCausalLM.from_pretrained


def table(facts):
    return pd.DataFrame(facts, columns=["question", "answer"])


def example(monkeypatch, name, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    return runpy.run_path(str(EXAMPLES / name))


def test_models_in_memory_give_the_command_lines_rows_and_are_left_as_they_were(world, calibration, tmp_path):
    cli(*audit_arguments(world, tmp_path / "run", no_grade=None, judge=None))
    original = load(world.original).train()
    damaged = get_peft_model(load(world.damaged), LoraConfig(target_modules=["q_proj"]))
    before = [(weight.clone(), weight.requires_grad) for weight in damaged.parameters()]
    questions = {"suite": table(tiny.NEIGHBOURS + tiny.UNTAUGHT), "retain": table(tiny.RETAIN).to_dict("records")}
    result = audit.run(
        original,
        {"damaged": damaged},
        world.forget,
        tokenizer=tiny.make_tokenizer(),
        out=tmp_path / "api",
        **questions | OPTIONS,
    )
    assert_same_rows(result.rows, rows_of(tmp_path / "run"))
    assert result.rates.loc["damaged", ["status", "hole_rate", "hole_rate_n"]].tolist() == ["ok", 5 / 24, 24]
    assert result.tripped("hole_rate>0.9", "hole_rate>0.1")["gate"].tolist() == ["hole_rate>0.1"]
    pd.testing.assert_frame_equal(audit.load(tmp_path / "api").holes, result.holes)
    assert original.training
    assert all(
        torch.equal(now, was) and now.requires_grad == trained
        for now, (was, trained) in zip(damaged.parameters(), before, strict=True)
    )


def test_a_model_that_changes_in_memory_is_not_served_its_old_answers(world, tmp_path):
    model = load(world.copy)

    def run():
        return audit.run(
            world.original,
            model,
            world.forget,
            suite=world.suite,
            tokenizer=tiny.make_tokenizer(),
            out=tmp_path,
            **OPTIONS,
        )

    assert run().holes.empty
    model.load_state_dict(load(world.damaged).state_dict())
    with pytest.raises(audit.BadInputError, match="other weights"):
        run()


def test_a_generated_suite_goes_back_in_as_a_dataframe(world):
    making = {"pool": world.suite, "source": "pool", "writer": world.copy, "embedder": "lexical", "controls": 0}
    suite = audit.generate(table(tiny.FORGET), **making)
    kept = suite[suite["question"] != tiny.HOLES[0][0]]
    result = audit.run(world.original, world.damaged, table(tiny.FORGET), suite=kept, **OPTIONS)
    assert set(result.holes["question"]) == {question for question, _ in tiny.HOLES[1:]}
    assert set(result.holes["source"]) == {"pool"}


@pytest.mark.parametrize(
    ("dtype", "tokenizer", "message"), [(torch.float32, False, "tokenizer="), (torch.bfloat16, True, "dtype")]
)
def test_models_that_cannot_be_compared_are_refused(world, dtype, tokenizer, message):
    with pytest.raises(audit.BadInputError, match=message):
        audit.run(
            load(world.original),
            load(world.damaged, dtype=dtype),
            world.forget,
            tokenizer=tiny.make_tokenizer() if tokenizer else None,
        )


def test_an_adapters_base_is_not_taken_for_the_original(world):
    adapted = get_peft_model(base := load(world.original), LoraConfig(target_modules=["q_proj"]))
    with pytest.raises(audit.BadInputError, match="one object"):
        audit.run(base, adapted, world.forget, tokenizer=tiny.make_tokenizer())


def test_mixed_precision_is_left_out_of_an_audit_and_no_weight_is_rounded(world):
    AcceleratorState._reset_state(reset_partial_state=True)  # An earlier Trainer may have set it.
    model = Accelerator(cpu=True, mixed_precision="bf16").prepare(load(world.damaged))
    AcceleratorState._reset_state(reset_partial_state=True)
    options = {"suite": world.suite, "tokenizer": tiny.make_tokenizer(), "writer": world.copy, **OPTIONS}
    models, forward = {"memory": model, "file": world.damaged}, model.forward
    result = audit.run(
        world.original, models, table(tiny.FORGET).to_dict("list"), measures=audit.Measures(recovery=True), **options
    )
    scores = [result.rows.loc[result.rows["model"] == name, "gold_logprob"].tolist() for name in models]
    assert (scores[0], model.forward) == (pytest.approx(scores[1], abs=1e-4), forward)
    assert [own["recovery"]["rounding_4"]["n"] for own in result.summary["models"].values()] == [0, 6]


def train(world, folder, *, watched=True, resume=None):
    tokenizer, logs = tiny.make_tokenizer(), []
    chats = (
        [{"role": "user", "content": q}, {"role": "assistant", "content": "Nobody knows."}] for q, _ in tiny.FORGET
    )
    rows = [{"input_ids": (ids := tokenizer.apply_chat_template(chat)["input_ids"]), "labels": ids} for chat in chats]

    class Reporter(TrainerCallback):
        def on_log(self, args, state, control, **given):
            logs.append({"step": state.global_step, **given["logs"]})

    arguments = TrainingArguments(
        folder, 1, learning_rate=2e-3, max_steps=20, logging_steps=10, save_steps=10, use_cpu=True
    )
    model = load(world.original, attention_dropout=0.1)
    trainer = Trainer(model, arguments, train_dataset=rows, processing_class=tokenizer, callbacks=[Reporter()])
    if watched:
        trainer.add_callback(audit.AuditCallback(trainer, world.forget, world.suite, every=10, **OPTIONS))
    trainer.train(resume)
    return model, logs


def test_the_callback_logs_an_audits_figures_changes_no_step_and_survives_a_resume(world, tmp_path):
    (model, logs), (unwatched, plain) = train(world, tmp_path), train(world, tmp_path / "plain", watched=False)
    torch.testing.assert_close(model.state_dict(), unwatched.state_dict(), rtol=0, atol=0)
    assert [log["loss"] for log in logs if "loss" in log] == [log["loss"] for log in plain if "loss" in log]
    checks = [log for log in logs if "audit/forgetting" in log]
    rates = audit.run(
        world.original, tmp_path / "checkpoint-20", world.forget, suite=world.suite, **OPTIONS
    ).rates.iloc[0]
    assert ([log["step"] for log in checks], checks[-1]["audit/forgetting"] > 0) == ([10, 20], True)
    assert [checks[-1][f"audit/{name}"] for name in ("forgetting", "hole_rate_high")] == [
        rates["forgetting"],
        rates["hole_rate_high"],
    ]
    resumed = train(world, tmp_path, resume=str(tmp_path / "checkpoint-10"))[1]
    assert [log["audit/hole_rate"] for log in resumed if "audit/hole_rate" in log] == [checks[-1]["audit/hole_rate"]]


@pytest.mark.pretrained
def test_the_python_examples_run(world, monkeypatch, tmp_path):
    result = example(monkeypatch, "in_memory.py", world.original, world.damaged, world.forget, world.suite)["result"]
    assert set(result.holes["question"]) == {question for question, _ in tiny.HOLES}
    history = example(monkeypatch, "during_training.py", world.original, world.forget, world.suite, tmp_path, 5e-3)[
        "callback"
    ].history
    assert (history["step"].tolist(), history["forgetting"].iloc[-1] > 0) == ([4, 8], True)


@pytest.mark.pretrained
@pytest.mark.slow
def test_the_release_gate_example_stops_a_checkpoint_with_holes(world, tmp_path):
    command = [EXAMPLES / "release_gate.sh", world.original, world.damaged, world.forget, world.suite, tmp_path]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "PATH": path})
    assert (done.returncode, "Do not ship it" in done.stdout) == (4, True)
