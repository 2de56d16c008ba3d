import ast
import ctypes
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import ndgraph
from installed import MOONS
from systems import needs_linux

FOLDER = Path(ndgraph.__file__).parent
# The loader would share this one between any two copies of libstdc++, and their locales would then crash.
LOCALE_SYMBOL = "_ZNSt8numpunctIcE2idE"


@needs_linux
def test_the_engine_shares_no_symbol_with_the_hosts_libraries():
    engine = ctypes.CDLL(str(FOLDER / "libndgraph.so"))
    assert hasattr(engine, "ndg_version")
    assert hasattr(ctypes.CDLL("libstdc++.so.6"), LOCALE_SYMBOL)
    for symbol in (LOCALE_SYMBOL, "__cxa_throw", "dnnl_version", "libdeflate_crc32"):
        assert not hasattr(engine, symbol)


@pytest.mark.parametrize("holder", ["CLI11", "Victor Zverovich", "Niels Lohmann", "Wenzel Jakob", "OpenBLAS Project"])
def test_the_package_carries_the_licences_of_what_it_bundles(holder):
    text = (FOLDER / "THIRD_PARTY_NOTICES.txt").read_text(encoding="utf-8")
    assert any(holder in line for line in text.splitlines() if "Copyright" in line)


USES = {
    "ndgraph": f"import ndgraph; assert ndgraph.load(r'{MOONS}').run({{'points': [[1, -0.5]]}})['moon'].item() == 1;"
    "x = ndgraph.ops.fill(shape=[400, 400], value=1.0, dtype='float32'); assert (x @ x)[0, 0].item() == 400;"
    "assert ndgraph.ops.cholesky([[4.0]]).item() == 2",
    "numpy": "import numpy; assert (numpy.ones([400, 400]) @ numpy.ones(400))[0] == 400",
    "torch": "import torch; assert torch.conv2d(torch.ones(8, 8, 64, 64), torch.ones(8, 8, 3, 3)).max() == 72",
    "sklearn": "import sklearn.cluster; sklearn.cluster.KMeans(1).fit([[0.0], [1.0]])",
    "onnxruntime": "import onnxruntime, onnxruntime.datasets as data;"
    "assert onnxruntime.InferenceSession(data.get_example('mul_1.onnx')).run(None, {'X': [[1, 1]] * 3})[0].max() == 6",
}


def errors_of(source):
    return subprocess.run([sys.executable, "-c", source], capture_output=True, text=True, check=True).stderr


@pytest.mark.parametrize("peer", ["numpy", "torch", "onnxruntime", "sklearn"])
@pytest.mark.parametrize("step", [1, -1], ids=["before", "after"])
def test_it_shares_a_process_with(peer, step):
    if find_spec(peer) is None:
        pytest.skip(f"{peer} is not installed")
    source = "\n".join([USES["ndgraph"], USES[peer]][::step] * 2)
    printed = errors_of(source)
    assert not printed or printed == errors_of(USES[peer])  # A peer may complain of the machine by itself.


def test_the_stub_has_each_ops_parameters_and_doc():
    stub = {
        each.name: each
        for each in ast.parse((FOLDER / "ops.pyi").read_text()).body
        if isinstance(each, ast.FunctionDef)
    }
    assert {name for name in dir(ndgraph.ops) if name.startswith(("reduce_", "conv"))} <= stub.keys()
    assert ast.get_docstring(stub["softmax"]) == ndgraph.ops.softmax.__doc__
    assert "axis: int | None" in ast.unparse(stub["softmax"].args)
