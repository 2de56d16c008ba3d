"""Takes one synchronous training step: broadcasts the weights, and adds the partitions' shares up a tree."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyspark.sql import DataFrame, Row

from .._graph import Graph
from .._native import Error
from .._trainer import Trainer
from ._broadcast import BroadcastModel
from ._examples import Examples, batches_of

PROBED_ROWS = 32

Share = tuple[int, NDArray[Any] | int]  # A share is a count of rows and a vector, which is 0 for no rows.
NO_SHARE: Share = (0, 0)


def _added(first: Share, second: Share) -> Share:
    return first[0] + second[0], first[1] + second[1]


def is_loss_summed(graph: Graph, trainer: Trainer, examples: Examples) -> bool:
    """With every row given twice, a mean stays as it is, and a sum doubles."""
    losses = trainer.configuration.get("lossVariables") or graph.losses
    _, batch = next(batches_of(examples.rows.take(PROBED_ROWS)))
    once, twice = (
        sum(float(np.sum(loss.numpy(), dtype=np.float64)) for loss in graph.run(feeds, losses).values())
        for feeds in (batch, {name: np.concatenate([array, array]) for name, array in batch.items()})
    )
    is_mean, is_sum = (abs(twice - once * factor) < abs(once) * 1e-4 for factor in (1, 2))
    if is_mean == is_sum:
        raise Error(
            f"lossReduction: the loss is {once:g} for some rows and {twice:g} for each of them twice, which shows "
            "neither a mean nor a sum; set it to 'mean' or 'sum'"
        )
    return is_sum


@dataclass(frozen=True)
class Steps:
    trainer: Trainer
    model: BroadcastModel
    precision: str
    examples: Examples
    is_summed: bool

    def take(self, dealt: DataFrame, step: int) -> float | None:
        """Return None if no row falls to this step, as can happen with fewer rows in a batch than partitions."""
        expected = self.examples.rows_in(step)
        if expected == 0:
            return None
        now = self.trainer.configuration
        # The executors take no steps, so they get an updater that has no state.
        kept = {key: now[key] for key in ("lossVariables", "frozen", "seed", "lossScaling") if key in now}
        configuration = json.dumps({**kept, "updater": "Sgd"})
        model, precision, is_summed = self.model, self.precision, self.is_summed
        first_draw = now["iterationCount"] * self.examples.partitions
        state = dealt.sparkSession.sparkContext.broadcast(self.trainer.state().numpy())

        def shares(partition: int, rows: Iterable[Row]) -> Iterator[Share]:
            for size, batch in batches_of(rows):
                share = model.trainer(precision, configuration).share(
                    state.value, batch, fraction=size / expected, is_summed=is_summed, draw=first_draw + partition
                )
                yield size, share.numpy()

        try:
            chosen = dealt.where(dealt.step == step).select("example").rdd
            rows, total = chosen.mapPartitionsWithIndex(shares).treeAggregate(NO_SHARE, _added, _added)
        finally:
            state.destroy()
        if rows != expected:
            raise Error(f"expected {expected} rows in a step, got {rows}: the data changed when Spark read it again")
        return self.trainer.apply(total)
