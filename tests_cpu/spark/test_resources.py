"""Spark takes its list of GPUs from a file, so a task can be assigned one where there is none."""

import json
import os
import subprocess
import sys

JOB = """
import json, sys
from pyspark.sql import SparkSession
from ndgraph.spark._broadcast import task_options

settings = {f"spark.{owner}.resource.gpu.amount": 1 for owner in ("worker", "executor", "task")}
settings |= {"spark.worker.resourcesFile": sys.argv[1], "spark.task.cpus": 2, "spark.ui.enabled": False}
with SparkSession.builder.master("local-cluster[1,2,1024]").config(map=settings).getOrCreate() as spark:
    print(json.dumps(spark.sparkContext.parallelize([0], 1).map(lambda _: task_options()).first()))
"""


def test_a_python_task_asks_for_the_gpu_and_the_cpus_that_it_is_assigned(tmp_path):
    gpus = [{"id": {"componentName": "spark.worker", "resourceName": "gpu"}, "addresses": ["5"]}]
    (listed := tmp_path / "resources.json").write_text(json.dumps(gpus))
    settings = {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_SCALA_VERSION": "2.13", "PYSPARK_PYTHON": sys.executable}
    printed = subprocess.check_output([sys.executable, "-c", JOB, listed], cwd=tmp_path, env=os.environ | settings)
    assert json.loads(printed) == {"device": "cuda:5", "threads": 2}
