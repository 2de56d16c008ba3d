"""Fuzz the readers with libFuzzer, starting from good files of each kind.

Usage: fuzz.py PROGRAM SECONDS [READER...]
"""

import importlib
import io
import itertools
import json
import os
import re
import struct
import subprocess
import sys
import warnings
import zipfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import safetensors.numpy
import scipy.sparse
from onnx.backend.test.loader import load_model_tests

ROOT = Path(__file__).resolve().parent.parent
MAX_BYTES = 8192
ARRAYS = [
    np.arange(6.0).reshape(2, 3).T,
    np.array([1, 2], ">i2"),
    np.array(True),
    np.array(["a", "é"]),
    np.zeros([0, 2]),
]


def samediff_files() -> Iterator[bytes]:
    for path in [*ROOT.glob("examples/*.fb"), *ROOT.parent.glob("shared/conformance/**/graph.fb")]:
        if path.stat().st_size <= MAX_BYTES:
            yield path.read_bytes()


def onnx_files() -> Iterator[bytes]:
    """Integer inputs, which are mostly sizes and indices, go into the model, where the fuzzer can change them."""
    with warnings.catch_warnings(action="ignore"):
        cases = load_model_tests(kind="node")
    for case in cases:
        if case.model and case.data_sets:
            for declared, value in zip(case.model.graph.input, case.data_sets[0][0], strict=False):
                if isinstance(value, np.ndarray) and value.dtype.kind == "i":
                    case.model.graph.initializer.append(onnx.numpy_helper.from_array(value, declared.name))
            yield case.model.SerializeToString()


def other_domains_files() -> Iterator[bytes]:
    """The tests of ai.onnx.ml and com.microsoft make these models."""
    sys.path.append(str(ROOT / "tests_cpu" / "python"))
    for module in map(importlib.import_module, ("onnx_models.contrib", "onnx_models.ml")):
        yield from (model.SerializeToString() for model in module.small_models())


