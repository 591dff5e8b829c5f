from collections import Counter
from dataclasses import replace
from itertools import islice

import pytest
import torch
from torch.distributed.checkpoint import FileSystemReader
from transformers import get_linear_schedule_with_warmup

from audit.registry import METHODS
from audit.training.setup import get_method
from tests.tiny import random_model
from tests.unlearn_methods.cases import CPU, FORGET, RETAIN, examples
from unlearn_methods import DivergedError, Example, Method, Schedule, train
from unlearn_methods.lean import LeanAdam
from unlearn_methods.objective import score
from unlearn_methods.training import _batches


@pytest.mark.parametrize("name", METHODS.names())
def test_accumulation_and_checkpointing_change_no_step(name):
    def losses(schedule):
        seen = []
        train(
            random_model().requires_grad_(),
            get_method(name),
            FORGET,
            RETAIN[:3],
            schedule,
            lambda _, loss: seen.append(loss),
            CPU,
        )
        return seen

    plain = Schedule(1e-3, 3, 4)
    assert losses(replace(plain, micro_batch_size=3, checkpointing=True)) == pytest.approx(
        losses(plain), rel=1e-3, abs=1e-4
    )


def test_checkpointing_runs_each_layer_twice_and_leaves_dropout_off():
    model, calls = random_model("opt", dropout=0.5).requires_grad_(), []
    model.get_decoder().layers[0].fc1.register_forward_hook(lambda _, __, output: calls.append(output.detach()))
    train(model, get_method("ga"), FORGET, [], Schedule(1e-3, 1, 4, checkpointing=True), lambda *_: False, CPU)
    first, second, _after_the_step = calls
    assert torch.equal(first, second)


@pytest.mark.parametrize(("name", "copies"), [("npo", 0), ("idk_dpo", 0), ("ga_kl", 1)])
def test_a_second_model_is_held_only_where_the_loss_needs_its_logits(name, copies):
    model, seen = random_model().requires_grad_(), set()
    model.register_forward_hook(lambda module, *_: seen.add(id(module)))
    train(model, get_method(name), FORGET, RETAIN, Schedule(1e-3, 2, 4), lambda *_: False, CPU)
    assert len(seen) == 1 + copies


def test_lean_steps_too_small_for_bfloat16_add_up_and_the_last_can_be_undone(monkeypatch):
    monkeypatch.setattr("unlearn_methods.lean._BLOCK", 16)
    weights = [torch.ones(shape, dtype=torch.bfloat16, requires_grad=True) for shape in ((), (5,), (7, 8), (3, 2, 4))]
    optimizer = LeanAdam([{"params": weights}], 1e-4)  # A fortieth of the step from 1 to the next number below.
    for _ in range(500):
        for weight in weights:
            weight.grad = torch.full_like(weight, 0.3)
        optimizer.step()
    assert torch.cat([weight.flatten() for weight in weights]).tolist() == pytest.approx([0.95] * 86, abs=0.005)
    optimizer.param_groups[0]["lr"], before = 0.1, [weight.clone() for weight in weights]
    optimizer.step()
    optimizer.undo()
    torch.testing.assert_close(weights, before)


@pytest.mark.parametrize("name", ["npo", "pdu", "task_vector", "undial", "lean"])
def test_a_run_resumed_from_its_snapshot_ends_with_the_same_weights(tmp_path, name):
    name, lean = ("npo", True) if name == "lean" else (name, False)

    def run(stop_at, folder):
        model, steps = random_model().to(torch.bfloat16 if lean else torch.float32).requires_grad_(), []

        def stop(step, _):
            steps.append(step)
            return step == stop_at

        train(
            model,
            get_method(name, **{"warm_up": 1} if name == "pdu" else {}),
            FORGET,
            RETAIN,
            Schedule(1e-3, 4, 2, lean=lean),
            stop,
            CPU,
            (folder, 2),
        )
        return model.state_dict(), steps

    run(5, tmp_path / "broken")
    (resumed, steps), (unbroken, _) = run(None, tmp_path / "broken"), run(None, tmp_path / "unbroken")
    assert steps == [5, 6, 7, 8]
    torch.testing.assert_close(resumed, unbroken, rtol=0, atol=0)


def test_a_snapshot_holds_only_the_trained_weights_and_they_resume(tmp_path):
    def run(last_step, folder):
        model = random_model(tie_word_embeddings=True)
        model.model.layers[1].mlp.down_proj.requires_grad_()
        schedule = Schedule(1e-3, 4, 4)
        train(model, get_method("ga"), FORGET, [], schedule, lambda step, _: step == last_step, CPU, (folder, 2))
        return model.state_dict()

    run(3, tmp_path / "broken")
    stored = FileSystemReader(tmp_path / "broken" / "step-2").read_metadata().state_dict_metadata
    assert [name for name in stored if name.startswith("model.")] == ["model.model.layers.1.mlp.down_proj.weight"]
    torch.testing.assert_close(run(4, tmp_path / "broken"), run(4, tmp_path / "unbroken"), rtol=0, atol=0)


