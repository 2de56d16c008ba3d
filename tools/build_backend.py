"""What pip builds with: scikit-build-core, once the toolchain is in place."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from scikit_build_core import build

import platforms
import toolchain
from platforms import Platform

Settings = dict[str, Any] | None

build_sdist = build.build_sdist


def _activate_toolchain() -> None:
    source = Path.cwd()
    os.environ["SKBUILD_CMAKE_ARGS"] = ";".join([*toolchain.activate(source, platforms.host()), "-GNinja", "--fresh"])
    # The compiler's cache knows files by their relative paths, which a temporary build folder would change each time.
    os.environ.setdefault("SKBUILD_BUILD_DIR", "build/wheel" if os.access(source, os.W_OK) else "")


def _retag(wheel: Path, target: Platform, *options: str) -> str:
    """The toolchain, and not the machine that builds, decides how old a system the wheel runs on."""
    command = [sys.executable, "-m", "wheel", "tags", "--remove", f"--platform-tag={target.wheel_tag}", *options]
    return subprocess.check_output([*command, wheel], text=True).strip()


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: Settings = None) -> str:
    _activate_toolchain()
    return build.prepare_metadata_for_build_wheel(metadata_directory, config_settings)


def build_wheel(wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None) -> str:
    _activate_toolchain()
    name = build.build_wheel(wheel_directory, config_settings, metadata_directory)
    return _retag(Path(wheel_directory, name), platforms.host())


def pack_wheel(wheel_directory: Path, package: Path, target: Platform) -> str:
    """Make a wheel of a package that is built already, for the stable ABI."""
    settings: dict[str, Any] = {
        "wheel.cmake": "false",
        "wheel.platlib": "true",
        "wheel.packages": str(package),
        "sdist.inclusion-mode": "manual",  # Otherwise all that git ignores is left out.
        "wheel.exclude": "__pycache__",
    }
    name = build.build_wheel(str(wheel_directory), settings)
    return _retag(wheel_directory / name, target, "--python-tag=cp312", "--abi-tag=abi3")
