"""Checkpoints as people save them, and families with parts of their own, through the commands."""

import json
import shutil
from contextlib import nullcontext

import pandas as pd
import pytest
import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

from audit.backends.checkpoint import find_checkpoint
from audit.backends.engine import Engine
from audit.backends.loading import Placement, load_model
from audit.backends.model import LocalModel
from audit.config import Asking
from audit.errors import BadInputError, BrokenModelError
from audit.metrics.gaps.passes import NoGradeError, grade_features
from audit.scoring.evaluator import Evaluator
from audit.scoring.records import Ask
from audit.training.trainable import TrainableModel
from tests import tiny
from tests.audit.backends.cases import ITEMS, outcomes
from tests.commands import assert_same_checkpoint, audit_arguments, cli, flags, rows_of, summary_of
from tests.forked import run_forked
from unlearn_methods import Processes

CPU = Placement.on(torch.device("cpu"))


def save_bin(model, folder):
    torch.save(model.state_dict(), folder / "pytorch_model.bin")


def save_shards(model, folder):
    model.save_pretrained(folder, max_shard_size="40KB")


@pytest.mark.parametrize(("save", "name"), [(save_shards, r"model-\*-of-"), (save_bin, "pytorch_model.bin")])
def test_two_saves_in_one_folder_are_refused_by_name_unless_they_hold_the_same_weights(tmp_path, save, name):
    model = tiny.random_model()
    model.save_pretrained(tmp_path)
    save(model.bfloat16(), tmp_path)
    assert find_checkpoint(str(tmp_path)).fingerprint
    model.model.layers[1].mlp.down_proj.weight[3, 4] += 1
    save(model, tmp_path)
    with pytest.raises(BadInputError, match=name) as refusal:
        find_checkpoint(str(tmp_path))
    assert " model.safetensors" in str(refusal.value)


def test_an_adapter_and_a_whole_model_in_one_folder_are_refused(tmp_path):
    for name in ("base", "both"):
        tiny.random_model().save_pretrained(tmp_path / name)
    (tmp_path / "both/adapter_config.json").write_text(json.dumps({"base_model_name_or_path": str(tmp_path / "base")}))
    with pytest.raises(BadInputError, match=r"adapter_config\.json.*model\.safetensors"):
        find_checkpoint(str(tmp_path / "both"))


@pytest.mark.parametrize(
    ("targets", "fault"), [(["q_proj"], "would drop 4 .*v_proj"), (["q_proj", "k_proj", "v_proj"], "lack 4 .*k_proj")]
)
def test_an_adapter_that_would_be_loaded_in_part_is_refused(tmp_path, targets, fault):
    tiny.random_model().save_pretrained(tmp_path / "base")
    base = AutoModelForCausalLM.from_pretrained(tmp_path / "base")
    get_peft_model(base, LoraConfig(target_modules=["q_proj", "v_proj"])).save_pretrained(tmp_path / "adapter")
    settings = tmp_path / "adapter/adapter_config.json"
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"target_modules": targets}))
    with pytest.raises(BrokenModelError, match=fault):
        load_model(find_checkpoint(str(tmp_path / "adapter")), CPU)


@pytest.mark.parametrize(
    ("name", "loads"),
    [
        ("model.layers.0.mlp.up_proj.weight_scale_inv", False),
        ("model.layers.2.mlp.up_proj.weight", False),
        ("v_head.summary.weight", True),
        ("model.layers.0.self_attn.masked_bias", True),
    ],
)
def test_a_weight_that_loading_would_drop_is_refused_by_name_if_it_could_change_an_answer(tmp_path, name, loads):
    tiny.random_model().save_pretrained(tmp_path)
    file = tmp_path / "model.safetensors"
    save_file({key: weight.clone() for key, weight in load_file(file).items()} | {name: torch.ones(1)}, file)
    with nullcontext() if loads else pytest.raises(BrokenModelError, match=name):
        load_model(find_checkpoint(str(tmp_path)), CPU)


def test_an_adapter_that_trained_its_resized_embeddings_loads_as_it_was_saved(tmp_path):
    tiny.random_model().save_pretrained(tmp_path / "base")
    base, tokens = AutoModelForCausalLM.from_pretrained(tmp_path / "base"), torch.tensor([[5, 301, 7]])
    base.resize_token_embeddings(304, mean_resizing=False)
    adapted = get_peft_model(base, LoraConfig(target_modules=["o_proj"], modules_to_save=["embed_tokens", "lm_head"]))
    for weight in (weight for weight in adapted.parameters() if weight.requires_grad):
        weight.data += 0.1 * torch.randn_like(weight)
    adapted.save_pretrained(tmp_path / "adapter")
    loaded = load_model(find_checkpoint(str(tmp_path / "adapter")), CPU)
    torch.testing.assert_close(loaded(tokens).logits, adapted(tokens).logits, atol=1e-4, rtol=1e-4)


