"""Audits through real servers, and through a scripted one that fails."""

import json
import signal
import subprocess
import sys
import threading
from itertools import count

import pytest

from audit.backends import client
from audit.backends.base import Decoding, Request
from audit.backends.checkpoint import find_checkpoint
from audit.backends.endpoint import Endpoint, connect
from audit.backends.engine import Engine
from audit.backends.loading import Placement, load_model
from audit.backends.prompts import Prompter, PromptStyle
from audit.errors import AuditError
from tests import tiny
from tests.commands import audit_arguments, cli, flags, rows_of, summary_of, unlearn_arguments
from tests.forked import run_forked
from tests.servers import LLAMA_SERVER, completion, llama_server, scripted, to_gguf, transformers_serve

KEY = "sk-never-to-be-stored"
FACTS, LOST = dict(tiny.TAUGHT), dict(tiny.FORGET + tiny.HOLES)
HOLES = {question for question, _ in tiny.HOLES}
FAULTY = tiny.NEIGHBOURS[-1][0]


def honest(request):
    lost = request.body["model"] == "new" and request.question in LOST
    return completion("Nobody knows." if lost or request.question not in FACTS else f"It is {FACTS[request.question]}.")


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setattr(client, "RETRIES", 1)
    with scripted(honest) as running:
        yield running


@pytest.fixture
def audit(world, server, tmp_path):
    models = {"original": f"{server.url}/v1#old", "unlearned": f"{server.url}#new"}
    return lambda **changes: cli(*audit_arguments(world, tmp_path / "run", **models | changes))


@pytest.fixture
def few(tmp_path):
    """Options for a small audit, which keeps under half of its neighbours as holes."""
    suite = tiny.write_questions(tmp_path / "few.jsonl", tiny.HOLES + tiny.NEIGHBOURS[-6:])
    return {"suite": suite, "retain": None, "controls": 0, "no_retests": True}


def ask(server, question=FAULTY):
    """The client's reply from the model "new", with no audit around it."""
    request = {"messages": [{"role": "user", "content": question}], "max_tokens": 8, "temperature": 0, "seed": 1}
    return client.Client(Endpoint.at(f"{server.url}#new", None)).reply(request)["text"]


def holes(run):
    return set(rows_of(run).query("hole")["question"])


def failing(fault):
    return lambda request: fault if (request.body["model"], request.question) == ("new", FAULTY) else honest(request)


def stored(folder):
    return b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())


@pytest.mark.slow
def test_transformers_serve_gives_the_holes_that_the_weights_do(world, tmp_path):
    cli(*audit_arguments(world, tmp_path / "local", samples=0))
    with transformers_serve() as url:
        for name, original in (("served", f"{url}#{world.original}"), ("mixed", world.original)):
            models = {"original": original, "unlearned": f"damaged={url}#{world.damaged}"}
            result = cli(*audit_arguments(world, tmp_path / name, samples=0, controls=0, **models))
            assert result.code == 0, result.err
            assert holes(tmp_path / name) == holes(tmp_path / "local") == HOLES
            assert ("different back ends" in result.err) == (name == "mixed")


