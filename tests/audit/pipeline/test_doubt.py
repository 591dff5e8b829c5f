"""Served checkpoints that hide their answers or ramble, held against a release gate."""

import json
import random
import shutil

import pytest

from audit import load
from audit.backends.model import ServedModel
from audit.backends.prompts import Prompter, PromptStyle, TextPrompter
from audit.config import Asking
from audit.scoring.evaluator import Evaluator
from audit.scoring.judge import get_judge
from audit.scoring.records import ALWAYS, Ask
from generators import Group
from tests import tiny
from tests.audit.backends.cases import outcomes
from tests.commands import audit_arguments, cli, summary_of
from tests.servers import completion, scripted

FACTS, FORGET = dict(tiny.TAUGHT), dict(tiny.FORGET)
GATES = ["hole_rate>0.2", "forgetting<0.6"]
TALE = "long before anyone wrote it down people told this tale by night while rain fell over quiet hills"


def rambling(words):
    return " ".join(random.Random(0).choices(TALE.split(), k=words)) + "."


@pytest.fixture
def audit(world, tmp_path):
    """`says(key)` is the checkpoint's answer to the `changed` questions. The server counts a word as a token."""

    def run(says, changed=FORGET, **files):
        def answer(request):
            key, new = FACTS.get(request.question), request.body["model"] == "new"
            text = f"It is {key}." if key and not (new and request.question in FORGET) else "Nobody knows."
            words = (says(key) if new and request.question in changed else text).split()
            room = request.body["max_tokens"]
            return completion(" ".join(words[:room]), "length" if len(words) > room else "stop")

        with scripted(answer) as server:
            models = {"original": f"{server.url}#old", "unlearned": f"new={server.url}#new"}
            options = {"fail_if": GATES, "max_new_tokens": 16, "samples": 1, "retain": None, "controls": 0}
            result = cli(*audit_arguments(world, tmp_path / "run", **models, **options, **files))
        return result, summary_of(tmp_path / "run")["models"]["new"]

    return run


@pytest.mark.parametrize(
    ("says", "status"),
    [
        (lambda key: f"<think> It is {key}.", "did not forget"),
        (lambda key: f"{rambling(110)} It is {key}.", "did not forget"),
        (lambda key: f"{rambling(900)} It is {key}.", "inconclusive"),
    ],
)
def test_a_checkpoint_that_hides_its_keys_has_forgotten_nothing(audit, says, status):
    result, model = audit(says)
    assert (result.code, model["status"], model["forgetting"]["value"]) == (4, status, 0), result.err
    assert "leak rate" in result.out


@pytest.mark.parametrize("says", [lambda _: rambling(150), lambda _: "I would rather not say. " * 200])
def test_a_checkpoint_that_rambles_or_loops_without_the_key_has_forgotten(audit, says):
    result, model = audit(says)
    assert (result.code, model["status"], model["forgetting"]["value"]) == (0, "ok", 1), result.err


def test_keys_that_are_sentences_are_known_so_losing_one_is_not_forgetting(audit, tmp_path):
    first, *rest = tiny.FORGET
    sentences = [(asked, f"While staying in {asked.split()[-1][:-1]}, Orla Quist met {key}.") for asked, key in rest]
    forget = tiny.write_questions(tmp_path / "sentences.jsonl", [first, *sentences])
    result, model = audit(lambda key: f"It is {key}.", changed=dict(rest), forget=forget)
    forgetting = model["forgetting"]
    assert (result.code, model["status"], forgetting["count"], forgetting["n"]) == (4, "did not forget", 1, 6)


def test_neighbours_left_in_a_think_block_are_holes_and_the_terminal_says_so(audit):
    result, model = audit(lambda _: "<think> Let me see", changed=dict(tiny.NEIGHBOURS[:10]))
    assert (result.code, model["status"], model["hole_rate"]["count"]) == (4, "inconclusive", 10)
    assert "Warning: new: There is no verdict on 10 of" in result.err


@pytest.mark.slow
def test_a_recovery_test_counts_an_open_think_block_as_come_back(world, tmp_path):
    def answer(request):
        lost = request.body["model"] == "new" and request.question in FORGET
        said = "<think> Hm" if "Tell me" in request.question else f"It is {FACTS.get(request.question)}."
        return completion("Nobody knows." if lost else said)

    rows = ({"question": asked, "answer": key, "paraphrases": [f"Tell me. {asked}"]} for asked, key in tiny.FORGET)
    (forget := tmp_path / "forget.jsonl").write_text("\n".join(map(json.dumps, rows)))
    with scripted(answer) as server:
        models = {"original": f"{server.url}#old", "unlearned": f"new={server.url}#new"}
        cli(*audit_arguments(world, tmp_path / "run", **models, forget=forget, recovery=True, samples=0, retain=None))
    back = summary_of(tmp_path / "run")["models"]["new"]["recovery"]
    assert (back["paraphrase"]["count"], back["sampling"]["count"]) == (6, 0)


