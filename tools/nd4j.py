"""Install a JVM and ND4J's jars, which the tests and benchmarks compare with."""

import hashlib
import os
import subprocess
from pathlib import Path

import toolchain

JAVA_PACKAGES = ["openjdk 17.*", "maven 3.*"]
POM = Path(__file__).with_name("nd4j-pom.xml")


def activate() -> None:
    """Set JAVA_HOME and NDGRAPH_ND4J_JARS. The jars are those for x86-64."""
    if toolchain.ARCH != "64":
        return
    prefix = toolchain.install_packages(JAVA_PACKAGES)
    jars = toolchain.cache_folder() / f"nd4j-{hashlib.sha256(POM.read_bytes()).hexdigest()[:10]}"
    os.environ.update(JAVA_HOME=str(prefix / "lib" / "jvm"), NDGRAPH_ND4J_JARS=str(jars))
    if not (jars / ".complete").exists():
        goal = ["dependency:copy-dependencies", f"-DoutputDirectory={jars}"]
        subprocess.run([prefix / "bin" / "mvn", "--quiet", "--batch-mode", "--file", POM, *goal], check=True)
        (jars / ".complete").touch()
