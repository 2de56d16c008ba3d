"""Install a JDK and Maven, build the jar, and fetch the jars that the tests and benchmarks need."""

import copy
import hashlib
import os
import shutil
import ssl
import subprocess
import sys
import zipfile
from collections.abc import Sequence
from pathlib import Path

import notices
import packages
import platforms
from platforms import Platform

JAVA_PACKAGES = ["openjdk 17.*", "maven 3.*"]
WINDOWS_JDK = ["openjdk 17.*"]
ADAPTERS = ["langchain4j", "spring-ai"]
NATIVES = "org/ndgraph/native"
LICENCES = "META-INF/licenses/ndgraph"
SYSTEMDS_VERSION = "3.4.0"
TOOLS = Path(__file__).parent
BINDINGS = TOOLS.parent / "bindings"
BUILD = TOOLS.parent / "build"


def activate() -> Path:
    """Set JAVA_HOME, and return it."""
    home = packages.library_prefix(packages.from_conda(JAVA_PACKAGES)) / "lib" / "jvm"
    os.environ["JAVA_HOME"] = str(home)
    return home


def windows_home() -> Path:
    return packages.from_conda(WINDOWS_JDK, platforms.WINDOWS) / "Library" / "lib" / "jvm"


def header_settings(target: Platform) -> dict[str, object]:
    """JNI's types are alike on Linux and macOS, so a cross build needs other headers only for Windows."""
    home = activate()
    if target.is_host:
        return {}
    headers = (windows_home() if target.system == "windows" else home) / "include"
    return {"JAVA_INCLUDE_PATH": headers, "JAVA_INCLUDE_PATH2": next(headers.glob("*/jni_md.h")).parent}


def maven(pom: Path, *arguments: str) -> None:
    """It trusts what the machine trusts, as a company's proxy needs. The JDK's own list would not know that."""
    home = activate()
    program = shutil.which("mvn", path=home.parent.parent / "bin") or "mvn"
    command: list[str | Path] = [program, "--quiet", "--batch-mode", "--file", pom]
    if authorities := ssl.get_default_verify_paths().cafile:
        store = home / "machine.jks"
        subprocess.run([home / "bin" / "java", TOOLS / "TrustStore.java", authorities, store], check=True)
        command.append(f"-Djavax.net.ssl.trustStore={store}")
    if status := subprocess.run([*command, *arguments], check=False).returncode:
        raise SystemExit(f"Maven failed with status {status}")


def stage_libraries(package: Path, target: Platform) -> None:
    """Lay the native libraries out as the jar holds them. Their digest names the folder that they are unpacked into."""
    folder = BUILD / "java-natives" / NATIVES / target.name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    digest = hashlib.sha256()
    lines = []
    for library in sorted(package.glob({"linux": "lib*.so*", "macos": "*.dylib", "windows": "*.dll"}[target.system])):
        digest.update(library.read_bytes())
        shutil.copy2(library, folder)
        lines.append(f"{library.name}={library.stat().st_size}\n")
    licences = BUILD / "java-natives" / LICENCES / target.name
    licences.mkdir(parents=True, exist_ok=True)
    shutil.copy2(package / notices.FILE_NAME, licences)
    (folder / "contents.properties").write_text(f"digest={digest.hexdigest()[:16]}\n{''.join(lines)}")


def newest_jar(module: str) -> str:
    return str(max((BUILD / module).glob("ndgraph-*.jar"), key=os.path.getmtime))


def split_by_platform(module: str) -> None:
    """Beside the jar of all the platforms, write one for each, which lacks the others' native libraries."""
    jar = Path(newest_jar(module))
    (jar.parent / "platforms").mkdir(exist_ok=True)
    with zipfile.ZipFile(jar) as whole:
        for name in platforms.BY_NAME:
            if f"{NATIVES}/{name}/contents.properties" not in whole.namelist():
                continue
            others = tuple(
                f"{kind}/{other}/" for kind in (NATIVES, LICENCES) for other in platforms.BY_NAME if other != name
            )
            with zipfile.ZipFile(jar.parent / "platforms" / f"{jar.stem}-{name}.jar", "w") as part:
                for entry in whole.infolist():
                    if not entry.filename.startswith(others):
                        part.writestr(copy.copy(entry), whole.read(entry))


def skipping_options(with_documentation: bool) -> list[str]:
    """The native libraries are built already. The documentation is the source and Javadoc jars."""
    skipped = ["natives", *([] if with_documentation else ["maven.source", "maven.javadoc"])]
    return [f"-D{each}.skip=true" for each in skipped]


def on_own_project(*arguments: str, beside: Sequence[str] = (), with_documentation: bool = False) -> None:
    """Run Maven on the main jar and on the modules beside it."""
    options = skipping_options(with_documentation)
    maven(BINDINGS / "pom.xml", f"--projects={','.join(['java', *beside])}", *options, *arguments)


def adapter_class_paths() -> dict[str, str]:
    """Return each adapter's jar with all that it and its tests depend on. The adapters must have been built."""
    listing = ["dependency:build-classpath", "-Dmdep.outputFile=${project.build.directory}/class-path"]
    on_own_project("compile", *listing, beside=ADAPTERS)
    own = newest_jar("java")
    return {
        each: os.pathsep.join([own, newest_jar(each), (BUILD / each / "class-path").read_text()]) for each in ADAPTERS
    }


def build_nd4j_backend(with_documentation: bool = False) -> None:
    """Leave its jar in build/nd4j, with those that it depends on."""
    maven(BINDINGS / "nd4j" / "pom.xml", *skipping_options(with_documentation), "package")


def fetch_nd4j() -> None:
    """Set NDGRAPH_ND4J_JARS. The jars are those for Linux on x86-64."""
    activate()
    pom = TOOLS / "nd4j-pom.xml"
    jars = packages.cache_folder() / f"nd4j-{hashlib.sha256(pom.read_bytes()).hexdigest()[:10]}"
    os.environ["NDGRAPH_ND4J_JARS"] = str(jars)
    if not (jars / ".complete").exists():
        maven(pom, "dependency:copy-dependencies", f"-DoutputDirectory={jars}")
        (jars / ".complete").touch()


def fetch_systemds() -> None:
    """Set NDGRAPH_SYSTEMDS to the folder of its jars. Its makers' wheel holds them all."""
    activate()
    folder = packages.cache_folder() / f"systemds-{SYSTEMDS_VERSION}"
    os.environ["NDGRAPH_SYSTEMDS"] = str(folder / "systemds")
    if not (folder / ".complete").exists():
        options = ["--quiet", "--disable-pip-version-check", "--no-deps", "--upgrade", f"--target={folder}"]
        subprocess.run([sys.executable, "-m", "pip", "install", *options, f"systemds=={SYSTEMDS_VERSION}"], check=True)
        (folder / ".complete").touch()
