from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ndgraph
from bad_files import BAD_FILES, EXAMPLE
from dtypes import DTYPES
from samediff_writer import LOGIC, GraphWriter, Table, flat_array

POINTS = np.float32([[0, 1], [1, -0.5], [0.5, 0.25]])
# From ND4J 1.0.0-M2.1, which trained and saved the example.
PROBABILITIES = [[0.9999788, 2.1170345e-5], [8.637416e-7, 0.99999917], [0.19252904, 0.80747104]]


@pytest.mark.parametrize("source", [EXAMPLE, str(EXAMPLE), EXAMPLE.read_bytes()], ids=["path", "text", "bytes"])
@pytest.mark.parametrize("optimize", [True, False])
def test_the_example_gives_nd4js_results(source, optimize, device):
    results = ndgraph.load(source, device=device, optimize=optimize).run({"points": POINTS})
    assert list(results) == ["probabilities", "moon"]
    np.testing.assert_allclose(results["probabilities"], PROBABILITIES, 1e-4)
    assert results["moon"].tolist() == [0, 1, 1]


def test_a_graph_describes_itself():
    graph = ndgraph.load(EXAMPLE)
    assert graph.inputs == [ndgraph.ValueInfo("points", np.dtype("float32"), ("points_dim0", 2))]
    assert [(each.name, each.dtype) for each in graph.outputs] == [("probabilities", np.float32), ("moon", np.int64)]


def test_feeds_are_cast_and_may_be_views_lists_or_empty(device):
    graph = ndgraph.load(EXAMPLE, device=device)
    for feed in (
        POINTS.astype(np.float64),
        np.asfortranarray(POINTS),
        POINTS.tolist(),
        ndgraph.asarray(POINTS, device=device),
    ):
        np.testing.assert_allclose(graph.run({"points": feed}, "probabilities")["probabilities"], PROBABILITIES, 1e-4)
    assert graph.run({"points": POINTS[:0]})["probabilities"].shape == (0, 2)


def test_results_share_no_memory_with_weights_or_feeds():
    graph = ndgraph.load(EXAMPLE)
    results = graph.run({"points": POINTS}, ["w0", "points"])
    weights = results["w0"].tolist()
    results["w0"].numpy()[...] = 0
    assert graph.run(outputs=["w0"])["w0"].tolist() == weights
    assert not np.shares_memory(results["points"], POINTS)


def test_threads_share_a_graph(device):
    graph = ndgraph.load(EXAMPLE, device=device)
    with ThreadPoolExecutor(8) as pool:
        moons = pool.map(lambda count: graph.run({"points": np.tile(POINTS, [count, 1])})["moon"].tolist(), range(200))
    assert list(moons) == [[0, 1, 1] * count for count in range(200)]


@pytest.mark.parametrize(
    ("feeds", "outputs", "message"),
    [
        ({}, None, "missing input 'points'"),
        ({"point": POINTS}, None, r"no input 'point'; its inputs are \['points'\]"),
        ({"points": POINTS.T}, None, r"input 'points': expected the shape \[-1, 2\].*got \[2, 3\]"),
        ({"points": POINTS.astype(str)}, None, "input 'points': expected float32, got utf8"),
        ({"points": None}, None, "input 'points': .*NoneType"),
        ({"points": POINTS}, ["sun"], "no value 'sun'; its outputs are"),
        ([POINTS], None, "feeds: expected a dict"),
    ],
)
def test_a_bad_run_names_its_cause(feeds, outputs, message):
    with pytest.raises(ndgraph.Error, match=message):
        ndgraph.load(EXAMPLE).run(feeds, outputs)


def test_an_error_in_a_run_names_the_node(device):
    saved = (
        GraphWriter()
        .placeholder("ids", [-1], "int32")
        .constant("table", np.ones([3, 2], "f"))
        .node("embed", "gather", ["table", "ids"])
    )
    with pytest.raises(ndgraph.Error, match=r"node 'embed' \(gather\).*index 3 is out of range for an axis of size 3"):
        ndgraph.load(saved.to_bytes(), device=device).run({"ids": [0, 3]})["embed"].numpy()


