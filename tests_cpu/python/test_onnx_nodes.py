"""Each of ONNX's own node tests passes, unless onnx_refusals.txt lists it as one that the loader refuses."""

import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

import ndgraph
from ndgraph import onnx_backend
from onnx_runtime import assert_same

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    CASES = load_model_tests(kind="node")

NEEDS_NUMPYS_STREAM = re.compile("training_dropout|bernoulli")
# Written out and rounded at each node, these miss their tolerances. The CPU's plans keep half types wide.
NEEDS_FEW_ROUNDINGS = re.compile("(small_log_probability|small_loss|causal_fp16).*expanded")
# The tensor cores take the softmax's weights as halves, which moves a result by up to two units in its last place.
NEEDS_WIDE_WEIGHTS = re.compile("test_attention_.*fp16$")
# These expect the rounding errors of NumPy's float32 FFT, such as 1.9e-7 for an exact 0, to within 1e-7.
NEEDS_NUMPYS_ROUNDING = re.compile("test_dft_inverse(_opset19)?$")
REFUSALS = set(Path(__file__).with_name("onnx_refusals.txt").read_text().split())
# The list is whole for this release of onnx, which has this many cases.
LISTED_RELEASE, LISTED_CASES = "1.24", 2228
IS_LISTED_RELEASE = onnx.__version__.startswith(f"{LISTED_RELEASE}.")


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def flattened(values):
    """ONNX's runner cannot compare the scalars in a sequence, so each sequence becomes its length and its entries."""
    return [part for each in values for part in ([np.array(len(each)), *each] if isinstance(each, list) else [each])]


def expect_listed(refused):
    """Another release may add cases that are refused, but then as many must load as in the listed one."""
    assert not (REFUSALS & {case.name for case in CASES}) - refused, "these load now, so take them off the list"
    if IS_LISTED_RELEASE:
        assert refused == REFUSALS
    elif refused - REFUSALS:
        warnings.warn(f"onnx {onnx.__version__} has unlisted refusals: {sorted(refused - REFUSALS)}", stacklevel=1)
    assert len(CASES) - len(refused) >= LISTED_CASES - len(REFUSALS)


def passes(case, device, optimize):
    try:
        prepared = onnx_backend.prepare(case.model, device.upper(), optimize=optimize)
    except ndgraph.Error as error:
        if "the model needs what is not supported:\n" not in str(error):
            raise
        return False
    for inputs, outputs in case.data_sets:
        results = prepared.run([as_array(each) for each in inputs])
        atol = 1e-6 if NEEDS_NUMPYS_ROUNDING.match(case.name) else case.atol
        rtol = 2e-3 if device != "cpu" and NEEDS_WIDE_WEIGHTS.match(case.name) else case.rtol
        Runner.assert_similar_outputs(flattened([as_array(each) for each in outputs]), flattened(results), rtol, atol)
    return True


@pytest.mark.parametrize("optimize", [True, False])
def test_no_case_is_answered_wrongly(optimize, device):
    refused, wrong = set(), {}
    rounds_often = not optimize or device != "cpu"
    for case in CASES:
        if NEEDS_NUMPYS_STREAM.search(case.name) or (rounds_often and NEEDS_FEW_ROUNDINGS.search(case.name)):
            continue
        try:
            if not passes(case, device, optimize):
                refused.add(case.name)
        except (AssertionError, ndgraph.Error) as error:
            wrong[case.name] = " ".join(str(error).split())[:300]
    assert not wrong, "\n".join(f"{name}: {error}" for name, error in wrong.items())
    expect_listed(refused)


@pytest.mark.skipif(not IS_LISTED_RELEASE, reason="the manual counts the cases of another release of onnx")
def test_the_manual_has_the_count():
    passing = [case for case in CASES if case.name not in REFUSALS and not NEEDS_NUMPYS_STREAM.search(case.name)]
    claim = f"Of the {len(CASES):,} node tests of onnx {LISTED_RELEASE}, {len(passing):,} pass."
    assert claim in (Path(__file__).parents[2] / "docs/onnx.md").read_text()


def test_conversion_keeps_every_result(tmp_path):
    refused = set()
    for case in CASES:
        try:
            graph = ndgraph.load(case.model.SerializeToString())
        except ndgraph.Error:
            refused.add(case.name)
            continue
        graph.save(tmp_path / "case.fb")
        again = ndgraph.load(tmp_path / "case.fb")
        assert (again.inputs, again.outputs) == (graph.inputs, graph.outputs), case.name
        feeds = {each.name: as_array(value) for each, value in zip(graph.inputs, case.data_sets[0][0], strict=True)}
        results = []
        for each in (graph, again):
            ndgraph.seed(1)
            results.append(list(each.run(feeds).values()))
        assert_same(*results, tolerance=0)
    expect_listed(refused)


def test_the_backend_runs_one_node():
    node = onnx.helper.make_node("Clip", ["x", "", "high"], ["y"])
    results = onnx_backend.run_node(node, [np.float32([1, 5]), np.float32(3)])
    assert results[0].tolist() == results["y"].tolist() == [1, 3]
    assert onnx_backend.supports_device("CPU")
