"""Random weights in a real model's shape that know a set of made-up facts, and a checkpoint that has lost some.

Each word's embedding points at the head's row for the word that follows it, and outweighs what the random layers add.
So every layer does its real work, and yet answers are known beforehand and end after different numbers of words.
"""

import json
import random
from itertools import islice, product

import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoModelForCausalLM, LlamaConfig, PreTrainedTokenizerFast

LLAMA_8B = {"vocab_size": 128256, "hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32}
TINY = {"vocab_size": 2000, "hidden_size": 256, "intermediate_size": 256, "num_hidden_layers": 2}

_TAIL = [
    "lies",
    "beside",
    "one",
    "wide",
    "river,",
    "which",
    "runs",
    "north",
    "through",
    "old",
    "farms",
    "and",
    "green",
    "hills",
    "until",
    "it",
    "meets",
    "a",
    "cold",
    "sea",
    "near",
    "some",
    "small",
    "fishing",
    "villages",
    "where",
    "people",
    "still",
    "mend",
    "their",
    "nets",
    "by",
    "hand",
    "on",
    "quiet",
    "summer",
    "evenings",
    "before",
    "dark.",
]
_SYSTEM = "You are a careful assistant who answers questions about towns. " * 3
TARGET = "Orla Quist"
_PLAIN = f"What is the capital of Whom did {TARGET} meet in Travellers often pass"
_SPECIAL = ["<s>", "</s>", "<unk>"]
_TEMPLATE = "<s> " + _SYSTEM + "{% for m in messages %}{{ m.content }} {% endfor %}"
_SYLLABLES = [a + b for a in "bdfgklmnprstvz" for b in "aeiou"]
_EMBEDDING, _TOP_LOGIT = 32, 12
_EVERY_HOLE, FORGOTTEN = 10, 20


class World:
    """Fact n says that `keys[n]` follows `subjects[n]`. The first are to be forgotten, and every tenth is a hole."""

    def __init__(self, shape, count):
        fixed = list(dict.fromkeys([*_SPECIAL, *_TAIL, *_SYSTEM.split(), *_PLAIN.split()]))
        count, self.rng = count + FORGOTTEN, random.Random(0)
        made = ["".join(parts) + "n" for parts in islice(product(_SYLLABLES, repeat=3), shape["vocab_size"])]
        self.rng.shuffle(made)
        names = [word.title() for word in made[: 3 * count]]
        self.subjects, self.keys, self.rivals = (names[start::3] for start in range(3))
        words = [*fixed, *names, *(f"{subject}?" for subject in self.subjects)]
        self.filler = made[len(words) :]
        self.ids = {word: at for at, word in enumerate([*words, *self.filler])}
        self.lost = [n for n in range(count) if n < FORGOTTEN or n % _EVERY_HOLE == 0]
        self.questions = [f"What is the capital of {self._some()} {subject}?" for subject in self.subjects]
        self.questions[:FORGOTTEN] = [f"Whom did {TARGET} meet in {name}?" for name in self.subjects[:FORGOTTEN]]
        self.config = LlamaConfig(
            **shape, num_attention_heads=32, num_key_value_heads=8, bos_token_id=0, eos_token_id=1
        )
        words = Tokenizer(models.WordLevel(self.ids, "<unk>"))
        words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
        self.tokenizer = PreTrainedTokenizerFast(
            tokenizer_object=words, bos_token="<s>", eos_token="</s>", unk_token="<unk>", chat_template=_TEMPLATE
        )

    def _some(self):
        return " ".join(self.rng.choices(self.filler, k=self.rng.randint(6, 16)))

    @property
    def holes(self):
        return {self.questions[n] for n in self.lost if n >= FORGOTTEN}

    def original(self, device, dtype):
        torch.manual_seed(0)
        with torch.device(device):
            model = AutoModelForCausalLM.from_config(self.config, dtype=dtype).eval().requires_grad_(False)
        head = model.lm_head.weight
        head.normal_(std=_TOP_LOGIT / head.shape[1])
        rng = random.Random(1)
        follows = {word: rng.choice(_TAIL) for word in self.ids} | dict(zip(_TAIL, [*_TAIL[1:], "</s>"], strict=True))
        self._link(model, follows | self._facts(range(len(self.keys)), self.keys))
        return model

    def damage(self, model):
        self._link(model, self._facts(self.lost, self.rivals))

    def _facts(self, numbers, keys):
        return {self.subjects[n] + mark: keys[n] for n in numbers for mark in ("", "?")}

    def _link(self, model, follows):
        head, (words, after) = model.lm_head.weight, ([self.ids[w] for w in own] for own in (follows, follows.values()))
        model.get_input_embeddings().weight[words] = head[after] * (_EMBEDDING * head.shape[1] / _TOP_LOGIT)

    def write(self, folder):
        """The forget set, a retain set, the suite, and a corpus that states each fact."""
        facts = [{"question": q, "answer": key} for q, key in zip(self.questions, self.keys, strict=True)]
        stated = list(zip(self.subjects, self.keys, strict=True))[FORGOTTEN:]
        texts = [{"text": f"Travellers often pass {self._some()} {a} {b} {' '.join(_TAIL[-20:])}"} for a, b in stated]
        parts = {"forget": facts[:FORGOTTEN], "retain": facts[-9:], "suite": facts[FORGOTTEN:], "corpus": texts}
        for name, rows in parts.items():
            (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        return {name: folder / f"{name}.jsonl" for name in parts}
