"""The guarded method's steps against plain linear algebra, on one unpadded example at a time."""

import copy
from dataclasses import replace

import pytest
import torch

from tests.tiny import SHAPES, random_model
from tests.unlearn_methods.cases import examples
from unlearn_methods import DivergedError, guarded
from unlearn_methods.guarded import Constraint, Editor, Kept, matrix_of, output_projections

PREFIX = (5, 6, 7)
GUARD = [Kept(example) for example in examples(40, 5)]
CONSTRAINTS = [
    Constraint((*PREFIX, 11, 12, 13, 14), (range(5, 7),)),
    Constraint((*PREFIX, 21, 22, 23), (range(5, 6),), likely=True),
    Constraint((31, 32, 33, 34, 35), (range(2, 3), range(4, 5))),
]
CEILING = -20


def odds(model, constraint):
    logprobs = model(torch.tensor([constraint.tokens])).logits[0].double().log_softmax(1)
    sums = torch.stack([sum(logprobs[at - 1, constraint.tokens[at]] for at in span) for span in constraint.spans])
    return sums - (1 - sums.exp()).log()


def changes(before, after):
    pairs = zip(*(output_projections(model, 2) for model in (before, after)), strict=True)
    return [matrix_of(new) - matrix_of(old) for old, new in pairs]


def test_a_step_is_the_cheapest_change_that_moves_each_constraint_as_wanted(monkeypatch):
    monkeypatch.setattr(guarded, "_RIDGE", 0)
    monkeypatch.setattr(guarded, "_JITTER", 0)
    monkeypatch.setattr(guarded, "_LARGEST_CHANGE", 1e9)
    model = random_model(num_hidden_layers=3, hidden_size=16, intermediate_size=24)
    before, editor = copy.deepcopy(model).requires_grad_(), Editor(model, GUARD, layers=2)
    distances = editor.step(CONSTRAINTS, CEILING)

    weights = [projection.weight for projection in output_projections(before, 2)]
    gaps = [1 - odds(before, each) if each.likely else odds(before, each) - CEILING for each in CONSTRAINTS]
    assert distances == pytest.approx([gap.max().item() for gap in gaps], abs=1e-4)
    jacobian = torch.stack([torch.cat([g.flatten() for g in torch.autograd.grad(-gap.sum(), weights)]) for gap in gaps])
    factors = zip(editor._output_factors, editor._input_factors, strict=True)
    cost = torch.block_diag(*(torch.kron(g @ g.T, a @ a.T) for g, a in factors)).double()
    directions = torch.linalg.solve(cost, jacobian.T.double())
    wanted = torch.tensor([5.0, 5.0, 10.0]).double()  # A whole stride for each span.
    expected = directions @ torch.linalg.solve(jacobian.double() @ directions, wanted)
    ours = torch.cat([change.flatten() for change in changes(before, model)]).double()
    assert (ours - expected).norm() < 1e-3 * expected.norm()


def test_the_input_factor_is_that_of_the_guards_real_tokens_with_more_weight_on_its_subjects():
    model, guard = random_model(), [Kept(each.example, subject=(3,)) for each in GUARD]
    (factor,), inputs = Editor(model, guard, layers=1)._input_factors, []
    output_projections(model, 1)[0].register_forward_pre_hook(lambda _, arguments: inputs.append(arguments[0][0]))
    for each in guard:
        model(torch.tensor([each.example.tokens[:-1]]))
    total = sum(x.T @ x + (guarded._SUBJECT_WEIGHT - 1) * x[3].outer(x[3]) for x in inputs)
    plain = sum(x.square().sum(0) for x in inputs)
    damping = 1e-4 * total.diagonal().diag() + 0.1 * plain.median() * torch.eye(len(total))
    torch.testing.assert_close(factor @ factor.T, total + damping, rtol=1e-3, atol=1e-2)


