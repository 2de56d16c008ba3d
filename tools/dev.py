"""Build, try and test ndgraph from a checkout. It installs all that it needs, outside the checkout."""

import argparse
import hashlib
import os
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

import builds
import jvm
import manual
import other_platforms
import packages
import platforms
import toolchain
from builds import ROOT, run

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
BUILD = builds.folder(platforms.host())
SITE = builds.site(platforms.host())


def pip_install(python: str | Path, requirements: list[str]) -> None:
    run(python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *requirements)


def enter_virtual_environment() -> None:
    """Start this script again in a virtual environment that holds pyproject.toml's requirements."""
    requirements = (
        PROJECT["build-system"]["requires"] + PROJECT["project"]["dependencies"] + PROJECT["dependency-groups"]["dev"]
    )
    key = hashlib.sha256(repr((sys.version, requirements)).encode()).hexdigest()[:10]
    folder = packages.cache_folder() / f"venv-{key}"
    if Path(sys.prefix).resolve() == folder.resolve():
        return
    python = folder / "Scripts" / "python.exe" if os.name == "nt" else folder / "bin" / "python"
    if not (folder / ".complete").exists():
        venv.create(folder, with_pip=True, clear=True)
        pip_install(python, requirements)
        (folder / ".complete").touch()
    if os.name == "nt":  # There, exec returns to the shell at once.
        sys.exit(subprocess.call([python, *sys.argv]))
    os.execv(python, [str(python), *sys.argv])


def build_sanitized(kinds: str) -> Path:
    """With AddressSanitizer come the Python package, for the hostile calls, and the fuzzer."""
    folder, options = ROOT / "build" / kinds.replace(",", "-"), [f"-DNDGRAPH_SANITIZE={kinds}"]
    if "address" in kinds:
        libfuzzer = next(packages.from_conda(toolchain.FUZZ_PACKAGES).rglob("libclang_rt.fuzzer-*.a"))
        options += [f"-DNDGRAPH_LIBFUZZER={libfuzzer}", "-DNDGRAPH_PYTHON=ON"]
    # ThreadSanitizer cannot see libgomp's barriers, so it checks the build with our own pool.
    builds.compile_in(folder, platforms.host(), *options, "-DNDGRAPH_BUNDLE=OFF", has_openmp="thread" not in kinds)
    return folder


def run_hostile_calls_sanitized(folder: Path) -> None:
    """Python itself is not sanitized, so it must be given the runtime first, and what it leaks is passed over."""
    run("cmake", "--install", folder, "--prefix", folder / "site")
    libraries = packages.from_conda(toolchain.GCC_PACKAGES) / "lib"
    os.environ.update(
        PYTHONPATH=str(folder / "site"),
        LD_PRELOAD=f"{libraries / 'libasan.so'} {libraries / 'libstdc++.so.6'}",
        LD_LIBRARY_PATH=f"{libraries}:{packages.from_conda(toolchain.LAPACK_PACKAGES) / 'lib'}",
        ASAN_OPTIONS="detect_leaks=0",
    )
    run(sys.executable, "-m", "pytest", "--capture=sys", ROOT / "tests_cpu" / "python" / "test_hostile_calls.py")


def install_spark() -> None:
    """It is half a gigabyte, so only the commands that need it fetch it."""
    pip_install(sys.executable, PROJECT["dependency-groups"]["spark"])
    os.environ["PYSPARK_PYTHON"] = sys.executable


def run_spark_tests() -> None:
    install_spark()
    jvm.on_own_project("package", beside=["spark"])
    os.environ["NDGRAPH_SPARK_JARS"] = f"{jvm.newest_jar('java')},{jvm.newest_jar('spark')}"
    run(sys.executable, "-m", "pytest", "--rootdir", ROOT, ROOT / "tests_cpu" / "spark")


def run_adapter_tests() -> None:
    jvm.on_own_project("package", beside=jvm.ADAPTERS)
    os.environ.update(
        NDGRAPH_TEST_JAR=jvm.newest_jar("java"), NDGRAPH_ADAPTERS=jvm.adapter_class_paths()["langchain4j"]
    )
    tutorials = ROOT / "tests_cpu" / "python" / "test_tutorials.py"
    run(sys.executable, "-m", "pytest", "--rootdir", ROOT, tutorials, "-k", "java")


def run_tests() -> None:
    builds.run_cpp_tests(BUILD)
    jvm.on_own_project("package")
    os.environ["NDGRAPH_TEST_JAR"] = jvm.newest_jar("java")
    jvm.build_nd4j_backend()
    os.environ["NDGRAPH_BACKEND_JAR"] = jvm.newest_jar("nd4j")
    if platforms.host() == platforms.LINUX_X86:
        jvm.fetch_nd4j()
        jvm.fetch_systemds()
    run(sys.executable, "-m", "pytest", "--rootdir", ROOT, ROOT / "tests_cpu" / "python", ROOT / "tests_cuda")


