"""Run the layering check, clang-format, clang-tidy, ruff, mypy and Checkstyle.

Usage: lint.py BUILD_FOLDER, or lint.py --fix to format the code.
"""

import hashlib
import json
import os
import platform
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jvm
import layering
import toolchain

ROOT = Path(__file__).resolve().parent.parent


def succeeds(*command: str | Path) -> bool:
    return subprocess.run(command, cwd=ROOT, check=False).returncode == 0


def cpp_sources() -> list[str]:
    patterns = [f"*.{suffix}" for suffix in ("c", "h", "cpp", "hpp", "cuh")]
    listed = subprocess.check_output(
        ["git", "ls-files", "--cached", "--others", "--exclude-standard", *patterns], cwd=ROOT, text=True
    )
    return [name for name in listed.splitlines() if (ROOT / name).exists()]


def without_precompiled_header(flags: list[str]) -> list[str]:
    """Clang cannot read GCC's, and without it a file that lacks an include fails here."""
    if "-include" not in flags:
        return flags
    at = flags.index("-include")
    return [flag for flag in flags[:at] + flags[at + 2 :] if "pch" not in flag.split("-")]


def tidy_one(tools: Path, build: Path, entry: dict[str, str]) -> bool:
    """A pass is remembered under a hash of the settings, the command and the project's files that went into it."""
    compiler, *flags = shlex.split(entry["command"])
    flags = without_precompiled_header(flags[: flags.index("-o")])
    included = subprocess.check_output([compiler, *flags, "-MM", entry["file"]], cwd=build, text=True)
    digest = hashlib.sha256(f"{tools} {entry['command']}".replace(str(ROOT), "").encode())
    for name in [".clang-tidy", *shlex.split(included.replace("\\\n", " "))[1:]]:
        digest.update((ROOT / name).read_bytes())
    mark = toolchain.cache_folder() / "tidy" / digest.hexdigest()
    if mark.exists():
        return True

    prefix = Path(compiler).parent.parent
    triple = f"{platform.machine()}-conda-linux-gnu"
    # One of Highway's targets is enough to check.
    clang_flags = [
        f"--target={triple}",
        f"--gcc-toolchain={prefix}",
        f"--sysroot={prefix / triple / 'sysroot'}",
        "-DHWY_COMPILE_ONLY_STATIC",
    ]
    clang_flags += ["-idirafter", subprocess.check_output([compiler, "-print-file-name=include"], text=True).strip()]
    command: list[str | Path] = [tools / "clang-tidy", "--quiet", entry["file"], "--", *flags, *clang_flags]
    result = subprocess.run(command, cwd=build, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    mark.parent.mkdir(parents=True, exist_ok=True)
    mark.touch()
    return True


def tidy(tools: Path, build: Path, sources: list[str]) -> bool:
    ours = {ROOT / name for name in sources}
    entries = [each for each in json.loads((build / "compile_commands.json").read_text()) if Path(each["file"]) in ours]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return all(list(pool.map(lambda entry: tidy_one(tools, build, entry), entries)))


def checkstyle() -> bool:
    try:
        jvm.on_own_project("checkstyle:check")
    except SystemExit:
        return False
    return True


def main(argument: str) -> None:
    tools = toolchain.install_packages(toolchain.LINT_PACKAGES) / "bin"
    sources = cpp_sources()
    ruff = (sys.executable, "-m", "ruff")
    if argument == "--fix":
        succeeds(tools / "clang-format", "-i", *sources)
        succeeds(*ruff, "format", "--no-cache")
        return
    misplaced = list(layering.violations(ROOT, sources))
    print(*misplaced, sep="\n", end="\n" if misplaced else "")
    results = {
        "layering": not misplaced,
        "clang-format": succeeds(tools / "clang-format", "--dry-run", "--Werror", *sources),
        "ruff": succeeds(*ruff, "check", "--no-cache") & succeeds(*ruff, "format", "--check", "--no-cache"),
        "mypy": succeeds(sys.executable, "-m", "mypy", "--cache-dir", toolchain.cache_folder() / "mypy"),
        "Checkstyle": checkstyle(),
        "clang-tidy": tidy(tools, Path(argument), sources),
    }
    print(", ".join(f"{name}: {'passed' if passed else 'FAILED'}" for name, passed in results.items()))
    sys.exit(not all(results.values()))


if __name__ == "__main__":
    main(*sys.argv[1:])
