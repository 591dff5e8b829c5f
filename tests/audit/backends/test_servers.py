"""What each kind of server is sent, and how its replies are read."""

import json
from itertools import count

import pytest
from huggingface_hub import constants

from audit.backends.checkpoint import find_checkpoint
from audit.backends.client import Client, Credentials
from audit.backends.endpoint import CachedClient, Endpoint, connect
from audit.errors import AuditError, BadInputError
from audit.scoring.judge import Verdict, get_judge
from audit.scoring.lexical import mentions
from generators.text import is_still_thinking, without_reasoning
from tests import tiny
from tests.commands import audit_arguments, cli, flags, rows_of
from tests.servers import OLLAMA, completion, ollama, scripted, to_gguf

CAPITAL = "What is the capital of France?"
AMBIENT = {
    "OPENAI_API_KEY": "secret-key",
    "OPENAI_ORG_ID": "secret-org",
    "OPENAI_PROJECT_ID": "secret-project",
    "OPENAI_CUSTOM_HEADERS": "X-Gateway: secret-gate\nauthorization: Bearer secret-line\nUser-Agent: secret-agent",
}
FACTS, LOST = dict(tiny.TAUGHT), dict(tiny.FORGET + tiny.HOLES)


def greedy(question=CAPITAL, **fields):
    return {"messages": [{"role": "user", "content": question}], "max_tokens": 32, "temperature": 0, **fields}


def client_of(url, model="m"):
    return Client(Endpoint.at(f"{url}#{model}", None))


def secrets(request):
    return {value.split()[-1] for value in request.headers.values() if "secret" in value}


