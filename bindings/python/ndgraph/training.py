"""A Trainer takes these updaters and schedules. They are ND4J's, with its defaults."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Schedule:
    """A schedule gives a value for each n, the count of steps or epochs so far."""

    schedule_type: Literal["ITERATION", "EPOCH"] = field(default="ITERATION", kw_only=True)


@dataclass(frozen=True)
class ExponentialSchedule(Schedule):
    """The value is initial_value gamma^n."""

    initial_value: float
    gamma: float


@dataclass(frozen=True)
class InverseSchedule(Schedule):
    """The value is initial_value / (1 + gamma n)^power."""

    initial_value: float
    gamma: float
    power: float


@dataclass(frozen=True)
class StepSchedule(Schedule):
    """The value is initial_value decay_rate^floor(n / step)."""

    initial_value: float
    decay_rate: float
    step: float


@dataclass(frozen=True)
class SigmoidSchedule(Schedule):
    """The value is initial_value / (1 + e^(-gamma (n - step_size)))."""

    initial_value: float
    gamma: float
    step_size: int


@dataclass(frozen=True)
class PolySchedule(Schedule):
    """The value is initial_value (1 + n / max_iter)^power, which grows as ND4J's does, and 0 from max_iter on."""

    initial_value: float
    power: float
    max_iter: int


@dataclass(frozen=True)
class MapSchedule(Schedule):
    """The value is that of the largest key that is not above n."""

    values: Mapping[int, float]


@dataclass(frozen=True)
class CycleSchedule(Schedule):
    """The rate rises to its max and back, and then decays by annealing_decay a step for the cycle's last tenth."""

    initial_learning_rate: float
    max_learning_rate: float
    cycle_length: int
    annealing_length: int | None = None
    annealing_decay: float = 0.1


@dataclass(frozen=True)
class RampSchedule:
    """Warms another schedule up over the first num_iter steps. ND4J cannot load this schedule."""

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
    """This is Adam with the largest recent magnitude in place of the second moment."""


class Nadam(Adam):
    """This is Adam with Nesterov's momentum."""


class AMSGrad(Adam):
    """This is Adam with the largest second moment so far."""


@dataclass(frozen=True)
class AdaBelief(Adam):
    """This is Adam with the second moment taken about the first."""

    epsilon: float = 1e-14