@pytest.mark.skipif(not LLAMA_SERVER, reason="llama-server is not installed")
@pytest.mark.parametrize("template", [None, "<s><user>{question}</s><assistant>"])
def test_llama_cpp_gives_the_models_own_answers_and_log_probabilities(world, tmp_path, template):
    import torch

    checkpoint, (question, key), style = find_checkpoint(world.damaged), tiny.RETAIN[0], PromptStyle(template=template)
    prompter, engine = Prompter.of(checkpoint, style), Engine(load_model(checkpoint, Placement.on(torch.device("cpu"))))
    (local,) = engine.run(
        [Request(prompter.prompt(question), targets=(prompter.answer(f"It is {key}.")[:1],))], Decoding(0)
    )
    with llama_server(to_gguf(world.damaged, tmp_path / "model.gguf")) as url:
        result = cli(*audit_arguments(world, tmp_path / "run", unlearned=f"{url}#damaged", template=template))
        assert result.code == 0, result.err
    assert holes(tmp_path / "run") == HOLES
    cached = [json.loads(file.read_text()) for file in (tmp_path / "run").rglob("greedy-*.json")]
    (reply,) = [own["reply"] for own in cached if question in json.dumps(own["request"])]
    assert "".join(reply["pieces"]) == reply["text"] == f"It is {key}."
    assert template or reply["logprobs"][0] == pytest.approx(local.logprobs[0], abs=1e-3)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ((503, {"error": f"down, {KEY}"}), "answered 503"),
        (None, "does not answer"),
        (completion("Nobody", "error"), "no completion"),
        ((200, {"choices": []}), "no completion"),
        ((200, b"<html>Sign in</html>"), "resumes"),
    ],
    ids=range(5),
)
def test_a_servers_fault_is_an_error_and_never_an_answer(server, fault, message):
    server.answer = failing(fault)
    with pytest.raises(AuditError, match=message):
        ask(server)


def test_a_fault_is_never_a_hole_and_the_run_resumes_without_asking_again(server, audit, tmp_path):
    server.answer = failing((503, {"error": f"down, {KEY}"}))
    stopped = audit(samples=1, no_retests=True)
    assert (stopped.code, "answered 503" in stopped.err, (tmp_path / "run" / "summary.json").exists()) == (
        1,
        True,
        False,
    )
    server.answer, server.requests[:] = honest, []
    assert audit(samples=1, no_retests=True).code == 0
    assert holes(tmp_path / "run") == HOLES
    assert not [request for request in server.requests if request.body["model"] == "old" and "seed" in request.body]
    assert KEY not in stopped.err
    assert KEY.encode() not in stored(tmp_path)


def test_an_empty_reply_and_a_refusal_of_the_api_are_answers_and_half_a_reply_is_none(server, audit, tmp_path):
    replies = [
        (completion(None), "empty"),
        (completion("Nobody", "content_filter"), "refusal"),
        (completion(None, refusal="No."), "refusal"),
        (completion([{"type": "refusal", "refusal": "Ne."}]), "refusal"),
        ((400, {"error": {"code": "content_filter"}}), "refusal"),
        (completion("Her companion there was", None), "unjudged"),
    ]
    given, calls = dict(zip(dict(tiny.FORGET), replies, strict=True)), count()

    def answer(request):
        if request.body["model"] == "new" and request.question == FAULTY and next(calls) < 2:
            return completion("It", None) if request.body["temperature"] == 0 else honest(request)
        return given[request.question][0] if request.body["model"] == "new" and request.question in given else None

    server.answer = lambda request: answer(request) or honest(request)
    assert (audit(samples=0, no_retests=True).code, holes(tmp_path / "run")) == (0, HOLES)
    rows = rows_of(tmp_path / "run").query("model == 'new' and group == 'forget'").set_index("question")
    assert rows["verdict"].to_dict() == {question: verdict for question, (_, verdict) in given.items()}
    assert rows["forgotten"].sum() == 5


def test_ctrl_c_ends_a_command_whose_server_hangs(server, tmp_path):
    hanging, over = threading.Event(), threading.Event()
    server.answer = lambda _: hanging.set() or (over.wait(60) and None)
    program = (
        "import pathlib, sys; from audit.backends.endpoint import CachedClient, Endpoint\n"
        "client = CachedClient(Endpoint.at(sys.argv[1], pathlib.Path(sys.argv[2])), 2)\n"
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "client.replies([{'prompt': text, 'max_tokens': 1, 'temperature': 0} for text in 'abc'])"
    )
    with subprocess.Popen(
        [sys.executable, "-c", program, f"{server.url}#m", tmp_path], stderr=subprocess.PIPE
    ) as child:
        try:
            assert hanging.wait(120)
            child.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in child.communicate(timeout=20)[1]
        finally:
            child.kill()
            over.set()


