"""Gather the licences and notices of the code that our packages bundle, from the packages that it came in."""

import functools
import hashlib
import importlib.metadata
import json
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import packages
from platforms import Platform

FILE_NAME = "THIRD_PARTY_NOTICES.txt"
OPENING = "ndgraph's binaries contain code of the projects below, or are shipped with it, under their own licences."
RULE = "=" * 79
# Microsoft's package has its terms in these formats too, beside the plain text.
BINARY_SUFFIXES = (".docx", ".rtf")


@dataclass(frozen=True)
class Component:
    title: str
    texts: list[str]


def _component(title: str, files: Iterable[Path]) -> Component:
    wanted = [each for each in sorted(files) if each.is_file() and each.suffix.lower() not in BINARY_SUFFIXES]
    if not wanted:
        raise SystemExit(f"found no licence for {title}")
    return Component(title, [each.read_text(encoding="utf-8", errors="replace").strip("\n") for each in wanted])


@functools.cache
def installed(prefix: Path) -> list[dict[str, Any]]:
    return [json.loads(each.read_bytes()) for each in (prefix / "conda-meta").glob("*.json")]


def from_conda(prefix: Path, names: list[str]) -> list[Component]:
    records = {record["name"]: record for record in installed(prefix)}
    components = []
    for name in names:
        folder = packages.unpacked(records[name])
        home = json.loads((folder / "info" / "about.json").read_bytes()).get("home") or "conda-forge"
        title = f"{name} {records[name]['version']} ({records[name]['license']}), from {home}"
        patterns = ("info/licenses/**/*", "share/licenses/**/*", "share/doc/pcre2/LICENCE*")
        components.append(_component(title, (file for each in patterns for file in folder.glob(each))))
    return components


def gnu_licences(prefix: Path) -> list[Component]:
    """The packages of GCC's runtime hold only its exception to the GPL. The linker's has the licences themselves."""
    record = next(each for each in installed(prefix) if each["name"].startswith("ld_impl_"))
    texts = packages.unpacked(record) / "info" / "licenses"
    return [
        _component("The GPL, for libgcc, libgomp, libstdc++ and libgfortran", [texts / "COPYING3"]),
        _component("The LGPL, for the libquadmath of libgcc's package", [texts / "COPYING.LIB"]),
    ]


def from_sources(folder: Path, names: list[str]) -> list[Component]:
    return [_component(name, [*folder.glob(f"{name}/COPYING*"), *folder.glob(f"{name}/LICEN?E*")]) for name in names]


def from_zig(folder: Path, target: Platform) -> list[Component]:
    """Zig links these runtime libraries statically. Some of its own C functions come from musl."""
    files = {
        "Zig's compiler runtime": "LICENSE",
        "libc++": "lib/libcxx/LICENSE.TXT",
        "libc++abi": "lib/libcxxabi/LICENSE.TXT",
        "libunwind": "lib/libunwind/LICENSE.TXT",
        "musl": "lib/libc/musl/COPYRIGHT",
    }
    if target.system == "windows":
        files["mingw-w64"] = "lib/libc/mingw/COPYING"
    if target.system == "linux":
        files["glibc's start-up code"] = "lib/libc/glibc/LICENSES"
    return [_component(title, [folder / name]) for title, name in files.items()]


def _distribution(name: str, path: list[str]) -> importlib.metadata.Distribution:
    return next(iter(importlib.metadata.distributions(name=name, path=path)))


def from_wheel(name: str, path: list[str]) -> list[Component]:
    found = _distribution(name, path)
    files = [Path(each.locate()) for each in found.files or () if ".dist-info/licenses/" in each.as_posix()]
    return [_component(f"{name} {found.version}", files)]


def from_nanobind() -> list[Component]:
    """nanobind brings a hash map of another project's, whose licence is the first comment of its header."""
    header = _distribution("nanobind", sys.path).locate_file("nanobind/ext/robin_map/include/tsl/robin_map.h")
    comment = Path(str(header)).read_text(encoding="utf-8").split("*/")[0]
    text = "\n".join(line.lstrip("/* ") for line in comment.splitlines()).strip()
    return [*from_wheel("nanobind", sys.path), Component("robin-map", [text])]


def write(components: list[Component]) -> Path:
    """Return a file with all the texts. It is in the cache, where its digest names it."""
    contents = "\n".join(f"  {each.title}" for each in components)
    sections = [f"{RULE}\n{each.title}\n{RULE}\n\n" + "\n\n".join(each.texts) for each in components]
    text = ("\n\n".join([OPENING, contents, *sections]) + "\n").encode()
    label = f"the notices {hashlib.sha256(text).hexdigest()[:16]}"
    return packages.cached("notices", [label], lambda folder: (folder / FILE_NAME).write_bytes(text)) / FILE_NAME
