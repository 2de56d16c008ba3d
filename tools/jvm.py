"""Install a JDK and Maven, and the jars of ND4J that the tests and benchmarks compare with."""

import hashlib
import os
import ssl
import subprocess
from pathlib import Path

import toolchain

JAVA_PACKAGES = ["openjdk 17.*", "maven 3.*"]
TOOLS = Path(__file__).parent


def activate() -> Path:
    """Set JAVA_HOME, and return it."""
    home = toolchain.install_packages(JAVA_PACKAGES) / "lib" / "jvm"
    os.environ["JAVA_HOME"] = str(home)
    return home


def maven(pom: Path, *arguments: str) -> None:
    """It trusts what the machine trusts, as a company's proxy needs. The JDK's own list would not know that."""
    home = activate()
    command: list[str | Path] = [home.parent.parent / "bin" / "mvn", "--quiet", "--batch-mode", "--file", pom]
    if authorities := ssl.get_default_verify_paths().cafile:
        store = home / "machine.jks"
        subprocess.run([home / "bin" / "java", TOOLS / "TrustStore.java", authorities, store], check=True)
        command.append(f"-Djavax.net.ssl.trustStore={store}")
    if status := subprocess.run([*command, *arguments], check=False).returncode:
        raise SystemExit(f"Maven failed with status {status}")


def fetch_nd4j() -> None:
    """Set NDGRAPH_ND4J_JARS. The jars are those for x86-64."""
    if toolchain.ARCH != "64":
        return
    activate()
    pom = TOOLS / "nd4j-pom.xml"
    jars = toolchain.cache_folder() / f"nd4j-{hashlib.sha256(pom.read_bytes()).hexdigest()[:10]}"
    os.environ["NDGRAPH_ND4J_JARS"] = str(jars)
    if not (jars / ".complete").exists():
        maven(pom, "dependency:copy-dependencies", f"-DoutputDirectory={jars}")
        (jars / ".complete").touch()