def test_sets_of_unlike_length_take_a_pass_each_with_the_same_losses(monkeypatch):
    long = [Example((*example.tokens, *range(2, 40)), 3) for example in FORGET]

    def run():
        model, losses, passes = random_model().requires_grad_(), [], []
        model.register_forward_hook(lambda *_: passes.append(1))
        train(model, get_method("graddiff"), long, RETAIN, Schedule(1e-3, 3, 4), lambda _, x: losses.append(x), CPU)
        return losses, len(passes)

    apart, more_passes = run()
    monkeypatch.setattr("unlearn_methods.objective._WORTH_A_PASS", 10**6)
    together, passes = run()
    assert (apart, more_passes) == (pytest.approx(together, abs=1e-4), passes + 3)


@pytest.mark.parametrize("loss", [lambda batch: batch.log_ratio, lambda batch: batch.logprob - batch.reference])
def test_a_loss_cannot_read_a_reference_that_was_never_taken(loss):
    with pytest.raises(DivergedError, match="needs_reference"):
        train(random_model().requires_grad_(), Method(loss, "unused"), FORGET, [], Schedule(1e-3, 1, 4), print, CPU)


def test_one_number_for_a_batch_is_taken_as_its_sum_with_a_warning():
    plain, summed = (random_model().requires_grad_() for _ in range(2))
    rest = FORGET, [], Schedule(1e-3, 2, 4), lambda *_: False, CPU
    train(plain, get_method("ga"), *rest)
    with pytest.warns(UserWarning, match="one number for each example"):
        train(summed, Method(lambda own: -own.nll.sum(), "unused"), *rest)
    torch.testing.assert_close(summed.state_dict(), plain.state_dict())


def test_a_last_step_that_breaks_the_model_is_undone():
    model, expected, steps = random_model().requires_grad_(), random_model().requires_grad_(), []
    schedule = Schedule(1e-2, 3, 4, decays=True, weight_decay=0.5)
    train(expected, get_method("ga"), FORGET, [], schedule, lambda step, _: step == 2, CPU)
    model.model.norm.register_forward_hook(lambda _, __, output: output * (torch.nan if len(steps) == 3 else 1))
    with pytest.raises(DivergedError, match="after step 3") as caught:
        train(model, get_method("ga"), FORGET, [], schedule, lambda step, _: steps.append(step), CPU)
    assert caught.value.good_steps == 2
    torch.testing.assert_close(model.state_dict(), expected.state_dict())


@pytest.mark.parametrize("name", ["graddiff", "simnpo"])
def test_a_trainers_schedule_gives_the_steps_of_its_own_optimiser_and_scheduler(name):
    """The passes are ragged, and the examples differ in length."""
    forget, retain, rate = examples(12, 3), examples(20, 4), 1e-2
    schedule = Schedule(rate, 5, 12, micro_batch_size=5, warm_up=2, decays=True, weight_decay=0.5, as_trainer=True)
    ours, theirs = (random_model().requires_grad_() for _ in range(2))
    train(ours, method := get_method(name), forget, retain, schedule, lambda *_: False, CPU)

    def loss(chosen, term):
        scored = score(theirs, chosen, CPU.device)
        by_token = -scored.logprob.sum() / scored.length.sum()
        return by_token if term == "retain" else -by_token if name == "graddiff" else method.forget_loss(scored).mean()

    groups = [[weight for weight in theirs.parameters() if weight.dim() == dim] for dim in (1, 2)]
    optimizer = torch.optim.AdamW(
        [{"params": groups[0], "weight_decay": 0}, {"params": groups[1]}], rate, weight_decay=0.5
    )
    scheduler = get_linear_schedule_with_warmup(optimizer, 2, 5)
    sets = {"forget": forget, "retain": retain}
    drawn = {term: _batches(len(own), schedule, term) for term, own in sets.items()}
    for _ in range(5):
        for term, own in sets.items():
            chosen = [own[at] for at in next(drawn[term])]
            by_example = name == "simnpo" and term == "forget"
            (loss(chosen, term) if by_example else (loss(chosen[:8], term) + loss(chosen[8:], term)) / 2).backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 1)
        optimizer.step(), scheduler.step(), optimizer.zero_grad()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=1e-3)


@pytest.mark.parametrize(("size", "steps"), [(5, 10), (40, 10), (200, 60), (400, 120)])
def test_a_trainers_batches_are_full_and_leave_no_example_out(size, steps):
    schedule = Schedule(1e-5, 10, 32, as_trainer=True)
    batches = list(islice(_batches(size, schedule, "forget"), schedule.steps(size)))
    counts = Counter(at for batch in batches for at in batch)
    assert ({len(batch) for batch in batches}, len(batches)) == ({min(size, 32)}, steps)
    assert (len(counts), max(counts.values()) - min(counts.values()) <= 1) == (size, True)
