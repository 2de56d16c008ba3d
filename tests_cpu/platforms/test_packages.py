"""What the wheel and the jars of a cross build hold, and what their binaries need of a system."""

import re
import zipfile
from pathlib import Path

import pytest

import jvm
from builds import ROOT
from targets import PACKAGE, TARGET, llvm

MAX_BYTES = 50e6
BINARIES = sorted(
    each
    for each in PACKAGE.iterdir()
    if each.suffix in (".so", ".dylib", ".dll", ".pyd", ".exe", "") and each.is_file()
)
SYSTEM_LIBRARIES = {
    "linux": r"lib(c|m|dl|pthread|rt)\.so\.\d|ld-linux.*",
    "macos": r"/usr/lib/libSystem\.B\.dylib",
    "windows": r"(?i:api-ms-win-.*|kernel32|advapi32|shell32|python3)\.dll",
}
# These are the linker's own symbols, and libc++'s operators new and delete, which a program may replace.
IN_EVERY_DYLIB = r"___dso_handle|__mh_dylib_header|__Z(n[aw]|d[al]).*"


def needs_of(binary):
    if TARGET.system == "macos":
        commands = llvm("objdump", "--macho", "--private-headers", binary)
        return re.findall(r"LC_LOAD_DYLIB\n.*\n\s*name (?:@rpath/)?(\S+)", commands)
    return re.findall(r"(?:NEEDED|DLL Name:)\s+(\S+)", llvm("objdump", "--private-headers", binary))


def exports_of(binary):
    if TARGET.system == "windows":
        return re.findall(r"Name: (\S+)", llvm("readobj", "--coff-exports", binary))
    options = ["--extern-only"] if TARGET.system == "macos" else ["--dynamic"]
    names = llvm("nm", *options, "--defined-only", "--format=just-symbols", binary).split()
    if TARGET.system == "linux":
        return names
    return [name.removeprefix("_") for name in names if not re.fullmatch(IN_EVERY_DYLIB, name)]


@pytest.mark.parametrize("binary", BINARIES, ids=lambda path: path.name)
def test_a_binary_needs_only_the_system_and_the_files_beside_it(binary):
    needed = needs_of(binary)
    assert needed
    others = {each.lower() for each in needed if not re.fullmatch(SYSTEM_LIBRARIES[TARGET.system], each)}
    assert others <= {each.name.lower() for each in BINARIES}
    if TARGET.system == "linux":
        assert all(int(minor) <= 28 for minor in re.findall(r"GLIBC_2\.(\d+)", llvm("objdump", "-p", binary)))


def test_the_library_exports_the_c_interface_alone():
    (library,) = (each for each in BINARIES if re.fullmatch(r"(lib)?ndgraph\.(so|dylib|dll)", each.name))
    declared = re.findall(r"NDG_API [^(]*?(ndg_\w+)\(", (ROOT / "tests_cpu" / "abi.txt").read_text())
    assert sorted(exports_of(library)) == sorted(declared)


def test_the_wheel_has_true_tags_and_the_whole_package():
    (wheel,) = (ROOT / "build" / "wheels").glob(f"*-cp312-abi3-{TARGET.wheel_tag}.whl")
    assert wheel.stat().st_size < MAX_BYTES
    files = {each for each in PACKAGE.rglob("*") if each.is_file() and "__pycache__" not in each.parts}
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == {
            each.relative_to(PACKAGE.parent).as_posix() for each in files
        }
        assert archive.getinfo(f"ndgraph/{TARGET.program('ndgraph')}").external_attr >> 16 & 0o100


def platforms_in(jar):
    with zipfile.ZipFile(jar) as archive:
        return set(re.findall(rf"{jvm.NATIVES}/(.*)/contents.properties", "\n".join(archive.namelist())))


def test_one_jar_has_every_platform_and_another_only_this_one():
    whole = Path(jvm.newest_jar("java"))
    own = whole.parent / "platforms" / f"{whole.stem}-{TARGET.name}.jar"
    assert platforms_in(whole) >= {"linux-x86_64", TARGET.name}
    assert platforms_in(own) == {TARGET.name}
    with zipfile.ZipFile(own) as archive:
        licences = [name for name in archive.namelist() if name.endswith("NOTICES.txt")]
    assert licences == [f"{jvm.LICENCES}/{TARGET.name}/THIRD_PARTY_NOTICES.txt"]
    assert own.stat().st_size < MAX_BYTES
