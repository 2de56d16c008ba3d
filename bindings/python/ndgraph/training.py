"""The updaters and schedules that a Trainer takes. They are ND4J's, with its defaults."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Schedule:
    """A number that follows n, the count of steps or epochs so far."""

    schedule_type: Literal["ITERATION", "EPOCH"] = field(default="ITERATION", kw_only=True)


@dataclass(frozen=True)
class ExponentialSchedule(Schedule):
    """initial_value gamma^n."""

    initial_value: float
    gamma: float


@dataclass(frozen=True)
class InverseSchedule(Schedule):
    """initial_value / (1 + gamma n)^power."""

    initial_value: float
    gamma: float
    power: float


@dataclass(frozen=True)
class StepSchedule(Schedule):
    """initial_value decay_rate^floor(n / step)."""

    initial_value: float
    decay_rate: float
    step: float


@dataclass(frozen=True)
class SigmoidSchedule(Schedule):
    """initial_value / (1 + e^(-gamma (n - step_size)))."""

    initial_value: float
    gamma: float
    step_size: int


@dataclass(frozen=True)
class PolySchedule(Schedule):
    """initial_value (1 + n / max_iter)^power, which grows as ND4J's does, and 0 from max_iter on."""

    initial_value: float
    power: float
    max_iter: int


@dataclass(frozen=True)
class MapSchedule(Schedule):
    """The value of the largest key that is not above n."""

    values: Mapping[int, float]


@dataclass(frozen=True)
class CycleSchedule(Schedule):
    """Up to the largest rate and back, and then down by annealing_decay a step for the cycle's last tenth."""

    initial_learning_rate: float
    max_learning_rate: float
    cycle_length: int
    annealing_length: int | None = None
    annealing_decay: float = 0.1


@dataclass(frozen=True)
class RampSchedule:
    """Warms another up over the first num_iter steps. ND4J cannot load it."""

    base_schedule: "float | Schedule"
    num_iter: int


Rate = float | Schedule | RampSchedule


@dataclass(frozen=True)
class Updater:
    """Turns a gradient into the step to subtract."""


@dataclass(frozen=True)
class Sgd(Updater):
    learning_rate: Rate = 1e-3


@dataclass(frozen=True)
class Nesterovs(Updater):
    learning_rate: Rate = 0.1
    momentum: Rate = 0.9


@dataclass(frozen=True)
class AdaGrad(Updater):
    learning_rate: Rate = 0.1
    epsilon: float = 1e-6


@dataclass(frozen=True)
class RmsProp(Updater):
    learning_rate: Rate = 0.1
    rms_decay: float = 0.95
    epsilon: float = 1e-8


@dataclass(frozen=True)
class AdaDelta(Updater):
    rho: float = 0.95
    epsilon: float = 1e-6


@dataclass(frozen=True)
class Adam(Updater):
    learning_rate: Rate = 1e-3
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8


class AdaMax(Adam):
    """Adam, with the largest recent magnitude in place of the second moment."""


class Nadam(Adam):
    """Adam, with Nesterov's momentum."""


class AMSGrad(Adam):
    """Adam, with the largest second moment so far."""


@dataclass(frozen=True)
class AdaBelief(Adam):
    """Adam, with the second moment taken about the first."""

    epsilon: float = 1e-14
