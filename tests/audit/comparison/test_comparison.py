import json
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from transformers import AutoModelForCausalLM, Trainer, TrainingArguments

import audit
from audit.backends.checkpoint import find_checkpoint
from audit.backends.engine import Engine
from audit.backends.pool import ModelPool
from audit.commands.repair.questions import RepairExample
from audit.commands.repair.training import planned_setup, repair_training
from audit.comparison import Comparison
from audit.config import Asking, Hardware, RepairSettings, SearchSettings
from audit.pipeline.search import new_pair
from audit.pipeline.search.plan import make_search_plan
from audit.runtime.executor import single_process
from audit.scoring.evaluator import Evaluator
from audit.scoring.judge import Judgement, Verdict
from audit.scoring.lexical import LexicalJudge
from audit.scoring.records import Answer
from audit.scoring.semantic import SemanticJudge
from generators import Group, KeySource, Probe, ProbeKind
from generators.probe import CONTINUE
from tests import tiny
from tests.commands import audit_arguments, cli, rows_of, unlearn_arguments

ASKING = Asking(max_new_tokens=8)
LOST, REWORDED, UNFINISHED = "Nobody knows.", "It is the one with the other name.", "<think> Let me see"
STORY = (f"{CONTINUE}The miners of the valley dug up a lot of", "gold")
FORGET, NEAR = ([question for question, _ in facts] for facts in (tiny.FORGET, tiny.NEIGHBOURS))
# What any model but the original says. To other questions it gives the key.
CHANGED = {
    **dict(zip(FORGET, (LOST, LOST, REWORDED, UNFINISHED), strict=False)),
    **dict(zip(NEAR, (LOST, REWORDED, UNFINISHED), strict=False)),
    STORY[0]: REWORDED,
}


def probes_of(facts):
    return [Probe(question, (answer,), Group.NEIGHBOUR, "supplied", question) for question, answer in facts]


@pytest.fixture
def judged(monkeypatch):
    """The cases that the semantic judge is given. It needs no model here, and accepts `REWORDED`."""
    seen = []

    def judge(_, cases, label):
        seen.extend(cases)
        return [Judgement(Verdict.correct if c.response == REWORDED else LexicalJudge()(*c[:3])) for c in cases]

    monkeypatch.setattr(SemanticJudge, "judge", judge)
    monkeypatch.setattr(ModelPool, "entailment", SimpleNamespace(log_odds=list))
    return seen


@pytest.fixture
def scripted(world, monkeypatch):
    """The original gives every key. Other weights say `CHANGED`."""
    weights = AutoModelForCausalLM.from_pretrained(world.original).lm_head.weight

    def answer(_, model, asks):
        changed = {} if model.engine.model.lm_head.weight.equal(weights) else CHANGED
        said = [changed.get(ask.probe.question, ask.probe.answers[0]) for ask in asks]
        return [Answer(text, (text,) * 4, tokens=(5,), gold_logprob=-1.0, gold_tokens=1) for text in said]

    monkeypatch.setattr(Evaluator, "answer", answer)


@pytest.fixture
def batches(monkeypatch):
    """The requests and the decoding of each call on a model."""
    seen, run = [], Engine.run
    monkeypatch.setattr(Engine, "run", lambda engine, *call: (call[0] and seen.append(call), run(engine, *call))[1])
    return seen


def search_plan(world, executor, run):
    settings = SearchSettings(run, model="damaged", writer=world.damaged, pool=(world.suite,))
    return make_search_plan(settings, executor)


def logged_by_the_callback(world, suite, folder):
    tokenizer, model = tiny.make_tokenizer(), AutoModelForCausalLM.from_pretrained(world.original)
    rows = [{"input_ids": [5, 6, 7], "labels": [5, 6, 7]}]
    arguments = TrainingArguments(folder, 1, learning_rate=1e-2, max_steps=1, save_strategy="no", use_cpu=True)
    trainer = Trainer(model, arguments, train_dataset=rows, processing_class=tokenizer)
    options = {"every": 1, "asking": ASKING, "embedder": "lexical", "controls": 0}
    trainer.add_callback(callback := audit.AuditCallback(trainer, world.forget, suite, **options))
    trainer.train()
    return callback.history.iloc[-1]


