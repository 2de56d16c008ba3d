"""What the README and the manual show of Spark must work as it is written."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def test_the_example_learns_the_moons(tmp_path):
    environment = {**os.environ, "SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    command = [sys.executable, ROOT / "examples" / "spark_moons.py"]
    printed = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
    assert float(re.search(r"([\d.]+)% of new points", printed)[1]) > 95


def test_the_scoring_snippet(spark, capsys, monkeypatch):
    monkeypatch.chdir(ROOT)
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs" / "spark.md").read_text(), re.DOTALL)[1], {"spark": spark})
    assert re.search(r"\[1\.0, -0\.5\]\| *1\|", capsys.readouterr().out)
