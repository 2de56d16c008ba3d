"""What pip builds with: scikit-build-core, once the toolchain is in place."""

import os
from pathlib import Path
from typing import Any

from scikit_build_core import build

import toolchain

Settings = dict[str, Any] | None

build_sdist = build.build_sdist


def _activate_toolchain() -> None:
    source = Path.cwd()
    os.environ["SKBUILD_CMAKE_ARGS"] = ";".join([*toolchain.activate(source), "--fresh"])
    # The compiler's cache knows files by their relative paths, which a temporary build folder would change each time.
    os.environ.setdefault("SKBUILD_BUILD_DIR", "build/wheel" if os.access(source, os.W_OK) else "")


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: Settings = None) -> str:
    _activate_toolchain()
    return build.prepare_metadata_for_build_wheel(metadata_directory, config_settings)


def build_wheel(wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None) -> str:
    _activate_toolchain()
    return build.build_wheel(wheel_directory, config_settings, metadata_directory)
