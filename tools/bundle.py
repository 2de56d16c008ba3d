"""Copy the toolchain's libraries in beside the installed binaries, and make them private.

A system Python or JVM has already loaded another libstdc++, and PyTorch its own oneDNN. So each copy gets a name of its
own, and so do its symbols: the loader shares some of libstdc++'s between all libraries that define them, whatever their
names, and two versions that share their locale tables crash. NVIDIA's libraries are never copied.

Usage: bundle.py LIBRARY_FOLDER PROGRAM NVIDIA_LIBRARY_FOLDER TOOLCHAIN_LIBRARY_FOLDER...
"""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import notices
import toolchain

NVIDIA_LIBRARIES = ("libcu", "libnv")
# A process does best with one unwinder and one pool of threads, and every version of these two can serve as that.
SHARED_RUNTIMES = ("libgcc_s", "libgomp")
CUDA_MODULES = "libndgraph_cuda"


def output_of(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def binutil(name: str) -> str:
    return f"{platform.machine()}-conda-linux-gnu-{name}"


def toolchain_dependencies(binary: Path, sources: list[Path]) -> dict[str, Path]:
    """By name, each from the first folder that has it."""
    needed = output_of("patchelf", "--print-needed", binary).split()
    return {
        name: source / name
        for source in reversed(sources)
        for name in needed
        if (source / name).exists() and not name.startswith(NVIDIA_LIBRARIES)
    }


def all_dependencies(binaries: Iterable[Path], sources: list[Path]) -> dict[str, Path]:
    direct = {name: path for binary in binaries for name, path in toolchain_dependencies(binary, sources).items()}
    return direct and direct | all_dependencies(direct.values(), sources)


def defined_symbols(library: Path) -> set[str]:
    lines = output_of(binutil("nm"), "--dynamic", "--defined-only", "--format=posix", library).splitlines()
    return {name.split("@")[0] for name, kind, *_ in map(str.split, lines) if kind != "A"}  # "A" marks a version.


def private_name(library: str) -> str:
    """Tools such as threadpoolctl find a BLAS by how its name starts, and fail if it lacks the usual symbols."""
    stem = library if library.startswith(SHARED_RUNTIMES) else f"libprivate_{library.removeprefix('lib')}"
    return stem.replace(".so", "-ndgraph.so", 1)


def expect_licence_gathered(library: Path) -> None:
    prefix = library.parents[1]
    covered = [*toolchain.BUNDLED_WITH_GCC, *toolchain.BUNDLED_WITH_LAPACK]
    owned = {name for record in notices.installed(prefix) if record["name"] in covered for name in record["files"]}
    if library.resolve().relative_to(prefix.resolve()).as_posix() not in owned:
        raise SystemExit(f"{library} is of no package whose licence is gathered; add its own to tools/toolchain.py")


def bundle(binaries: list[Path], folder: Path, nvidia_folder: Path, sources: list[Path]) -> None:
    """A binary or a library that an earlier call dealt with is left alone."""
    binaries = [binary for binary in binaries if toolchain_dependencies(binary, sources)]
    needed = all_dependencies(binaries, sources)
    for original in needed.values():
        expect_licence_gathered(original)
    for name, original in needed.items():
        copy = folder / private_name(name)
        if not copy.exists():
            shutil.copy(original, copy)
            output_of(binutil("strip"), "--strip-unneeded", copy)
            output_of("patchelf", "--set-soname", copy.name, copy)
            binaries.append(copy)

    symbols = {
        each for name, path in needed.items() if not name.startswith(SHARED_RUNTIMES) for each in defined_symbols(path)
    }
    with tempfile.NamedTemporaryFile("w") as renames:
        renames.writelines(f"{symbol} ndgraph_{symbol}\n" for symbol in symbols)
        renames.flush()
        for binary in binaries:
            search = [f"$ORIGIN/{os.path.relpath(folder, binary.parent)}"]
            # NVIDIA's wheels if they are installed, and else what it was built against.
            if binary.name.startswith(CUDA_MODULES):
                search += ["$ORIGIN/../nvidia/cu13/lib", "$ORIGIN/../nvidia/cudnn/lib", str(nvidia_folder)]
            output_of("patchelf", "--rename-dynamic-symbols", renames.name, binary)
            for name in toolchain_dependencies(binary, sources):
                output_of("patchelf", "--replace-needed", name, private_name(name), binary)
            output_of("patchelf", "--set-rpath", ":".join(search), binary)


if __name__ == "__main__":
    folder, program, nvidia_folder, *sources = map(Path, sys.argv[1:])
    ours = [*folder.glob("libndgraph*.so"), *folder.glob("_native*.so")]
    bundle([*ours, program], folder, nvidia_folder, sources)
