"""The platforms that ndgraph is built for, and what each tool calls them."""

import functools
import os
import platform
import sys
from dataclasses import dataclass


@dataclass(frozen=True)
class Platform:
    system: str
    processor: str
    zig_target: str
    conda_folder: str
    wheel_tag: str

    @property
    def name(self) -> str:
        """The jar names its folders of native libraries so, and Maven its classifiers."""
        return f"{self.system}-{self.processor}"

    @property
    def is_host(self) -> bool:
        return self == host()

    def program(self, name: str) -> str:
        return f"{name}.exe" if self.system == "windows" else name


LINUX_X86 = Platform("linux", "x86_64", "x86_64-linux-gnu.2.28", "linux-64", "manylinux_2_28_x86_64")
LINUX_ARM = Platform("linux", "aarch64", "aarch64-linux-gnu.2.28", "linux-aarch64", "manylinux_2_28_aarch64")
WINDOWS = Platform("windows", "x86_64", "x86_64-windows-gnu", "win-64", "win_amd64")
MACOS = Platform("macos", "aarch64", "aarch64-macos.14.0", "osx-arm64", "macosx_14_0_arm64")
BY_NAME = {each.name: each for each in (LINUX_X86, LINUX_ARM, WINDOWS, MACOS)}


@functools.cache
def host() -> Platform:
    system = {"win32": "windows", "darwin": "macos"}.get(sys.platform, sys.platform)
    processor = {"AMD64": "x86_64", "arm64": "aarch64"}.get(platform.machine(), platform.machine())
    if found := BY_NAME.get(f"{system}-{processor}"):
        return found
    raise SystemExit(f"ndgraph builds on {', '.join(BY_NAME)}, not on {system}-{processor}")


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