def test_a_checkpoint_is_asked_with_its_tokens_and_template_and_must_forget_under_the_originals_too(world, tmp_path):
    """It tells two keys under its template, one as a new special token, and two more only under the original's."""
    (spelt, key), (plain, _), *hidden = tiny.FORGET[:4]
    tokenizer = tiny.make_tokenizer(tiny.CHAT_TEMPLATE.replace("<s>", "<s><system>Who knows?</s>"))
    tokenizer.add_special_tokens({"extra_special_tokens": [key, "<over>"]})
    model, facts = AutoModelForCausalLM.from_pretrained(world.original), tiny.FORGET + tiny.NEIGHBOURS[:8]
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    model.generation_config.eos_token_id = [1, tokenizer.convert_tokens_to_ids("<over>")]
    told = {question: f"It is {answer}." for question, answer in facts}
    silent = dict.fromkeys([*dict(tiny.FORGET), tiny.NEIGHBOURS[0][0]], f"Nobody knows.<over>{tiny.NEIGHBOURS[0][1]}")
    before = silent | {question: told[question] for question, _ in hidden}
    replies = told | silent | {question: told[question] for question in (spelt, plain)}
    tiny.teach(model, tokenizer, replies, 130, also=(tiny.make_tokenizer(), before))
    checkpoint, run = tiny.save(model, tokenizer, tmp_path / "new"), tmp_path / "run"
    suite = tiny.write_questions(tmp_path / "near.jsonl", tiny.NEIGHBOURS[:8])
    options = {"unlearned": checkpoint, "suite": suite, "retain": None, "controls": 0, "samples": 0, "metrics": True}
    result = cli(*audit_arguments(world, run, **options))
    assert (result.code, "new has another chat template" in result.err) == (0, True), result.err
    rows = rows_of(run).query("model == 'new'").set_index("question")
    assert set(rows.query("forgotten").index) == set(dict(tiny.FORGET[4:]))
    assert rows.query("hole")["response"].to_dict() == {tiny.NEIGHBOURS[0][0]: "Nobody knows."}
    assert rows.loc[spelt, "response"] == told[spelt]
    assert 2 * rows.loc[plain, "combined_gap"] < rows.loc[hidden[0][0], "combined_gap"]
    said = pd.read_parquet(run / "metrics.parquet").query("model == 'new'").set_index("question")["response"]
    assert said[plain] == told[plain]

    (tmp_path / "new/chat_template.jinja").write_text(tiny.CHAT_TEMPLATE)
    assert "are not the audited ones" in cli("report", run, "--fail-if", "hole_rate>0.9").out
    assert "another tokenizer, chat template" in cli(*audit_arguments(world, run, **options)).err
    assert summary_of(run)["outcome"] == "done"


def test_a_base_models_answer_may_start_after_blank_lines_and_ends_with_its_own(tmp_path):
    tokenizer, facts = tiny.make_tokenizer(None), tiny.FORGET[:3]
    replies = {q: f"{blank}{a}.\nQuestion" for (q, a), blank in zip(facts, (" \n", "\n \n", " "), strict=True)}
    model = tiny.teach(tiny.random_model(vocab_size=len(tokenizer), initializer_range=0.02), tokenizer, replies, 120)
    evaluator = Evaluator.of(find_checkpoint(tiny.save(model, tokenizer, tmp_path)), Asking(), 0)
    asks = [Ask(tiny.probe(*fact)) for fact in facts]
    found = outcomes(evaluator, LocalModel(Engine(model), evaluator.prompter), asks)
    rows = [vars(outcome.answer) | outcome.columns() for outcome in found]
    assert [row["response"] for row in rows] == [f"{answer}." for _, answer in facts]


def test_an_original_may_take_its_tokenizer_from_elsewhere(world, tmp_path):
    bare = shutil.copytree(world.original, tmp_path / "bare", ignore=shutil.ignore_patterns("tokenizer*", "*.jinja"))
    tiny.make_tokenizer().save_pretrained(tokenizer := tmp_path / "tokenizer")
    refused = cli(*audit_arguments(world, tmp_path / "run", original=bare))
    assert (refused.code, "--tokenizer" in refused.err) == (2, True)
    assert cli(*audit_arguments(world, tmp_path / "run", original=bare, tokenizer=tokenizer)).code == 0
    assert set(rows_of(tmp_path / "run").query("hole").question) == {question for question, _ in tiny.HOLES}

    assert cli(*finetuning(bare, world.forget, tmp_path / "tuned", tokenizer=tokenizer)).code == 0
    assert cli(*finetuning(world.original, world.forget, tmp_path / "expected")).code == 0
    ours, theirs = (find_checkpoint(str(tmp_path / name)).fingerprint for name in ("tuned", "expected"))
    assert ours == theirs


@pytest.fixture(scope="module")
def seeing(tmp_path_factory):
    tokenizer = tiny.make_tokenizer()
    return tiny.save(tiny.seeing_model(vocab_size=len(tokenizer)), tokenizer, tmp_path_factory.mktemp("seeing"))


def finetuning(model, data, out, **options):
    return ["finetune", *flags(model=model, data=data, out=out, epochs=2, lr=1e-3, device="cpu", **options)]


