"""MiniLM's sentence embeddings on Spark, against the engine alone on the same cores."""

import argparse
import functools
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from huggingface_hub import hf_hub_download
from pyarrow import parquet
from pyspark.sql import SparkSession

import ndgraph
from cluster import CORES, LANGUAGES, frame_for, make_stage, peak_bytes_during, start_cluster
from engines import Engine, Feeds, Setup, cpu_name

BATCH_SIZE = 32
# Short sentences leave the engine the least work to set against Spark's cost for a row.
SHORTEST, LONGEST = 6, 18
INPUTS = ("input_ids", "attention_mask", "token_type_ids")


def save_embedder(path: Path) -> None:
    builder = ndgraph.Builder(ndgraph.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")))
    builder.build({"embedding": ndgraph.ops.reduce_mean(builder["last_hidden_state"], axes=1)}).save(path)


def random_sentences(count: int) -> list[Any]:
    random = np.random.default_rng(0)
    return [random.integers(1000, 30000, length) for length in random.integers(SHORTEST, LONGEST + 1, count)]


def feeds_for(tokens: Any) -> Feeds:
    return dict(zip(INPUTS, [tokens, np.ones_like(tokens), np.zeros_like(tokens)], strict=True))


def save_sentences(folder: Path, sentences: list[Any]) -> str:
    """A file for each core."""
    folder.mkdir()
    for part in range(CORES):
        parquet.write_table(pa.Table.from_pylist([*map(feeds_for, sentences[part::CORES])]), folder / f"{part}.parquet")
    return str(folder)


def batches_of(sentences: list[Any]) -> list[Feeds]:
    """They are made before the clock starts, with no padding."""
    alike = [[each for each in sentences if len(each) == length] for length in range(SHORTEST, LONGEST + 1)]
    return [feeds_for(np.stack(own[at : at + BATCH_SIZE])) for own in alike for at in range(0, len(own), BATCH_SIZE)]


def engine_timer(stack: ExitStack, model: Path, batches: list[Feeds], processes: int) -> Callable[[], float]:
    setup = Setup(model, CORES // processes)
    engines = [stack.enter_context(closing(Engine("ndgraph", setup, batches[0]))) for _ in range(processes)]

    def seconds() -> float:
        with ThreadPoolExecutor(processes) as pool:
            return max(pool.map(lambda part: sum(engines[part].time(batches[part::processes])), range(processes)))

    return seconds


def seconds_on_spark(spark: SparkSession, language: str, stage: Any, folder: str) -> float:
    start = time.perf_counter()
    scored = stage.transform(frame_for(language, spark.read.parquet(folder)))
    (scored.write if language == "PySpark" else scored.write()).format("noop").mode("overwrite").save()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sentences", type=int, default=20_000)
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--memory", action="store_true", help="compare the peak memory at ten times the rows instead")
    options = parser.parse_args()
    print(f"{cpu_name()}, {CORES} cores")
    with tempfile.TemporaryDirectory() as scratch, start_cluster(heap_mebibytes=512) as spark, ExitStack() as stack:
        save_embedder(model := Path(scratch, "minilm.fb"))
        sentences = random_sentences(options.sentences)
        folder = save_sentences(Path(scratch, "sentences"), sentences)
        warming = save_sentences(Path(scratch, "warming"), sentences[: len(sentences) // 10])
        columns = {"inputs": {name: name for name in INPUTS}, "outputs": {"embedding": "embedding"}}
        jobs = {}
        for language in LANGUAGES:
            stage = make_stage(spark, language, "GraphTransformer", model, batchSize=BATCH_SIZE, **columns)
            jobs[language] = functools.partial(seconds_on_spark, spark, language, stage)
            print(f"{language}: {jobs[language](warming):.1f} s for the first job, of a tenth of the rows", flush=True)

        if options.memory:
            folders = [folder, save_sentences(Path(scratch, "more"), random_sentences(options.sentences * 10))]
            for language, job in jobs.items():
                few, many = (peak_bytes_during(functools.partial(job, each)) >> 20 for each in folders)
                print(f"{language}: the executors peak at {few} MiB, and at {many} MiB with ten times the rows")
            return

        batches = batches_of(sentences)
        timers = {f"engine, {count} processes": engine_timer(stack, model, batches, count) for count in {1, CORES}}
        timers |= {language: functools.partial(job, folder) for language, job in jobs.items()}
        turns = [{name: timer() for name, timer in timers.items()} for _ in range(options.turns)]
    rates = {name: options.sentences / statistics.median(turn[name] for turn in turns) for name in timers}
    best = max(rate for name, rate in rates.items() if name not in LANGUAGES)
    for name, rate in rates.items():
        print(f"| {name} | {rate:.0f} | {rate / best:.0%} | {' '.join(f'{turn[name]:.1f}' for turn in turns)} s |")


if __name__ == "__main__":
    main()
