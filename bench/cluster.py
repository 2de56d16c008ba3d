"""A Spark cluster on loopback, with one executor process of one core for each core, and both kinds of stage."""

import json
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import psutil
from pyspark.sql import DataFrame, SparkSession

CORES = len(os.sched_getaffinity(0))
BUILD = Path(__file__).resolve().parent.parent / "build"
LANGUAGES = ("PySpark", "JVM")


def start_cluster(heap_mebibytes: int) -> SparkSession:
    """The heaps are touched at the start, so that their filling up does not look like growth."""
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", SPARK_SCALA_VERSION="2.13", PYSPARK_PYTHON=sys.executable)
    settings: dict[str, Any] = {
        "spark.jars": ",".join(str(jar) for module in ("java", "spark") for jar in (BUILD / module).glob("*.jar")),
        "spark.driver.memory": "2g",
        "spark.executor.memory": f"{heap_mebibytes}m",
        "spark.executor.extraJavaOptions": f"-Xms{heap_mebibytes}m -XX:+AlwaysPreTouch",
        "spark.scheduler.minRegisteredResourcesRatio": 1,
        "spark.cores.max": CORES,
        "spark.log.level": "ERROR",
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
    }
    master = f"local-cluster[{CORES},1,{heap_mebibytes}]"
    return SparkSession.builder.master(master).config(map=settings).getOrCreate()


def make_stage(spark: Any, language: str, kind: str, graph: Path, **params: Any) -> Any:
    if language == "PySpark":
        import ndgraph.spark

        return getattr(ndgraph.spark, kind)(graph, **params)
    stage = getattr(spark._jvm.org.ndgraph.spark, kind)().setGraph(spark._jvm.java.io.File(str(graph)).toPath())
    for name, value in params.items():
        getattr(stage, f"set{name[0].upper()}{name[1:]}")(json.dumps(value) if name == "configuration" else value)
    return stage


def frame_for(language: str, data: DataFrame) -> Any:
    return data if language == "PySpark" else data._jdf


def _executors_bytes() -> int:
    """With their Python workers."""
    marker = "org.apache.spark.executor.CoarseGrainedExecutorBackend"
    executors = [each for each in psutil.Process().children(recursive=True) if marker in each.cmdline()]
    return sum(each.memory_info().rss for own in executors for each in [own, *own.children(recursive=True)])


def peak_bytes_during(job: Callable[[], object]) -> int:
    with ThreadPoolExecutor(1) as pool:
        running, peak = pool.submit(job), 0
        while not running.done():
            wait([running], timeout=1)
            peak = max(peak, _executors_bytes())
    running.result()
    return peak
