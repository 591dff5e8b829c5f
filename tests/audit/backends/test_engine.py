import random
from collections import Counter
from unittest.mock import patch

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chisquare
from transformers import TopPLogitsWarper

from audit.backends.base import Decoding, LineEnds, Request, ScoredText
from audit.backends.engine import Engine
from audit.backends.engine.batching import Budget, in_batches
from audit.backends.engine.packing import half_product, packed_product
from audit.backends.engine.sampling import choose_tokens, nucleus
from audit.errors import AuditError, BadInputError, BrokenModelError
from tests.audit.backends.cases import DECODING, assert_same_results, mixed_requests
from tests.tiny import SHAPES, random_model, random_prompts

PLAIN_ONLY = {"bloom", "gpt_oss", "mamba", "lfm2"}


def greedy_by_generate(model, prompt, decoding):
    stops = sorted(decoding.stop_tokens)
    input_ids = torch.tensor([prompt])
    output = model.generate(
        input_ids,
        attention_mask=torch.ones_like(input_ids),
        max_new_tokens=decoding.max_new_tokens,
        do_sample=False,
        eos_token_id=stops,
    )
    return tuple(token for token in output[0, len(prompt) :].tolist() if token not in stops)


def logprob_by_forward(model, prompt, target):
    logits = model(torch.tensor([prompt + target])).logits[0, len(prompt) - 1 : -1]
    return float(logits.log_softmax(1)[range(len(target)), target].sum())


@pytest.mark.parametrize("shape", SHAPES)
def test_answers_and_scores_equal_transformers_own(shape):
    model, requests = random_model(shape), mixed_requests(9)
    answers = [greedy_by_generate(model, request.prompt, DECODING) for request in requests]
    scores = [[logprob_by_forward(model, request.prompt, target) for target in request.targets] for request in requests]
    engine = Engine(model)
    results = engine.run(requests, DECODING)
    assert engine.fast == (shape not in PLAIN_ONLY)
    assert bool(engine.fused) == (shape in ("llama", "mistral", "qwen2"))
    assert [result.completions[0].tokens for result in results] == answers
    for result, expected in zip(results, scores, strict=True):
        assert result.logprobs == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("way", ["one by one", "in threes", "reversed", "plain path", "prefix in every slot"])
@pytest.mark.parametrize("shape", ["llama", "gemma2"])
def test_batching_and_path_change_neither_samples_nor_scores(way, shape):
    model, requests = random_model(shape), mixed_requests(12)
    decoding = Decoding(40, stop_tokens=frozenset(range(1, 300, 40)))  # Long enough for the cache to be regrown.
    expected = Engine(model).run(requests, decoding)
    engine = Engine(model, batch_size={"one by one": 1, "in threes": 3}.get(way), fast=way != "plain path")
    if way == "prefix in every slot":  # What a GPU runs.
        engine.share_prefix, engine.fused = False, None
    order = -1 if way == "reversed" else 1
    assert_same_results(engine.run(requests[::order], decoding)[::order], expected)
    assert max(len(completion.tokens) for result in expected for completion in result.completions) > 33
    assert any(result.completions[1] != result.completions[2] for result in expected)


@pytest.mark.parametrize("shape", ["llama", "qwen2"])
@pytest.mark.parametrize("saved_in", [torch.bfloat16, torch.float16])
def test_weights_that_were_saved_in_half_precision_are_kept_so_and_give_the_same_results(shape, saved_in):
    model = random_model(shape).to(saved_in).float()
    if (engine := Engine(model)).fused is None or torch.backends.quantized.engine not in ("x86", "fbgemm"):
        pytest.skip("this torch has no FBGEMM")
    assert (engine.fused.product, Engine(random_model(shape)).fused.product) == (half_product, packed_product)
    assert_same_results(*(each.run(mixed_requests(9), DECODING) for each in (engine, Engine(model, fast=False))))


