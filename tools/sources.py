"""Fetch the sources of the few libraries that are compiled, where a build does not use conda-forge's binaries."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import debian
import packages
from platforms import Platform

# These are the releases that Debian's suite has too.
RELEASES = {
    "googletest": ("google/googletest", "v1.16.0"),
    "libdeflate": ("ebiggers/libdeflate", "v1.23"),
    "pcre2": ("PCRE2Project/pcre2", "pcre2-10.46"),
    "utf8proc": ("JuliaStrings/utf8proc", "v2.9.0"),
}
LINKED = ["libdeflate", "pcre2", "protobuf", "utf8proc"]
# upb must be of the version of the compiler that generates code for it.
PROTOBUF_VERSION = "7.35.1"


def _add_upb(folder: Path, scratch: Path) -> None:
    """The source distribution of Python's protobuf holds it, and is far smaller than the repository."""
    options = ["--no-deps", "--no-binary=protobuf", f"--dest={scratch}"]
    subprocess.run([*packages.PIP, "download", *options, f"protobuf=={PROTOBUF_VERSION}"], check=True)
    shutil.unpack_archive(scratch / f"protobuf-{PROTOBUF_VERSION}.tar.gz", scratch)
    shutil.move(scratch / f"protobuf-{PROTOBUF_VERSION}", folder / "protobuf")


def _clone(folder: Path, _scratch: Path) -> None:
    for name, (repository, tag) in RELEASES.items():
        options = ["--quiet", "--depth=1", f"--branch={tag}", "--config=advice.detachedHead=false"]
        subprocess.run(["git", "clone", *options, f"https://github.com/{repository}.git", folder / name], check=True)


def _take_from_debian(folder: Path, scratch: Path) -> None:
    archive = debian.Archive(scratch)
    for name in RELEASES:
        archive.unpack_source(name, folder / name)


def fetch(target: Platform) -> Path:
    """A native build clones their repositories. A cross build takes them from Debian, as it does its emulators."""

    def fill(folder: Path) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            (_clone if target.is_host else _take_from_debian)(folder, Path(scratch))
            _add_upb(folder, Path(scratch))

    releases = [f"{name} {tag}" for name, (_, tag) in RELEASES.items()]
    return packages.cached("sources", [*releases, f"protobuf {PROTOBUF_VERSION}"], fill)
