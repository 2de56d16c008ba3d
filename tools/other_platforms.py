"""Run the tests of a cross build in an emulator."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import builds
import emulators
import jvm
import packages
from builds import ROOT
from emulators import Emulator
from platforms import Platform

CONFORMANCE = ROOT.parent / "shared" / "conformance"
JUNIT = "org.junit.platform:junit-platform-console-standalone:1.11.4"
# These linters and bridges are of no use there, and pip would judge a requirement's markers by this machine.
LEFT_OUT = ("jpype1", "mypy", "ruff")
ADDED = ["colorama", "pytest-xdist", "tzdata"]
# Without oneDNN, this case's sums take another order, and one element is off by 1.2e-5 where 1e-5 is allowed.
EXPECTED_FAILURE = r"ConvolutionTests2.deconv3d_test7 .*: 103\.199\d* at 283, .*\n\d+ passed, 1 failed\n"


def run(emulator: Emulator, *command: str | Path, expected_failure: str | None = None) -> None:
    """Python under Wine can write to a pipe, and not to a file. An expected failure is a pattern of all the output."""
    printed = ""
    with subprocess.Popen(
        [emulator.launcher, *command],
        cwd=ROOT,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    ) as process:
        for line in process.stdout or ():
            print(line, end="", flush=True)
            printed += line
    if expected_failure and re.fullmatch(expected_failure, printed):
        print("EXPECTED FAILURE: see docs/platforms.md")
    elif process.returncode:
        raise SystemExit(f"{Path(command[0]).name} failed with status {process.returncode}")


def python_packages(target: Platform) -> Path:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wanted = [each for each in project["dependency-groups"]["dev"] if not each.startswith(LEFT_OUT)]
    return packages.from_pypi([*project["project"]["dependencies"], *wanted, *ADDED], target)


def _cpp(target: Platform, emulator: Emulator) -> None:
    for name in ("tests_cpu", "tests_failures"):
        builds.run_in_shards([emulator.launcher, builds.folder(target) / "out" / target.program(name)])


def _conformance(_target: Platform, emulator: Emulator) -> None:
    if not CONFORMANCE.exists():
        return print(f"SKIPPED: the conformance cases, since there is no {CONFORMANCE}")
    for check in (CONFORMANCE / "check.py", CONFORMANCE / "dl4j" / "check.py"):
        run(emulator, emulator.python, check)
        run(emulator, emulator.python, check, "--no-optimize")
    run(emulator, emulator.python, CONFORMANCE / "libnd4j" / "check.py", expected_failure=EXPECTED_FAILURE)
    run(emulator, emulator.python, CONFORMANCE / "check.py", CONFORMANCE.parent / "released")


def _java(_target: Platform, emulator: Emulator) -> None:
    """Maven compiles the tests here, and JUnit's own launcher runs them there."""
    build = ROOT / "build" / "java"
    jvm.on_own_project("dependency:copy", f"-Dartifact={JUNIT}", f"-DoutputDirectory={build / 'junit'}")
    class_path = emulator.path_list([Path(jvm.newest_jar("java")), build / "test-classes", *build.glob("junit/*.jar")])
    launch = ["org.junit.platform.console.ConsoleLauncher", "execute", "--fail-if-no-tests", "--details=summary"]
    tests = f"--scan-class-path={emulator.path_list([build / 'test-classes'])}"
    run(emulator, emulator.java, "-Xcheck:jni", "-cp", class_path, *launch, "--disable-banner", tests)


def _python(_target: Platform, emulator: Emulator) -> None:
    pytest: list[str | Path] = [emulator.python, "-m", "pytest"]
    forks = "tests_cpu/python/test_forks.py"
    run(emulator, *pytest, "--numprocesses=logical", "--dist=loadfile", "tests_cpu/python", f"--ignore={forks}")
    os.environ.update({} if emulator.is_windows else emulators.forking_environment())
    run(emulator, *pytest, forks)


def _packages(target: Platform, _emulator: Emulator | None) -> None:
    """These tests run on this machine, and start the emulator themselves where there is one."""
    builds.pack_wheel(target)
    os.environ.update(
        NDGRAPH_TEST_PLATFORM=target.name, PYTHONPATH=f"{builds.host_program().parents[1]}:{ROOT / 'tools'}"
    )
    builds.run(sys.executable, "-m", "pytest", "--rootdir", ROOT, ROOT / "tests_cpu" / "platforms")


SUITES = {"cpp": _cpp, "conformance": _conformance, "java": _java, "python": _python, "packages": _packages}


def run_tests(target: Platform, cpu: str, only: list[str] | None) -> None:
    if {"java", "packages"} & set(only or SUITES):
        jvm.on_own_project("-DskipTests", "package")
        jvm.split_by_platform("java")
        jvm.build_nd4j_backend()
    if not emulators.can_run(target):
        print(f"SKIPPED: all but the checks of the packages, since nothing here can run the programs of {target.name}")
        return _packages(target, None)
    emulator = emulators.for_platform(target, cpu)
    for name in only or SUITES:
        print(f"{target.name}: {name}", flush=True)
        stand_ins = ROOT / "tests_cpu" / "platforms" / target.system
        path = emulator.path_list([builds.site(target), python_packages(target), stand_ins])
        os.environ.update(emulator.environment, NDGRAPH_TEST_EMULATED="1", PYTHONPATH=path)
        SUITES[name](target, emulator)
