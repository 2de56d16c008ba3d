"""Run another platform's programs on Linux for x86-64: Arm's under qemu, and Windows's under Wine."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import debian
import jvm
import packages
import platforms
import toolchain
from platforms import Platform

# This build of qemu also runs the programs that the emulated one starts.
QEMU_PACKAGES = ["qemu-execve-aarch64 10.*"]
# That build aborts when a forked child starts a thread, and Debian's does not.
FORKING_QEMU_PACKAGES = ["qemu-user"]
ARM_PACKAGES = ["openjdk-21-jre-headless"]
WINE_PACKAGES = ["wine64"]


@dataclass(frozen=True)
class Emulator:
    launcher: Path
    python: Path
    java: Path
    environment: dict[str, str]
    is_windows: bool = False

    def path_list(self, paths: Iterable[Path]) -> str:
        """Wine shows this machine's files on the drive Z."""
        return ";".join(f"Z:{each}" for each in paths) if self.is_windows else ":".join(map(str, paths))


def _debian_root(wanted: list[str], architecture: str) -> Path:
    def fill(root: Path) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            debian.Archive(Path(scratch), architecture).unpack(wanted, root)
        for folder in ("lib", "lib64"):
            (root / folder).symlink_to(f"usr/{folder}")
        # A link to an absolute path would lead out of the root.
        for link in [each for each in root.rglob("*") if each.is_symlink() and each.readlink().is_absolute()]:
            inside = root / link.readlink().relative_to("/")
            link.unlink()
            link.symlink_to(inside)

    return packages.cached(f"debian-{architecture}", [debian.SUITE, *wanted], fill)


def _qemu(cpu: str) -> Emulator:
    root = _debian_root(ARM_PACKAGES, "arm64")
    qemu = packages.from_conda(QEMU_PACKAGES) / "bin" / "qemu-execve-aarch64"
    return Emulator(
        launcher=qemu,
        python=packages.from_conda(toolchain.TARGET_PYTHON_PACKAGES, platforms.LINUX_ARM) / "bin" / "python3",
        java=next(root.glob("usr/lib/jvm/java-*/bin/java")),
        environment={"QEMU_LD_PREFIX": str(root), "QEMU_CPU": cpu, "QEMU_EXECVE": str(qemu)},
    )


def forking_environment() -> dict[str, str]:
    """With this, the programs that an emulated one starts may fork, and can start no others."""
    return {"QEMU_EXECVE": str(_debian_root(FORKING_QEMU_PACKAGES, "amd64") / "usr" / "bin" / "qemu-aarch64")}


def _prepare_wine(root: Path, prefix: Path, runtime: Path) -> None:
    """Do what installing the packages would, and bind Wine to the C library that came with it."""
    libraries = root / "usr" / "lib" / "x86_64-linux-gnu"
    patchelf = packages.from_conda(toolchain.GCC_PACKAGES) / "bin" / "patchelf"
    for program in ("wine64", "wineserver64"):
        loader = libraries / "ld-linux-x86-64.so.2"
        options: list[str | Path] = ["--set-interpreter", loader, "--force-rpath", "--set-rpath", libraries]
        subprocess.run([patchelf, *options, root / "usr" / "lib" / "wine" / program], check=True)
    server = root / "usr" / "lib" / "wine" / "wineserver"
    server.unlink()
    server.symlink_to("wineserver64")
    (root / "usr" / "share" / "wine" / "wine").symlink_to(".")  # The server looks for its tables there.
    zlib = bytearray((root / "usr" / "x86_64-w64-mingw32" / "lib" / "zlib1.dll").read_bytes())
    zlib[64:96] = b"Wine builtin DLL".ljust(32, b"\0")  # Wine takes only files with this mark for its own.
    (libraries / "wine" / "x86_64-windows" / "zlib1.dll").write_bytes(zlib)
    subprocess.run([server.with_name("wine64"), "wineboot"], env=os.environ | _wine_environment(prefix), check=True)
    shutil.copy(runtime, prefix / "drive_c" / "windows" / "system32")


def _wine_environment(prefix: Path) -> dict[str, str]:
    """Microsoft's C runtime is preferred, since Wine's has gaps. Nothing needs .NET, HTML or a display."""
    overrides = "ucrtbase=n,b;mscoree,mshtml,winedbg.exe,winemenubuilder.exe,winewayland.drv,winex11.drv="
    return {"WINEPREFIX": str(prefix), "WINEDEBUG": "-all", "WINEDLLOVERRIDES": overrides, "LC_ALL": "C.UTF-8"}


def _wine() -> Emulator:
    root = _debian_root(WINE_PACKAGES, "amd64")
    python = packages.from_conda(toolchain.TARGET_PYTHON_PACKAGES, platforms.WINDOWS)
    prefix = packages.cached(
        "wine", [root.name, python.name], lambda prefix: _prepare_wine(root, prefix, python / "ucrtbase.dll")
    )
    # A JVM lists the network's adapters to seed its random numbers, at which Wine can fail for IPv6.
    java_options = {"JDK_JAVA_OPTIONS": "-Djava.net.preferIPv4Stack=true"}
    return Emulator(
        launcher=root / "usr" / "lib" / "wine" / "wine64",
        python=python / "python.exe",
        java=jvm.windows_home() / "bin" / "java.exe",
        environment=_wine_environment(prefix) | java_options,
        is_windows=True,
    )


def can_run(target: Platform) -> bool:
    return platforms.host() == platforms.LINUX_X86 and target in (platforms.LINUX_ARM, platforms.WINDOWS)


def for_platform(target: Platform, cpu: str) -> Emulator:
    """`cpu` is one of qemu's models. Wine runs on this machine's own."""
    return _wine() if target == platforms.WINDOWS else _qemu(cpu)
