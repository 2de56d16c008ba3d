"""Sending a graph to the executors once, and loading it there once."""

import hashlib
import json
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from pyspark import Broadcast, SparkContext, TaskContext

from .._graph import Graph, load
from .._trainer import Trainer

MAX_KEPT = 4

Loaded = TypeVar("Loaded")
_kept: OrderedDict[Hashable, object] = OrderedDict()


def _kept_or_made(key: Hashable, make: Callable[[], Loaded]) -> Loaded:
    _kept[key] = _kept.pop(key, None) or make()
    if len(_kept) > MAX_KEPT:
        _kept.popitem(last=False)
    return cast(Loaded, _kept[key])


def task_options() -> dict[str, Any]:
    """The device and the threads that Spark has given to the running task."""
    task = cast(TaskContext, TaskContext.get())
    gpus = task.resources().get("gpu")
    return {"device": f"cuda:{gpus.addresses[0]}" if gpus and gpus.addresses else "cpu", "threads": task.cpus()}


@dataclass(frozen=True)
class Parcel:
    """What a task holds in place of the graph."""

    digest: str
    contents: "Broadcast[bytes]"

    def graph(self, precision: str | None = None) -> Graph:
        options = {**task_options(), "precision": precision}
        return _kept_or_made((self.digest, *options.values()), lambda: load(self.contents.value, **options))

    def trainer(self, configuration: str) -> Trainer:
        key = (self.digest, *task_options().values(), configuration)
        return _kept_or_made(key, lambda: Trainer(self.graph(), configuration=json.loads(configuration)))


class Shipment:
    """The driver's side, which a stage shares with its copies."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._sent: tuple[SparkContext, Parcel] | None = None

    def send(self, context: SparkContext) -> Parcel:
        if self._sent is None or self._sent[0] is not context:
            contents = self.graph.to_bytes()
            self._sent = context, Parcel(hashlib.sha256(contents).hexdigest(), context.broadcast(contents))
        return self._sent[1]
