"""Checks the training rows once, caches them in Spark, and deals them into the steps of each epoch."""

import contextlib
import pickle
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyspark.sql import DataFrame, Row
from pyspark.sql import functions as sql

from .._native import Error
from ._feeds import Feed
from ._rows import Rows

Batch = dict[str, NDArray[Any]]

# monotonically_increasing_id counts a partition's rows in its low bits.
ROW_BITS = 33


@contextlib.contextmanager
def cached(frame: DataFrame) -> Iterator[DataFrame]:
    try:
        yield frame.persist()
    finally:
        frame.unpersist()


def packed(dataset: DataFrame, feeds: Sequence[Feed], handle_invalid: str) -> DataFrame:
    """Pack each valid row's arrays as one binary value, which Spark hands to Python far faster than nested lists."""

    def pack(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            rows = Rows(feeds, batch, handle_invalid)
            examples = [pickle.dumps(rows.take(row)) for row in np.flatnonzero(rows.is_valid)[:, None]]
            yield pa.record_batch([pa.array(examples, pa.binary())], ["example"])

    return dataset.mapInArrow(pack, "example binary").withColumn("id", sql.monotonically_increasing_id())


def batches_of(rows: Iterable[Row]) -> Iterator[tuple[int, Batch]]:
    """Yield a batch and its size for each set of shapes among some packed rows."""
    alike: dict[tuple[Any, ...], list[Batch]] = {}
    for row in rows:
        example = pickle.loads(row.example)
        alike.setdefault(tuple(array.shape for array in example.values()), []).append(example)
    for examples in alike.values():
        yield len(examples), {name: np.concatenate([each[name] for each in examples]) for name in examples[0]}


class Examples:
    """Each step takes from every partition in proportion to its size, so no row moves between executors."""

    def __init__(self, rows: DataFrame, batch_size: int) -> None:
        self.rows = rows
        self._batch_size = batch_size
        partitions = rows.groupBy(sql.shiftright("id", ROW_BITS)).agg(sql.count("id"), sql.sum(sql.crc32("example")))
        summaries = partitions.collect()
        self._counts: dict[int, int] = {partition: count for partition, count, _ in summaries}
        self.count = sum(self._counts.values())
        if self.count == 0:
            raise Error("there are no valid rows to train on")
        self.checksum = sum(checksum for _, _, checksum in summaries)
        self.partitions = max(self._counts) + 1
        self.steps = -(-self.count // batch_size)

    def rows_in(self, step: int) -> int:
        def before(step: int) -> int:
            wanted = min(step * self._batch_size, self.count)
            return sum(wanted * count // self.count for count in self._counts.values())

        return before(step + 1) - before(step)

    def dealt(self, shuffle_seed: tuple[int, int] | None) -> DataFrame:
        """Give each row its step. The rows are sorted by step, so that Spark's cache can skip to any one step."""
        ordered = self.rows
        if shuffle_seed is not None:
            seeds = (sql.lit(each).cast("long") for each in shuffle_seed)
            ordered = ordered.sortWithinPartitions(sql.xxhash64(*seeds, "id"))
        counts = sql.array(*(sql.lit(self._counts.get(each, 0)).cast("long") for each in range(self.partitions)))
        ranked = ordered.select(
            "example",
            sql.monotonically_increasing_id().bitwiseAND(2**ROW_BITS - 1).alias("rank"),
            counts[sql.shiftright("id", ROW_BITS).cast("int")].alias("count"),
        )
        return ranked.selectExpr("example", f"((rank + 1) * {self.count} - 1) div (count * {self._batch_size}) as step")
