"""Kills an executor of the tests' own cluster."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor

import psutil


def executor_processes():
    marker = "org.apache.spark.executor.CoarseGrainedExecutorBackend"
    children = psutil.Process().children(recursive=True)
    return [each for each in children if each.status() != psutil.STATUS_ZOMBIE and marker in each.cmdline()]


def with_an_executor_killed(job, is_under_way):
    """Gives the job's result. The kill comes once `is_under_way`, and before the job's end."""
    victim, _ = executor_processes()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(job)
        while not (running.done() or is_under_way()):
            time.sleep(0.02)
        assert not running.done(), running.result()
        victim.send_signal(signal.SIGKILL)
        return running.result()