@pytest.mark.parametrize("shape", [name for name in SHAPES if name not in ("mamba", "lfm2", "bloom", "gpt_oss")])
def test_a_shared_prefix_changes_no_step_through_later_tokens(shape):
    constraints = [Constraint((*PREFIX, first, 12, 13, 14), (range(5, 7),), through=(3,)) for first in (11, 21)]
    whole, shared = random_model(shape), random_model(shape)
    plain, quick = Editor(whole, GUARD), Editor(shared, GUARD, prefix=PREFIX)
    quick._input_factors, quick._output_factors = plain._input_factors, plain._output_factors
    assert quick.step(constraints, CEILING) == pytest.approx(plain.step(constraints, CEILING), abs=1e-4)
    torch.testing.assert_close(shared.state_dict(), whole.state_dict(), rtol=1e-2, atol=1e-3)


@pytest.mark.parametrize("shape", ["llama", "gpt2", "opt", "mixtral", "mamba", "lfm2"])
def test_steps_meet_the_constraints_in_turns_and_change_only_the_projections(shape, monkeypatch):
    monkeypatch.setattr(guarded, "STEP_TOKENS", 12)
    model = random_model(shape, num_hidden_layers=2)
    before, editor = copy.deepcopy(model), Editor(model, GUARD)
    constraints = [each for each in CONSTRAINTS if not each.likely]
    ceiling = max(odds(model, each).max().item() for each in constraints) - 2
    for _ in range(3):
        editor.meet(constraints, ceiling, print)
    assert all(odds(model, each).max() <= ceiling + 0.5 for each in constraints)
    moved = {new for old, new in zip(before.parameters(), model.parameters(), strict=True) if not old.equal(new)}
    assert moved == {projection.weight for projection in editor.projections}


def test_a_step_through_one_token_leaves_another_guarded_subject_alone():
    def asked(subject):
        return Constraint((*PREFIX, subject, 12, 13, 14), (range(6, 7),), through=(3,))

    model, others = random_model(), range(20, 40)
    guard = [Kept(guarded.Example(asked(other).tokens, 5), subject=(3,)) for other in others]
    editor, outputs = Editor(model, guard, prefix=PREFIX), []
    editor.projections[0].register_forward_hook(lambda _, __, output: outputs.append(output.detach()))
    model(batch := torch.tensor([asked(one).tokens for one in (11, *others)]))
    editor.step([asked(11)], CEILING)
    model(batch)
    moved = (outputs[-1] - outputs[0])[:, 3].norm(dim=1)
    assert moved[1:].max() < moved[0] / 10


def test_constraints_through_a_token_that_has_no_effect_do_not_wreck_the_model():
    model = random_model()
    model.model.layers[1].self_attn.v_proj.weight.mul_(
        1e-4
    )  # Then no token reads what the first layer adds to another.
    key, refusal = (replace(each, through=(3,)) for each in CONSTRAINTS[:2])
    key, before = replace(key, spans=(range(6, 7),)), copy.deepcopy(model)
    ceiling = odds(model, key).item() - 2
    assert Editor(model, GUARD).meet([key, refusal], ceiling, print) == [replace(key, through=())]
    assert odds(model, key) < ceiling + 0.5
    assert changes(before, model)[0].norm() < matrix_of(output_projections(before, 1)[0]).norm()


def test_steps_too_small_for_bfloat16_add_up():
    moved = []
    for dtype in (torch.bfloat16, torch.float32):
        model = random_model().to(torch.bfloat16).to(dtype)
        before, editor = copy.deepcopy(model), Editor(model, GUARD)
        for _ in range(30):
            editor.step(CONSTRAINTS[:1], CEILING, stride=0.003)
        moved.append((odds(before.float(), CONSTRAINTS[0]) - odds(model.float(), CONSTRAINTS[0])).item())
    assert moved[0] == pytest.approx(moved[1], rel=0.5)


def test_a_model_that_gives_nan_is_not_edited():
    model = random_model()
    model.model.norm.weight[0] = torch.nan
    with pytest.raises(DivergedError, match="nan"):
        Editor(model, GUARD)
