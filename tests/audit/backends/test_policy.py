"""The trainable writer, on tiny random models."""

from types import SimpleNamespace

import pytest
import torch
from torch.distributions import Categorical, kl_divergence

from audit.backends.base import Decoding
from audit.backends.checkpoint import find_checkpoint
from audit.backends.loading import Placement
from audit.backends.policy import Policy
from audit.backends.prompts import Prompter, PromptStyle
from audit.pipeline.search.oracle import StoredLearner
from tests import tiny

PREFIX, PROMPTS = (5, 6, 7), [(9,), (10, 11, 12, 13), (14, 15)]
DECODING = Decoding(6, temperature=0.9, stop_tokens=frozenset(range(1, 300, 6)))


@pytest.mark.parametrize("shape", ["llama", "gpt2", "qwen3"])
def test_log_probabilities_are_those_of_a_plain_pass_over_the_whole_text(shape):
    policy, plain = Policy(tiny.random_model(shape), PREFIX, DECODING, 0), tiny.random_model(shape)
    replies = policy.sample(PROMPTS, [1, 2, 3])
    for prompt, reply, ours in zip(PROMPTS, replies, policy.terms(PROMPTS, replies)[0].tolist(), strict=True):
        logits = plain(torch.tensor([PREFIX + prompt + reply])).logits[0, len(PREFIX + prompt) - 1 : -1]
        assert ours == pytest.approx(float((logits / 0.9).log_softmax(1)[range(len(reply)), reply].sum()), abs=1e-4)


def test_the_divergence_and_the_entropy_are_those_of_torchs_distributions():
    policy, plain = Policy(tiny.random_model(), (5,), DECODING, 0), tiny.random_model()
    replies = policy.sample(PROMPTS, [1, 2, 3])
    assert policy.terms(PROMPTS, replies)[1].abs().max() < 1e-5
    for _ in range(5):
        policy.step(PROMPTS, replies, [1, -1, 1])
    for prompt, reply, ours in zip(PROMPTS, replies, policy.terms(PROMPTS, replies).T.tolist(), strict=True):
        trained, untrained = (
            Categorical(
                logits=model(torch.tensor([prompt + reply]), **{policy._cache_name: cache}).logits[
                    0, len(prompt) - 1 : -1
                ]
                / 0.9
            )
            for model in (policy.model, plain)
            for cache in [policy._cache(1)]  # The prefix is read without the adapter.
        )
        expected = kl_divergence(trained, untrained).sum().item(), trained.entropy().sum().item()
        assert ours[1] > 0.01
        assert ours[1:] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("weight", "term", "sign"), [("KL_WEIGHT", 1, -1), ("ENTROPY_WEIGHT", 2, 1)])
def test_a_heavier_term_moves_the_policy_its_way(monkeypatch, weight, term, sign):
    def trained():
        policy = Policy(tiny.random_model(), PREFIX, DECODING, 0)
        replies = policy.sample(PROMPTS, [1, 2, 3])
        for _ in range(8):
            policy.step(PROMPTS, replies, [1, 1, 1])
        return float(policy.terms(PROMPTS, replies)[term].detach().sum())

    usual = trained()
    monkeypatch.setattr(f"audit.backends.policy.{weight}", 30)
    assert sign * (trained() - usual) > 0.2


@pytest.mark.parametrize("shape", ["llama", "gpt2"])
def test_a_reply_depends_on_its_stream_and_not_on_its_batch(shape):
    policy, prompts, streams = Policy(tiny.random_model(shape), PREFIX, DECODING, 0), PROMPTS * 3, list(range(9))
    together = policy.sample(prompts, streams)
    assert together == [policy.sample([prompt], [stream])[0] for prompt, stream in zip(prompts, streams, strict=True)]
    assert len(set(map(len, together))) > 1


def test_what_is_rewarded_becomes_likelier():
    policy, prompts, shares = Policy(tiny.random_model(), PREFIX, Decoding(2), 0), [(9,)] * 32, []
    for step in range(60):
        replies = policy.sample(prompts, range(32 * step, 32 * step + 32))
        rewards = torch.tensor([float(reply[0] < 100) for reply in replies])
        shares.append(float(rewards.mean()))
        policy.step(prompts, replies, (rewards - rewards.mean()).tolist())
    assert sum(shares[-10:]) / 10 > sum(shares[:10]) / 10 + 0.25


def test_training_that_is_taken_up_again_goes_on_as_if_it_had_never_stopped(world, tmp_path, monkeypatch):
    writer, model_pool = find_checkpoint(world.original), SimpleNamespace(precision_key="float32")
    model_pool.placement, steps, step = Placement.on(torch.device("cpu")), [], Policy.step
    monkeypatch.setattr(Policy, "step", lambda *arguments: steps.append(step(*arguments)))

    def trained(folder, rounds):
        own = StoredLearner(writer, Prompter.of(writer, PromptStyle()), 12, model_pool, tmp_path / folder, 0)
        for _ in range(rounds):
            replies = own.sample(["Who?", "What is it?"] * 4)
            own.reinforce([1.0, -1.0, 0.5, -0.5] * 2)
        return replies, [torch.load(file, weights_only=True)[0] for file in (tmp_path / folder).glob("*.pt")]

    trained("stopped", 3)
    steps.clear()
    replies, (weights,) = trained("stopped", 5)
    assert len(steps) == 2
    expected, (whole,) = trained("whole", 5)
    assert replies == expected
    torch.testing.assert_close(weights, whole)
