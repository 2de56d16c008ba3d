"""The jar, as a user's JVM meets it. The tests of its classes are Maven's."""

import os
import re
import subprocess
import zipfile
from pathlib import Path

import pytest

from installed import EXAMPLES, MOONS, ROOT, output_of

JAR = os.environ.get("NDGRAPH_TEST_JAR")
PEERS = os.environ.get("NDGRAPH_ND4J_JARS")
JAVA = Path(os.environ.get("JAVA_HOME", "")) / "bin" / "java"
PROGRAMS = ROOT / "tests_cpu" / "jvm"

pytestmark = pytest.mark.skipif(not (JAR and PEERS), reason="tools/dev.py test builds the jar, and fetches ND4J")


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classes")
    output_of(JAVA.with_name("javac"), "-cp", JAR, "-d", folder, EXAMPLES / "Moons.java")
    return folder


def test_it_unpacks_where_the_property_says_and_mends_what_is_damaged(classes, tmp_path):
    command = [JAVA, f"-Dndgraph.native.dir={tmp_path / 'a folder'}", "-cp", f"{JAR}:{classes}", "Moons", MOONS]
    assert output_of(*command) == "moon 1\n"
    (engine,) = tmp_path.rglob("libndgraph.so")
    engine.write_bytes(b"cut short")
    assert output_of(*command) == "moon 1\n"
    assert Path(JAR).stat().st_size < 50e6


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("-Dos.name=Mac OS X", "no native libraries for Mac OS X on"),
        ("-Dos.arch=riscv64", "no native libraries for Linux on riscv64"),
        (f"-Dndgraph.native.dir={MOONS}", "cannot unpack.*the property ndgraph.native.dir"),
    ],
)
def test_a_failure_to_load_names_its_cause(classes, option, message):
    command = [JAVA, option, "-cp", f"{JAR}:{classes}", "Moons", MOONS]
    assert re.search(message, subprocess.run(command, capture_output=True, text=True, check=False).stderr)


def test_two_class_loaders(classes):
    assert output_of(JAVA, PROGRAMS / "TwoLoaders.java", JAR, classes, MOONS) == "moon 1\n" * 2


def test_nested_in_a_spring_boot_jar(classes, tmp_path):
    (loader,) = Path(PEERS).glob("spring-boot-loader*.jar")
    with zipfile.ZipFile(tmp_path / "app.jar", "w") as app, zipfile.ZipFile(loader) as launcher:
        main = "org.springframework.boot.loader.launch.JarLauncher"
        app.writestr("META-INF/MANIFEST.MF", f"Manifest-Version: 1.0\nMain-Class: {main}\nStart-Class: Moons\n")
        for name in launcher.namelist():
            if name.startswith(("org/", "META-INF/services/")):
                app.writestr(name, launcher.read(name))
        app.mkdir("BOOT-INF/classes")
        app.write(classes / "Moons.class", "BOOT-INF/classes/Moons.class")
        app.write(JAR, "BOOT-INF/lib/ndgraph.jar")
    assert output_of(JAVA, "-jar", tmp_path / "app.jar", MOONS) == "moon 1\n"


@pytest.mark.parametrize("first", ["ndgraph", "nd4j"])
def test_the_adapter_beside_nd4j(first):
    assert output_of(JAVA, "-cp", f"{JAR}:{PEERS}/*", PROGRAMS / "BesideNd4j.java", MOONS, first) == "true\n" * 12


@pytest.mark.parametrize("page", ["README.md", "docs/java.md", "docs/custom-ops.md"])
def test_the_manuals_snippets_run(page, tmp_path):
    snippets = re.findall(r"```java\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    imports = ["java.io.*", "java.nio.file.*", "java.util.*", "org.ndgraph.*", "org.ndgraph.nd4j.*"]
    imports += ["org.nd4j.linalg.api.ndarray.INDArray", "org.nd4j.linalg.factory.Nd4j"]
    body = "".join(f"{{\n{each}}}\n" for each in snippets)
    (tmp_path / "Snippets.java").write_text(
        "".join(f"import {each};\n" for each in imports)
        + f"class Snippets {{ public static void main(String[] arguments) {{\n{body}}} }}"
    )
    printed = output_of(JAVA, "-cp", f"{JAR}:{PEERS}/*", tmp_path / "Snippets.java", cwd=ROOT)
    assert printed.splitlines() == re.findall(r"println\(.*// (.*)", body) != []
