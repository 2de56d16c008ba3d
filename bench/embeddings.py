"""Our embedding models for LangChain4j and Spring AI, against each framework's own model on ONNX Runtime.

Run it through `tools/dev.py python`, after `tools/dev.py jar --adapters`.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from engines import cpu_name

sys.path.insert(0, str(Path(__file__).parents[1] / "tools"))
import jvm

MODELS = ["all-minilm-l6-v2", "all-minilm-l6-v2-q"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frameworks", nargs="+", choices=jvm.ADAPTERS, default=jvm.ADAPTERS)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--turns", type=int, default=5)
    options = parser.parse_args()
    class_paths = jvm.adapter_class_paths()
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    environment |= {"DJL_OFFLINE": "true", "ORT_DISABLE_TELEMETRY": "1"}
    print(f"{cpu_name()}, in texts a second")
    print("| framework | model | each call | 1 caller | peer | speed-up | 8 callers | peer | speed-up | least cosine |")
    print("|---" * 10 + "|", flush=True)
    for framework in options.frameworks:
        # The framework that is timed comes first, so that it gets the version of ONNX Runtime that it asks for.
        jars = os.pathsep.join([class_paths[framework], *class_paths.values()])
        for model in options.models:
            java: list[str | Path] = [
                jvm.activate() / "bin" / "java",
                "-cp",
                jars,
                Path(__file__).with_name("Embeddings.java"),
            ]
            subprocess.run([*java, framework, model, str(options.turns)], env=environment, check=True)


if __name__ == "__main__":
    main()
