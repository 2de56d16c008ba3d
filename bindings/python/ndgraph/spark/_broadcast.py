"""Broadcasts a graph to the executors once, and loads it there once."""

import hashlib
import json
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from pyspark import Broadcast, SparkContext, TaskContext

from .._graph import Graph, load
from .._trainer import Trainer

MAX_CACHED = 4

Loaded = TypeVar("Loaded")
_lru_cache: OrderedDict[Hashable, object] = OrderedDict()


def _cached_or_made(key: Hashable, make: Callable[[], Loaded]) -> Loaded:
    _lru_cache[key] = _lru_cache.pop(key, None) or make()
    if len(_lru_cache) > MAX_CACHED:
        _lru_cache.popitem(last=False)
    return cast(Loaded, _lru_cache[key])


def task_options() -> dict[str, Any]:
    """Return the device and the threads that Spark has given to the running task."""
    task = cast(TaskContext, TaskContext.get())
    gpus = task.resources().get("gpu")
    return {"device": f"cuda:{gpus.addresses[0]}" if gpus and gpus.addresses else "cpu", "threads": task.cpus()}


@dataclass(frozen=True)
class BroadcastModel:
    """A task holds this in place of the graph. Each worker keeps what it has loaded in an LRU cache."""

    digest: str
    contents: "Broadcast[bytes]"

    def graph(self, precision: str = "float32") -> Graph:
        options = {**task_options(), "precision": precision}
        return _cached_or_made((self.digest, *options.values()), lambda: load(self.contents.value, **options))

    def trainer(self, precision: str, configuration: str) -> Trainer:
        key = (self.digest, *task_options().values(), precision, configuration)
        return _cached_or_made(key, lambda: Trainer(self.graph(precision), configuration=json.loads(configuration)))


class DriverModel:
    """Holds the driver's graph, and broadcasts it once. A stage shares this with its copies."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._broadcast: tuple[SparkContext, BroadcastModel] | None = None

    def broadcast(self, context: SparkContext) -> BroadcastModel:
        if self._broadcast is None or self._broadcast[0] is not context:
            contents = self.graph.to_bytes()
            self._broadcast = context, BroadcastModel(hashlib.sha256(contents).hexdigest(), context.broadcast(contents))
        return self._broadcast[1]
