"""Scores the rows of one task of the transformer."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from .._graph import Graph
from .._native import Error
from ._broadcast import BroadcastModel
from ._feeds import Feed, numbered_name
from ._outputs import Output
from ._rows import Indices, Rows

# Rows of many shapes are sorted within a window that has a batch for each shape, up to this many.
MAX_BATCHES_IN_WINDOW = 64


@dataclass(frozen=True)
class Scoring:
    model: BroadcastModel
    feeds: list[Feed]
    outputs: list[Output]
    kept_columns: int
    batch_size: int
    handle_invalid: str
    precision: str

    @property
    def _fixed_batch_size(self) -> int | None:
        sizes = (feed.input.shape[0] for feed in self.feeds if feed.input.shape)
        return next((size for size in sizes if isinstance(size, int)), None)

    def __call__(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            rows = Rows(self.feeds, batch, self.handle_invalid)
            window = self.batch_size * min(max(rows.valid_kinds, 1), MAX_BATCHES_IN_WINDOW)
            kept = batch.select(range(self.kept_columns))
            for start in range(0, len(batch), window):
                yield self._score_window(rows, start, kept.slice(start, window))

    def _score_window(self, rows: Rows, start: int, kept: pa.RecordBatch) -> pa.RecordBatch:
        graph = self.model.graph(self.precision)
        size = self._fixed_batch_size or self.batch_size
        runs = [
            alike[at : at + size]
            for alike in rows.by_kind(start, start + len(kept))
            for at in range(0, len(alike), size)
        ]
        results = [[output.no_rows() for output in self.outputs], *(self._run(graph, rows, each) for each in runs)]

        is_valid = rows.is_valid[start : start + len(kept)]
        positions = np.zeros(len(kept), np.int64)
        if runs:
            positions[np.concatenate(runs) - start] = np.arange(is_valid.sum())
        order = pa.array(positions, mask=~is_valid)
        if self.handle_invalid == "skip":
            kept, order = kept.filter(is_valid), order.drop_null()
        added = [pa.concat_arrays(parts).take(order) for parts in zip(*results, strict=True)]
        names = [numbered_name(position) for position in range(self.kept_columns + len(added))]
        return pa.RecordBatch.from_arrays([*kept.columns, *added], names)

    def _run(self, graph: Graph, rows: Rows, chosen: Indices) -> list[pa.Array]:
        """A graph with a fixed batch size gets some rows again, and their results are dropped."""
        filled = np.resize(chosen, self._fixed_batch_size or len(chosen))
        feeds = rows.take(filled)
        try:
            results = graph.run(feeds, [output.value for output in self.outputs])
        except Error as error:
            fed = ", ".join(f"{feed.column!r} {list(feeds[feed.input.name].shape)}" for feed in self.feeds)
            raise Error(f"a batch of the columns {fed}: {error}") from None
        return [each.to_arrow(results[each.value].numpy(), len(filled))[: len(chosen)] for each in self.outputs]
