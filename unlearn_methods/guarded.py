"""Steps that make some answers unlikely and others likely, and change a guard set's answers as little as they can.

The idea is K-FADE's (McKinney et al., arXiv 2602.10568): Gauss-Newton steps under the K-FAC curvature of a retain set.
Only some MLPs' output projections move. For each, the guard gives A = sum x x^T over its inputs, and G = sum d d^T
over the gradients at its outputs, for labels sampled from the model. A change W then costs tr(W^T G W A).

Two things differ from K-FADE. A step is the cheapest change that moves every `Constraint` towards its bound at once,
so it needs no learning rate. And a constraint can act through a few tokens only, such as those of a name.
"""

import copy
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from inspect import signature
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import torch
from scipy.optimize import nnls
from torch import Tensor, nn
from torch.linalg import cholesky, solve_triangular
from torch.nn.functional import cross_entropy, logsigmoid
from transformers import DynamicCache
from transformers.pytorch_utils import Conv1D

from unlearn_methods.method import Example
from unlearn_methods.objective import decoder_layers
from unlearn_methods.training import DivergedError

LAYERS = 12
PASS_TOKENS = 1024
"""The most tokens in a forward pass, unless one example is longer."""
STEP_TOKENS = 2048
"""About the most tokens that one step acts through. More constraints than that take turns."""

_DEPTH = 0.8  # A change to a name in the last layers would hardly reach the answer.
_DAMPING, _JITTER = (
    0.1,
    1e-4,
)  # Of a factor's median diagonal entry before any weighting, and of each entry for the sake of rounding.
_RIDGE = 0.01  # Lets a constraint give way that the others contradict.
_PREFIX_WEIGHT, _SUBJECT_WEIGHT = (
    8,
    30.0,
)  # How many tokens one of a shared prefix, and one of a subject, count for in A.
_PREFIX_MEMORY = 1 / 8  # A cached token's memory in a pass, beside that of one that is computed.
_WORTH_A_PASS = 64  # Tokens of padding.
_MOST_CONSTRAINTS = 128
# In log-odds. A step moves a span by `_STRIDE` at most, and aims `_OVERSHOOT` beyond its bound. One that is within
# `_WATCHED` of the bound is kept from crossing it again.
_STRIDE, _OVERSHOOT, _WATCHED = 5.0, 0.7, 1.0
_LIKELY, _NEAR_ENOUGH = 1.0, 1.5  # The bound of a likely span, and the distance from which one more step will do.
_SETTLED = -3.0  # A constraint that is so far inside its bound is not read again.
_SHORTEST_STRIDE, _LITTLE = 1.0, 0.1  # The second is a share of what a step was meant to achieve.
_MOST_STEPS = 14
_OUT_OF_REACH = _MOST_STEPS * _STRIDE  # So unlikely a span would become likely only by wrecking the model.
_LARGEST_CHANGE = 0.1  # Of a projection's norm, in one step. On a real model a whole unlearning takes less.


@dataclass(frozen=True)
class Constraint:
    """Each of the `spans` of `tokens` is to become unlikely after the tokens before it, or else `likely`.

    A step acts through the tokens at the positions `through`, or through all if there are none.
    """

    tokens: tuple[int, ...]
    spans: tuple[range, ...]
    likely: bool = False
    through: tuple[int, ...] = ()


@dataclass(frozen=True)
class Kept:
    """An example of the guard. `subject` has the positions of the name that it asks about, if it is a twin."""

    example: Example
    subject: tuple[int, ...] = ()


class _Pass(NamedTuple):
    """One forward pass. `inputs` and `outputs` are each projection's, for all of the padded batch's tokens."""

    logits: Tensor  # [places, vocabulary]
    inputs: list[Tensor]
    outputs: list[Tensor]
    skipped: int  # The length of the prefix that was not computed again.
    width: int

    def rows(self, example: int, positions: Sequence[int]) -> list[int]:
        """Where an example's tokens are in the flattened batch."""
        return [example * self.width + at - self.skipped for at in positions if at >= self.skipped]


