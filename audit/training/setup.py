"""How to train: the method, the schedule, and which weights."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from inspect import signature

from audit.config import TrainingSettings, Tuning
from audit.errors import BadInputError, require
from audit.registry import METHODS
from unlearn_methods import Method, Schedule

_LORA_RATE_FACTOR = 10
_POSITIVE, _WHOLE = ("beta", "answers", "c"), ("answers", "layer", "all_weights")


def method_parameters(name: str) -> dict[str, float | None]:
    """A registered method's parameters with their defaults. None stands for one that is fitted to the model."""
    parameters = {} if isinstance(entry := METHODS.get(name), Method) else signature(entry).parameters
    return {key: None if each.default is each.empty else each.default for key, each in parameters.items()}


def get_method(name: str, **parameters: float) -> Method:
    """Builds a registered method, and refuses parameters that it lacks or cannot use."""
    known = method_parameters(name)
    for key, value in parameters.items():
        require(key in known, f"--method {name} has no parameter {key}; it has {', '.join(known) or 'none'}")
        usable = value > 0 if key in _POSITIVE else value >= 0
        usable &= key not in _WHOLE or isinstance(value, int)
        require(usable or name not in METHODS.built_in, f"--method {name}'s {key} cannot be {value}")
    if isinstance(entry := METHODS.get(name), Method):
        return entry
    try:
        signature(entry).bind(**parameters)
    except TypeError as error:
        raise BadInputError(f"--method {name} is {error}; give it as a parameter") from error
    return entry(**parameters)


def default_learning_rate(method: Method, tuning: Tuning) -> float:
    return method.learning_rate * (_LORA_RATE_FACTOR if tuning.rank else 1)


@dataclass(frozen=True)
class MethodChoice:
    """A method in a form that can be sent to other processes, as a loss that is a closure cannot.

    It is the registered method of this name, unless one is `given`.
    """

    name: str
    parameters: Mapping[str, float] = field(default_factory=dict)
    given: Method | None = None

    def build(self) -> Method:
        return self.given or get_method(self.name, **self.parameters)


@dataclass(frozen=True)
class TrainingSetup:
    """All that a training needs to be told, besides its model and its examples.

    `save_every` and `check_every` are the steps between snapshots, and between checks of forgetting. With a
    `save_every` of None, no snapshot is taken. `keep_every` are the steps between saved models, if any are.
    """

    method: MethodChoice
    schedule: Schedule
    tuning: Tuning = Tuning()
    fsdp: bool = False
    save_every: int | None = TrainingSettings.save_every
    check_every: int = 2
    keep_every: int | None = None

    @classmethod
    def of(
        cls,
        settings: TrainingSettings,
        choice: MethodChoice,
        learning_rate: float | None,
        epochs: int,
        retain_weight: float | None = None,
    ) -> "TrainingSetup":
        """For `unlearn` and `finetune`. Where a value is None, the method's default applies."""
        method = choice.build()
        schedule = Schedule(
            learning_rate or default_learning_rate(method, settings.tuning),
            epochs,
            settings.batch_size,
            method.retain_weight if retain_weight is None else retain_weight,
            settings.seed,
            warm_up=settings.warm_up,
            decays=settings.decay,
            weight_decay=settings.weight_decay,
            as_trainer=settings.asking.openunlearning,
        )
        return cls(choice, schedule, settings.tuning, settings.fsdp, settings.save_every)
