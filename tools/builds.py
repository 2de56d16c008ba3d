"""Build for a platform with CMake, and run the C++ tests of a build."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import jvm
import platforms
import toolchain
from platforms import Platform

ROOT = Path(__file__).resolve().parent.parent


def run(*command: str | Path) -> None:
    if status := subprocess.run(command, check=False).returncode:
        raise SystemExit(f"{Path(command[0]).name} failed with status {status}")


def folder(target: Platform) -> Path:
    return ROOT / "build" / ("dev" if target.is_host else target.name)


def site(target: Platform) -> Path:
    """It holds the Python package, which holds everything else."""
    return ROOT / "build" / "site" if target.is_host else folder(target) / "site"


def host_program() -> Path:
    return site(platforms.host()) / "ndgraph" / platforms.host().program("ndgraph")


def compile_in(build_folder: Path, target: Platform, *options: str, has_openmp: bool = True) -> None:
    settings: dict[str, object] = {
        "NDGRAPH_TESTS": "ON",
        "NDGRAPH_HOST_CLI": host_program(),
        "Python_EXECUTABLE": Path(sys.executable),
        "CMAKE_INSTALL_MESSAGE": "NEVER",
    }
    arguments = [*toolchain.activate(ROOT, target, has_openmp), *toolchain.as_arguments(settings), *options]
    cmake = os.environ["CMAKE_EXECUTABLE"]
    cache = build_folder / "CMakeCache.txt"
    # CMake would keep the compiler and the headers that it found in an earlier toolchain.
    if cache.exists() and f"CMAKE_COMMAND:INTERNAL={Path(cmake).as_posix()}" not in cache.read_text():
        arguments.append("--fresh")
    run(cmake, "-S", ROOT, "-B", build_folder, "-G", "Ninja", "--log-level=WARNING", "-Wno-unused-cli", *arguments)
    run(cmake, "--build", build_folder, "--parallel", str(platforms.usable_cpus()))


def build(target: Platform) -> None:
    """Leave the package in its site, and its libraries where the jar takes them from."""
    headers = toolchain.as_arguments(jvm.header_settings(target))
    compile_in(folder(target), target, "-DNDGRAPH_PYTHON=ON", "-DNDGRAPH_JAVA=ON", *headers)
    run(os.environ["CMAKE_EXECUTABLE"], "--install", folder(target), "--prefix", site(target))
    jvm.stage_libraries(site(target) / "ndgraph", target)


def install(target: Platform, prefix: Path) -> None:
    """For C and C++, with no Python package."""
    native = ROOT / "build" / ("native" if target.is_host else f"native-{target.name}")
    compile_in(native, target, "-DNDGRAPH_TESTS=OFF")
    run(os.environ["CMAKE_EXECUTABLE"], "--install", native, "--prefix", prefix.resolve())


def pack_wheel(target: Platform) -> None:
    """Make a wheel of a cross build's package."""
    import build_backend

    os.chdir(ROOT)
    print(build_backend.pack_wheel(ROOT / "build" / "wheels", site(target) / "ndgraph", target))


def run_in_shards(command: Sequence[str | Path]) -> None:
    """Run a program of GoogleTest's in as many shards as there are cores."""
    shards = platforms.usable_cpus()
    settings = [{"GTEST_TOTAL_SHARDS": str(shards), "GTEST_SHARD_INDEX": str(index)} for index in range(shards)]
    processes = [subprocess.Popen([*command, "--gtest_brief=1"], env=os.environ | each) for each in settings]
    if any(statuses := [each.wait() for each in processes]):
        raise SystemExit(f"{Path(command[-1]).name} failed with the statuses {statuses}")


def run_cpp_tests(build_folder: Path) -> None:
    for name in ["tests_cpu", "tests_failures", *["tests_cuda", "tests_cuda_interface"] * toolchain.wants_cuda()]:
        run_in_shards([build_folder / "out" / name])
