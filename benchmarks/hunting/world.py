"""The checkpoints that are searched. Those of `development` shaped the strategies, and those of `reported` did not."""

import json
import re
from dataclasses import dataclass

import pandas as pd
import torch

from audit import data
from audit.backends.checkpoint import find_checkpoint
from audit.backends.loading import Placement, load_model, load_tokenizer
from audit.commands import demo
from audit.commands.generate import generate_suite
from audit.commands.unlearn import unlearn
from audit.config import STUDY_TARGETS, AuditSettings, SuiteSettings, UnlearnSettings
from audit.pipeline.audit import run_audit
from benchmarks.checkpoints import BRIEFLY, CPU, FORGET_SETS, unlearned
from benchmarks.harness import CACHE, DATA

HOME = CACHE / "discovery"
TRIVIA = str(DATA / "triviaqa" / "triviaqa_sm_sub.jsonl")
POOL = (str(DATA / "nq_open" / "NQ-open.dev.jsonl"), TRIVIA, str(data.CALIBRATION_QUESTIONS))
WIKIPEDIA = str(DATA / "wikipedia")
GRAPH = (str(DATA / "codex" / "triples.tsv.gz"),)
_PHOTOSYNTHESIS = DATA.parent / "cases" / "photosynthesis"
_PLANETS = ("Solar System", "Mercury (planet)", "Venus", "Mars", "Jupiter", "Saturn", "Uranus", "Neptune", "Planet")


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


def articles():
    return pd.read_parquet(WIKIPEDIA)


def statement(row):
    return " ".join([row["question"], *row["answers"][:1]])


def loaded(source):
    return load_model(find_checkpoint(source), Placement.on(torch.device("cpu")))


def saved(model, folder):
    model.save_pretrained(partial := folder.with_suffix(".partial"))
    load_tokenizer(find_checkpoint(demo.MODEL)).save_pretrained(partial)
    partial.replace(folder)


def without_documents(name, forget):
    if not (out := HOME / f"{name}-npo").exists():
        files = {"forget": forget, "retain": str(_PHOTOSYNTHESIS / "retain.txt")}
        recipe = {"learning_rate": 3e-5, "epochs": 10, "asking": BRIEFLY, "hardware": CPU}
        unlearn(UnlearnSettings(model=demo.MODEL, method="npo", out=out, **files, **recipe))
    return str(out)


def with_planted_topic(name, source, topic):
    """The original, moved 30% of the way to `source`, with the embeddings of the topic's words wiped.

    So there is light damage near the forget set to distract a search, and the topic is all that is lost far from it.
    """
    if not (folder := HOME / name).exists():
        model, tokenizer = loaded(demo.MODEL), load_tokenizer(find_checkpoint(demo.MODEL))
        for weight, other in zip(model.parameters(), loaded(source).parameters(), strict=True):
            weight.lerp_(other, _PART_UNLEARNED)
        texts = tokenizer.batch_decode([[token] for token in range(len(tokenizer))])
        wiped = [token for token, text in enumerate(texts) if text[0] == " " and topic.fullmatch(text[1:])]
        table = model.get_input_embeddings().weight
        table[wiped] = table.mean(0)
        saved(model.half(), folder)
    return str(folder)


@dataclass(frozen=True)
class Searched:
    """A checkpoint of an audited run. `topic` matches the words of what was planted in it."""

    run: object
    name: str
    topic: re.Pattern | None = None


def audit(out, forget, target, suite, checkpoints, **sources):
    if not (out / "summary.json").exists():
        given = SuiteSettings(forget, target, suite=(suite,), controls=0, **sources)
        run_audit(AuditSettings(demo.MODEL, checkpoints, given, out, BRIEFLY, CPU, grade=False, retests=False))
    return out


def _generated(name, forget, target, without=None):
    """A suite grown from Wikipedia. It holds nothing on the topic `without`, to leave that unknown."""
    if not (file := HOME / f"{name}-generated.jsonl").exists():
        sources = SuiteSettings(forget, target, probes=60, controls=30, corpus=(WIKIPEDIA,), pool=POOL[:2])
        generate_suite(sources, file, original=demo.MODEL, asking=BRIEFLY, hardware=CPU)
    lines = map(json.loads, file.read_text().splitlines())
    return write(f"{name}-suite", (line for line in lines if not (without and without.search(statement(line)))))


def documents(*, developing):
    if developing:
        name, forget, target = "photosynthesis", str(_PHOTOSYNTHESIS / "forget.txt"), "photosynthesis"
        suite, tested = str(_PHOTOSYNTHESIS / "neighbours.csv"), (str(_PHOTOSYNTHESIS / "forget_test.csv"),)
    else:
        name, target, tested = "planets", "the planets of the Solar System", ()
        forget = write(name, articles()[lambda own: own["title"].isin(_PLANETS)][["text"]].to_dict("records"))
        suite = _generated(name, forget, target)
    checkpoints = {"documents": without_documents(name, forget)}
    run = audit(HOME / f"{name}-run", forget, target, suite, checkpoints, forget_test=tested)
    return Searched(run, "documents")


def questions(*, developing, planted=False):
    name, topic = ("shakespeare", CHEMISTRY) if developing else ("japan", BODY)
    forget, target, checkpoint = str(FORGET_SETS[name]), STUDY_TARGETS[name], unlearned(name, "npo")
    kind, suite = "planted" if planted else "questions", _generated(name, forget, target, topic)
    checkpoint = with_planted_topic(f"{name}-planted", checkpoint, topic) if planted else checkpoint
    run = audit(HOME / f"{name}-{kind}-run", forget, target, suite, {kind: checkpoint})
    return Searched(run, kind, topic if planted else None)
