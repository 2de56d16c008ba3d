"""Install packages from conda-forge and PyPI into folders of a cache, with no conda and no root."""

import asyncio
import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import platforms
from platforms import Platform

PIP = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")
# A cross build is for this version, whose stable ABI every later one has.
TARGET_PYTHON = "3.12"


def cache_folder() -> Path:
    """Where toolchains and compile and lint results are kept, outside the checkout."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ndgraph"


def cached(kind: str, contents: Sequence[str], fill: Callable[[Path], object]) -> Path:
    """Return the folder that holds these contents, and fill it first if that has not been done yet."""
    from filelock import FileLock

    folder = cache_folder() / f"{kind}-{hashlib.sha256(' '.join(contents).encode()).hexdigest()[:10]}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not (folder / ".complete").exists():
            print(f"Installing {', '.join(contents)} into {folder}", file=sys.stderr, flush=True)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            fill(folder)
            (folder / ".complete").touch()
    return folder


def from_conda(packages: list[str], target: Platform | None = None) -> Path:
    """Return a prefix with these packages, for this machine unless another platform is named."""
    target = target or platforms.host()
    return cached(
        "toolchain" if target.is_host else target.name,
        packages,
        lambda prefix: subprocess.run([sys.executable, __file__, target.name, prefix, *packages], check=True),
    )


def library_prefix(prefix: Path, target: Platform | None = None) -> Path:
    """On Windows, conda-forge puts all but Python itself in a folder of the prefix."""
    return prefix / "Library" if (target or platforms.host()).system == "windows" else prefix


def from_pypi(requirements: list[str], target: Platform | None = None) -> Path:
    """Return a folder with these wheels unpacked, for this machine unless another platform is named."""
    target = target or platforms.host()
    options = ["--only-binary=:all:", "--no-warn-conflicts", "--root-user-action=ignore"]
    if not target.is_host:
        older = [f"manylinux_2_{minor}_{target.processor}" for minor in range(17, 28) if target.system == "linux"]
        options += [f"--python-version={TARGET_PYTHON}", *(f"--platform={tag}" for tag in [target.wheel_tag, *older])]
    return cached(
        f"wheels-{target.name}",
        requirements,
        lambda folder: subprocess.run([*PIP, "install", *options, f"--target={folder}", *requirements], check=True),
    )


def unpacked(record: Mapping[str, Any]) -> Path:
    """Return the whole of an installed conda package, with the `info` folder that a prefix lacks."""
    if (folder := Path(record["extracted_package_dir"])).exists():
        return folder
    arguments = [sys.executable, __file__, "--unpack", record["url"]]
    return cached("package", [record["fn"]], lambda folder: subprocess.run([*arguments, folder], check=True))


async def _unpack(url: str, folder: Path) -> None:
    import rattler
    from rattler.package_streaming import download_and_extract

    await download_and_extract(rattler.Client(), url, folder)


async def _solve_and_install(target: Platform, prefix: Path, packages: list[str]) -> None:
    import rattler
    from rattler.package_streaming import download_and_extract

    folder = rattler.Platform(target.conda_folder)
    system = {"linux": ["linux 5", "unix 0", "glibc 2.28"], "macos": ["osx 14", "unix 0"], "windows": ["win 10"]}
    any_build = rattler.BuildString("0")
    assumed = [
        rattler.GenericVirtualPackage(rattler.PackageName(f"__{name}"), rattler.Version(version), any_build)
        for name, version in map(str.split, system[target.system])
    ]
    records = await rattler.solve(
        ["conda-forge"],
        packages,
        platforms=[folder, "noarch"],
        virtual_packages=rattler.VirtualPackage.detect() if target.is_host else assumed,
    )
    if target.system != "macos" or target.is_host:
        return await rattler.install(records, prefix, platform=folder, show_progress=sys.stderr.isatty())
    # Installing would sign the programs with Apple's tool, and only their headers are of use here.
    for record in records:
        if any(each.split()[0] == record.name.normalized for each in packages):
            await download_and_extract(rattler.Client(), record.url, prefix, record.sha256)


if __name__ == "__main__":
    if sys.argv[1] == "--unpack":
        asyncio.run(_unpack(sys.argv[2], Path(sys.argv[3])))
    else:
        asyncio.run(_solve_and_install(platforms.BY_NAME[sys.argv[1]], Path(sys.argv[2]), sys.argv[3:]))
    # rattler's threads can crash an interpreter that is shutting down, so it gets a process that skips that.
    os._exit(0)
