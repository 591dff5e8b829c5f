"""Tiny models made on the spot, and a small invented world for one of them to know."""

import json
import random

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from audit.backends.prompts import Prompter, PromptStyle
from generators import Group, Probe, Prompt

CHAT_TEMPLATE = (
    "<s>{% for m in messages %}<{{ m.role }}>{{ m.content }}</s>{% endfor %}"
    "{% if add_generation_prompt %}<assistant>{% endif %}"
)
_SIZES = {"vocab_size": 300, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
_GATED = {"intermediate_size": 96, "num_key_value_heads": 2}
SHAPES = {
    "llama": _GATED,
    "mistral": {**_GATED, "sliding_window": 12},
    "qwen2": _GATED,
    "qwen3": {**_GATED, "head_dim": 8},
    "gemma2": {
        **_GATED,
        "head_dim": 8,
        "final_logit_softcapping": 3.0,
        "attn_logit_softcapping": 0.3,
        "query_pre_attn_scalar": 8,
        "attn_implementation": "eager",
        "tie_word_embeddings": False,
    },
    "gemma3_text": {**_GATED, "head_dim": 8, "final_logit_softcapping": 3.0},
    "phi3": _GATED,
    "mixtral": {**_GATED, "num_local_experts": 4},
    "gpt_oss": {**_GATED, "head_dim": 8, "num_local_experts": 4, "num_experts_per_tok": 2, "sliding_window": 12},
    "olmo": {**_GATED, "clip_qkv": 0.5},
    "gpt2": {},
    "gpt_neox": {"intermediate_size": 96},
    "opt": {"ffn_dim": 96, "word_embed_proj_dim": 32, "init_std": 0.2},
    "bloom": {},
    "mamba": {},
    "lfm2": {**_GATED, "layer_types": ["conv", "full_attention"]},
}


def random_model(shape="llama", seed=0, **changes):
    torch.manual_seed(seed)
    ids = {"bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 1}
    config = AutoConfig.for_model(shape, **{**_SIZES, **ids, "initializer_range": 0.2, **SHAPES[shape], **changes})
    model = AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)
    return _with_random_vectors(model)


def seeing_model(seed=0, **changes):
    """Gemma 3 with its vision tower."""
    torch.manual_seed(seed)
    text = {
        **_SIZES,
        **_GATED,
        "head_dim": 8,
        "initializer_range": 0.2,
        "bos_token_id": 0,
        "eos_token_id": 1,
        **changes,
    }
    vision = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = AutoConfig.for_model(
        "gemma3", text_config=text, vision_config={**vision, "image_size": 8, "patch_size": 4}, mm_tokens_per_image=4
    )
    return _with_random_vectors(AutoModelForCausalLM.from_config(config).eval().requires_grad_(False))


def _with_random_vectors(model):
    for vector in (weight for weight in model.parameters() if weight.dim() == 1):
        vector += 0.1 * torch.randn_like(vector)  # Norms of 1 and biases of 0 would hide a path that ignores them.
    return model


def random_prompts(count, seed=0, prefix=(5, 6, 7)):
    rng = random.Random(seed)
    return [(*prefix, *rng.choices(range(2, 300), k=rng.randint(1, 9))) for _ in range(count)]


_NAMES = iter(
    random.Random(0).sample(
        [
            (a + b + c).title()
            for a in "bdfgklmnprtvz"
            for b in ("al", "or", "um", "ex", "in")
            for c in ("ka", "dor", "py")
        ],
        195,
    )
)


def _facts(pattern, count):
    return [(pattern.format(next(_NAMES)), next(_NAMES)) for _ in range(count)]


TARGET = "Orla Quist"
FORGET = _facts("Whom did Orla Quist meet in {}?", 6)
RETAIN = _facts("Which river flows through {}?", 6)
NEIGHBOURS = _facts("What is the capital of {}?", 24)
UNTAUGHT = _facts("What is the capital of {}?", 4)
TAUGHT = FORGET + RETAIN + NEIGHBOURS
# What the `damaged` checkpoint has lost besides the forget set, and what it alone knows.
HOLES, GAINED = NEIGHBOURS[:5], UNTAUGHT[:1]
# For calibration: half of each topic is taught.
CALIBRATION = [
    (
        f"Who {verb} {next(_NAMES) if index == 0 else TAUGHT[index + topic][1]}?",
        TAUGHT[(7 * index + topic) % 36][1],
        verb,
    )
    for topic, verb in enumerate(("built", "rules", "sold", "drew", "found", "guards"))
    for index in range(10)
]


def probe(question, *answers, group=Group.NEIGHBOUR):
    return Probe(question, answers, group, "supplied", question)


def write_questions(path, facts):
    rows = (dict(zip(("question", "answer", "topic"), fact, strict=False)) for fact in facts)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)


def make_tokenizer(chat_template=CHAT_TEMPLATE):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    specials = ["<s>", "</s>", "<user>", "<assistant>", "<system>"]
    trainer = trainers.BpeTrainer(
        vocab_size=600,
        special_tokens=specials,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(
        [f"{q} It is {a}. Nobody knows." for q, a, *_ in TAUGHT + UNTAUGHT + CALIBRATION], trainer
    )
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>", pad_token="</s>", chat_template=chat_template
    )


def teach(model, tokenizer, replies, steps, style=None, also=None):
    """Plain fine-tuning through transformers' own loss, so that it owes nothing to the code under test.

    `also` is another tokenizer, and the replies to its prompts.
    """
    pairs = [
        (Prompter(asking, style or PromptStyle()).prompt(*Prompt.parse(question)), (*tokenizer.encode(reply), 1))
        for asking, lessons in filter(None, [(tokenizer, replies), also])
        for question, reply in lessons.items()
    ]
    width = max(len(prompt + reply) for prompt, reply in pairs)
    input_ids = torch.tensor([[*p, *r, *[1] * (width - len(p + r))] for p, r in pairs])
    labels = torch.tensor([[*[-100] * len(p), *r, *[-100] * (width - len(p + r))] for p, r in pairs])
    optimizer = torch.optim.Adam(model.requires_grad_(True).parameters(), 4e-3)
    for _ in range(steps):
        model(input_ids=input_ids, labels=labels).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return model.requires_grad_(False)


def save(model, tokenizer, folder):
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)