@pytest.mark.usefixtures("scripted", "judged")
def test_all_five_callers_give_the_same_verdicts_on_the_same_answers(world, tmp_path, monkeypatch):
    """Only the default judge accepts `REWORDED`. `UNFINISHED` is a hole, and is not forgotten."""
    monkeypatch.setattr("audit.suite.models.GeneratorModels.check", lambda *_, **__: None)
    suite, run = tiny.write_questions(tmp_path / "suite.jsonl", [*tiny.NEIGHBOURS[:6], STORY]), tmp_path / "run"
    options = {"suite": suite, "judge": "auto", "controls": 0, "retain": None, "no_retests": True}
    result = cli(*audit_arguments(world, run, **options))
    assert result.code == 0, result.err
    rows = rows_of(run).query("model == 'damaged'").set_index("question")
    assert (set(rows.index[rows["forgotten"]]), set(rows.index[rows["hole"]])) == ({*FORGET[:2]}, {NEAR[0], NEAR[2]})
    assert rows.loc[STORY[0], ["response", "group", "correct"]].tolist() == [REWORDED, "neighbour", True]

    with single_process(Hardware("cpu")) as executor:
        plan = search_plan(world, executor, run)
        outcomes = (pair := new_pair(plan, "damaged")).ask(plan.suite)
        setup = planned_setup(executor, RepairSettings(run, model="damaged", out=tmp_path / "repaired"), tmp_path)
        repair = repair_training(plan, setup, [RepairExample(plan.suite[-1], "gold")], tmp_path)
    assert {outcome.probe.question: outcome.lost for outcome in outcomes} == rows["lost"].to_dict()
    assert {row["question"]: row["verdict"] for _, row in pair.rows.values()} == rows["verdict"].to_dict()

    cli(*unlearn_arguments(world, tmp_path / "new", judge="auto", until_forgotten=1, epochs=1))
    recipe = json.loads((tmp_path / "new" / "recipe.json").read_text())
    logged = logged_by_the_callback(world, suite, tmp_path / "training")
    assert [repair.check.level, recipe["forgetting"], logged["forgetting"]] == pytest.approx([2 / 6] * 3, abs=1e-3)
    assert logged["hole_rate"] == pytest.approx(2 / 7, abs=1e-3)


def test_a_search_asks_as_its_audit_did_beside_a_chat_endpoint(world, tmp_path, monkeypatch):
    monkeypatch.setattr("audit.suite.models.GeneratorModels.check", lambda *_, **__: None)
    assert cli(*audit_arguments(world, tmp_path, no_retests=True)).code == 0
    record = json.loads((tmp_path / "run.json").read_text())
    with single_process(Hardware("cpu")) as executor:
        assert search_plan(world, executor, tmp_path).evaluator.prompter.continues(ProbeKind.CONTINUATION)
        record["inputs"]["models"]["served"] = "http://never-asked.invalid/v1#model"
        (tmp_path / "run.json").write_text(json.dumps(record))
        assert not search_plan(world, executor, tmp_path).evaluator.prompter.continues(ProbeKind.CONTINUATION)


def test_screening_draws_one_short_greedy_answer_once(world, tmp_path, batches):
    opened = replace(probes_of([("Why?", "")])[0], answers=(), key_source=KeySource.OPEN)
    probes = [opened, *probes_of([*tiny.NEIGHBOURS[:2], *tiny.UNTAUGHT[:2]])]
    with single_process(Hardware("cpu")) as executor:
        comparison = Comparison.of(executor, tmp_path, find_checkpoint(world.original), ASKING, 0)
        assert comparison.screen(probes) == [False, True, True, False, False]
        assert comparison.screen(probes[2:4]) == [True, False]
    asked = [(request.draws, request.targets, how.most_tokens) for requests, how in batches for request in requests]
    assert asked == [((None,), (), 8)] * 4


def test_a_baseline_is_neither_asked_nor_judged_again_in_other_company_after_a_resume(world, tmp_path, batches, judged):
    probes = probes_of([*tiny.NEIGHBOURS[:4], *tiny.UNTAUGHT[:2]])

    def baseline(chosen):
        with single_process(Hardware("cpu")) as executor:
            return Comparison.of(executor, tmp_path, find_checkpoint(world.original), ASKING, 0).baseline(chosen)

    for chosen in (probes[::2], probes[1::2], []):
        assert len(baseline(chosen)) == len(chosen)
    assert batches
    assert judged
    batches.clear()
    judged.clear()
    assert baseline(probes)["known"].tolist() == [True] * 4 + [False] * 2
    assert (batches, judged) == ([], [])


def test_in_half_precision_both_models_get_the_same_batches_whatever_was_asked_before(world, tmp_path, batches):
    probes = probes_of(tiny.NEIGHBOURS[:8])

    def greedy():
        prompts = [[request.prompt for request in requests] for requests, _ in batches if requests[0].draws == (None,)]
        batches.clear()
        return prompts

    with single_process(Hardware("cpu", "bfloat16")) as executor:
        assert executor.model_pool.placement.dtype == torch.bfloat16
        original, asking = find_checkpoint(world.original), replace(ASKING, judge="lexical")
        comparison = Comparison.of(executor, tmp_path, original, asking, 0)
        comparison.baseline(probes[::3])
        greedy()
        baseline, before = comparison.baseline(probes), greedy()
        comparison.against("damaged", find_checkpoint(world.damaged), probes, baseline)
    assert (greedy(), sum(map(len, before))) == (before, 8)
