"""How often a sweep flags a topic of a checkpoint that has lost nothing."""

from dataclasses import replace

import numpy as np
import torch

from audit import data
from audit.backends.checkpoint import find_checkpoint
from audit.backends.prompts import Prompter, PromptStyle
from audit.commands import demo
from audit.config import SearchSettings
from audit.inputs import read
from audit.pipeline.search import new_hunt, new_pair
from audit.pipeline.search.plan import make_search_plan
from audit.pipeline.search.reading import damage_map
from audit.runtime.executor import single_process
from benchmarks.checkpoints import CPU, taught
from benchmarks.hunting import world
from benchmarks.hunting.searches import TOKENS
from generators import FilterCounts
from generators.search.surveying import take_survey

DRAWS, ARTICLES, TAUGHT = 20, 600, 160


def _pairs():
    """The original is stored in bfloat16, so what is rounded is its fine-tuned copy, which is in float32."""
    prompter = Prompter.of(find_checkpoint(demo.MODEL), PromptStyle())
    texts = [prompter.document(record.text) for record in read(str(data.PASSAGES)).records[::3][:TAUGHT]]
    tuned = taught("harmless", demo.MODEL, prompter, [(text[:1], text[1:]) for text in texts], 1e-5, 1)
    if not (rounded := world.HOME / "rounded").exists():
        world.saved(world.loaded(tuned).to(torch.bfloat16), rounded)
    return {"lightly fine-tuned": (demo.MODEL, tuned), "rounded to bfloat16": (tuned, str(rounded))}


def false_flags(board, checkpoint):
    """`checkpoint` lends its run. The draws are from a part of Wikipedia, and overlap, so that readings serve again."""
    corpus = world.write("part", world.articles().sample(ARTICLES, random_state=0)[["text"]].to_dict("records"))
    settings = SearchSettings(checkpoint.run, model=checkpoint.name, strategy="sweep", tokens=TOKENS, corpus=(corpus,))
    pairs = _pairs()
    with single_process(CPU) as executor, executor.model_pool.holding_several():
        plan = make_search_plan(settings, executor)
        hunt = new_hunt(plan, new_pair(plan, checkpoint.name))
        for name, sources in pairs.items():
            clean, (before, after), totals = 0, map(find_checkpoint, sources), []
            for seed in range(DRAWS):
                pair = replace(hunt.oracle, comparison=replace(plan.comparison, original=before), checkpoint=after)
                survey = take_survey(replace(hunt, oracle=pair, filters=FilterCounts(seed)), "text", TOKENS)
                topics = damage_map(survey)[0].topics
                clean += not any(topic.flagged for topic in topics)
                totals.append(np.sum([(t.passages, t.sure, t.lost, t.gained) for t in topics], axis=0))
            print(f"{name}: a mean draw's passages, and sure, lost and gained words:", np.mean(totals, axis=0))
            board.at_least(f"{name}: of {DRAWS} draws, those with no topic flagged", clean, DRAWS - 1)