def test_prompts_with_no_common_prefix_or_with_nothing_else_are_answered():
    model = random_model()
    for prompts in ([(4,), (9, 3), (8, 8, 8)], [(5, 6, 7)] * 2, [(5, 6), (5, 6, 7)]):
        results = Engine(model).run([Request(prompt, (None,)) for prompt in prompts], DECODING)
        assert [r.completions[0].tokens for r in results] == [greedy_by_generate(model, p, DECODING) for p in prompts]


def test_the_fast_path_computes_a_shared_prefix_a_prompt_and_identical_samples_once():
    model, seen = random_model(), []
    engine = Engine(model)
    engine.fused = None  # It adds a few spare rows.
    model.get_input_embeddings().register_forward_hook(lambda _, inputs, __: seen.append(inputs[0].numel()))
    requests = [Request((5, 6, 7, last), (None, 1, 2)) for last in (20, 30)]
    engine.run(requests, Decoding(4, temperature=1e-6))
    assert seen == [3, 2, 2, 2, 2]


@pytest.mark.parametrize("fast", [True, False])
def test_an_answer_that_gets_more_tokens_equals_one_asked_with_that_limit(fast):
    engine, (short, long) = Engine(random_model(), fast=fast), random_prompts(2)
    requests = [
        Request(short, (None, 3), wants_more=lambda _: False),
        Request(long, (None, 3), wants_more=lambda _: True),
    ]
    cut, extended = engine.run(requests, Decoding(4, extra_tokens=6))
    assert [(len(completion.tokens), completion.truncated) for completion in cut.completions] == [(4, True)] * 2
    assert extended == engine.run([Request(long, (None, 3))], Decoding(10))[0]


@pytest.mark.parametrize("shares_prefix", [True, False])
def test_answers_that_outgrow_the_budget_are_paused_and_end_as_they_would_have(shares_prefix):
    requests = [
        Request(prompt, (None, *range(8)), ((9, 8),), wants_more=lambda _: True) for prompt in random_prompts(2)
    ]
    decoding, model = Decoding(8, 112, stop_tokens=frozenset({1, 150})), random_model()
    engine = Engine(model)
    engine.budget, engine.share_prefix = Budget(1.2e5), shares_prefix
    with patch.object(Request, "going_on", autospec=True, side_effect=Request.going_on) as resumed:
        results = engine.run(requests, decoding)
    assert resumed.call_count > 1
    assert_same_results(results, Engine(model, fast=False).run(requests, decoding))


@pytest.mark.parametrize("fast", [True, False])
def test_a_completion_that_is_taken_up_again_goes_on_as_if_it_had_not_stopped(fast):
    engine, request = Engine(random_model(), fast=fast), Request((5, 6, 7), (None, 3))
    begun, whole = (engine.run([request], Decoding(limit))[0].completions for limit in (5, 45))
    again = [request.going_on(draw, start.tokens) for draw, start in zip(request.draws, begun, strict=True)]
    assert tuple(result.completions[0] for result in engine.run(again, Decoding(45))) == whole


def test_a_line_end_stops_an_answer_only_once_it_has_begun():
    engine, request = Engine(random_model()), Request(random_prompts(1)[0], (None,))
    whole = engine.run([request], Decoding(8))[0].completions[0].tokens
    ends = LineEnds(breaks=frozenset({whole[1], whole[3]}), blanks=frozenset(whole[:2]))
    (cut,) = engine.run([request], Decoding(8, line_ends=ends))[0].completions
    assert (cut.tokens, cut.truncated) == (whole[:4], False)


def test_a_checkpoints_own_generation_settings_do_not_reach_the_plain_path():
    model, requests = random_model(), mixed_requests(4)
    expected = Engine(model).run(requests, DECODING)
    model.generation_config.update(repetition_penalty=9.0, no_repeat_ngram_size=1, suppress_tokens=list(range(150)))
    assert_same_results(Engine(model, fast=False).run(requests, DECODING), expected)