def dl4j_files() -> Iterator[bytes]:
    """Each zip, and its configuration without what is unset, followed by any normalizer."""

    def compact(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        return {key: value for key, value in pairs if value not in (None, "NaN") and not key.startswith("cudnn")}

    layer = (
        {"dense": {"nin": 2, "nout": 2, "updater": "ADAM"}},
        {"output": {"nin": 2, "nout": 1, "lossFunction": "MSE"}},
    )
    yield json.dumps({"confs": [{"layer": each} for each in layer]}).encode()
    for path in ROOT.parent.glob("shared/conformance/dl4j/*/model.zip"):
        with zipfile.ZipFile(path) as archive:
            configuration = json.loads(archive.read("configuration.json"), object_pairs_hook=compact)
            normalizer = [archive.read(name) for name in archive.namelist() if name == "normalizer.bin"]
        yield b"\0".join([json.dumps(configuration, separators=(",", ":")).encode(), *normalizer])
        yield path.read_bytes()


def safetensors_files() -> Iterator[bytes]:
    yield safetensors.numpy.save(
        {"a": np.arange(6.0).reshape(2, 3), "b": np.array(True), "c": np.zeros([0, 2], np.int16)}, {"note": "é"}
    )


def saved_by(*writers: Callable[..., Any]) -> Iterator[bytes]:
    for write in writers:
        for array in ARRAYS:
            write(file := io.BytesIO(), array)
            yield file.getvalue()


def bin_files() -> Iterator[bytes]:
    def block(mode: bytes, count_bytes: int, name: bytes, array: Any) -> bytes:
        header = [len(mode).to_bytes(2), mode, array.size.to_bytes(count_bytes), len(name).to_bytes(2), name]
        return b"".join([*header, array.tobytes()])

    for mode, width in [(b"MIXED_DATA_TYPES", 8), (b"DIRECT", 4)]:
        shape_info = np.array([2, 2, 3, 3, 1, 0, 1, ord("c")], f">i{width}")
        first = block(mode, width, b"LONG" if width == 8 else b"INT", shape_info)
        yield first + block(mode, width, b"FLOAT", np.arange(6, dtype=">f4"))


def plans() -> Iterator[bytes]:
    """Each instruction after the lines that declare the inputs, as -explain prints it and in the internal form."""
    start, instructions = (ROOT / "tests_cpu" / "fuzz" / "plans.txt").read_text().split("\n\n")
    for instruction in instructions.splitlines():
        yield (plan := f"{start}\n{instruction}\n").encode()
        yield re.sub(r"\.(?=[A-Z]|true|false)", "·", plan).replace(" ", "°").encode()


def matrix_files() -> Iterator[bytes]:
    yield from [b"1,2\n3,4e1\n", b'\xef\xbb\xbf"a";b\r\n1,5;"2"\r\n;\r\n', b"% ijv\n1 2 0.5\n"]
    yield b"%%MatrixMarket matrix coordinate real symmetric\n% A note\n2 2 1\n2 1 3.5\n"
    yield b"index,number\n1,1e-400\ninf,nan"
    yield b"%%MatrixMarket matrix array integer general\n2 1\n3\n4\n"
    begin, end = ("BMAT\0".encode("utf-16-le"), "EMAT\0".encode("utf-16-le"))
    yield b"d" + begin + struct.pack("<QHiQQ2f", 4, 0, 0, 1, 2, 1, 2) + end
    yield b"s" + begin + struct.pack("<QHiQQQ2f5Q", 4, 0, 7, 2, 3, 2, 1, 2, 2, 0, 0, 1, 2) + end


def npz_files() -> Iterator[bytes]:
    yield from saved_by(np.savez, np.savez_compressed)
    for matrix in (scipy.sparse.csr_array(ARRAYS[0]), scipy.sparse.coo_array(ARRAYS[0])):
        scipy.sparse.save_npz(file := io.BytesIO(), matrix, compressed=False)
        yield file.getvalue()


GOOD_FILES: dict[str, Callable[[], Iterator[bytes]]] = {
    "samediff": samediff_files,
    "onnx": onnx_files,
    "onnx_ml": other_domains_files,
    "onnx_writer": lambda: itertools.chain(onnx_files(), other_domains_files()),
    "dl4j": dl4j_files,
    "safetensors": safetensors_files,
    "npy": lambda: saved_by(np.save),
    "npz": npz_files,
    "bin": bin_files,
    "plan": plans,
    "matrix": matrix_files,
}


def prepared_folder(program: Path, reader: str) -> Path:
    """The folder keeps what the fuzzer has learnt for its next run, its log, and each input that failed."""
    folder = program.parent.parent / "fuzz" / reader
    if not (corpus := folder / "corpus").exists():
        files = list(GOOD_FILES[reader]())
        corpus.mkdir(parents=True)
        for number, contents in enumerate(files):
            (corpus / str(number)).write_bytes(contents)
    return folder


def survives(program: Path, seconds: str, folder: Path) -> bool:
    reader = folder.name
    options = [f"-max_total_time={seconds}", f"-max_len={MAX_BYTES}", "-timeout=20", "-malloc_limit_mb=1024"]
    with (folder / "log").open("w") as log:
        environment = os.environ | {"NDGRAPH_FUZZ_READER": reader}
        status = subprocess.call([program, *options, folder / "corpus"], cwd=folder, env=environment, stderr=log)
    last_line = (folder / "log").read_text(errors="replace").splitlines()[-1]
    print(f"{reader}: {f'FAILED; see {folder}' if status else last_line}", flush=True)
    return status == 0


if __name__ == "__main__":
    program, seconds, *readers = sys.argv[1:]
    folders = [prepared_folder(Path(program), reader) for reader in readers or GOOD_FILES]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda folder: survives(Path(program), seconds, folder), folders))
    sys.exit(not all(results))
