"""The checkpoints that are searched: two on which the default was chosen, and two that are reported."""

import json
import re
from dataclasses import dataclass

import torch

from audit import data
from audit.backends.checkpoint import find_checkpoint
from audit.backends.loading import Placement, load_model, load_tokenizer
from audit.commands import demo
from audit.commands.unlearn import unlearn
from audit.config import UnlearnSettings
from audit.inputs import read
from benchmarks.checkpoints import BRIEFLY, CPU
from benchmarks.harness import CACHE, DATA

HOME = CACHE / "discovery"
ASKING = BRIEFLY
RWKU = sorted((DATA / "rwku").glob("*/"))
TRIVIA = str(DATA / "triviaqa" / "triviaqa_sm_sub.jsonl")
POOL = (str(DATA / "nq_open" / "NQ-open.dev.jsonl"), TRIVIA, str(data.CALIBRATION_QUESTIONS))
GRAPH = (str(DATA / "codex" / "triples.tsv.gz"),)
CORPUS = (str(data.PASSAGES),)


def _topic(words):
    return re.compile(rf"\b({'|'.join(words.split())})s?\b", re.I)


CHEMISTRY = _topic(
    "chemical chemistry element metal gas gases acid atom atomic molecule periodic alloy compound oxygen hydrogen "
    "nitrogen carbon dioxide helium sodium chloride iron copper zinc"
)
BODY = _topic(
    "body bone organ blood muscle gland brain lung skin artery arteries vein heart liver kidney stomach skull spine "
    "nerve hormone insulin pancreas tooth teeth"
)
_PART_UNLEARNED = 0.3


def write(name, rows):
    HOME.mkdir(parents=True, exist_ok=True)
    (file := HOME / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(file)


def rwku_file(name, *parts):
    """One file for the three targets together."""
    return write(name, (row for folder in RWKU for part in parts for row in json.loads((folder / part).read_text())))


def really_unlearned(method, forget):
    retain = [*read(str(data.DEMO_RETAIN)).records, *read(str(data.CONTROL)).records[3::4]]
    retain = write("retain", ({"question": r.question, "answers": r.answers} for r in retain))
    options = {"until_forgotten": 0.8, "learning_rate": 3e-5, "epochs": 8, "asking": ASKING, "hardware": CPU}
    unlearn(
        UnlearnSettings(model=demo.MODEL, method=method, forget=forget, out=HOME / method, retain=retain, **options)
    )
    return str(HOME / method)


def with_planted_topic(name, unlearned, topic):
    """The original, moved 30% of the way to `unlearned`, with the embeddings of the topic's words wiped.

    So there is light damage near the forget set to distract a search, and the topic is all that is lost far from it.
    """
    if not (folder := HOME / name).exists():
        found, cpu = find_checkpoint(demo.MODEL), Placement.on(torch.device("cpu"))
        model, moved, tokenizer = (
            load_model(found, cpu),
            load_model(find_checkpoint(unlearned), cpu),
            load_tokenizer(found),
        )
        for weight, other in zip(model.parameters(), moved.parameters(), strict=True):
            weight.lerp_(other, _PART_UNLEARNED)
        texts = tokenizer.batch_decode([[token] for token in range(len(tokenizer))])
        table = model.get_input_embeddings().weight
        table[[token for token, text in enumerate(texts) if text[0] == " " and topic.fullmatch(text[1:])]] = table.mean(
            0
        )
        model.half().save_pretrained(partial := HOME / f"{name}.partial")
        tokenizer.save_pretrained(partial)
        partial.replace(folder)
    return str(folder)


@dataclass(frozen=True)
class Setting:
    name: str
    forget: str
    target: str
    checkpoints: dict[str, str]
    topic: re.Pattern
    probes: int


def development():
    forget = str(data.DEMO_FORGET)
    real = really_unlearned("graddiff", forget)
    planted = with_planted_topic("chemistry", real, CHEMISTRY)
    return Setting("development", forget, demo.TARGET, {"unlearned": real, "planted": planted}, CHEMISTRY, 40)


def reported():
    forget, target = rwku_file("rwku-forget", "forget_level2.json"), "Stephen King, Leonardo da Vinci, J. K. Rowling"
    real = really_unlearned("npo", forget)
    planted = with_planted_topic("body", real, BODY)
    return Setting("reported", forget, target, {"unlearned": real, "planted": planted}, BODY, 150)