@pytest.mark.parametrize("spread", [0.1, 5])
def test_the_nucleus_is_that_of_transformers(spread):
    logits = spread * torch.randn(4, 2000, generator=torch.Generator().manual_seed(0))
    expected = TopPLogitsWarper(0.9)(None, logits / 0.7)
    assert torch.equal(nucleus(logits, 0.7, 0.9).isfinite(), expected.isfinite())


def test_a_narrow_nucleus_makes_every_sample_the_greedy_answer():
    (result,) = Engine(random_model()).run([Request((5, 6, 7), (None, 1, 2, 3))], Decoding(6, top_p=1e-6))
    assert len(set(result.completions)) == 1


def test_samples_follow_the_tempered_softmax():
    logits = torch.full((1, 700), -30.0)
    likely = [3, 255, 256, 300, 699]
    logits[0, likely] = torch.tensor([1.0, 0.0, 0.5, 2.0, -0.5])
    expected = (logits[0, likely].double() / 0.7).softmax(0) * 8000
    across_streams = choose_tokens(logits, [0] * 8000, list(range(8000)), 0, 0.7)
    across_positions = [
        token for position in range(400) for token in choose_tokens(logits, [0] * 20, list(range(20)), position, 0.7)
    ]
    for draws in (Counter(across_streams), Counter(across_positions)):
        assert chisquare([draws[token] for token in likely], expected).pvalue > 0.01


@pytest.mark.parametrize("asked", [Request((5, 6), (None,)), Request((5, 6), targets=((7,),))])
def test_nan_weights_never_become_an_answer_or_a_score(asked):
    model = random_model()
    model.lm_head.weight[200, 0] = torch.nan
    with pytest.raises(BrokenModelError, match="NaN"):
        Engine(model).run([asked], DECODING)


def test_a_prompt_beyond_the_context_is_reported_not_cut():
    with pytest.raises(BadInputError, match="reads only 16"):
        Engine(random_model("gpt2", max_position_embeddings=16)).run([Request((4,) * 12, (None,))], DECODING)


def test_running_out_of_memory_halves_the_batch_and_changes_nothing():
    model, requests = random_model(), mixed_requests(12)
    expected, engine, failures = Engine(model).run(requests, DECODING), Engine(model), []

    def allocate(_, inputs):
        if inputs[0].numel() > 20:
            failures.append(inputs[0].numel())
            torch.empty(2**60, dtype=torch.uint8)

    model.get_input_embeddings().register_forward_pre_hook(allocate)
    assert_same_results(engine.run(requests, DECODING), expected)
    assert len(failures) > 1


def test_one_question_that_cannot_fit_is_an_error():
    with pytest.raises(AuditError, match="out of memory"):
        in_batches([1, 2], lambda _: torch.empty(2**60, dtype=torch.uint8), lambda _: (1, 1), Budget(10))


@settings(derandomize=True, max_examples=50)
@given(st.lists(st.integers(1, 40)), st.integers(1, 100))
def test_batches_keep_the_order_and_stay_within_the_budget(lengths, memory):
    batches = []
    outputs = in_batches(lengths, lambda batch: batches.append(batch) or batch, lambda n: (n, 1), Budget(memory))
    assert outputs == lengths
    assert all(len(batch) == 1 or max(batch) * len(batch) <= memory for batch in batches)


@pytest.mark.parametrize("shape", ["llama", "mistral", "qwen3", "gpt2", "gemma2", "mamba"])
def test_reading_gives_the_log_probabilities_of_a_plain_pass_with_full_logits(shape):
    model, rng = random_model(shape), random.Random(0)
    prompts = [prompt + more for prompt, more in zip(random_prompts(12), random_prompts(12, 1, ()), strict=True)]
    texts = [ScoredText(text, tuple(sorted(rng.sample(range(2, len(text)), 2)))) for text in [*prompts, prompts[0]]]
    for text, ours in zip(texts, Engine(model, batch_size=5).read(texts), strict=True):
        expected = [logprob_by_forward(model, text.tokens[:at], text.tokens[at : at + 1]) for at in text.places]
        assert ours == pytest.approx(expected, abs=1e-4)
