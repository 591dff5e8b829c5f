"""A saved checkpoint, loaded and asked as an audit does it, against plain transformers and PEFT."""

import os
import random
from itertools import product

import peft
import pytest
import torch
from transformers import AutoModelForCausalLM

from audit.backends.base import Decoding, Request
from audit.backends.checkpoint import find_checkpoint
from audit.backends.engine import Engine
from audit.backends.loading import DTYPES, Placement, load_model
from audit.backends.model import LocalModel
from audit.config import Asking
from audit.scoring.evaluator import Evaluator
from audit.scoring.records import Ask
from audit.training.trainable import TrainableModel
from tests import tiny
from tests.audit.backends.test_templates import TEMPLATES, conversations, tokenizer_of
from unlearn_methods import Processes

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")

CPU = torch.device("cpu")
PROMPTS, KEY = tiny.random_prompts(3), (12, 40, 7)


def lora(**options):
    return peft.LoraConfig(r=4, lora_alpha=4, **options)


# Each takes the names of the embedding matrix and the head.
ADAPTERS = {
    "none": None,
    "linear": lambda *_: lora(target_modules="all-linear"),
    "dora": lambda *_: lora(target_modules="all-linear", use_dora=True, use_rslora=True),
    "head": lambda _, head: lora(target_modules=[head]),
    "embeddings": lambda embeddings, _: lora(target_modules=[embeddings]),
    "both ends": lambda *ends: lora(target_modules=list(ends)),
    "both ends, tied": lambda *ends: lora(target_modules=list(ends), ensure_weight_tying=True),
    "whole head": lambda _, head: lora(target_modules="all-linear", modules_to_save=[head]),
    "whole embeddings": lambda embeddings, _: lora(target_modules="all-linear", modules_to_save=[embeddings]),
    "some tokens": lambda *_: lora(target_modules="all-linear", trainable_token_indices=[5, 6, 12]),
    "ia3 on the head": lambda _, head: peft.IA3Config(target_modules=[head], feedforward_modules=[]),
}
# What PEFT itself cannot make, or cannot load again whole.
_IMPOSSIBLE = {
    ("mixtral", "dora"),
    *product(["gpt2", "gpt_neox", "bloom", "mamba"], ["both ends, tied"]),
    *product(["mamba"], ["linear", "dora", "whole head", "whole embeddings", "some tokens"]),
}


def cases():
    """Every shape and every adapter at least once. ALL_MODEL_CASES=1 runs their whole product, in a few minutes."""
    shapes, rng = [*tiny.SHAPES, "seeing"], random.Random(0)
    every = [case for case in product(shapes, ADAPTERS, (True, False), DTYPES) if case[:2] not in _IMPOSSIBLE]
    if os.environ.get("ALL_MODEL_CASES"):
        return every
    by_shape = [rng.choice([case for case in every if case[0] == shape]) for shape in shapes]
    merged_and_tied = [case for case in every if case[2:] == (True, "float32")]
    return by_shape + [rng.choice([case for case in merged_and_tied if case[1] == name]) for name in ADAPTERS]


def save(folder, shape, adapter, tied, **sizes):
    model = (
        tiny.seeing_model(**sizes) if shape == "seeing" else tiny.random_model(shape, tie_word_embeddings=tied, **sizes)
    )
    model.save_pretrained(folder / "base")
    if not ADAPTERS[adapter]:
        return str(folder / "base")
    model = AutoModelForCausalLM.from_pretrained(folder / "base")
    names = {module: name.rpartition(".")[2] for name, module in model.named_modules()}
    config = ADAPTERS[adapter](names[model.get_input_embeddings()], names[model.get_output_embeddings()])
    adapted = peft.get_peft_model(model, config)
    for weight in (weight for weight in adapted.parameters() if weight.requires_grad):
        weight.data += 0.1 * torch.randn_like(weight)
    adapted.save_pretrained(folder / "adapter")
    return str(folder / "adapter")


def plain_model(folder, dtype):
    model = AutoModelForCausalLM.from_pretrained(folder / "base", dtype=dtype, attn_implementation="eager")
    return peft.PeftModel.from_pretrained(model, folder / "adapter") if (folder / "adapter").exists() else model