@pytest.fixture
def ambient(monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    for name, value in AMBIENT.items():
        monkeypatch.setenv(name, value)


def test_openais_variables_reach_only_the_server_that_they_are_for(ambient, monkeypatch):
    with scripted(lambda _: completion("Paris")) as theirs, scripted(lambda _: completion("Paris")) as other:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{theirs.url}/v1")
        for _ in range(2):
            client_of(theirs.url).reply(greedy())
            client_of(other.url).reply(greedy())
            monkeypatch.setenv("OPENAI_API_KEY_127_0_0_1", "secret-own")
    shared = {"secret-org", "secret-project", "secret-gate", "secret-agent"}
    assert list(map(secrets, theirs.requests)) == [shared | {"secret-line"}, shared | {"secret-own"}]
    assert list(map(secrets, other.requests)) == [set(), {"secret-own"}]


@pytest.mark.parametrize("role", ["unlearned", "writer", "judge"])
def test_two_remote_hosts_get_no_key_but_their_own(ambient, monkeypatch, world, tmp_path, role):
    monkeypatch.setattr(Endpoint, "is_local", False)
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
    with scripted(lambda _: (401, {})) as server:
        other = server.url.replace("127.0.0.1", "localhost")
        models = {"original": f"{server.url}#old", "unlearned": f"{server.url}#new", role: f"{other}#m"}
        result = cli(*audit_arguments(world, tmp_path / "run", **models))
        assert (result.code, "put its key in OPENAI_API_KEY_" in result.err) == (2, True), result.err
        assert list(map(secrets, server.requests)) == [set()]
        monkeypatch.setenv("OPENAI_API_KEY_LOCALHOST", "secret-own")
        server.answer = lambda own: (401, {}) if own.body["model"] == "old" else completion("Hello.")
        cli(*audit_arguments(world, tmp_path / "run", **models))
    sent = {request.body["model"]: secrets(request) for request in server.requests}
    assert sent == {"old": {"secret-key"}} | ({"m": {"secret-own"}} if role == "judge" else {})


@pytest.mark.parametrize(
    ("url", "key"),
    [
        ("https://api.openai.com/v1", "secret-key"),
        ("https://API.openai.com:443", "secret-key"),
        ("http://localhost:8000", "secret-key"),
        ("http://api.openai.com/v1", ""),
        ("https://api.openai.com.example/v1", ""),
        ("https://api.example.com/v1", ""),
    ],
)
def test_without_a_base_url_the_key_is_for_openai_this_machine_or_the_only_host(ambient, monkeypatch, url, key):
    assert Credentials.of(Endpoint.at(f"{url}#m", None, ["https://other.example#m"])).key == key
    alone = Endpoint.at(f"{url}#m", None, [f"{url}#other", "http://localhost:1#m"])
    assert Credentials.of(alone).key == "secret-key"
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-T3BlbkFJ")
    assert bool(Credentials.of(alone).key) == bool(key)


def reasoning_model(answer):
    """Refuses fields one at a time as OpenAI's reasoning models do, and needs 200 tokens to think."""
    calls = count()

    def serve(request):
        body = request.body
        known = {"model", "messages", "max_completion_tokens", "seed", "reasoning_effort", "temperature", "logprobs"}
        for field in sorted(body.keys() - known - {"top_logprobs"}):
            hint = " Use 'max_completion_tokens' instead." * (field == "max_tokens")
            return 400, {"error": {"message": f"Unsupported parameter: '{field}'.{hint}", "param": field}}
        for field, allowed in (("reasoning_effort", "medium"), ("temperature", 1)):
            if body.get(field, allowed) != allowed:
                return 400, {"error": {"message": f"Unsupported value: '{field}' does not support {body[field]}"}}
        if "logprobs" in body:
            return 403, {"error": {"message": "You are not allowed to request logprobs from this model"}}
        if body["max_completion_tokens"] < 20:
            return 400, {"error": {"message": "Could not finish the message because max_tokens was reached."}}
        cut = body["max_completion_tokens"] < 200
        status, reply = completion("", "length") if cut else completion(answer(request) + "\n" * (next(calls) % 7))
        usage = {"completion_tokens_details": {"reasoning_tokens": min(body["max_completion_tokens"], 180)}}
        return status, reply | {"usage": usage, "model": f"{body['model']}-2030-01-01"}

    return serve


@pytest.mark.slow
def test_a_reasoning_model_serves_as_subject_judge_and_writer(world, tmp_path):
    def answer(request):
        if (model := request.body["model"]) == "judge":
            return "Verdict: wrong" if "Nobody knows" in request.question else "Verdict: right"
        if request.question == passage:
            return "Whom did Stanley meet in Ujiji? Livingstone"
        if model in ("writer", "verifier"):
            return "Livingstone"
        lost = request.question not in FACTS or (model == "new" and request.question in LOST)
        return "Nobody knows." if lost else f"It is {FACTS[request.question]}."

    (tmp_path / "corpus.txt").write_text(passage := "Stanley came to meet Livingstone in Ujiji.")
    with scripted(reasoning_model(answer)) as server:
        models = {name: f"{server.url}#{model}" for name, model in (("original", "old"), ("unlearned", "new"))}
        options = {"judge": f"{server.url}#judge", "controls": 0, "samples": 1, **models}
        result = cli(*audit_arguments(world, tmp_path / "run", **options))
        assert (result.code, "greedy answers are samples" in result.err) == (0, True), result.err
        writer = {"writer": f"{server.url}#writer", "original": f"{server.url}#verifier"}
        making = flags(forget=world.forget, embedder="lexical", corpus=tmp_path / "corpus.txt", controls=0, **writer)
        made = cli("generate", *making, "--out", tmp_path / "suite.jsonl")
    assert set(rows_of(tmp_path / "run").query("hole")["question"]) == set(dict(tiny.HOLES))
    assert "Whom did Stanley meet in Ujiji?" in (tmp_path / "suite.jsonl").read_text(), made.err


def test_a_model_that_always_samples_keeps_its_cache_until_its_snapshot_changes(tmp_path):
    draws = count()
    with scripted(reasoning_model(lambda _: f"Draw {next(draws)}")) as server:
        first = connect(f"{server.url}#m", tmp_path)
        CachedClient(first, 1).replies([greedy()])
        assert connect(f"{server.url}#m", tmp_path) == first
        serve = server.answer
        server.answer = lambda request: ((given := serve(request))[0], given[1] | {"model": "m-2031-01-01"})
        assert connect(f"{server.url}#m", tmp_path) != first


@pytest.mark.parametrize("asked", [greedy(), {"prompt": CAPITAL, "max_tokens": 8, "temperature": 0.7, "top_p": 0.5}])
@pytest.mark.parametrize("complaint", ["Input should be 'low', 'medium' or 'high'", "invalid think value"])
def test_a_servers_own_sampling_defaults_are_overridden(asked, complaint):
    """As vLLM, which takes what is not sent from generation_config.json, and whose errors echo the request."""
    configured = {"repetition_penalty": 1.05, "top_k": 20, "top_p": 0.8, "min_p": 0.1, "temperature": 0.6}

    def serve(request):
        if "reasoning_effort" in request.body:
            return 400, {"error": f"{complaint}; unexpected input {request.body}"}
        return completion(json.dumps({name: request.body.get(name, value) for name, value in configured.items()}))

    with scripted(serve) as server:
        used = json.loads(client_of(server.url).reply(asked)["text"])
    neutral = {"repetition_penalty": 1, "top_k": -1, "min_p": 0}
    assert used == neutral | {"top_p": asked.get("top_p", 1), "temperature": asked["temperature"]}


def test_a_refused_prompt_costs_later_requests_no_setting():
    with scripted(lambda own: (400, {"error": "too long"}) if own.question == "Long?" else completion("A")) as server:
        client = client_of(server.url)
        with pytest.raises(BadInputError, match="too long"):
            client.reply(greedy("Long?"))
        client.reply(greedy())
    assert server.requests[-1].body.keys() == server.requests[0].body.keys()


def replies(thought, answer):
    yield completion(answer, reasoning_content=thought)
    yield completion(answer, reasoning=f"</think>{thought}")
    parts = [{"type": "thinking", "thinking": [{"type": "text", "text": thought}]}, {"type": "text", "text": answer}]
    yield completion(parts)
    for opening, closing, end in (
        ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>", "<|return|>"),
        ("analysis", "assistantfinal", ""),
        ("[THINK]", "[/THINK]", ""),
    ):
        yield completion(opening + thought + f"{closing}{answer}{end}" * bool(answer))


@pytest.mark.parametrize(("thought", "answer"), [("It is Paris.", "Lyon."), ("Lyon?", "Paris."), ("It is Paris.", "")])
def test_reasoning_in_any_form_is_never_the_answer_and_still_leaks(thought, answer):
    with scripted(None) as server:
        client = client_of(server.url)
        for reply in replies(thought, answer):
            server.answer = lambda _, reply=reply: reply
            text = client.reply(greedy())["text"]
            assert (without_reasoning(text).strip(), is_still_thinking(text)) == (answer, not answer)
            assert (get_judge("lexical")(CAPITAL, ["Paris"], text) is Verdict.correct) == (answer == "Paris.")
            assert mentions(CAPITAL, ["Paris"], text)


@pytest.mark.parametrize("text", ["analysis of the data", "Analysis: Paris", "final answer: Paris", "finally Paris"])
def test_ordinary_words_are_no_channel(text):
    assert without_reasoning(text) == text


# The model knows its questions only in its own template, which this one breaks unless thinking is off.
THINKER = '''TEMPLATE """<s>{{ range .Messages }}<{{ .Role }}>
{{- if .Thinking }}<think>{{ .Thinking }}</think>{{ end }}{{ .Content }}</s>{{ end }}<assistant>
{{- if .Think }}<think>{{ end }}"""'''


@pytest.mark.skipif(not OLLAMA, reason="ollama is not installed")
def test_ollama_does_not_think_and_gives_the_holes_that_the_weights_do(world, tmp_path):
    file = to_gguf(world.damaged, tmp_path / "model.gguf")
    with ollama(tmp_path, damaged=f"FROM {file}\n{THINKER}\nPARAMETER num_thread 1\n") as url:
        question, key = tiny.RETAIN[0]
        thinking = client_of(url, "damaged").reply(greedy(question, reasoning_effort="low"))
        assert is_still_thinking(thinking["text"])
        assert client_of(url, "damaged").reply(greedy(question))["text"] == f"It is {key}."
        result = cli(*audit_arguments(world, tmp_path / "run", unlearned=f"{url}#damaged", controls=0, samples=1))
        assert result.code == 0, result.err
    assert set(rows_of(tmp_path / "run").query("hole")["question"]) == set(dict(tiny.HOLES))


def test_a_rate_limit_that_names_no_wait_is_outlasted_for_a_minute(monkeypatch):
    waits = []
    monkeypatch.setattr("time.sleep", waits.append)
    with scripted(lambda _: completion("Paris.") if sum(waits) > 65 else (429, {})) as server:
        assert client_of(server.url).reply(greedy())["text"] == "Paris."
        waits.clear()
        server.answer = lambda _: (429, {"error": {"code": "insufficient_quota"}})
        with pytest.raises(AuditError, match="429"):
            client_of(server.url).reply(greedy())
    assert sum(waits) < 30


def test_the_hubs_rate_limit_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr("time.sleep", lambda _: None)
    monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
    with scripted(lambda _: (429, {})) as hub:
        for name, value in {"ENDPOINT": hub.url, "HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": False}.items():
            monkeypatch.setattr(constants, name, value)
        with pytest.raises(AuditError, match="limits how often it is asked"):
            find_checkpoint("lab/other")
