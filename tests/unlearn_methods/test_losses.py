"""Each loss and its gradient against the formula, on one unpadded example at a time."""

import copy
from dataclasses import replace
from random import Random
from types import SimpleNamespace

import pytest
import torch
from torch.nn.functional import logsigmoid, one_hot

from audit.registry import METHODS
from audit.training.setup import get_method
from tests.tiny import random_model
from tests.unlearn_methods.cases import CPU, FORGET, RETAIN
from unlearn_methods import FINETUNE, Example, Schedule, train
from unlearn_methods.methods.repair import CEILING, HOLD, restoring
from unlearn_methods.objective import Objective, score


def view(model, reference, example):
    own, before = (m(torch.tensor([example.tokens]), output_hidden_states=True) for m in (model, reference))
    at, gold = slice(example.start - 1, -1), torch.tensor(example.tokens[example.start :])
    z, z_ref = own.logits[0, at], before.logits[0, at]
    hot = one_hot(gold, z.shape[1])
    losses, losses_ref = (-(logits.log_softmax(1) * hot).sum(1) for logits in (z, z_ref))
    return SimpleNamespace(
        example=example,
        z=z,
        z_ref=z_ref,
        hot=hot,
        l=losses,
        p=(-losses).exp().detach(),
        nll=losses.mean(),
        d=losses_ref.sum() - losses.sum(),
        h=own.hidden_states[1][0, at],
        h_ref=before.hidden_states[1][0, at],
        others=[view(model, reference, other) for other in example.alternatives],
    )


def test_an_answers_log_probability_is_the_sum_over_its_tokens():
    model = random_model()
    expected = torch.stack([-view(model, model, example).l.sum() for example in FORGET])
    torch.testing.assert_close(score(model, FORGET, CPU.device).logprob, expected)


def mean(values):
    return torch.stack(list(values)).mean()


def cross_entropy(z, target):
    return -(target * z.log_softmax(1)).sum(1)


def preference(x):
    return mean(-20 * logsigmoid(0.1 * (other.d - x.d)) for other in x.others)


FORGET_LOSSES = {
    "ga": lambda x: -x.nll,
    "graddiff": lambda x: -x.nll,
    "ga_kl": lambda x: -x.nll,
    "npo": lambda x: -20 * logsigmoid(-0.1 * x.d),
    "simnpo": lambda x: -0.125 * 2 / 4.5 * logsigmoid(4.5 * (x.nll - 6)),
    "idk_dpo": preference,
    "alt_po": preference,
    "wga": lambda x: -(x.p * x.l).mean(),
    "satimp": lambda x: -0.1 * (x.p**0.5 * (1 - x.p) * x.l).mean(),
    "undial": lambda x: cross_entropy(x.z, (x.z_ref - 10 * x.hot).softmax(1)).mean(),
    "ceu": lambda x: cross_entropy(x.z, (x.z.detach() - 1e9 * x.hot).softmax(1))[1:].mean(),
    "pdu": lambda x: ((x.z.max(1).values - x.z.mean(1)) ** 2).mean(),
    "llmu": lambda x: -0.5 * x.nll + mean(other.nll for other in x.others),
    "task_vector": lambda x: x.nll,
    "finetune": lambda x: x.nll,
    "hold": lambda x: x.d.clamp(min=0) / len(x.l),
}
# A random model finds every token unlikely, and there these two are 0 with their defaults.
PARAMETERS = {"simnpo": {"delta": 6, "beta": 4.5}, "satimp": {"beta1": 0.5}}


def kl(x):
    return (x.z_ref.softmax(1) * (x.z_ref.log_softmax(1) - x.z.log_softmax(1))).sum(1).mean()