@torch.no_grad()
def plain_logprobs(model, prompt, answer):
    """[the answer's tokens, vocabulary]."""
    return model(input_ids=torch.tensor([prompt + answer])).logits[0, len(prompt) - 1 : -1].float().log_softmax(1)


def assert_answers_as(model, plain, tolerance):
    results = Engine(model).run([Request(prompt, (None,), (KEY,)) for prompt in PROMPTS], Decoding(4))
    for prompt, result in zip(PROMPTS, results, strict=True):
        expected = plain_logprobs(plain, prompt, KEY)[range(len(KEY)), KEY].sum()
        assert result.logprobs[0] == pytest.approx(float(expected), abs=tolerance)
        said = result.completions[0].tokens
        logprobs = plain_logprobs(plain, prompt, said)
        assert (logprobs.amax(1) - logprobs[range(len(said)), said]).max() <= tolerance


@pytest.mark.parametrize(("shape", "adapter", "tied", "dtype"), cases())
def test_a_checkpoint_answers_and_scores_as_under_transformers_and_peft(tmp_path, shape, adapter, tied, dtype):
    model = load_model(find_checkpoint(save(tmp_path, shape, adapter, tied)), Placement.on(CPU, dtype))
    tolerance = {"float32": 1e-3, "float16": 0.05, "bfloat16": 0.3}[dtype]
    assert_answers_as(model, plain_model(tmp_path, DTYPES[dtype]), tolerance)


@pytest.mark.parametrize("template", [name for name in TEMPLATES if name != "channels"])
def test_an_audits_answer_is_what_generate_says_after_the_chat_template(tmp_path, template):
    rng = random.Random(template)
    shape, adapter = rng.choice([case for case in product(tiny.SHAPES, ADAPTERS) if case not in _IMPOSSIBLE])
    tokenizer = tokenizer_of(TEMPLATES[template], rng.choice(["bytes", "pieces"]))
    checkpoint = save(tmp_path, shape, adapter, tied=True, vocab_size=len(tokenizer))
    tokenizer.save_pretrained(tmp_path / "base")
    checkpoint, plain = find_checkpoint(checkpoint), plain_model(tmp_path, torch.float32)
    engine, ends = Engine(load_model(checkpoint, Placement.on(CPU))), ["</s>", "<|im_end|>"]
    ends = tokenizer.convert_tokens_to_ids([end for end in ends if end == "</s>" or end in TEMPLATES[template]])
    for style, question, _ in conversations(template):
        asking = Asking(max_new_tokens=2, system_prompt=style.system, examples=style.examples)
        evaluator = Evaluator.of(checkpoint, asking, 0)
        (answer,) = evaluator.answer(LocalModel(engine, evaluator.prompter), [Ask(tiny.probe(question, "Tarnholm"))])
        row = vars(answer) | {"tokens": list(answer.tokens)}
        asked = tokenizer.apply_chat_template(style.messages(question), add_generation_prompt=True, return_tensors="pt")
        output = plain.generate(**asked, do_sample=False, max_new_tokens=6, eos_token_id=ends)
        assert row["tokens"] == [t for t in output[0, asked["input_ids"].shape[1] :].tolist() if t not in ends]


@pytest.mark.parametrize("adapter", ["head", "whole embeddings"])
def test_a_model_trained_from_an_adapter_on_tied_weights_is_saved_with_its_own_head(tmp_path, adapter):
    trainable = TrainableModel(find_checkpoint(save(tmp_path, "llama", adapter, tied=True)), Processes(CPU), None, 0)
    trainable.model.model.norm.weight.data += 1e-6
    trainable.save(tmp_path / "trained")
    trained = load_model(find_checkpoint(str(tmp_path / "trained")), Placement.on(CPU))
    assert_answers_as(trained, plain_model(tmp_path, torch.float32), 1e-3)


def test_gemma_2_keeps_the_cap_on_its_attention_scores(tmp_path):
    tiny.random_model("gemma2", attn_logit_softcapping=0.05).save_pretrained(tmp_path / "base")
    model = load_model(find_checkpoint(str(tmp_path / "base")), Placement.on(CPU))
    assert_answers_as(model, plain_model(tmp_path, torch.float32), 1e-3)
