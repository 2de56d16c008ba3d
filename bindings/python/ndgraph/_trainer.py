"""Trains a graph."""

import contextlib
import dataclasses
import functools
import itertools
import json
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sized
from typing import Any

import numpy as np

from . import _native, ops
from ._array import NDArray, asarray
from ._builder import Symbol
from ._checks import checked_integer, checked_number
from ._conversion import to_native
from ._feeds import named_arrays
from ._graph import Graph, ValueInfo, native_graph
from ._native import Error
from .training import Rate, Updater

Feeds = Mapping[str, Any]

DEFAULT_BATCH_SIZE = 32


def _camel_case(name: str) -> str:
    first, *others = name.split("_")
    return first + "".join(map(str.title, others))


def _as_json(value: Any) -> Any:
    if isinstance(value, Symbol | ValueInfo):
        return value.name
    if dataclasses.is_dataclass(value):
        settings = {_camel_case(name): each for name, each in vars(value).items()}
        return {"@class": type(value).__name__, **settings}
    if isinstance(value, np.generic):
        return value.item()
    raise TypeError(f"expected a number, a name, an updater or a schedule, got {value!r}")


def configuration_json(configuration: Mapping[str, Any], **changes: Any) -> str:
    try:
        return json.dumps({**configuration, **changes}, default=_as_json, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise Error(f"training configuration: {error}") from None


def _listed(names: Any) -> Any:
    if isinstance(names, str | Symbol | ValueInfo):
        return [names]
    return list(names) if isinstance(names, Iterable) else names


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def _without_unset(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if value is not None}


def _count_examples(data: Mapping[str, NDArray]) -> int:
    counts = {name: len(array) for name, array in data.items() if array.shape}
    if len(set(counts.values())) != 1 or 0 in counts.values():
        raise Error(f"data: expected some examples, and as many in each array, got {counts}")
    return next(iter(counts.values()))


def _in_c_order(array: NDArray) -> NDArray:
    """Make the array contiguous once, since taking each batch would otherwise copy all of it."""
    return array.to_sparse() if array.is_sparse else asarray(array.reshape(-1).reshape(array.shape))


def _at_least_one(value: Any, name: str) -> int:
    count = checked_integer(value, name)
    if count < 1:
        raise Error(f"{name}: expected 1 or more, got {count}")
    return count


@dataclasses.dataclass(frozen=True)
class _Epoch:
    """Holds the batches that are left of an epoch, its count of steps, and the count and summed loss of those done."""

    batches: Iterable[Feeds]
    steps: int | None
    done: int = 0
    loss: float = 0.0


def _progress_bar(title: str, epoch: _Epoch) -> Any:
    from tqdm import tqdm  # Most programs never show a bar, and so need not pay for this import.

    return tqdm(desc=title, total=epoch.steps, initial=epoch.done, unit="step")


class Trainer:
    """Trains a copy of a graph's weights, on its device, by the graph's own training configuration.

    A keyword replaces that part of the configuration: the three penalties as one, and so the three limits on gradients.
    `configuration` does the same with ND4J's JSON, as a dict. Another kind of updater starts afresh.
    `frozen` takes names, patterns such as "encoder.*", symbols, and the entries of `graph.trainables`.
    """

    def __init__(
        self,
        graph: Graph,
        updater: Updater | str | None = None,
        *,
        l1: Rate | None = None,
        l2: Rate | None = None,
        weight_decay: Rate | None = None,
        clip_value: float | None = None,
        clip_norm: float | None = None,
        clip_global_norm: float | None = None,
        accumulate: int | None = None,
        loss_scaling: bool | None = None,
        losses: Any = None,
        frozen: Any = None,
        sparse: Any = None,
        seed: int | None = None,
        configuration: Mapping[str, Any] | None = None,
    ) -> None:
        penalties = [
            ("L1Regularization", "l1", l1),
            ("L2Regularization", "l2", l2),
            ("WeightDecay", "coeff", weight_decay),
        ]
        changes = {
            "updater": updater,
            "regularization": [{"@class": kind, key: value} for kind, key, value in penalties if value is not None]
            or None,
            "gradientClipping": _without_unset({"value": clip_value, "norm": clip_norm, "globalNorm": clip_global_norm})
            or None,
            "gradientAccumulation": accumulate,
            "lossScaling": loss_scaling,
            "lossVariables": _listed(losses),
            "frozen": _listed(frozen),
            "sparse": _listed(sparse),
            "seed": seed,
        }
        text = configuration_json(configuration or {}, **_without_unset(changes))
        self._trainer = _native.Trainer(native_graph(graph, "graph"), text)
        self._options = graph._options
        self._inputs = [each.name for each in graph.inputs]

    def step(self, feeds: Feeds | None = None) -> float:
        """Update the weights once, and return the summed loss before that, without regularisation.

        An empty batch, or a loss, a gradient or a new weight that is not finite, is an error and changes nothing. Under
        loss scaling, gradients that overflow only lower the scale. With `accumulate`, most steps only add up gradients.
        """
        return self._trainer.step(named_arrays(feeds, "feeds"))

    def state(self) -> NDArray:
        """Return the weights, running statistics and any loss scale as one vector, from which shares are computed."""
        return NDArray(self._trainer.state())

    def share(self, state: Any, feeds: Feeds, *, fraction: float, is_summed: bool = False, draw: int = 0) -> NDArray:
        """Return the gradients, next statistics and loss of a fraction of a batch, as one vector. Nothing changes.

        `is_summed` says that the loss is a sum over the examples, rather than their mean. `draw` chooses the random
        numbers; a whole step's is its iteration count.
        """
        part = checked_integer(draw, "draw"), checked_number(fraction, "fraction"), bool(is_summed)
        return NDArray(self._trainer.share(to_native(state), named_arrays(feeds, "feeds"), *part))

    def apply(self, summed_shares: Any) -> float:
        """Take a step from the element-wise sum of a batch's shares, and return the loss."""
        return self._trainer.apply(to_native(summed_shares))

    def end_epoch(self) -> None:
        """Count an epoch, for the schedules. fit does this itself."""
        self._trainer.end_epoch()

    def fit(
        self,
        data: Any,
        labels: Any = None,
        *,
        epochs: int = 1,
        batch_size: int | None = None,
        shuffle: bool | None = None,
        progress: bool | None = None,
    ) -> list[float]:
        """Train for some epochs, and return the mean loss of each one's steps.

        `data` is a dict of arrays whose first axes count the examples, or such arrays for the features with `labels`
        beside them. Those are shuffled and cut into batches of 32, by default. Or else it is an iterable of dicts that
        are whole batches. An epoch that was stopped is finished first, and counts as one. By default, progress shows on
        a terminal.
        """
        if labels is not None or hasattr(data, "shape"):
            data = self._by_name(data, labels)
        if isinstance(data, Mapping):
            size = _at_least_one(DEFAULT_BATCH_SIZE if batch_size is None else batch_size, "batch_size")
            arrays = {name: _in_c_order(NDArray(array)) for name, array in named_arrays(data, "data")}
            begin = functools.partial(self._begin_with_arrays, arrays, size, shuffle is None or bool(shuffle))
        elif isinstance(data, Iterable):
            if batch_size is not None or shuffle:
                raise Error("batch_size and shuffle are for arrays, and data is an iterable of whole batches")
            begin = functools.partial(self._begin_with_batches, data)
        else:
            raise Error(f"data: expected a dict of arrays or an iterable of batches, got {type(data).__name__}")
        shows_progress = _is_watched() if progress is None else progress
        return [
            self._finish_epoch(begin(), f"epoch {epoch + 1}/{epochs}" if shows_progress else None)
            for epoch in range(_at_least_one(epochs, "epochs"))
        ]

    def _by_name(self, features: Any, labels: Any) -> Feeds:
        """Name the arrays by the configuration's mappings, or else by the order of the graph's inputs."""
        arrays = [
            array
            for each in (features, labels)
            if each is not None
            for array in (each if isinstance(each, tuple) else [each])
        ]
        mappings = (self.configuration.get(key) or [] for key in ("dataSetFeatureMapping", "dataSetLabelMapping"))
        names = [name for mapping in mappings for name in mapping] or self._inputs
        if len(arrays) != len(names):
            raise Error(f"data: expected arrays for {names}, got {len(arrays)}; a dict can name them")
        return dict(zip(names, arrays, strict=True))

    def _begin_with_arrays(self, data: Mapping[str, NDArray], size: int, shuffle: bool) -> _Epoch:
        count = _count_examples(data)
        shuffled = NDArray(self._trainer.shuffle(count)).numpy()
        order, done = shuffled if shuffle else np.arange(count), self.configuration["epochProgress"]
        starts = range(done["examples"], count, size)
        batches = (
            {
                name: ops.take(array, order[start : start + size]) if array.shape else array
                for name, array in data.items()
            }
            for start in starts
        )
        return _Epoch(batches, done["steps"] + len(starts), done["steps"], done["loss"])

    def _begin_with_batches(self, batches: Iterable[Feeds]) -> _Epoch:
        """A stream goes on from wherever its owner has put it."""
        if not isinstance(batches, Sized):
            return _Epoch(batches, None)
        steps = len(batches)
        if isinstance(batches, Iterator):
            return _Epoch(batches, steps)
        self._trainer.shuffle(steps)
        done = self.configuration["epochProgress"]
        return _Epoch(itertools.islice(batches, done["steps"], None), steps, done["steps"], done["loss"])

    def _finish_epoch(self, epoch: _Epoch, title: str | None) -> float:
        total, done = epoch.loss, epoch.done
        with contextlib.nullcontext() if title is None else _progress_bar(title, epoch) as bar:
            for batch in epoch.batches:
                total, done = total + self.step(batch), done + 1
                if bar is not None:
                    bar.set_postfix_str(f"loss {total / done:.6g}", refresh=False)
                    bar.update()
        if done == 0:
            raise Error("data: there are no batches; a generator serves only one epoch")
        self.end_epoch()
        return total / done

    @property
    def configuration(self) -> dict[str, Any]:
        """The configuration has the form of ND4J's JSON, with iterationCount and epochCount as they now are."""
        return dict(json.loads(self._trainer.configuration()))

    def variables(self) -> dict[str, NDArray]:
        """Return copies of the trainables."""
        return {name: NDArray(array) for name, array in self._trainer.variables()}

    def graph(self) -> Graph:
        """Return the graph as trained so far. Later steps do not change it."""
        return Graph(self._trainer.graph(), self._options)

    def save(self, path: str | os.PathLike[str], *, optimizer_state: bool = True) -> list[str]:
        """Save the graph as Graph.save does. A SameDiff file gets all that is needed to resume training."""
        return self.graph().save(path, optimizer_state=optimizer_state)

    def __reduce__(self) -> tuple[Any, ...]:
        return Trainer, (self.graph(),)

    def __repr__(self) -> str:
        now = self.configuration
        updater = now["updater"]["@class"].rpartition(".")[2]
        return f"Trainer({updater}, steps={now['iterationCount']}, epochs={now['epochCount']})"