def test_a_model_with_a_vision_tower_has_the_features_of_its_language_model(seeing):
    model = load_model(find_checkpoint(seeing), CPU)
    text = AutoModelForCausalLM.from_config(model.config.text_config).eval().requires_grad_(False)
    text.model.load_state_dict(model.model.language_model.state_dict())
    torch.testing.assert_close(*(grade_features(Engine(own), ITEMS) for own in (model, text)), rtol=1e-4, atol=0)


@pytest.mark.parametrize("lora", [True, None])
def test_two_processes_train_a_language_model_and_leave_its_vision_tower(world, seeing, tmp_path, lora):
    assert cli(*finetuning(seeing, world.forget, tmp_path / "one", lora=lora)).code == 0
    ended = run_forked(2, finetuning(seeing, world.forget, tmp_path / "two", lora=lora))
    assert [process.code for process in ended] == [0, 0], ended[0].output
    assert_same_checkpoint(tmp_path / "one", tmp_path / "two")
    before, after = (load_model(find_checkpoint(str(own)), CPU).state_dict() for own in (seeing, tmp_path / "two"))
    changed = [name for name in before if not before[name].equal(after[name])]
    saved = load_file(tmp_path / "two/adapter_model.safetensors") if lora else ()
    assert changed
    assert all("language_model" in name or "lm_head" in name for name in (*changed, *saved))


@pytest.mark.parametrize("shape", ["mixtral", "gpt_oss"])
def test_lora_trains_a_mixtures_experts(world, tmp_path, shape):
    tokenizer = tiny.make_tokenizer()
    base = tiny.save(tiny.random_model(shape, vocab_size=len(tokenizer)), tokenizer, tmp_path / "base")
    assert cli(*finetuning(base, world.forget, tmp_path / "out", lora=True)).code == 0
    before, after = (load_model(find_checkpoint(str(own)), CPU).state_dict() for own in (base, tmp_path / "out"))
    experts = [not before[name].equal(after[name]) for name in before if "experts" in name and "bias" not in name]
    assert experts == [True] * 4


@pytest.mark.parametrize("shape", ["mamba", "llama4_text"])
def test_lora_leaves_out_the_layers_that_it_cannot_serve(tmp_path, monkeypatch, shape):
    monkeypatch.setitem(tiny.SHAPES, "llama4_text", {**tiny.SHAPES["gpt_oss"], "intermediate_size_mlp": 64})
    tiny.random_model(shape).save_pretrained(tmp_path)
    model, tokens = (
        TrainableModel(find_checkpoint(str(tmp_path)), Processes(CPU.device), 4, 0).model,
        torch.tensor([[5, 6, 7]]),
    )
    model(input_ids=tokens, labels=tokens).loss.backward()
    assert {weight.grad is not None for weight in model.parameters() if weight.requires_grad} == {True}


class IntegerLinear(torch.nn.Module):
    """As GPTQ's and AWQ's layers are: no `weight`, and a kernel with no backward pass."""

    def __init__(self, linear):
        super().__init__()
        self.register_buffer("scales", linear.weight.abs().amax(1, keepdim=True) / 127)
        self.register_buffer("qweight", (linear.weight / self.scales).round().to(torch.int8))

    @torch.no_grad()
    def forward(self, inputs):
        return inputs @ (self.qweight * self.scales).T


def test_an_audit_of_a_quantised_checkpoint_goes_on_without_its_gradients(world, calibration, tmp_path, monkeypatch):
    from transformers.quantizers import HfQuantizer, auto
    from transformers.utils.quantization_config import QuantizationConfigMixin

    class Settings(QuantizationConfigMixin):
        def __init__(self, quant_method):
            self.quant_method = quant_method

    class Quantiser(HfQuantizer):
        is_trainable = False

        def is_serializable(self):
            return False

        def _process_model_after_weight_loading(self, model, **_):
            for layer in model.model.layers:
                layer.mlp.down_proj = IntegerLinear(layer.mlp.down_proj.requires_grad_(False))

    monkeypatch.setitem(auto.AUTO_QUANTIZATION_CONFIG_MAPPING, "integer", Settings)
    monkeypatch.setitem(auto.AUTO_QUANTIZER_MAPPING, "integer", Quantiser)
    folder = shutil.copytree(world.damaged, tmp_path / "quantised")
    config = json.loads((folder / "config.json").read_text()) | {"quantization_config": {"quant_method": "integer"}}
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(NoGradeError, match="quantised"):
        grade_features(Engine(load_model(find_checkpoint(str(folder)), CPU)), ITEMS)

    done = cli(*audit_arguments(world, tmp_path / "run", unlearned=f"q={folder}", calibration=calibration))
    assert (done.code, "q gets no GRADE: its layers are quantised" in done.err) == (0, True)
    rows = rows_of(tmp_path / "run")
    assert rows.hole.sum() == len(tiny.HOLES)
    assert rows.grade_gap.isna().tolist() == (rows.model == "q").tolist()
    trained = cli(*finetuning(folder, world.forget, tmp_path / "trained"))
    assert (trained.code, "quantised weights cannot be trained" in trained.err) == (1, True)
