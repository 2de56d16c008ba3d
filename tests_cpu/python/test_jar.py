"""The jar, as a user's JVM meets it. The tests of its classes are Maven's."""

import os
import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import onnx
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
    with zipfile.ZipFile(JAR) as jar:
        assert sum(each.compress_size for each in jar.infolist() if "linux-x86_64" in each.filename) < 49e6


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("-Dos.name=FreeBSD", "no native libraries for freebsd-x86_64"),
        ("-Dos.arch=riscv64", "no native libraries for linux-riscv64"),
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


def test_a_model_in_a_zip_comes_with_its_external_data(tmp_path):
    weights = [onnx.numpy_helper.from_array(np.float32([1, 2]), name) for name in ("a", "b" * 200)]
    node = onnx.helper.make_node("Add", [each.name for each in weights], ["y"])
    result = onnx.helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [2])
    model = onnx.helper.make_model(onnx.helper.make_graph([node], "", [], [result], weights))
    (folder := tmp_path / "model").mkdir()
    onnx.save(model, folder / "m.onnx", save_as_external_data=True, all_tensors_to_one_file=False, size_threshold=0)
    archive = shutil.make_archive(tmp_path / "model", "zip", tmp_path, "model")
    printed = output_of(JAVA, "-cp", JAR, PROGRAMS / "RunFromZip.java", archive, "model/m.onnx")
    assert printed == "{y=float32[2] on cpu: [2.0, 4.0]}\n"


def test_native_access_is_granted_by_the_modules_name_or_by_the_manifest(classes):
    options = ["--module-path", JAR, "--add-modules", "org.ndgraph", "--enable-native-access=org.ndgraph"]
    done = subprocess.run([JAVA, *options, "-cp", classes, "Moons", MOONS], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("moon 1\n", "")
    with zipfile.ZipFile(JAR) as jar:
        assert b"Enable-Native-Access: ALL-UNNAMED" in jar.read("META-INF/MANIFEST.MF")


@pytest.mark.parametrize("first", ["ndgraph", "nd4j"])
def test_the_adapter_beside_nd4j(first):
    assert output_of(JAVA, "-cp", f"{JAR}:{PEERS}/*", PROGRAMS / "BesideNd4j.java", MOONS, first) == "true\n" * 13


def test_the_adapters_beside_dl4j(device):
    printed = output_of(JAVA, "-cp", f"{JAR}:{PEERS}/*", PROGRAMS / "BesideDl4j.java", device)
    # SameDiff itself prints a line for each op that it differentiates.
    lines = [line for line in printed.splitlines() if not line.startswith("Added differentiated op")]
    assert lines == ["inputs: expected arrays for [b, a], got 1", "done"]


@pytest.mark.parametrize("page", ["docs/java.md", "docs/custom-ops.md"])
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
