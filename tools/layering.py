"""Check the rules of the source's layout, which docs/architecture.md explains."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

# A folder may include those before it. `ndgraph` is how include/ndgraph is included.
LAYERS = [
    "ndgraph",
    "libnd4j",
    "loops",
    "helpers",
    "ir",
    "ops",
    "graph",
    "formats",
    "checks",
    "bindings",
    "cli",
    "tests_cpu",
    "tests_cuda",
    "bench",
    "examples",
]
# These reach the engine through the C interface alone.
CLIENTS = ("bindings/python/", "bindings/java/", "bindings/nd4j/", "cli/", "examples/")
# This only mends a library that the clients use too.
FOR_ALL = "libnd4j/json.h"
ENGINE = ("libnd4j/", "loops/", "helpers/", "ir/", "ops/", "graph/", "formats/", "checks/", "bindings/c/")
MAX_CPP_FILES = 25

DEVICE_HEADER = r"(.*/)?(cpu|cuda)/.*|libnd4j/(cuda_driver|index_checks)\.h"
DEVICE_TEST = r"\bis_cuda\b|[=!]=\s*Device::(cpu|cuda)\(|Device::(cpu|cuda)\([^()]*\)\s*[=!]=|\b(cpu|cuda)(_backend)?::"

COMPILER = ("graph/compiler/", "graph/backends/", "graph/eager/", "graph/runtime/")
NAME_OF_AN_OP = r"(\bop(\(\))?(\.|->)(name|derivation)|\bop_name\(\)|\bsource_op)"
OP_BY_STRING = (
    rf"{NAME_OF_AN_OP}(\s*[=!]=|\.(starts_with|ends_with|find))|[=!]=\s*[\w.>()-]*{NAME_OF_AN_OP}"
    rf"|\b(find|count|contains|at)\([^;()]*{NAME_OF_AN_OP}"
    r'|\b(invoke|invoke_all|reduce|is_built_in)\((\s*[^,"()]+,)?\s*"|Registry::get\(\)\.(at|find)\('
)

OS_HEADER = (
    r"(sys|linux)/.*|csignal|ctime|filesystem|fstream"
    r"|(unistd|fcntl|dlfcn|link|pthread|sched|signal|malloc|omp|dirent|spawn|poll|time|stdio|stdlib|windows)\.h"
)
OS_CALL = (
    r"\b(dl(open|sym|addr|close|error)|m(un)?map|madvise|mprotect|sysconf|syscall|clock_gettime|[gs]etrlimit)\b"
    r"|\b(getpid|malloc_trim|[io]?fstream)\b|\b(pthread|omp|posix)_\w+|#\s*pragma\s+omp"
    r"|\b((secure_)?getenv|setenv|putenv|sigaction|fork|isatty|fopen|fdopen|popen)\("
    r'|"/(proc|sys|dev)/|\.so(\.\d+)*"'
    # The operations of std::filesystem are found without their namespace too, through their arguments.
    r"|\b(exists|is_(directory|regular_file|symlink|other)|file_size|(weakly_)?canonical|create_director(y|ies))\("
    r"|\b(read_symlink|symlink_status|current_path|temp_directory_path|remove_all|copy_file|last_write_time)\("
    r"|directory_iterator"
    r"|\b(fs|filesystem)::(absolute|relative|equivalent|status|rename|remove|copy|is_empty|permissions|space)\("
)

CORE = r"ops/((core|autodiff|sparse)/.*|[^/]*)"
DECLARED_OP = r'\bdeclare\w*(?:<[^(]*>)?\(\s*(?:registry,\s*)?(?:ops::\w+,\s*)?"([^"]+)"'
CALLED_OP = (
    r'\b(?:invoke|invoke_all|reduce|run_named|Registry::get\(\)\.at|declared)\(\s*(?:[\w.\[\]()]+,\s*)?"([^"]+)"'
)


def may_include(source: str, header: str) -> bool:
    layer = header.split("/")[0]
    for client in CLIENTS:
        if source.startswith(client):
            return layer == "ndgraph" or header == FOR_ALL or header.startswith(client)
    own = source.removeprefix("include/").split("/")[0]
    return layer in LAYERS and LAYERS.index(layer) <= LAYERS.index(own)


def file_violations(source: str, code: str) -> Iterator[str]:
    knows_no_device = source.startswith("graph/") and not source.startswith("graph/backends/")
    knows_no_os = source.startswith(ENGINE) and not source.startswith("libnd4j/platform/")
    for quote, header in re.findall(r'^#\s*include\s*(["<])(.+?)[">]', code, re.MULTILINE):
        if (quote == '"' or header.split("/")[0] in LAYERS) and not may_include(source, header):
            yield f"{source} may not include {header}"
        elif knows_no_device and re.fullmatch(DEVICE_HEADER, header):
            yield f"{source} includes {header}, but in graph/ only backends/ may know a device"
        elif knows_no_os and quote == "<" and re.fullmatch(OS_HEADER, header):
            yield f"{source} includes {header}, but only libnd4j/platform/ may call the operating system"
    for applies, pattern, rule in [
        (knows_no_device, DEVICE_TEST, "in graph/ only backends/ may know a device"),
        (source.startswith(COMPILER), OP_BY_STRING, "the compiler names an op by its handle, not by a string"),
        (knows_no_os, OS_CALL, "only libnd4j/platform/ may call the operating system"),
    ]:
        for found in re.finditer(pattern, re.sub(r"^#\s*include.*", "", code, flags=re.MULTILINE)) if applies else ():
            yield f"{source} has `{found[0]}`, but {rule}"


def violations_in(texts: Mapping[str, str]) -> Iterator[str]:
    codes = {source: re.sub(r'(?<![:"])//.*', "", text) for source, text in texts.items()}
    for source, code in codes.items():
        yield from file_violations(source, code)

    core = {source: code for source, code in codes.items() if re.fullmatch(CORE, source)}
    core_ops = {name for code in core.values() for name in re.findall(DECLARED_OP, code)}
    for source, code in core.items():
        for name in sorted(set(re.findall(CALLED_OP, code)) - core_ops):
            yield f"{source} calls '{name}', but the core calls only its own ops"

    for folder, count in Counter(Path(source).parent for source in codes if source.endswith(".cpp")).items():
        if count > MAX_CPP_FILES:
            yield f"{folder} has {count} .cpp files, but a folder has at most {MAX_CPP_FILES}"


def violations(root: Path, sources: Iterable[str]) -> Iterator[str]:
    return violations_in({source: (root / source).read_text() for source in sources})
