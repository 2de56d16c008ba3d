"""The packages of a cross build, as a user's programs meet them."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import emulators
import jvm
import other_platforms
import packages
import platforms
import toolchain
from builds import ROOT
from targets import BUILD, PACKAGE, TARGET, llvm
from test_nd4j_backend import differences, results_in

HERE = Path(__file__).parent
MOONS = ROOT / "examples" / "moons.fb"

pytestmark = pytest.mark.skipif(not emulators.can_run(TARGET), reason="nothing here can run that platform's programs")


@pytest.fixture(scope="module")
def emulator():
    return emulators.for_platform(TARGET, os.environ.get("QEMU_CPU", ""))


def output_of(emulator, *command, site=PACKAGE.parent, status=0):
    path = emulator.path_list([site, other_platforms.python_packages(TARGET)])
    environment = os.environ | emulator.environment | {"PYTHONPATH": path}
    done = subprocess.run(
        [emulator.launcher, *command],
        env=environment,
        input="",
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def test_the_wheel_installs_and_runs(emulator, tmp_path):
    (wheel,) = (ROOT / "build" / "wheels").glob(f"*{TARGET.wheel_tag}.whl")
    options = [
        "--no-deps",
        "--python-version=3.13",
        f"--platform={TARGET.wheel_tag}",
        f"--target={tmp_path / 'Zoë 模型'}",
    ]
    subprocess.run([*packages.PIP, "install", *options, wheel], check=True)
    printed = output_of(emulator, emulator.python, "-m", "ndgraph", "doctor", site=tmp_path / "Zoë 模型")
    assert re.search(r"LAPACK\W+loaded", printed)


@pytest.mark.parametrize("program", ["moons_c", "moons_cpp"])
def test_the_examples_run(emulator, program):
    assert output_of(emulator, BUILD / "out" / TARGET.program(program), MOONS) == "moon 1\n"


@pytest.mark.parametrize("saver", ["here", "there"])
def test_a_file_gives_the_same_results_on_both_platforms(emulator, saver, tmp_path):
    runners = {
        "here": lambda *arguments: subprocess.run([sys.executable, *arguments], check=True),
        "there": lambda *arguments: output_of(emulator, emulator.python, *arguments),
    }
    (folder := tmp_path / "files").mkdir()
    runners[saver](HERE / "exchange.py", "save", folder)
    for name, runner in runners.items():
        runner(HERE / "exchange.py", "run", folder, tmp_path / f"{name}.npz")
    with np.load(tmp_path / "here.npz") as here, np.load(tmp_path / "there.npz") as there:
        assert len(here.files) == 14
        assert here.files == there.files
        for name in here.files:
            tolerance = 1e-5 if here[name].dtype.kind == "f" else 0
            np.testing.assert_allclose(there[name], here[name], 10 * tolerance, tolerance, err_msg=name, strict=True)


@pytest.fixture(scope="module")
def own_jar():
    whole = Path(jvm.newest_jar("java"))
    return whole.parent / "platforms" / f"{whole.stem}-{TARGET.name}.jar"


@pytest.fixture(scope="module")
def classes(own_jar, tmp_path_factory):
    folder = tmp_path_factory.mktemp("classes")
    sources = [HERE / "BusyExit.java", ROOT / "examples" / "Moons.java", ROOT / "tests_cpu" / "jvm" / "TwoLoaders.java"]
    subprocess.run([jvm.activate() / "bin" / "javac", "-cp", own_jar, "-d", folder, *sources], check=True)
    return folder


def test_the_jvm_exits_cleanly_50_times_in_a_row(emulator, own_jar, classes):
    for _ in range(50):
        printed = output_of(emulator, emulator.java, "-cp", emulator.path_list([own_jar, classes]), "BusyExit", MOONS)
        assert printed == "float32[1, 1] on cpu: [2.0]\n"


def test_two_class_loaders_share_the_engine(emulator, own_jar, classes):
    command = ["-cp", emulator.path_list([classes]), "TwoLoaders", own_jar, classes, MOONS]
    assert output_of(emulator, emulator.java, *command) == "moon 1\n" * 2


def test_nd4js_back_end_gives_the_results_that_it_gives_here(emulator, tmp_path):
    jars = [tmp_path, *(ROOT / "build" / "nd4j").glob("*.jar")]
    programs, tools = ROOT / "tests_cpu" / "jvm" / "backend", jvm.activate() / "bin"
    class_path = ["-cp", ":".join(map(str, jars))]
    subprocess.run(
        [
            tools / "javac",
            "-nowarn",
            *class_path,
            "-sourcepath",
            programs,
            "-d",
            tmp_path,
            programs / "ArrayProgram.java",
        ],
        check=True,
    )
    here = results_in(subprocess.check_output([tools / "java", *class_path, "ArrayProgram", tmp_path], text=True))
    there = results_in(output_of(emulator, emulator.java, "-cp", emulator.path_list(jars), "ArrayProgram", tmp_path))
    assert len(here) > 250
    assert not differences(there, here)


@pytest.mark.skipif(TARGET != platforms.WINDOWS, reason="MSVC is for Windows")
def test_a_program_of_msvcs_abi_links_to_the_library(emulator, tmp_path):
    """Clang and LLD stand in for MSVC's compiler and linker, whose formats they have."""
    flags = ["--target=x86_64-pc-windows-msvc", "-ffreestanding", "-Wall", "-Werror", f"-I{PACKAGE / 'include'}"]
    flags += ["-isystem", toolchain.zig().with_name("lib") / "include"]
    subprocess.run(
        [toolchain.zig(), "clang", *flags, "-c", HERE / "msvc_client.c", "-o", tmp_path / "main.obj"], check=True
    )
    (tmp_path / "kernel32.def").write_text("LIBRARY kernel32.dll\nEXPORTS\nExitProcess\n")
    llvm("dlltool", "-m", "i386:x86-64", "-d", tmp_path / "kernel32.def", "-l", tmp_path / "kernel32.lib")
    for name in ("ndgraph.lib", "ndgraph.dll"):
        shutil.copy(PACKAGE / name, tmp_path)
    link = [
        "lld-link",
        "-entry:start",
        "-subsystem:console",
        "-nodefaultlib",
        "main.obj",
        "ndgraph.lib",
        "kernel32.lib",
    ]
    subprocess.run([toolchain.zig(), *link], cwd=tmp_path, check=True)
    output_of(emulator, tmp_path / "main.exe", status=42)