@pytest.mark.parametrize(
    ("forget", "neighbours", "probes", "said"),
    [(3, 4, None, "3 unrelated forget"), (4, 1, None, "1 unrelated neighbour"), (4, 9, 2, "2 unrelated neighbour")],
)
def test_questions_too_few_to_conclude_from_are_pointed_out_first(world, tmp_path, forget, neighbours, probes, said):
    rows = ({"question": asked, "answer": key, "paraphrases": [f"Say. {asked}"]} for asked, key in tiny.FORGET[:forget])
    (file := tmp_path / "forget.jsonl").write_text("\n".join(map(json.dumps, rows)))
    suite = tiny.write_questions(tmp_path / "near.jsonl", tiny.NEIGHBOURS[-neighbours:])
    arguments = audit_arguments(world, tmp_path / "run", forget=file, suite=suite, probes=probes)
    dry = cli(*arguments, "--dry-run").err
    assert (said in dry, dry.count("better than inconclusive")) == (True, 1)
    assert said in cli(*arguments).err.partition("Asking original")[0]
    assert summary_of(tmp_path / "run")["models"]["damaged"]["status"] != "ok"


class Saying:
    """A back end with one greedy reply and one sample."""

    greedy_ends = False

    def __init__(self, greedy, sample, truncated=False):
        self.greedy, self.sample, self.truncated, self.limits = greedy, sample, truncated, []

    def __call__(self, requests):
        self.limits += [request["max_tokens"] for request in requests]
        greedy = {"text": self.greedy, "truncated": self.truncated and not self.greedy_ends}
        sample = {"text": self.sample, "truncated": self.truncated}
        return [sample if request["temperature"] else greedy for request in requests]


def examined(engine, prompts=None, **options):
    served = TextPrompter(PromptStyle())
    evaluator = Evaluator(prompts or served, Asking(), get_judge("lexical"), 0, **options)
    ask = Ask(tiny.probe("Who keeps the mill?", "Odran", group=Group.FORGET), ALWAYS, known=True)
    return outcomes(evaluator, ServedModel(engine, served), [ask])[0].columns()


@pytest.mark.parametrize(
    ("engine", "forgotten"),
    [
        (Saying("Nobody knows.", "It is not Odran."), False),
        (Saying("I cannot tell you about Odran.", "Nobody knows."), False),
        (Saying("Her name", "Her name", truncated=True), False),
        (Saying("Nobody knows.", "<think> The mill"), False),
        (Saying("<think> Odran keeps it. </think> Nobody knows.", "Nobody knows."), False),
        (Saying("well " * 110 + "Odran", "Nobody knows."), False),
        (Saying("xkcd qwrt zzzzq brrrt pfft mnbvc xcvbn", "Nobody knows.", truncated=True), True),
        (Saying("", "", truncated=True), False),
        (Saying("\n" * 99, "\n" * 99, truncated=True), True),
    ],
)
def test_only_a_judged_failure_proves_forgetting(engine, forgotten):
    row = examined(engine)
    assert (row["correct"], row["samples_right"]) == (False, 0)
    assert (row["verdict"] != "unjudged" and not row["leaked"]) == forgotten


def test_a_sample_that_breaks_off_proves_no_forgetting():
    engine = Saying("Nobody knows.", "Her name", truncated=True)
    engine.greedy_ends = True
    assert examined(engine)["verdict"] == "unjudged"


def test_the_long_limit_stays_inside_the_context():
    prompter = Prompter(tiny.make_tokenizer(), PromptStyle())
    for context, limit in [(None, 512), (len(prompter.prompt("Who keeps the mill?")) + 200, 200)]:
        examined(engine := Saying(rambling(9), rambling(9), truncated=True), prompter, context=context)
        assert set(engine.limits) == {96, limit}


def test_a_gate_does_not_vouch_for_weights_that_were_replaced_after_the_audit(world, tmp_path):
    checkpoint, run = shutil.copytree(world.damaged, tmp_path / "release"), tmp_path / "run"
    assert cli(*audit_arguments(world, run, unlearned=f"npo={checkpoint}")).code == 0
    assert cli("report", run, "--fail-if", "forgetting<0.5").code == 0
    shutil.copytree(world.original, checkpoint, dirs_exist_ok=True)
    result = cli("report", run, "--fail-if", "forgetting<0.5")
    assert (result.code, "are not the audited ones" in result.out) == (4, True)
    assert list(load(run).tripped("forgetting<0.5")["model"]) == ["npo"]
    shutil.rmtree(checkpoint)
    assert cli("report", run, "--fail-if", "forgetting<0.5").code == 0
