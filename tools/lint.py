"""Run the layering check, clang-format, clang-tidy, ruff, mypy, Checkstyle and actionlint.

Usage: lint.py PLATFORM, or lint.py --fix to format the code. For another platform than this one, it runs clang-tidy on
the files that this one does not compile.
"""

import hashlib
import itertools
import json
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import builds
import jvm
import layering
import packages
import platforms
import toolchain
from builds import ROOT
from platforms import Platform


def succeeds(*command: str | Path) -> bool:
    return subprocess.run(command, cwd=ROOT, check=False).returncode == 0


def cpp_sources() -> list[str]:
    patterns = [f"*.{suffix}" for suffix in ("c", "h", "cpp", "hpp", "cuh")]
    listed = subprocess.check_output(
        ["git", "ls-files", "--cached", "--others", "--exclude-standard", *patterns], cwd=ROOT, text=True
    )
    return [name for name in listed.splitlines() if (ROOT / name).exists()]


def without_precompiled_header(flags: list[str]) -> list[str]:
    """Clang cannot read another compiler's, and without it a file that lacks an include fails here."""
    return [each for each in flags if each not in ("-include", "-Xclang") and not re.search(r"[-_]pch\b", each)]


def clang_flags(compiler: list[str], target: Platform) -> list[str]:
    """Return the flags with which Clang finds the headers that this compiler does."""
    if toolchain.uses_gcc(target):
        prefix = Path(compiler[0]).parent.parent
        triple = f"{target.processor}-conda-linux-gnu"
        own_headers = subprocess.check_output([*compiler, "-print-file-name=include"], text=True).strip()
        return [
            f"--target={triple}",
            f"--gcc-toolchain={prefix}",
            f"--sysroot={prefix / triple / 'sysroot'}",
            "-idirafter",
            own_headers,
        ]
    # Zig configures libc++ by macros, which it shows with the rest of Clang's command.
    shown = subprocess.run(
        [*compiler, "-###", "-E", "-xc++", "-"], input="", capture_output=True, text=True, check=False
    )
    words = shlex.split(next(line for line in shown.stderr.splitlines() if '"-cc1"' in line))
    wanted = {"-triple": "-target", "-isystem": "-isystem", "-D": "-D"}
    pairs = [(wanted[flag], value) for flag, value in itertools.pairwise(words) if flag in wanted]
    return ["-nostdinc", *itertools.chain(*pairs)]


def tidy_one(tools: Path, target: Platform, entry: dict[str, str]) -> bool:
    """A pass is remembered under a hash of the settings, the command and the project's files that went into it."""
    build = builds.folder(target)
    words = shlex.split(entry["command"])
    first_flag = next(index for index, word in enumerate(words) if word.startswith(("-D", "-I")))
    compiler, flags = words[:first_flag], without_precompiled_header(words[first_flag : words.index("-o")])
    included = subprocess.check_output([*compiler, *flags, "-MM", entry["file"]], cwd=build, text=True)
    digest = hashlib.sha256(f"{tools} {entry['command']}".replace(str(ROOT), "").encode())
    for name in [".clang-tidy", *shlex.split(included.replace("\\\n", " "))[1:]]:
        digest.update((ROOT / name).read_bytes())
    mark = packages.cache_folder() / "tidy" / digest.hexdigest()
    if mark.exists():
        return True

    # One of Highway's targets is enough to check.
    flags += [*clang_flags(compiler, target), "-DHWY_COMPILE_ONLY_STATIC"]
    command: list[str | Path] = [tools / "clang-tidy", "--quiet", entry["file"], "--", *flags]
    result = subprocess.run(command, cwd=build, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    mark.parent.mkdir(parents=True, exist_ok=True)
    mark.touch()
    return True


def compile_commands(target: Platform) -> list[dict[str, str]]:
    return list(json.loads((builds.folder(target) / "compile_commands.json").read_text()))


def tidy(tools: Path, target: Platform, sources: list[str]) -> bool:
    wanted = {str(ROOT / name) for name in sources}
    if not target.is_host:
        wanted -= {each["file"] for each in compile_commands(platforms.host())}
    entries = [each for each in compile_commands(target) if each["file"] in wanted]
    with ThreadPoolExecutor(platforms.usable_cpus()) as pool:
        return all(list(pool.map(lambda entry: tidy_one(tools, target, entry), entries)))


def actionlint() -> bool:
    tools = packages.from_conda(toolchain.WORKFLOW_LINTERS) / "bin"
    return succeeds(tools / "actionlint", f"-shellcheck={tools / 'shellcheck'}")


def checkstyle() -> bool:
    try:
        jvm.on_own_project("checkstyle:check")
    except SystemExit:
        return False
    return True


def main(argument: str) -> None:
    tools = packages.from_conda(toolchain.LINT_PACKAGES) / "bin"
    sources = cpp_sources()
    ruff = (sys.executable, "-m", "ruff")
    if argument == "--fix":
        succeeds(tools / "clang-format", "-i", *sources)
        succeeds(*ruff, "format", "--no-cache")
        return
    target = platforms.BY_NAME[argument]
    if not target.is_host:
        sys.exit(not tidy(tools, target, sources))
    misplaced = list(layering.violations(ROOT, sources))
    print(*misplaced, sep="\n", end="\n" if misplaced else "")
    results = {
        "layering": not misplaced,
        "clang-format": succeeds(tools / "clang-format", "--dry-run", "--Werror", *sources),
        "ruff": succeeds(*ruff, "check", "--no-cache") & succeeds(*ruff, "format", "--check", "--no-cache"),
        "mypy": succeeds(sys.executable, "-m", "mypy", "--cache-dir", packages.cache_folder() / "mypy"),
        "Checkstyle": checkstyle(),
        "actionlint": actionlint(),
        "clang-tidy": tidy(tools, target, sources),
    }
    print(", ".join(f"{name}: {'passed' if passed else 'FAILED'}" for name, passed in results.items()))
    sys.exit(not all(results.values()))


if __name__ == "__main__":
    main(*sys.argv[1:])