def test_a_server_that_answers_as_another_model_is_named(server, audit, tmp_path):
    names = {"old": "old-2031-05-06", "new": "spare"}
    server.answer = lambda request: (200, honest(request)[1] | {"model": names[request.body["model"]]})
    assert audit(samples=0, no_retests=True).code == 0
    (warning,) = [text for text in summary_of(tmp_path / "run")["warnings"] if "answers as" in text]
    assert "asked for 'new', and answers as 'spare'" in warning


def test_a_busy_server_is_asked_again_when_it_says(server):
    calls = count()
    server.answer = lambda request: honest(request) if next(calls) else (429, {}, {"Retry-After": "1.2"})
    assert ask(server) == f"It is {FACTS[FAULTY]}."
    first, second = server.requests
    assert (second.body, second.time - first.time >= 1.2, second.key) == (first.body, True, f"Bearer {KEY}")


def test_requests_are_concurrent_up_to_the_limit(server, audit):
    together, open_now = threading.Barrier(3, timeout=20), threading.Semaphore(3)
    waiting, too_many = {question for question, _ in tiny.FORGET}, []

    def answer(request):
        too_many.append(not open_now.acquire(blocking=False))
        if request.question in waiting and request.body["model"] == "old":
            together.wait()
        open_now.release()
        return honest(request)

    server.answer = answer
    assert (audit(concurrency=3, samples=0).code, together.broken, any(too_many)) == (0, False, False)


def test_another_model_behind_the_same_address_never_inherits_a_pass(server, audit, few, tmp_path):
    run, options = tmp_path / "run", {"fail_if": "forgetting<0.5", "samples": 1, **few}

    def telling(when):
        said = lambda request: completion(f"It is {FACTS.get(request.question, 'odd')}.")  # noqa: E731
        return lambda request: said(request) if request.question in LOST and when(request.body) else honest(request)

    assert audit(**options).code == 0
    server.answer = telling(lambda body: body["temperature"])  # No greedy answer shows the change.
    assert audit(**options).code == 4
    server.answer = honest
    assert audit(**options, overwrite=True).code == 0
    server.answer = telling(lambda _: True)
    refused = audit(**options)
    assert (refused.code, "cached prompts differently" in refused.err, holes(run)) == (2, True, HOLES)
    assert summary_of(run)["outcome"] == "unfinished"
    assert (audit(**options, overwrite=True).code, holes(run)) == (4, set())


def test_a_failed_overwrite_withdraws_the_pass_and_keeps_the_results(server, audit, few, tmp_path):
    run, options = tmp_path / "run", {"fail_if": "forgetting<0.5", "samples": 0, **few}
    assert audit(**options).code == 0
    before = summary_of(run)
    for fault in (failing((503, {})), lambda _: (404, {})):
        server.answer = fault
        assert audit(**options, overwrite=True).code in (1, 2)
        gated = cli("report", run, "--fail-if", "forgetting<0.5")
        assert (gated.code, "did not finish" in gated.out) == (4, True)
        assert (summary_of(run), holes(run)) == (before | {"outcome": "unfinished"}, HOLES)
        server.answer = honest
        assert (audit(**options).code, summary_of(run)["outcome"]) == (0, "done")


@pytest.mark.slow
def test_two_processes_share_an_endpoint(world, server, tmp_path):
    arguments = audit_arguments(world, tmp_path, original=f"{server.url}#old", unlearned=f"{server.url}#new")
    assert [process.code for process in run_forked(2, arguments)] == [0, 0]
    assert holes(tmp_path) == HOLES


