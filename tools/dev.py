"""Build, try and test ndgraph from a checkout. It installs all that it needs, outside the checkout."""

import argparse
import hashlib
import os
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

import jvm
import toolchain

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build" / "dev"
SITE = ROOT / "build" / "site"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def run(*command: str | Path) -> None:
    if status := subprocess.run(command, check=False).returncode:
        raise SystemExit(f"{Path(command[0]).name} failed with status {status}")


def pip_install(python: str | Path, requirements: list[str]) -> None:
    run(python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *requirements)


def enter_virtual_environment() -> None:
    """Start this script again in a virtual environment that holds pyproject.toml's requirements."""
    requirements = (
        PROJECT["build-system"]["requires"] + PROJECT["project"]["dependencies"] + PROJECT["dependency-groups"]["dev"]
    )
    key = hashlib.sha256(repr((sys.version, requirements)).encode()).hexdigest()[:10]
    folder = toolchain.cache_folder() / f"venv-{key}"
    if Path(sys.prefix).resolve() == folder.resolve():
        return
    python = folder / "bin" / "python"
    if not (folder / ".complete").exists():
        venv.create(folder, with_pip=True, clear=True)
        pip_install(python, requirements)
        (folder / ".complete").touch()
    os.execv(python, [str(python), *sys.argv])


def compile_in(folder: Path, *options: str) -> None:
    arguments = toolchain.activate(ROOT)
    run(
        "cmake",
        "-S",
        ROOT,
        "-B",
        folder,
        "-G",
        "Ninja",
        "--log-level=WARNING",
        "-DNDGRAPH_TESTS=ON",
        *arguments,
        *options,
    )
    run("cmake", "--build", folder, "--parallel", str(len(os.sched_getaffinity(0))))


def build() -> None:
    """Leave the package in build/site, and put it on the path of the commands that follow."""
    jvm.activate()
    compile_in(
        BUILD,
        "-DNDGRAPH_PYTHON=ON",
        "-DNDGRAPH_JAVA=ON",
        "-DNDGRAPH_BUNDLE=ON",
        f"-DPython_EXECUTABLE={sys.executable}",
        "-DCMAKE_INSTALL_MESSAGE=NEVER",
    )
    run("cmake", "--install", BUILD, "--prefix", SITE)
    jvm.stage_libraries(SITE / "ndgraph", ROOT / "build" / "java-natives")
    os.environ["PYTHONPATH"] = str(SITE)


def install(prefix: Path) -> None:
    """For C and C++, with no Python package."""
    folder = ROOT / "build" / "native"
    compile_in(folder, "-DNDGRAPH_TESTS=OFF", "-DNDGRAPH_BUNDLE=ON", f"-DPython_EXECUTABLE={sys.executable}")
    run("cmake", "--install", folder, "--prefix", prefix.resolve())


def run_cpp_tests(folder: Path) -> None:
    """In as many shards as there are cores."""
    shards = len(os.sched_getaffinity(0))
    for name in ["tests_cpu", "tests_failures", *["tests_cuda", "tests_cuda_interface"] * toolchain.wants_cuda()]:
        command: list[str | Path] = [folder / "out" / name, "--gtest_brief=1"]
        settings = [{"GTEST_TOTAL_SHARDS": str(shards), "GTEST_SHARD_INDEX": str(index)} for index in range(shards)]
        processes = [subprocess.Popen(command, env=os.environ | each) for each in settings]
        if any(statuses := [each.wait() for each in processes]):
            raise SystemExit(f"{name} failed with the statuses {statuses}")


def build_sanitized(kinds: str) -> Path:
    """With AddressSanitizer come the Python package, for the hostile calls, and the fuzzer."""
    folder, options = ROOT / "build" / kinds.replace(",", "-"), [f"-DNDGRAPH_SANITIZE={kinds}"]
    if "address" in kinds:
        libfuzzer = next(toolchain.install_packages(toolchain.FUZZ_PACKAGES).rglob("libclang_rt.fuzzer-*.a"))
        options += [f"-DNDGRAPH_LIBFUZZER={libfuzzer}", "-DNDGRAPH_PYTHON=ON", f"-DPython_EXECUTABLE={sys.executable}"]
    compile_in(folder, "-DCMAKE_INSTALL_MESSAGE=NEVER", *options)
    return folder


def run_hostile_calls_sanitized(folder: Path) -> None:
    """Python itself is not sanitized, so it must be given the runtime first, and what it leaks is passed over."""
    run("cmake", "--install", folder, "--prefix", folder / "site")
    libraries = toolchain.install_packages(toolchain.BUILD_PACKAGES) / "lib"
    os.environ.update(
        PYTHONPATH=str(folder / "site"),
        LD_PRELOAD=f"{libraries / 'libasan.so'} {libraries / 'libstdc++.so.6'}",
        LD_LIBRARY_PATH=f"{libraries}:{toolchain.install_packages(toolchain.LAPACK_PACKAGES) / 'lib'}",
        ASAN_OPTIONS="detect_leaks=0",
    )
    run(sys.executable, "-m", "pytest", "--capture=sys", ROOT / "tests_cpu" / "python" / "test_hostile_calls.py")