def build_jars(with_spark: bool, with_nd4j: bool, with_adapters: bool) -> None:
    modules = [*(["spark"] if with_spark else []), *(jvm.ADAPTERS if with_adapters else [])]
    jvm.on_own_project("-DskipTests", "package", beside=modules, with_documentation=True)
    jvm.split_by_platform("java")
    if with_nd4j:
        jvm.build_nd4j_backend(with_documentation=True)
        jvm.split_by_platform("nd4j")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    parser.set_defaults(platform=platforms.host().name)
    targeted = argparse.ArgumentParser(add_help=False)
    targeted.add_argument(
        "--platform", choices=platforms.BY_NAME, default=argparse.SUPPRESS, help="by default, this one"
    )
    commands.add_parser("build", parents=[targeted], help="build everything into build/site")
    commands.add_parser("example", help="build, and run an example graph")
    commands.add_parser("spark", help="build, and train and score a graph on Spark").add_argument(
        "master", nargs="?", default="local[*]"
    )
    jar = commands.add_parser("jar", parents=[targeted], help="build the jar of every platform so far into build/java")
    jar.add_argument("--spark", action="store_true", help="and that of the Spark stages into build/spark")
    jar.add_argument("--nd4j", action="store_true", help="and that of ND4J's back end into build/nd4j")
    jar.add_argument("--adapters", action="store_true", help="and those for LangChain4j and Spring AI")
    commands.add_parser("wheel", parents=[targeted], help="build a wheel into build/wheels")
    install = commands.add_parser("install", parents=[targeted], help="install the library, headers and program")
    install.add_argument("prefix", type=Path)
    test = commands.add_parser("test", parents=[targeted], help="build, and run the C++, Java and Python tests")
    test.add_argument("--cpu", default="neoverse-v1", help="the CPU that qemu emulates for another platform")
    test.add_argument("--only", nargs="+", choices=other_platforms.SUITES, help="the suites for another platform")
    commands.add_parser("test-spark", help="build, and run the Spark tests on a local cluster")
    commands.add_parser("test-adapters", help="build, and test the models for LangChain4j and Spring AI")
    commands.add_parser("lint", parents=[targeted], help="build, and run the formatters' checks and the linters")
    commands.add_parser("reference", help="build, and write docs/ops.md from the registry")
    commands.add_parser("site", help="build, and write the manual with its API references into build/manual/html")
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
    target = platforms.BY_NAME[options.platform]

    if options.command == "sanitize":
        builds.run_cpp_tests(folder := build_sanitized(options.kinds))
        if "address" in options.kinds:
            run_hostile_calls_sanitized(folder)
        return
    if options.command == "fuzz":
        program = build_sanitized("address,undefined") / "out" / "fuzz_readers"
        return run(sys.executable, ROOT / "tools" / "fuzz.py", program, options.seconds, *options.readers)
    if options.command == "install" and target.is_host:
        return builds.install(target, options.prefix)
    if options.command == "wheel" and target.is_host:
        return run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", ROOT / "build" / "wheels", ROOT)
    # A cross build needs this machine's too, whose program lists the ops.
    if options.command != "format":
        builds.build(platforms.host())
        os.environ["PYTHONPATH"] = str(SITE)
    if options.command == "install":
        return builds.install(target, options.prefix)
    if not target.is_host:
        builds.build(target)
    if options.command == "example":
        run(
            builds.host_program(),
            "run",
            ROOT / "examples" / "moons.fb",
            "--input",
            f"points={ROOT / 'examples' / 'points.npy'}",
        )
    elif options.command == "reference":
        run(sys.executable, ROOT / "tools" / "op_reference.py", builds.host_program(), ROOT / "docs" / "ops.md")
    elif options.command == "site":
        pip_install(sys.executable, PROJECT["dependency-groups"]["site"])
        manual.build()
    elif options.command == "wheel":
        builds.pack_wheel(target)
    elif options.command == "jar":
        build_jars(options.spark, options.nd4j, options.adapters)
    elif options.command == "spark":
        install_spark()
        run(sys.executable, ROOT / "examples" / "spark_moons.py", options.master)
    elif options.command == "test-spark":
        run_spark_tests()
    elif options.command == "test-adapters":
        run_adapter_tests()
    elif options.command == "test" and target.is_host:
        run_tests()
    elif options.command == "test":
        other_platforms.run_tests(target, options.cpu, options.only)
    elif options.command == "format":
        run(sys.executable, ROOT / "tools" / "lint.py", "--fix")
    elif options.command == "lint":
        install_spark()  # mypy reads its types.
        run(sys.executable, ROOT / "tools" / "lint.py", target.name)
    elif options.command == "python":
        run(sys.executable, *rest)


if __name__ == "__main__":
    main()