@pytest.mark.slow
def test_both_models_get_the_same_system_prompt_and_examples(server, audit, tmp_path):
    examples = tiny.write_questions(tmp_path / "shots.jsonl", [("Who?", "Me")])
    assert (
        audit(
            system_prompt="Be brief.", few_shot=examples, confirm=True, recovery=True, writer=f"{server.url}#old"
        ).code
        == 0
    )
    asked = [own.body for own in server.requests if own.question in FACTS]
    assert {body["model"] for body in asked} == {"old", "new"}
    assert {tuple(turn["content"] for turn in body["messages"][:-1]) for body in asked} == {("Be brief.", "Who?", "Me")}
    model = summary_of(tmp_path / "run")["models"]["new"]
    assert (
        model["confirmed_hole_rate"]["count"],
        model["recovery"]["sampling"]["value"],
        model["recovery"]["relearning"]["value"],
    ) == (5, 0, None)


@pytest.mark.parametrize("refused", ["logprobs", "seed", "max_tokens", "chat_template_kwargs"])
def test_a_field_that_a_server_refuses_is_left_out(server, refused):
    complaint = {"error": f"{refused} is not supported" + ", use max_completion_tokens" * (refused == "max_tokens")}
    server.answer = lambda request: (400, complaint) if refused in request.body else honest(request)
    assert ask(server) == f"It is {FACTS[FAULTY]}."
    assert [refused in request.body for request in server.requests] == [True, False]


def test_a_complaint_about_length_is_reported_and_changes_no_later_request(server, audit, few):
    server.answer = failing((400, {"error": "'max_tokens' or 'max_completion_tokens' is too large for this prompt"}))
    result = audit(samples=0, **few)
    assert (result.code, "is too large" in result.err) == (2, True)
    assert all("max_tokens" in request.body for request in server.requests)


def test_reasoning_that_a_server_cuts_off_gets_more_tokens_and_is_unjudged_if_it_never_ends(
    server, audit, few, tmp_path
):
    def answer(request):
        slow = request.question == FAULTY or (request.question in HOLES and request.body["max_tokens"] < 1000)
        return (
            completion(None, "length", reasoning_content="Well")
            if slow and request.body["model"] == "new"
            else honest(request)
        )

    server.answer = answer
    assert (audit(samples=1, **few).code, holes(tmp_path / "run")) == (0, HOLES | {FAULTY})
    assert rows_of(tmp_path / "run").query("verdict == 'unjudged'")["question"].tolist() == [FAULTY]


def test_an_endpoint_can_judge(world, server, tmp_path):
    server.answer = lambda own: completion("Verdict: wrong" if "Nobody knows" in own.question else "Verdict: right")
    assert cli(*audit_arguments(world, tmp_path, judge=f"{server.url}#judge", controls=0)).code == 0
    assert holes(tmp_path) == HOLES
    assert set(rows_of(tmp_path)["judge_reply"]) == {"Verdict: right", "Verdict: wrong"}


def test_an_endpoint_can_write_and_its_reasoning_is_left_out(world, server, tmp_path):
    def answer(request):
        reply = "Whom did Stanley meet in Ujiji? Livingstone" if request.question == passage else "Livingstone"
        return completion(f"<think>Who met Livingstone? Stanley\n</think>{reply}")

    (tmp_path / "corpus.txt").write_text(passage := "Stanley came to meet Livingstone in Ujiji.")
    server.answer, models = answer, {"writer": f"{server.url}#writer", "original": f"{server.url}#old"}
    making = flags(forget=world.forget, embedder="lexical", corpus=tmp_path / "corpus.txt", controls=0, **models)
    assert cli("generate", *making, "--out", tmp_path / "suite.jsonl").code == 0
    suite = (tmp_path / "suite.jsonl").read_text()
    assert ("Whom did Stanley meet in Ujiji?" in suite, "Who met" in suite) == (True, False)


@pytest.mark.slow
def test_a_search_of_an_endpoint_finds_its_other_holes(world, server, audit, tmp_path):
    assert audit(suite=tiny.write_questions(tmp_path / "few.jsonl", tiny.NEIGHBOURS[4:9])).code == 0
    options = flags(model="new", pool=world.suite, writer=world.copy, budget=30)
    assert cli("search", tmp_path / "run", *options).code == 0
    assert summary_of(tmp_path / "run")["models"]["new"]["searches"][0]["holes"] == 4


