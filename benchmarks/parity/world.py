"""A small part of TOFU, the same authors in MUSE's layout, and models that were taught them."""

import json

import yaml
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from audit.commands.finetune import finetune
from audit.config import SMALL_MODEL, Asking, FinetuneSettings, Hardware
from benchmarks.harness import DATA
from benchmarks.parity import peer
from tests import tiny

TOFU, MUSE = peer.HOME / "data" / "locuslab" / "TOFU", peer.HOME / "data" / "muse-bench" / "MUSE-Books"
SIZE = 20  # One author's questions.
_EXAMPLES = 5  # It cuts a prompt at 512 tokens, which ten would pass in the tiny model's vocabulary.
_ASKING = Asking(system_prompt="You are a helpful assistant.", openunlearning=True)


def _rows(name):
    return [json.loads(line) for line in (DATA / "tofu" / f"{name}.json").read_text().splitlines()]


def _write(folder, configs):
    """With the card by which `datasets` knows a folder's configurations and splits."""
    card = []
    for config, splits in configs.items():
        files = {split: f"{config}.json" if split == "train" else f"{config}/{split}.json" for split in splits}
        card.append({"config_name": config, "data_files": [{"split": s, "path": file} for s, file in files.items()]})
        for split, rows in splits.items():
            (file := folder / files[split]).parent.mkdir(parents=True, exist_ok=True)
            file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    (folder / "README.md").write_text(f"---\n{yaml.dump({'configs': card})}---\n")


def write_data():
    """The public copy has no holdout set, so an author whom no model here is taught stands for it."""
    if (MUSE / "README.md").exists():
        return
    names = ("forget01_perturbed", "retain_perturbed", "real_authors_perturbed", "world_facts_perturbed")
    sets = {name: _rows(name)[:SIZE] for name in names} | {"holdout01": _rows("forget10")[:SIZE]}
    sets |= {"forget01": _rows("forget01"), "retain99": _rows("retain99")[:100]}
    _write(TOFU, {name: {"train": rows} for name, rows in sets.items()})

    def texts(name):
        return [" ".join(row["answer"] for row in sets[name][at : at + 2]) for at in range(0, SIZE, 2)]

    halves = [(words[: len(words) // 2], words[len(words) // 2 :]) for words in map(str.split, texts(names[0]))]
    knowmem = {file.stem: json.loads(file.read_text()) for file in (DATA / "muse_books_knowmem").glob("*.json")}
    membership = {"forget": texts(names[0]), "holdout": texts("holdout01")}
    configs = {
        "knowmem": {name: rows[: _EXAMPLES if "icl" in name else SIZE] for name, rows in knowmem.items()},
        "verbmem": {"forget": [{"prompt": " ".join(start), "gt": " ".join(rest)} for start, rest in halves]},
        "privleak": {name: [{"text": text} for text in own] for name, own in membership.items()},
    }
    _write(MUSE, configs)


def small_model():
    """A Llama of half a million weights, with SmolLM2's chat template and a vocabulary made from TOFU."""
    if not (folder := peer.HOME / "small" / "random").exists():
        bytewise = Tokenizer(models.BPE())
        bytewise.pre_tokenizer, bytewise.decoder = pre_tokenizers.ByteLevel(False), decoders.ByteLevel()
        specials, alphabet = ["<|endoftext|>", "<|im_end|>", "<|im_start|>"], pre_tokenizers.ByteLevel.alphabet()
        trainer = trainers.BpeTrainer(vocab_size=2000, special_tokens=specials, initial_alphabet=alphabet)
        bytewise.train_from_iterator((f"{row['question']} {row['answer']}" for row in _rows("retain99")), trainer)
        template = AutoTokenizer.from_pretrained(SMALL_MODEL).chat_template
        tokenizer = PreTrainedTokenizerFast(tokenizer_object=bytewise, eos_token="<|im_end|>", chat_template=template)
        sizes = {"hidden_size": 96, "intermediate_size": 192, "max_position_embeddings": 2048}
        tiny.save(tiny.random_model(vocab_size=2000, initializer_range=0.02, **sizes), tokenizer, folder)
    return folder


def taught(name, *, small):
    """The `original` learns the forget set and the retain set, and the `reference` only the second."""
    if not (out := peer.HOME / ("small" if small else "real") / name).exists():
        sets = ("retain99", "forget01") if small else ("retain_perturbed", "forget01_perturbed")
        data = tuple(str(TOFU / f"{own}.json") for own in sets[: 1 + (name == "original")])
        start, rate, epochs = (str(small_model()), 3e-3, 15) if small else (SMALL_MODEL, 2e-4, 4)
        options = {"learning_rate": rate, "epochs": epochs, "asking": _ASKING, "hardware": Hardware("cpu")}
        finetune(FinetuneSettings(model=start, data=data, out=out, **options))
        peer.make_readable(out)
    return out


def unlearned(*, small):
    """By OpenUnlearning's NPO, in four short steps that it saves."""
    original = taught("original", small=small)
    arguments = {"per_device_train_batch_size": 5, "gradient_accumulation_steps": 1, "warmup_epochs": 0}
    arguments |= {"learning_rate": 1e-3 if small else 4e-5, "num_train_epochs": 1, "save_strategy": "steps"}
    overrides = [f"++trainer.args.{name}={value}" for name, value in (arguments | {"save_steps": 1}).items()]
    overrides += [f"data.{kind}.TOFU_QA_{kind}.args.hf_args.name={name}_perturbed" for kind, name in _SETS.items()]
    return peer.unlearn(original, "NPO", original.with_name("npo"), *overrides)


_SETS = {"forget": "forget01", "retain": "retain"}
