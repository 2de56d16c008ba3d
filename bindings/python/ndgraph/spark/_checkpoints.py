"""Keeps the latest state of one training job, in a folder that other jobs may share."""

import hashlib
import json
from typing import Any

from .._graph import Graph
from ._folder import Folder


class Checkpoints:
    def __init__(self, folder: Folder, job: Any) -> None:
        """`job` is all that decides the training. The files' names depend on it, so no other job resumes from them."""
        self._folder = folder
        self._prefix = hashlib.sha256(json.dumps(job, sort_keys=True).encode()).hexdigest()[:16]

    def _names(self) -> list[str]:
        return [name for name in self._folder.names() if name.startswith(self._prefix) and name.endswith(".fb")]

    def latest(self) -> tuple[int, Graph] | None:
        """Return the number of steps done, and the trainer's graph."""
        if not (names := self._names()):
            return None
        return int(names[-1].removeprefix(f"{self._prefix}-").removesuffix(".fb")), self._folder.read(names[-1])

    def save(self, steps_done: int, graph: Graph) -> None:
        self._folder.write(f"{self._prefix}-{steps_done:012}.fb", graph)
        for name in self._names()[:-1]:
            self._folder.delete(name)