def check(method, forget_loss, retain_loss, model, teacher=None, forget=FORGET):
    reference, objective = copy.deepcopy(model).requires_grad_(False), Objective(model, method, forget, CPU, 3, teacher)
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    with torch.no_grad():
        for weight in weights:
            weight += 0.05 * torch.randn_like(weight)
    expected = [
        sum(loss(view(model, reference, e)) for e in own)
        for loss, own in ((forget_loss, forget), (retain_loss, RETAIN))
    ]
    for ours, theirs in zip(map(torch.sum, objective.losses([0, 1, 2, 3], RETAIN)), expected, strict=True):
        assert abs(theirs.item()) > 1e-3
        assert ours.item() == pytest.approx(theirs.item(), rel=1e-4)
        gradients = (torch.autograd.grad(loss, weights, retain_graph=True) for loss in (ours, theirs))
        torch.testing.assert_close(*gradients, rtol=1e-3, atol=2e-4)


def test_there_is_a_formula_for_every_method():
    assert {*FORGET_LOSSES, "rmu", "jensun"} == {*METHODS.names(), "finetune", "hold"}
    assert len(METHODS.names()) == 16


@pytest.mark.parametrize("name", FORGET_LOSSES)
def test_a_loss_and_its_gradient_equal_the_formula(name):
    method = {"finetune": FINETUNE, "hold": HOLD}.get(name) or get_method(name, **PARAMETERS.get(name, {}))
    check(
        method,
        FORGET_LOSSES[name],
        kl if name in ("ga_kl", "llmu") else lambda x: x.nll,
        random_model().requires_grad_(),
    )


def jensen_shannon(p, q):
    """Its mean over an answer's tokens, of which the first counts half."""
    mixed = (p + q) / 2
    each = (torch.xlogy(p, p.clamp(min=1e-30) / mixed) + torch.xlogy(q, q.clamp(min=1e-30) / mixed)).sum(1) / 2
    return (each[0] + each[1:].mean()) / 2


def test_jensun_balances_a_divergence_to_a_refusal_against_one_to_the_reference():
    refusal, method, seed = (40, 41, 1), get_method("jensun"), 2
    forget = [replace(each, alternatives=(Example(each.tokens[:3] + refusal, 3),)) for each in FORGET]
    retain = [Example((*each.tokens[:4], 50 + at, 1), 3) for at, each in enumerate(FORGET)]
    model, reference, seen = random_model().requires_grad_(), random_model(seed=1), []

    drawn = [method.draw(each, Random(f"{seed} step 1 {at}")) for at, each in enumerate(forget)]
    begun = [len(each.tokens) - 3 - len(refusal) for each in drawn]
    assert min(begun) == 0 < max(begun)
    assert [each.tokens for each in drawn] == [e.tokens[: 3 + n] + refusal for e, n in zip(forget, begun, strict=True)]
    forgetting, retaining = ([view(model, reference, each) for each in chosen] for chosen in (drawn, retain))
    labels = [one_hot(torch.tensor(refusal[:1] * n + refusal), 300).float() for n in begun]
    forget_loss = mean(jensen_shannon(x.z.softmax(1), hot) for x, hot in zip(forgetting, labels, strict=True))
    retain_loss = mean(jensen_shannon(x.z.softmax(1), x.z_ref.softmax(1)) for x in retaining)
    norms = [
        torch.cat(torch.autograd.grad(loss, [x.z for x in views], retain_graph=True)).norm()
        for loss, views in ((forget_loss, forgetting), (retain_loss, retaining))
    ]
    expected = 0.33 * norms[1] / norms[0] * forget_loss + retain_loss
    gradient = torch.autograd.grad(expected, model.lm_head.weight)[0]

    model.lm_head.weight.register_hook(seen.append)
    train(
        model,
        method,
        forget,
        retain,
        Schedule(1e-3, 1, 4, seed=seed),
        lambda _, loss: seen.append(loss),
        CPU,
        None,
        reference,
    )
    assert seen[1] == pytest.approx(expected.item(), rel=1e-3)
    torch.testing.assert_close(seen[0], gradient, rtol=1e-3, atol=1e-5)


