"""Copy the toolchain's libraries in beside the installed binaries, under names of their own.

A system Python or JVM has already loaded an older libstdc++, and PyTorch its own OpenMP and oneDNN. Under private
names, ours neither replace those nor are replaced by them. NVIDIA's libraries are never copied.

Usage: bundle.py FOLDER TOOLCHAIN
"""

import platform
import shutil
import subprocess
import sys
from pathlib import Path

NVIDIA_PREFIXES = ("libcu", "libnv")
CUDA_MODULE = "libndgraph_cuda.so"
PRIVATE_MARK = "-ndgraph"


def patchelf(*arguments: str | Path) -> str:
    return subprocess.run(["patchelf", *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout


def bundle_dependencies(binary: Path, libraries: Path) -> None:
    for name in patchelf("--print-needed", binary).split():
        if name.startswith(NVIDIA_PREFIXES) or not (libraries / name).exists():
            continue
        copy = binary.with_name(name.replace(".so", f"{PRIVATE_MARK}.so", 1))
        if not copy.exists():
            shutil.copy(libraries / name, copy)
            subprocess.run([f"{platform.machine()}-conda-linux-gnu-strip", "--strip-unneeded", copy], check=True)
            patchelf("--set-soname", copy.name, copy)
            bundle_dependencies(copy, libraries)
        patchelf("--replace-needed", name, copy.name, binary)

    search = ["$ORIGIN"]
    if binary.name == CUDA_MODULE:  # NVIDIA's wheels if they are installed, and else what it was built against.
        search += ["$ORIGIN/../nvidia/cu13/lib", "$ORIGIN/../nvidia/cudnn/lib", str(libraries)]
    patchelf("--set-rpath", ":".join(search), binary)


def main(folder: Path, toolchain: Path) -> None:
    for binary in [folder / "ndgraph", *folder.glob("*.so")]:
        if PRIVATE_MARK not in binary.name:
            bundle_dependencies(binary, toolchain / "lib")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