def output_projections(model: Any, count: int) -> list[nn.Module]:
    """The projections that move, in up to `count` evenly spaced layers.

    Each is its layer's last linear map back to the residual stream: the MLP's, or in a mixture the attention's.
    """
    layers, width = decoder_layers(model), model.config.get_text_config().hidden_size
    depth = round(_DEPTH * len(layers))
    projections = []
    for at in sorted({step * depth // count for step in range(count)}):
        linear = [
            part
            for name, part in layers[at].named_modules()
            if type(part) in (nn.Linear, Conv1D) and ".experts." not in name and matrix_of(part).shape[0] == width
        ]
        projections += linear[-1:]
    if not projections:
        raise ValueError("it changes the layers' output projections, and finds none")
    return projections


def matrix_of(projection: nn.Module) -> Tensor:
    """A view of a projection's weight as [outputs, inputs]."""
    weight = projection.get_parameter("weight").detach()
    return weight.T if isinstance(projection, Conv1D) else weight


class Editor:
    """Reads the guard's curvature once, and then changes the frozen `model` in place, to `meet` constraints.

    `prefix` opens many examples, as a chat template does. It is computed once for all of them, which needs a model
    whose cache holds only attention's keys and values. No step acts through it.
    """

    def __init__(
        self, model: Any, guard: Sequence[Kept], layers: int = LAYERS, prefix: tuple[int, ...] = (), seed: int = 0
    ) -> None:
        self.model, self.prefix, self.device = model, prefix, model.device
        self.projections = output_projections(model, layers)
        # The model runs on these weights rounded, so a step that bfloat16 would lose still adds to the next.
        self._precise = [matrix_of(projection).to(torch.float32, copy=True) for projection in self.projections]
        self._was_too_large = False  # Whether the last step had to be cut down to `_LARGEST_CHANGE`.
        self._input_factors, self._output_factors = self._curvature(guard, random.Random(seed))

    def meet(
        self, constraints: Sequence[Constraint], ceiling: float, after_step: Callable[[int], None]
    ) -> list[Constraint]:
        """Steps until the constraints are nearly met, or `_MOST_STEPS` are spent. `after_step` is told the unmet ones.

        A step that achieves little is taken back, and tried shorter. If that does not help, or a step would be huge,
        the model hardly reads the tokens that the constraints act through, and the unmet ones are `_widened`. Returns
        the constraints as they then are.
        """
        constraints, distances, stride = list(constraints), dict[Constraint, float](), _STRIDE
        before: dict[Constraint, float] = {}  # The distances at the `trusted` weights, from which the last step went.
        trusted: list[Tensor] = []
        for _ in range(_MOST_STEPS):
            if not (watched := [each for each in constraints if distances.get(each, 0) > _SETTLED]):
                break
            weights = [weight.to("cpu", copy=True) for weight in self._precise]
            now = dict(zip(watched, self.step(watched, ceiling, stride), strict=True))
            if _achieved_little(before, now, stride):
                self._set_weights(trusted)
                widened, before, stride = _widened(constraints, before), {}, stride / 4
                if stride < _SHORTEST_STRIDE:
                    if widened == constraints:
                        break
                    constraints, stride = widened, _STRIDE
                continue
            if self._was_too_large and (widened := _widened(constraints, now)) != constraints:
                self._set_weights(trusted := weights)
                constraints, before = widened, {}
                continue
            distances, before, trusted = distances | now, now, weights
            if unmet := sum(distance > 0 for distance in now.values()):
                after_step(unmet)
            if max(now.values()) < _NEAR_ENOUGH:
                break
        else:
            self._set_weights(trusted)  # Nothing has checked the last step.
        return constraints

    def step(self, constraints: Sequence[Constraint], ceiling: float, stride: float = _STRIDE) -> list[float]:
        """Moves each span towards its bound, by `stride` at most. Returns how far each constraint was from it before.

        All are in log-odds. `ceiling` is the bound of the unlikely spans, and a met constraint's distance is 0 or less.
        """
        self._was_too_large = False
        least = STEP_TOKENS // _MOST_CONSTRAINTS
        sizes = accumulate(max(len(each.through or each.tokens), least) for each in constraints)
        turns: dict[int, list[Constraint]] = {}
        for constraint, size in zip(constraints, sizes, strict=True):
            turns.setdefault(size // STEP_TOKENS, []).append(constraint)
        return [distance for turn in turns.values() for distance in self._step(turn, ceiling, stride)]

    def _set_weights(self, weights: list[Tensor]) -> None:
        for projection, precise, weight in zip(self.projections, self._precise, weights, strict=True):
            matrix_of(projection).copy_(precise.copy_(weight))

    def _curvature(self, guard: Sequence[Kept], rng: random.Random) -> tuple[list[Tensor], list[Tensor]]:
        """The Cholesky factors of each projection's damped A, and those of its G."""
        by_input = [_OuterProducts(weight.shape[1], self.device) for weight in self._precise]
        by_output = [_OuterProducts(weight.shape[0], self.device) for weight in self._precise]
        with self._recording() as (inputs, _):
            cache = self._prefix_cache()
        for total, x in zip(by_input, inputs, strict=False):
            total.add(x.float(), _PREFIX_WEIGHT)
        for batch in self._batches([(each.example.tokens, each.example.start) for each in guard]):
            self._add_curvature([guard[at] for at in batch], cache, rng, by_input, by_output)
        return [total.factor() for total in by_input], [total.factor() for total in by_output]

    def _add_curvature(
        self,
        kept: list[Kept],
        cache: Any,
        rng: random.Random,
        by_input: list["_OuterProducts"],
        by_output: list["_OuterProducts"],
    ) -> None:
        examples = [each.example for each in kept]
        places = [range(example.start, len(example.tokens)) for example in examples]
        run = self._forward([example.tokens for example in examples], places, cache)
        draws = torch.tensor([[rng.random()] for _ in range(len(run.logits))], device=self.device)
        labels = torch.searchsorted(run.logits.detach().softmax(1).cumsum(1), draws)[:, 0]
        loss = cross_entropy(run.logits, labels.clamp(max=run.logits.shape[1] - 1), reduction="sum")
        rows = [row for at, each in enumerate(examples) for row in run.rows(at, range(len(each.tokens) - 1))]
        subjects = {row for at, each in enumerate(kept) for row in run.rows(at, each.subject)}
        weights = torch.tensor([[_SUBJECT_WEIGHT if row in subjects else 1.0] for row in rows], device=self.device)
        for (x, d), inputs, outputs in zip(_gradients(run, loss, rows), by_input, by_output, strict=True):
            inputs.add(x, weights)
            outputs.add(d)

    def _step(self, constraints: Sequence[Constraint], ceiling: float, stride: float) -> list[float]:
        """Solves min tr(W^T G W A) such that <W, gradient of constraint i> >= wanted_i, through its dual."""
        cache, distances = self._prefix_cache(), [0.0] * len(constraints)
        wanted, owners, passes = list[float](), list[int](), list[list[tuple[Tensor, Tensor]]]()
        for batch in self._batches([(each.tokens, min(span.start for span in each.spans)) for each in constraints]):
            moves, gradients = self._linearised([constraints[at] for at in batch], ceiling, stride, cache)
            passes += [gradients] if gradients else []
            for at, move in zip(batch, moves, strict=True):
                distances[at] = move.distance
                if move.rows:
                    owners += [len(wanted)] * len(move.rows)
                    wanted.append(move.wanted)
        if max(distances) <= 0 or not wanted:
            return distances
        # A constraint's gradient is the sum of d x^T over its tokens, so products of gradients need only these rows.
        owned = (torch.tensor(owners)[:, None] == torch.arange(len(wanted))).to(self.device, torch.float32)
        rows = [[torch.cat(parts) for parts in zip(*layer, strict=True)] for layer in zip(*passes, strict=True)]
        passes.clear()
        kernel = torch.stack([owned.T @ ((x @ x.T) * (d @ d.T)) @ owned for x, d in rows]).sum(0)
        weights = owned @ _multipliers(kernel, wanted)
        for at, (x, d) in enumerate(rows):
            x = solve_triangular(self._input_factors[at], x, upper=False, left=False)
            d = solve_triangular(self._output_factors[at], d * weights[:, None], upper=False, left=False)
            rows[at] = [x, d]
        norms = [((x @ x.T) * (d @ d.T)).sum().abs().sqrt() for x, d in rows]
        largest = torch.stack([norm / weight.norm() for norm, weight in zip(norms, self._precise, strict=True)]).max()
        self._was_too_large |= bool(largest > _LARGEST_CHANGE)
        for projection, weight, (x, d) in zip(self.projections, self._precise, rows, strict=True):
            matrix_of(projection).copy_(weight.addmm_(d.T, x / (largest / _LARGEST_CHANGE).clamp(min=1)))
        return distances

    def _linearised(
        self, constraints: list[Constraint], ceiling: float, stride: float, cache: Any
    ) -> tuple[list["_Move"], list[tuple[Tensor, Tensor]]]:
        """How each constraint should move, and for each projection the whitened x and d of the rows that they name."""
        places = [[at for span in each.spans for at in span] for each in constraints]
        run = self._forward([each.tokens for each in constraints], places, cache)
        gold = [each.tokens[at] for each, positions in zip(constraints, places, strict=True) for at in positions]
        spans = [(each, span) for each in constraints for span in each.spans]
        odds = log_odds(run.logits, torch.tensor(gold, device=self.device), [len(span) for _, span in spans])
        gaps = torch.stack(
            [_LIKELY - o if each.likely else o - ceiling for (each, _), o in zip(spans, odds, strict=True)]
        )
        if not gaps.isfinite().all():
            raise DivergedError("the model's output became nan")
        likely = torch.tensor([each.likely for each, _ in spans], device=self.device)
        gaps = gaps.masked_fill(likely & (gaps > _OUT_OF_REACH), _SETTLED)
        listed, moves = gaps.tolist(), []
        for at, (first, last) in enumerate(pairwise(accumulate((len(c.spans) for c in constraints), initial=0))):
            watched = [min(gap + _OVERSHOOT, stride) for gap in listed[first:last] if gap > -_WATCHED]
            through = constraints[at].through or range(len(constraints[at].tokens) - 1)
            moves.append(_Move(max(listed[first:last]), sum(watched), run.rows(at, through) if watched else []))
        if not (rows := [row for move in moves for row in move.rows]):
            return moves, []
        gradients = _gradients(run, -gaps.clamp(min=-_WATCHED).sum(), rows)
        return moves, [
            (_whitened(x, by_input), _whitened(d, by_output))
            for (x, d), by_input, by_output in zip(gradients, self._input_factors, self._output_factors, strict=True)
        ]

    def _skipped(self, tokens: tuple[int, ...], first_place: int) -> int:
        """The length of the prefix, if these tokens start with it and none of it predicts a scored token."""
        length = len(self.prefix)
        return length if tokens[:length] == self.prefix and first_place > length else 0

    def _batches(self, sequences: Sequence[tuple[tuple[int, ...], int]]) -> Iterator[list[int]]:
        """Sorts sequences, each with its first scored place, into passes of like lengths and the same prefix."""
        shapes = sorted((self._skipped(*each), len(each[0]), at) for at, each in enumerate(sequences))
        batch: list[tuple[int, int, int]] = []
        for skipped, length, at in shapes:
            size = (len(batch) + 1) * (length - skipped * (1 - _PREFIX_MEMORY))
            padding = sum(length - shorter for _, shorter, _ in batch)
            if batch and (skipped != batch[0][0] or size > PASS_TOKENS or padding > _WORTH_A_PASS):
                yield [position for *_, position in batch]
                batch = []
            batch.append((skipped, length, at))
        if batch:
            yield [position for *_, position in batch]

    @torch.no_grad()
    def _prefix_cache(self) -> DynamicCache | None:
        if not self.prefix:
            return None
        cache = DynamicCache(config=self.model.config)
        self._run(torch.tensor([self.prefix], device=self.device), [len(self.prefix) - 1], cache)
        return cache

    def _forward(self, sequences: list[tuple[int, ...]], places: Sequence[Sequence[int]], cache: Any) -> _Pass:
        """Computes the logits that predict each sequence's tokens at its `places`."""
        skipped = self._skipped(sequences[0], min(places[0]))
        width = max(map(len, sequences)) - skipped - 1
        padded = [[*tokens[skipped:-1], *[0] * (width + skipped + 1 - len(tokens))] for tokens in sequences]
        read = [row * width + at - skipped - 1 for row, positions in enumerate(places) for at in positions]
        if skipped:
            (cache := copy.deepcopy(cache)).batch_repeat_interleave(len(sequences))
        with self._recording() as (inputs, outputs), torch.enable_grad():
            logits = self._run(torch.tensor(padded, device=self.device), read, cache if skipped else None)
        return _Pass(logits, inputs, outputs, skipped, width)

    def _run(self, input_ids: Tensor, read: list[int], cache: DynamicCache | None) -> Tensor:
        """The logits at the positions `read` of the flattened batch."""
        name = "cache" if "cache" in signature(self.model.forward).parameters else "past_key_values"  # Renamed in 5.x.
        options = {"use_cache": False} if cache is None else {"use_cache": True, name: cache}
        picked = torch.tensor(read, device=self.device)

        def pick(_: nn.Module, arguments: tuple[Tensor, ...]) -> Tensor:
            return arguments[0].flatten(0, 1).index_select(0, picked)[None]

        with self.model.get_output_embeddings().register_forward_pre_hook(pick):
            logits: Tensor = self.model(input_ids=input_ids, **options).logits[0]
        return logits.float()

    @contextmanager
    def _recording(self) -> Iterator[tuple[list[Tensor], list[Tensor]]]:
        """Collects each projection's input as rows, and its output, from which gradients can be taken."""
        inputs, outputs = list[Tensor](), list[Tensor]()

        def keep(_: nn.Module, arguments: tuple[Tensor, ...], output: Tensor) -> Tensor:
            inputs.append(arguments[0].detach().flatten(0, -2))
            outputs.append(output.requires_grad_())
            return output.clone()  # Some layers add to it in place.

        with ExitStack() as hooks:
            for projection in self.projections:
                hooks.enter_context(projection.register_forward_hook(keep))
            yield inputs, outputs


class _Move(NamedTuple):
    """A constraint's `distance` from its bound, how far it is `wanted` to move, and the `rows` that it acts through."""

    distance: float
    wanted: float
    rows: list[int]


def _widened(constraints: list[Constraint], distances: dict[Constraint, float]) -> list[Constraint]:
    """Lets the unmet constraints act through all tokens. A `likely` one is given up, or it would spread to any text."""
    unmet = {each for each in constraints if each.through and distances.get(each, 0) > 0}
    kept = (each for each in constraints if not (each in unmet and each.likely))
    return list(dict.fromkeys(replace(each, through=()) if each in unmet else each for each in kept))


def _achieved_little(before: dict[Constraint, float], now: dict[Constraint, float], stride: float) -> bool:
    """Whether a step from the distances `before` to those `now` went far less well than its linear model said."""
    meant = sum(min(max(distance, 0), stride) for distance in before.values())
    achieved = sum(max(distance, 0) - max(now.get(each, 0), 0) for each, distance in before.items())
    return achieved < _LITTLE * meant


def log_odds(logits: Tensor, gold: Tensor, lengths: Sequence[int]) -> Tensor:
    """log(p / (1 - p)) of each span of `lengths` tokens. Unlike log p, it has a gradient where the model is sure."""
    margins = logits.gather(1, gold[:, None])[:, 0] - logits.scatter(1, gold[:, None], -torch.inf).logsumexp(1)
    logprobs = torch.stack([span.sum() for span in logsigmoid(margins).split(list(lengths))]).clamp(max=-1e-30)
    return logprobs - (-logprobs.expm1()).log()


def _gradients(run: _Pass, loss: Tensor, rows: list[int]) -> Iterator[tuple[Tensor, Tensor]]:
    """For each projection, its inputs x and the loss's gradients d at its outputs, in these rows and in fp32."""
    picked = torch.tensor(rows, device=loss.device)
    for x, d in zip(run.inputs, torch.autograd.grad(loss, run.outputs), strict=True):
        yield x.index_select(0, picked).float(), d.flatten(0, -2).index_select(0, picked).float()


class _OuterProducts:
    """A weighted sum of the outer products of rows with themselves."""

    def __init__(self, width: int, device: torch.device) -> None:
        self._total, self._squares = torch.zeros(width, width, device=device), torch.zeros(width, device=device)

    def add(self, rows: Tensor, weights: Tensor | float = 1) -> None:
        self._total.addmm_(rows.T, rows * weights)
        self._squares += rows.square().sum(0)

    def factor(self) -> Tensor:
        """The Cholesky factor of the damped sum. It takes the sum's place, since each may be a gigabyte."""
        if not self._squares.isfinite().all():
            raise DivergedError("the model's output on the guard is nan")
        typical = torch.maximum(self._squares.median(), _JITTER * self._squares.mean()).clamp(min=1e-12)
        self._total.diagonal().mul_(1 + _JITTER).add_(_DAMPING * typical)
        self._total = cholesky(self._total)
        return self._total


def _whitened(rows: Tensor, factor: Tensor) -> Tensor:
    """rows L^-T, whose products are those of the rows under (L L^T)^-1."""
    return torch.as_tensor(solve_triangular(factor.T, rows, upper=True, left=False))


def _multipliers(kernel: Tensor, wanted: list[float]) -> Tensor:
    """The a >= 0 that minimises a^T K a / 2 - a^T wanted, with a ridge on K."""
    precise = kernel.cpu().double()
    diagonal = precise.diagonal()
    diagonal.mul_(1 + _JITTER).add_(_RIDGE * max(float(diagonal.median()), _JITTER * float(diagonal.max()), 1e-30))
    factor = cholesky(precise)
    target = solve_triangular(factor, torch.tensor(wanted, dtype=torch.float64)[:, None], upper=False)[:, 0]
    solution, _ = nnls(factor.T.numpy(), target.numpy(), maxiter=100 * len(wanted))
    return torch.from_numpy(solution).to(kernel.device, kernel.dtype)
