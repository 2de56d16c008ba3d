"""Install a compiler and the native libraries for a platform, and say how CMake finds them.

Linux on x86-64, and any build with CUDA, uses conda-forge's GCC and libraries, among them oneDNN and OpenMP. Every
other build uses Zig's Clang, has neither of the two, and links statically all but OpenBLAS.
"""

import ctypes
import os
import shlex
import sysconfig
from pathlib import Path

import notices
import packages
import platforms
import sources
from platforms import Platform

ARCH = platforms.host().conda_folder.removeprefix("linux-")

TOOLS_AND_HEADERS = [
    "cli11 2.*",
    "cmake >=3.28",
    "dlpack 1.*",
    "eigen >=3.4",
    "flatbuffers 25.*",
    "fmt 12.*",
    "libboost-headers",
    "libhwy 1.4.*",
    f"libprotobuf =={sources.PROTOBUF_VERSION}",
    "ninja",
    "nlohmann_json 3.*",
]
GCC_PACKAGES = [
    f"gxx_linux-{ARCH} 14.*",
    f"sysroot_linux-{ARCH} 2.28.*",
    *TOOLS_AND_HEADERS,
    "ccache",
    "gtest 1.*",
    "libdeflate 1.*",
    "libutf8proc 2.*",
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
# OpenBLAS for Windows needs one small library of it, which Windows itself lacks.
WINDOWS_RUNTIME = ["vc14_runtime"]
# The packages carry the licences of these. tools/bundle.py refuses to copy a library of any other.
BUNDLED_HEADERS = ["cli11", "dlpack", "eigen", "flatbuffers", "fmt", "libboost-headers", "libhwy", "nlohmann_json"]
BUNDLED_WITH_GCC = ["libdeflate", "libgcc", "libgomp", "libprotobuf", "libstdcxx", "libutf8proc", "onednn", "pcre2"]
BUNDLED_WITH_LAPACK = ["libgfortran5", "libopenblas"]
FUZZ_PACKAGES = [f"compiler-rt22_linux-{ARCH} 22.1.*"]
LINT_PACKAGES = ["clang-22 22.1.*", "clang-format 22.1.*", "clang-tools 22.1.*"]
BINARY_TOOLS = ["llvm-tools 22.1.*"]
WORKFLOW_LINTERS = ["actionlint 1.*", "shellcheck"]
TARGET_PYTHON_PACKAGES = [f"python {packages.TARGET_PYTHON}.*"]

ZIG_WHEELS = ["ziglang==0.17.1"]
LAPACK_WHEELS = ["scipy-openblas32==0.3.34.*"]


def wants_cuda() -> bool:
    """It is for Linux alone. NDGRAPH_CUDA decides if it is set, and otherwise the presence of an NVIDIA driver."""
    if platforms.host().system != "linux":
        return False
    if setting := os.environ.get("NDGRAPH_CUDA"):
        return setting != "0"
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def uses_gcc(target: Platform) -> bool:
    return target.is_host and (target == platforms.LINUX_X86 or wants_cuda())


def zig() -> Path:
    os.environ.setdefault("ZIG_GLOBAL_CACHE_DIR", str(packages.cache_folder() / "zig"))
    os.environ.setdefault("ZIG_LOCAL_CACHE_DIR", os.environ["ZIG_GLOBAL_CACHE_DIR"])
    return packages.from_pypi(ZIG_WHEELS) / "ziglang" / platforms.host().program("zig")


def _use_tools(wanted: list[str]) -> Path:
    prefix = packages.library_prefix(packages.from_conda(wanted))
    os.environ["PATH"] = f"{prefix / 'bin'}{os.pathsep}{os.environ['PATH']}"
    os.environ["CMAKE_EXECUTABLE"] = str(prefix / "bin" / platforms.host().program("cmake"))
    return prefix


def _without_openmp(target: Platform) -> dict[str, object]:
    name = {"linux": "libscipy_openblas.so", "macos": "libscipy_openblas.dylib", "windows": "scipy_openblas.lib"}
    library = packages.from_pypi(LAPACK_WHEELS, target) / "scipy_openblas32" / "lib" / name[target.system]
    settings: dict[str, object] = {"NDGRAPH_OPENMP": "OFF", "LAPACKE_LIBRARY": library}
    if target.system == "windows":
        settings["LAPACKE_RUNTIME"] = packages.from_conda(WINDOWS_RUNTIME, target) / "vcruntime140.dll"
    return settings


def _with_gcc(source: Path, has_openmp: bool) -> dict[str, object]:
    prefix = _use_tools(GCC_PACKAGES)
    triple = f"{platforms.host().processor}-conda-linux-gnu"
    os.environ.update(
        CC=str(prefix / "bin" / f"{triple}-gcc"),
        CXX=str(prefix / "bin" / f"{triple}-g++"),
        CCACHE_BASEDIR=str(source),
        CCACHE_NOHASHDIR="1",
        CCACHE_SLOPPINESS="pch_defines,time_macros",  # Precompiled headers need these.
    )
    os.environ.setdefault("CCACHE_DIR", str(packages.cache_folder() / "ccache"))
    settings: dict[str, object] = {
        "CMAKE_PREFIX_PATH": prefix,
        "CMAKE_BUILD_RPATH": prefix / "lib",
        "CMAKE_EXE_LINKER_FLAGS": f"-Wl,-rpath-link,{shlex.quote(str(prefix / 'lib'))}",
        "CMAKE_CXX_COMPILER_LAUNCHER": "ccache",
        "NDGRAPH_CUDA": "ON" if wants_cuda() else "OFF",
    }
    if wants_cuda():
        settings["CUDAToolkit_ROOT"] = packages.from_conda(CUDA_PACKAGES)
    if not has_openmp:
        return settings | _without_openmp(platforms.host())
    return settings | {"LAPACKE_LIBRARY": packages.from_conda(LAPACK_PACKAGES) / "lib" / "libopenblas.so.0"}


def _with_zig(source: Path, target: Platform) -> dict[str, object]:
    settings = _without_openmp(target) | {
        "CMAKE_PREFIX_PATH": _use_tools(TOOLS_AND_HEADERS),
        "CMAKE_TOOLCHAIN_FILE": source / "cmake" / "zig.cmake",
        "ZIG": zig(),
        "ZIG_TARGET": target.zig_target,
        "NDGRAPH_SOURCES": sources.fetch(target),
    }
    if not target.is_host:
        settings["CMAKE_SYSTEM_NAME"] = {"linux": "Linux", "macos": "Darwin", "windows": "Windows"}[target.system]
        settings["CMAKE_SYSTEM_PROCESSOR"] = target.processor
    return settings


def _python_headers(target: Platform) -> dict[str, object]:
    if target.is_host:
        # A Linux distribution's headers are packaged apart, and include others that our compiler does not search for.
        own = Path(sysconfig.get_path("include"))
        if (own / "Python.h").exists() and not own.is_relative_to("/usr/include"):
            return {}
        version = sysconfig.get_python_version()
        return {"Python_INCLUDE_DIR": packages.from_conda([f"python {version}.*"]) / "include" / f"python{version}"}
    prefix = packages.from_conda(TARGET_PYTHON_PACKAGES, target)
    if target.system == "windows":
        return {"Python_INCLUDE_DIR": prefix / "include", "Python_SABI_LIBRARY": prefix / "libs" / "python3.lib"}
    return {"Python_INCLUDE_DIR": prefix / "include" / f"python{packages.TARGET_PYTHON}"}


def _bundled(target: Platform, has_openmp: bool) -> list[notices.Component]:
    """List all the code of other projects that ends up in a package, be it compiled in or copied beside ours."""
    if uses_gcc(target):
        prefix = packages.from_conda(GCC_PACKAGES)
        found = notices.from_conda(prefix, [*BUNDLED_HEADERS, *BUNDLED_WITH_GCC]) + notices.gnu_licences(prefix)
    else:
        found = notices.from_conda(packages.from_conda(TOOLS_AND_HEADERS), BUNDLED_HEADERS)
        found += notices.from_sources(sources.fetch(target), sources.LINKED) + notices.from_zig(zig().parent, target)
    if uses_gcc(target) and has_openmp:
        found += notices.from_conda(packages.from_conda(LAPACK_PACKAGES), BUNDLED_WITH_LAPACK)
    else:
        found += notices.from_wheel("scipy-openblas32", [str(packages.from_pypi(LAPACK_WHEELS, target))])
    if target.system == "windows":
        found += notices.from_conda(packages.from_conda(WINDOWS_RUNTIME, target), WINDOWS_RUNTIME)
    return found + notices.from_nanobind()


def as_arguments(settings: dict[str, object]) -> list[str]:
    """CMake takes a backslash for an escape."""
    return [f"-D{name}={value.as_posix() if isinstance(value, Path) else value}" for name, value in settings.items()]


def activate(source: Path, target: Platform, has_openmp: bool = True) -> list[str]:
    """Put the toolchain into this process's environment, and return the arguments that point CMake at it."""
    settings = _with_gcc(source, has_openmp) if uses_gcc(target) else _with_zig(source, target)
    bundles = {"NDGRAPH_BUNDLE": "ON" if uses_gcc(target) and has_openmp else "OFF"}
    licences = {"NDGRAPH_NOTICES": notices.write(_bundled(target, has_openmp))}
    return as_arguments(settings | bundles | licences | _python_headers(target))