def newest_jar(module: str) -> str:
    return str(max((ROOT / "build" / module).glob("ndgraph-*.jar"), key=os.path.getmtime))


def install_spark() -> None:
    """It is half a gigabyte, so only the commands that need it fetch it."""
    pip_install(sys.executable, PROJECT["dependency-groups"]["spark"])
    os.environ["PYSPARK_PYTHON"] = sys.executable


def run_spark_tests() -> None:
    install_spark()
    jvm.on_own_project("package", with_spark=True)
    os.environ["NDGRAPH_SPARK_JARS"] = f"{newest_jar('java')},{newest_jar('spark')}"
    run(sys.executable, "-m", "pytest", "--rootdir", ROOT, ROOT / "tests_cpu" / "spark")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("build", help="build everything into build/site")
    commands.add_parser("example", help="build, and run an example graph")
    commands.add_parser("spark", help="build, and train and score a graph on Spark").add_argument(
        "master", nargs="?", default="local[*]"
    )
    jar = commands.add_parser("jar", help="build the jar into build/java")
    jar.add_argument("--spark", action="store_true", help="and that of the Spark stages into build/spark")
    jar.add_argument("--nd4j", action="store_true", help="and that of ND4J's back end into build/nd4j")
    commands.add_parser("wheel", help="build a wheel into build/wheels")
    commands.add_parser("install", help="build, and install the library, headers and program").add_argument(
        "prefix", type=Path
    )
    commands.add_parser("test", help="build, and run the C++, Java and Python tests")
    commands.add_parser("test-spark", help="build, and run the Spark tests on a local cluster")
    commands.add_parser("lint", help="build, and run the formatters' checks and the linters")
    commands.add_parser("reference", help="build, and write docs/ops.md from the registry")
    commands.add_parser("format", help="format the code in place")
    commands.add_parser("sanitize", help="run the C++ tests under sanitizers").add_argument(
        "kinds", help="such as address,undefined"
    )
    fuzz = commands.add_parser("fuzz", help="fuzz the readers under sanitizers")
    fuzz.add_argument("seconds", help="for each reader")
    fuzz.add_argument("readers", nargs="*", help="such as onnx or npy, from tools/fuzz.py; by default all")
    commands.add_parser("python", help="build, and run Python with the remaining arguments", add_help=False)
    options, rest = parser.parse_known_args()
    if rest and options.command != "python":
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    enter_virtual_environment()

    if options.command == "sanitize":
        run_cpp_tests(folder := build_sanitized(options.kinds))
        if "address" in options.kinds:
            run_hostile_calls_sanitized(folder)
        return
    if options.command == "fuzz":
        program = build_sanitized("address,undefined") / "out" / "fuzz_readers"
        return run(sys.executable, ROOT / "tools" / "fuzz.py", program, options.seconds, *options.readers)
    if options.command == "install":
        return install(options.prefix)
    if options.command == "wheel":
        return run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", ROOT / "build" / "wheels", ROOT)
    if options.command != "format":
        build()
    if options.command == "example":
        run(
            SITE / "ndgraph" / "ndgraph",
            "run",
            ROOT / "examples" / "moons.fb",
            "--input",
            f"points={ROOT / 'examples' / 'points.npy'}",
        )
    elif options.command == "reference":
        run(sys.executable, ROOT / "tools" / "op_reference.py", SITE / "ndgraph" / "ndgraph", ROOT / "docs" / "ops.md")
    elif options.command == "jar":
        jvm.on_own_project("-DskipTests", "package", with_spark=options.spark)
        if options.nd4j:
            jvm.build_nd4j_backend()
    elif options.command == "spark":
        install_spark()
        run(sys.executable, ROOT / "examples" / "spark_moons.py", options.master)
    elif options.command == "test-spark":
        run_spark_tests()
    elif options.command == "test":
        run_cpp_tests(BUILD)
        jvm.on_own_project("package")
        os.environ["NDGRAPH_TEST_JAR"] = newest_jar("java")
        jvm.build_nd4j_backend()
        os.environ["NDGRAPH_BACKEND_JAR"] = newest_jar("nd4j")
        jvm.fetch_nd4j()
        jvm.fetch_systemds()
        run(sys.executable, "-m", "pytest", "--rootdir", ROOT, ROOT / "tests_cpu" / "python", ROOT / "tests_cuda")
    elif options.command == "format":
        run(sys.executable, ROOT / "tools" / "lint.py", "--fix")
    elif options.command == "lint":
        install_spark()  # mypy reads its types.
        run(sys.executable, ROOT / "tools" / "lint.py", BUILD)
    elif options.command == "python":
        run(sys.executable, *rest)


if __name__ == "__main__":
    main()