@pytest.mark.parametrize("kind", BAD_FILES)
def test_a_bad_file_names_its_cause(kind):
    contents, message = BAD_FILES[kind]
    with pytest.raises(ndgraph.Error, match=message):
        ndgraph.load(contents)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("big_endian", [True, False])
def test_saved_arrays_keep_their_values(dtype, order, big_endian):
    arrays = {"matrix": np.arange(6).reshape(2, 3) * 7, "scalar": np.array(3), "empty": np.ones([2, 0])}
    writer = GraphWriter()
    for name, array in arrays.items():
        writer.constant(name, array.astype(dtype), order=order, big_endian=big_endian)
    for name, result in ndgraph.load(writer.to_bytes()).run({}, list(arrays)).items():
        assert (result.dtype, result.tolist()) == (dtype, arrays[name].astype(dtype).tolist())


def test_legacy_nodes_take_their_arguments_from_fields_and_properties(device):
    x = np.arange(6, dtype="f").reshape(2, 3)
    writer = GraphWriter().placeholder("x", [2, 3]).constant("big", np.int64([2**60])).constant("no axes", np.int32([]))
    writer.node("exact", "add_scalar", ["big"], "int64", (10, 0), {18: flat_array(np.int64(2**60 + 1))})
    writer.node("rows", "reduce_sum", ["x"], legacy=(6, 0), slots={11: np.int32([1]), 10: np.array([True, True])})
    writer.node("all", "reduce_sum", ["x"], legacy=(6, 0), slots={11: np.int32([2**31 - 1])})
    writer.node("none", "reduce_sum", ["x", "no axes"], legacy=(6, 0))
    writer.node("variance", "var", ["x"], legacy=(17, 0))
    writer.node("declared", "add", ["x", "x"], "float16")
    results = {
        name: each.numpy() for name, each in ndgraph.load(writer.to_bytes(), device=device).run({"x": x}).items()
    }
    assert results["exact"].tolist() == [2**61 + 1]
    assert results["rows"].tolist() == [[3], [12]]
    assert results["all"].tolist() == 15
    assert results["none"].tolist() == x.tolist()
    assert results["variance"].tolist() == x.var(ddof=1)
    np.testing.assert_array_equal(results["declared"], (2 * x).astype(np.float16), strict=True)


def test_switches_on_a_condition_and_on_its_copy_make_one_branch():
    writer = GraphWriter().placeholder("x", [2]).placeholder("y", [2]).placeholder("which", [], "bool")
    writer.node("copy", "identity", ["which"], "bool").switch("xs", "x", "which").switch("ys", "y", "copy")
    writer.node("sum", "add", ["xs", "ys"]).node("product", "multiply", ["xs:1", "ys:1"])
    graph = ndgraph.load(writer.node("out", "merge", ["sum", "product"], legacy=(LOGIC, 60)).to_bytes())
    for which, expected in [(False, [5, 8]), (True, [6, 15])]:
        assert graph.run({"x": [2, 3], "y": [3, 5], "which": which}, ["out"])["out"].tolist() == expected


def test_a_seed_decides_a_new_graphs_random_node(device):
    properties = [Table({0: "shape", 2: np.int64([2, 3])}), Table({0: "dataType", 6: ["DOUBLE"]})]
    saved = (
        GraphWriter()
        .node("u", "distribution_uniform", [], "float64", (20, 0), {4: properties, 8: np.array([5.0, 6])})
        .to_bytes()
    )

    def two_runs():
        ndgraph.seed(3)
        graph = ndgraph.load(saved, device=device)
        return np.array([graph.run()["u"] for _ in range(2)])

    runs = two_runs()
    assert runs.shape == (2, 2, 3)
    assert (runs.astype(int) == 5).all()
    assert len(np.unique(runs)) == 12
    assert (runs == two_runs()).all()