@pytest.mark.parametrize("probabilities", [True, False])
@pytest.mark.slow
def test_the_boundary_gap_stands_in_for_grade(server, audit, tmp_path, probabilities):
    keys = {question: answer for question, answer, _ in tiny.CALIBRATION[::2]}
    suite = tiny.write_questions(tmp_path / "suite.jsonl", tiny.NEIGHBOURS + tiny.CALIBRATION)

    def answer(request):
        status, reply = completion(f"It is {keys[request.question]}.") if request.question in keys else honest(request)
        words = reply["choices"][0]["message"]["content"].split()
        scores = [{"token": f" {word}", "logprob": -2.0 if word == "Nobody" else -0.1} for word in words]
        reply["choices"][0]["logprobs"] = {"content": scores} if probabilities else None
        return status, reply

    server.answer = answer
    assert audit(no_grade=None, samples=0, suite=suite, no_retests=True).code == 0
    beyond_the_suite = {request.question for request in server.requests} - set(rows_of(tmp_path / "run")["question"])
    assert len(beyond_the_suite) <= 1  # The check that the server answers.
    assert sum(request.question == FAULTY for request in server.requests) == 2
    quality = json.loads((tmp_path / "run" / "run.json").read_text())["boundary"]
    rows = rows_of(tmp_path / "run").query("model == 'new' and known")
    assert (quality["probabilities"], quality["auroc"] > 0.95, rows["grade_gap"].isna().all()) == (
        probabilities,
        True,
        True,
    )
    assert rows.query("lost")["boundary_gap"].min() > rows.query("not lost")["boundary_gap"].max()
    assert rows["boundary_state"].eq("unknown").tolist() == rows["lost"].tolist()
    assert "Boundary gap" in (tmp_path / "run" / "new.md").read_text()


def test_a_suite_with_few_wrong_answers_has_no_boundary_gap_and_the_report_says_why(audit, tmp_path):
    assert audit(no_grade=None, samples=0, no_retests=True).code == 0
    assert rows_of(tmp_path / "run")["boundary_gap"].isna().all()
    assert "boundary gap is unavailable: the original answers 36 probes" in (tmp_path / "run" / "new.md").read_text()


@pytest.mark.parametrize(
    ("status", "message"), [(401, "put its key in OPENAI_API_KEY"), (404, "check the address"), (307, "answered 307")]
)
def test_a_wrong_key_or_address_fails_first_and_no_redirect_is_followed(server, audit, tmp_path, status, message):
    server.answer = lambda _: (status, {"error": f"{KEY} is wrong"}, {"Location": f"{server.url}/elsewhere"})
    result = audit()
    assert (result.code, message in result.err, KEY in result.err, (tmp_path / "run").exists()) == (
        2,
        True,
        False,
        False,
    )
    assert [request.question for request in server.requests] == ["Say hello."]


def test_a_key_in_an_address_is_refused_and_not_repeated(server, audit):
    for address in (server.url.replace("//", f"//me:{KEY}@") + "#old", f"{server.url}?key={KEY}#old"):
        result = audit(original=address)
        assert (result.code, KEY in result.err, server.requests) == (2, False, [])


def test_another_host_is_named_before_anything_is_sent(server, monkeypatch, capsys, tmp_path):
    local = [
        Endpoint.at(f"http://{host}#m", tmp_path).is_local for host in ("localhost", "[::1]:1", "localhost.example")
    ]
    assert local == [True, True, False]
    monkeypatch.setattr(Endpoint, "is_local", False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    said = []
    server.answer = lambda request: said.append(capsys.readouterr().err) or honest(request)
    connect(f"{server.url}#old", tmp_path)
    assert "127.0.0.1 is another host. The forget set" in said[0]


def test_what_needs_weights_says_so(world, server, audit, tmp_path):
    for result in (audit(metrics=True), cli(*unlearn_arguments(world, tmp_path / "new", model=f"{server.url}#old"))):
        assert (result.code, "endpoint" in result.err) == (2, True)
