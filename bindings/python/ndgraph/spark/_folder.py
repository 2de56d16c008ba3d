"""Stores graphs in a folder of any file system that Spark can reach."""

import tempfile
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

from .._graph import Graph, load
from .._native import Error


class Folder:
    def __init__(self, spark: SparkSession, location: str) -> None:
        session: Any = spark
        self._hadoop_path = session._jvm.org.apache.hadoop.fs.Path
        self._folder = self._hadoop_path(location)
        self._files = self._folder.getFileSystem(session._jsparkSession.sessionState().newHadoopConf())

    def _path(self, name: str) -> Any:
        return self._hadoop_path(self._folder, name)

    def names(self) -> list[str]:
        """The names are sorted."""
        entries = self._files.listStatus(self._folder) if self._files.exists(self._folder) else []
        return sorted(entry.getPath().getName() for entry in entries)

    def write(self, name: str, graph: Graph) -> None:
        """The name appears only once the file is whole."""
        partial = self._path(f"{name}.partial")
        with tempfile.TemporaryDirectory() as scratch:
            graph.save(local := Path(scratch, name))
            self._files.copyFromLocalFile(self._hadoop_path(str(local)), partial)
        if not self._files.rename(partial, self._path(name)):
            raise Error(f"cannot rename {partial.toString()} to {name}")

    def read(self, name: str) -> Graph:
        # The graph holds the file open, and until it is closed Windows may keep the folder.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            local = Path(scratch, name)
            self._files.copyToLocalFile(self._path(name), self._hadoop_path(str(local)))
            return load(local)

    def delete(self, name: str) -> None:
        self._files.delete(self._path(name), False)
