"""Install the compiler and the native libraries from conda-forge, with no conda and no root."""

import asyncio
import ctypes
import fcntl
import hashlib
import os
import platform
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path

ARCH = {"x86_64": "64", "aarch64": "aarch64"}.get(platform.machine())

BUILD_PACKAGES = [
    f"gxx_linux-{ARCH} 14.*",
    f"sysroot_linux-{ARCH} 2.28.*",
    "ccache",
    "cli11 2.*",
    "cmake >=3.26",
    "dlpack 1.*",
    "eigen >=3.4",
    "flatbuffers 25.*",
    "fmt 12.*",
    "gtest 1.*",
    "libboost-headers",
    "libhwy 1.4.*",
    "libprotobuf 7.35.*",
    "libutf8proc 2.*",
    "miniz 3.*",
    "ninja",
    "nlohmann_json 3.*",
    "onednn 3.* omp*",
    "patchelf >=0.18",
    "pcre2 10.*",
]
# They have a prefix of their own, so that builds with and without CUDA share their compile results.
CUDA_PACKAGES = [
    "cuda-version 13.0.*",
    f"cuda-crt-dev_linux-{ARCH}",
    "cuda-cudart-dev",
    "cuda-nvcc-tools",
    "cuda-nvrtc-dev",
    "libcublas-dev",
    "libcudnn-dev >=9.14,<9.18",
    "libcufft-dev",
    "libcusolver-dev",
    "libcusparse-dev",
]
# It has a prefix of its own, since it would replace libgomp with LLVM's runtime. It runs as well on libgomp.
LAPACK_PACKAGES = ["libopenblas 0.3.* openmp*"]
FUZZ_PACKAGES = [f"compiler-rt22_linux-{ARCH} 22.1.*"]
LINT_PACKAGES = ["clang-22 22.1.*", "clang-format 22.1.*", "clang-tools 22.1.*"]


def cache_folder() -> Path:
    """Where toolchains and compile and lint results are kept, outside the checkout."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ndgraph"


def wants_cuda() -> bool:
    """NDGRAPH_CUDA decides if it is set, and otherwise the presence of an NVIDIA driver."""
    if setting := os.environ.get("NDGRAPH_CUDA"):
        return setting != "0"
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


async def _solve_and_install(packages: list[str], prefix: Path) -> None:
    from rattler import VirtualPackage, install, solve

    records = await solve(["conda-forge"], packages, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=sys.stderr.isatty())


def install_packages(packages: list[str]) -> Path:
    """Return the prefix that holds these packages, and install them first if it does not exist yet."""
    if sys.platform != "linux" or ARCH is None:
        raise SystemExit(f"ndgraph builds on Linux x86-64 and AArch64, not on {sys.platform} {platform.machine()}")
    prefix = cache_folder() / f"toolchain-{hashlib.sha256(' '.join(packages).encode()).hexdigest()[:10]}"
    prefix.mkdir(parents=True, exist_ok=True)
    with (prefix / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / ".complete").exists():
            print(f"Installing packages from conda-forge into {prefix}", file=sys.stderr, flush=True)
            subprocess.run([sys.executable, __file__, prefix, *packages], check=True)
            (prefix / ".complete").touch()
    return prefix


def activate(source: Path) -> list[str]:
    """Put the toolchain into this process's environment, and return the arguments that point CMake at it."""
    cuda = wants_cuda()
    prefix = install_packages(BUILD_PACKAGES)
    triple = f"{platform.machine()}-conda-linux-gnu"
    os.environ.update(
        PATH=f"{prefix / 'bin'}{os.pathsep}{os.environ['PATH']}",
        CC=str(prefix / "bin" / f"{triple}-gcc"),
        CXX=str(prefix / "bin" / f"{triple}-g++"),
        CMAKE_EXECUTABLE=str(prefix / "bin" / "cmake"),
        CCACHE_BASEDIR=str(source),
        CCACHE_NOHASHDIR="1",
        CCACHE_SLOPPINESS="pch_defines,time_macros",  # Precompiled headers need these.
    )
    os.environ.setdefault("CCACHE_DIR", str(cache_folder() / "ccache"))
    arguments = [
        f"-DCMAKE_PREFIX_PATH={prefix}",
        f"-DCMAKE_BUILD_RPATH={prefix / 'lib'}",
        f"-DCMAKE_EXE_LINKER_FLAGS=-Wl,-rpath-link,{shlex.quote(str(prefix / 'lib'))}",
        f"-DLAPACKE_LIBRARY={install_packages(LAPACK_PACKAGES) / 'lib' / 'libopenblas.so.0'}",
        "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache",
        f"-DNDGRAPH_CUDA={'ON' if cuda else 'OFF'}",
    ]
    if cuda:
        arguments.append(f"-DCUDAToolkit_ROOT={install_packages(CUDA_PACKAGES)}")
    if not Path(sysconfig.get_path("include"), "Python.h").exists():  # Debian packages the headers apart.
        version = sysconfig.get_python_version()
        headers = install_packages([f"python {version}.*"]) / "include" / f"python{version}"
        arguments.append(f"-DPython_INCLUDE_DIR={headers}")
    return arguments


if __name__ == "__main__":
    asyncio.run(_solve_and_install(sys.argv[2:], Path(sys.argv[1])))
    # rattler's threads can crash an interpreter that is shutting down, so it gets a process that skips that.
    os._exit(0)
