"""Forests of 500 trees against ONNX Runtime on the CPU, for one row and for 10,000."""

import argparse
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import onnxmltools
import skl2onnx
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import datasets, ensemble

from engines import ENGINES, Engine, Setup, cpu_name, median_of_turns

TREES = 500
FEATURES = 30


def forests(rows: Any, labels: Any) -> Iterator[tuple[str, Any]]:
    forest = ensemble.RandomForestClassifier(TREES, random_state=0, n_jobs=-1).fit(rows, labels)
    yield "random forest", skl2onnx.to_onnx(forest, rows[:1], options={"zipmap": False})
    types = [("X", FloatTensorType([None, FEATURES]))]
    yield (
        "XGBoost",
        onnxmltools.convert_xgboost(xgboost.XGBRegressor(n_estimators=TREES).fit(rows, labels), initial_types=types),
    )
    booster = lightgbm.LGBMClassifier(n_estimators=TREES, verbose=-1).fit(rows, labels)
    yield "LightGBM", onnxmltools.convert_lightgbm(booster, initial_types=types)


def median_of_calls(engines: list[Engine], rows: Any, count: int, rounds: int) -> list[float]:
    """Each call has other rows, as a server's do. For one row again and again, a CPU learns every branch by heart."""
    calls = [{"X": rows[first : first + count]} for first in range(0, len(rows), count)]
    return median_of_turns(engines, calls, [3 if len(calls) == 1 else 1] * len(engines), rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    rows, labels = datasets.make_classification(15_000, FEATURES, n_informative=20, flip_y=0.05, random_state=0)
    rows = rows.astype(np.float32)
    print(
        f"{cpu_name()}, {options.threads} threads\n\n| forest | rows | ms | ONNX Runtime, ms | speed-up | error |\n"
        + "|---" * 6
        + "|"
    )
    with tempfile.TemporaryDirectory() as folder:
        for name, model in forests(rows[10_000:], labels[10_000:]):
            (path := Path(folder) / "forest.onnx").write_bytes(model.SerializeToString())
            ours, peer = engines = [
                Engine(each, Setup(path, options.threads), {"X": rows[:10_000]}) for each in ENGINES
            ]
            for count in (1, 10_000):
                seconds, peer_seconds = median_of_calls(engines, rows[:10_000], count, options.rounds)
                print(
                    f"| {name} | {count:,} | {seconds * 1e3:.4g} | {peer_seconds * 1e3:.4g} "
                    f"| {peer_seconds / seconds:.2f} | {ours.error_against(peer):.0e} |",
                    flush=True,
                )
            for engine in engines:
                engine.close()


if __name__ == "__main__":
    main()
