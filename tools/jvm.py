"""Install a JDK and Maven, build the jar, and fetch the jars that the tests and benchmarks need."""

import hashlib
import os
import platform
import shutil
import ssl
import subprocess
import sys
from pathlib import Path

import toolchain

JAVA_PACKAGES = ["openjdk 17.*", "maven 3.*"]
SYSTEMDS_VERSION = "3.4.0"
TOOLS = Path(__file__).parent
BINDINGS = TOOLS.parent / "bindings"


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


def stage_libraries(package: Path, resources: Path) -> None:
    """Lay the native libraries out as the jar holds them. Their digest names the folder that they are unpacked into."""
    folder = resources / "org" / "ndgraph" / "native" / f"linux-{platform.machine()}"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    digest = hashlib.sha256()
    lines = []
    for library in sorted(package.glob("lib*.so*")):
        digest.update(library.read_bytes())
        shutil.copy2(library, folder)
        lines.append(f"{library.name}={library.stat().st_size}\n")
    (folder / "contents.properties").write_text(f"digest={digest.hexdigest()[:16]}\n{''.join(lines)}")


def on_own_project(*arguments: str, with_spark: bool = False) -> None:
    maven((BINDINGS if with_spark else BINDINGS / "java") / "pom.xml", "-Dnatives.skip=true", *arguments)


def build_nd4j_backend() -> None:
    """Leave its jar in build/nd4j, with those that it depends on."""
    maven(BINDINGS / "nd4j" / "pom.xml", "-Dnatives.skip=true", "package")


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


def fetch_systemds() -> None:
    """Set NDGRAPH_SYSTEMDS to the folder of its jars. Its makers' wheel holds them all."""
    activate()
    folder = toolchain.cache_folder() / f"systemds-{SYSTEMDS_VERSION}"
    os.environ["NDGRAPH_SYSTEMDS"] = str(folder / "systemds")
    if not (folder / ".complete").exists():
        options = ["--quiet", "--disable-pip-version-check", "--no-deps", "--upgrade", f"--target={folder}"]
        subprocess.run([sys.executable, "-m", "pip", "install", *options, f"systemds=={SYSTEMDS_VERSION}"], check=True)
        (folder / ".complete").touch()
