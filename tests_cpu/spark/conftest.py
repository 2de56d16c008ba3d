"""Starts a real cluster on loopback: a master, two workers and two executor processes."""

import os
import shutil
import sys
import time
from pathlib import Path

import pyspark
import pytest
from pyspark.sql import SparkSession

from stages import JvmStages, PythonStages

JARS = os.environ.get("NDGRAPH_SPARK_JARS")
EXECUTORS = 2


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", SPARK_SCALA_VERSION="2.13", PYSPARK_PYTHON=sys.executable)
    settings = {
        "spark.jars": JARS or "",
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
        "spark.log.level": "OFF",
        "spark.sql.shuffle.partitions": EXECUTORS,
        "spark.sql.warehouse.dir": tmp_path_factory.mktemp("warehouse"),
        # Jobs this short spend more on the optimising compiler than it saves.
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    }
    session = SparkSession.builder.master(f"local-cluster[{EXECUTORS},1,1024]").config(map=settings).getOrCreate()
    work = Path(pyspark.__file__).parent / "work" / session.sparkContext.applicationId
    yield session
    session.stop()
    shutil.rmtree(work, ignore_errors=True)


@pytest.fixture
def spark(cluster):
    """Both executors are up, even after a test that kills one."""
    tracker, deadline = cluster.sparkContext._jsc.statusTracker(), time.monotonic() + 300
    while len(tracker.getExecutorInfos()) < EXECUTORS + 1:  # The driver is listed too.
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return cluster


@pytest.fixture(params=["python", "jvm"])
def stages(request, spark):
    if request.param == "jvm" and not JARS:
        pytest.skip("tools/dev.py builds the jars")
    return PythonStages() if request.param == "python" else JvmStages(spark)