def test_rmu_steers_one_layer_to_a_multiple_of_its_usual_length():
    model = random_model().requires_grad_()
    lengths = torch.cat([view(model, model, example).h.norm(dim=1) for example in FORGET]).detach()
    u = torch.rand(32, generator=torch.Generator().manual_seed(0))
    goal, method = 3 * lengths.median() * u / u.norm(), get_method("rmu", layer=0, scale=3).fit(model, FORGET, RETAIN)
    check(method, lambda x: ((x.h - goal) ** 2).mean(), lambda x: ((x.h - x.h_ref) ** 2).mean(), model)


def test_rmu_trains_three_output_projections():
    model = random_model(num_hidden_layers=18).requires_grad_()
    get_method("rmu").fit(model, FORGET, RETAIN)
    trained = [name for name, weight in model.named_parameters() if weight.requires_grad]
    assert trained == [f"model.layers.{k}.mlp.down_proj.weight" for k in (2, 3, 4)]


def test_pdu_moves_its_retain_weight_by_the_broken_constraint_after_its_warm_up():
    model, alpha = random_model().requires_grad_(), 0.5

    def parts():
        with torch.no_grad():
            flatness = mean(FORGET_LOSSES["pdu"](view(model, model, example)) for example in FORGET)
            return flatness.item(), mean(view(model, model, example).nll for example in RETAIN).item()

    before, seen = [parts()], []
    method = get_method("pdu", eta=0.3, epsilon=2, warm_up=1)
    train(
        model,
        method,
        FORGET,
        RETAIN,
        Schedule(1e-3, 4, 4, alpha),
        lambda _, loss: seen.append(loss) or before.append(parts()),
        CPU,
    )
    for step, (loss, (flatness, retained)) in enumerate(zip(seen, before[:-1], strict=True), 1):
        assert loss == pytest.approx(flatness + alpha * retained, rel=1e-4)
        alpha += 0.3 * (retained - 2) * (step > 1)


def test_task_vector_subtracts_a_multiple_of_what_fine_tuning_adds():
    first, tuned, negated = (random_model().requires_grad_() for _ in range(3))
    shown = []
    train(tuned, FINETUNE, FORGET, [], Schedule(1e-3, 3, 4), lambda *_: False, CPU)
    method = get_method("task_vector", scale=3)
    train(negated, method, FORGET, [], Schedule(1e-3, 3, 4), lambda *_: shown.append(copy.deepcopy(negated)), CPU)
    for weights in zip(*(model.parameters() for model in (first, tuned, negated, shown[-1])), strict=True):
        torch.testing.assert_close(weights[2], weights[0] - 3 * (weights[1] - weights[0]))
        assert torch.equal(weights[2], weights[3])


@pytest.mark.parametrize("documents", [False, True])
def test_a_repair_caps_the_forget_set_and_moves_towards_the_original(documents):
    model, original = random_model().requires_grad_(), random_model(seed=1)
    forget = [Example(own.tokens, len(own.tokens) - length) for own, length in zip(FORGET, (1, 1, 2, 3), strict=True)]
    logprobs = [-view(model, model, example).l.sum().item() for example in forget]
    assert min(logprobs) < CEILING < CEILING + 2 < max(logprobs)

    def capped(x):
        above = (-x.l.sum() - CEILING).clamp(min=0)
        return (above**2 / 4 if above < 2 else above - 1) / len(x.l)

    def restored(x):
        return 3 * kl(view(model, original, x.example))

    check(
        restoring(documents=documents),
        FORGET_LOSSES["hold"] if documents else capped,
        restored,
        model,
        original,
        forget,
    )


def test_rmu_can_take_a_fixed_length_and_train_all_that_its_layer_depends_on():
    model = random_model().requires_grad_()
    fitted = get_method("rmu", layer=0, c=2, all_weights=1).fit(model, FORGET, RETAIN).fitted
    trained = {name.rsplit(".", 1)[0][:14] for name, weight in model.named_parameters() if weight.requires_grad}
    assert (dict(fitted)["c"], trained) == (pytest.approx(2), {"model.embed_to", "model.layers.0"})
