"""What the reader does beyond single nodes: symbolic sizes, subgraphs, functions, external data and refusals."""

import shutil

import numpy as np
import onnx
import pytest
from onnx import helper

import ndgraph
from onnx_writer import ModelWriter, check, load
from systems import needs_links

X = np.arange(-5, 7, dtype=np.float32).reshape(3, 4)
WEIGHTS = np.arange(800, dtype=np.float32).reshape(4, 200)


@pytest.fixture(params=[True, False], ids=["optimised", "unoptimised"])
def options(request, device):
    return {"optimize": request.param, "device": device}


def product_model():
    writer = ModelWriter()
    return writer.model(writer.MatMul(writer.input("x", ["batch", 4]), WEIGHTS))


def first_result(graph, **feeds):
    return np.asarray(next(iter(graph.run(feeds).values())))


def test_sizes_keep_their_names_and_an_initializer_is_no_required_input():
    model = product_model()
    model.graph.input.append(helper.make_tensor_value_info(model.graph.initializer[0].name, 1, [4, 200]))
    assert load(model).inputs == [ndgraph.ValueInfo("x", np.dtype("float32"), ("batch", 4))]


def test_an_input_with_an_initializer_may_be_fed(options):
    writer, branch = ModelWriter(), ModelWriter()
    weights, shift, private = (writer.constant(each) for each in (WEIGHTS, np.float32([1, 2]), 2.0))
    product = writer.Mul(writer.MatMul(writer.input("x", [3, 4]), writer.input(weights, [4, 200])), private)
    summed = branch.graph(branch.ReduceSum(writer.input(shift, ["n"]), keepdims=0))
    first = load(writer.model(writer.Add(product, writer.If(True, then_branch=summed, else_branch=summed))), **options)
    for graph in (first, ndgraph.load(first.to_bytes(), **options)):
        for fed in ({}, {weights: -WEIGHTS}, {shift: [1, 2, 3]}, {shift: [5], weights: WEIGHTS + 1}, {}):
            expected = 2 * X @ fed.get(weights, WEIGHTS) + sum(fed.get(shift, [1, 2]))
            assert first_result(graph, x=X, **fed).tolist() == expected.tolist()
        gradients = graph.gradients({"x": X, weights: np.ones([4, 200])})
        assert (gradients[private].item(), gradients[weights].shape) == (200 * X.sum(), (4, 200))
        with pytest.raises(ndgraph.Error, match=rf"input '{weights}': expected the shape \[4, 200\], got \[4, 1\]"):
            first_result(graph, x=X, **{weights: np.ones([4, 1])})
        with pytest.raises(ndgraph.Error, match=f"no input '{private}'"):
            first_result(graph, x=X, **{private: 3})


def test_a_weight_that_is_not_fed_is_still_folded(device):
    writer = ModelWriter()
    weights = writer.input(writer.constant(WEIGHTS), [4, 200])
    graph = load(writer.model(writer.MatMul(writer.input("x", [3, 4]), writer.Sqrt(weights))), device=device)
    assert len(graph.profile({"x": X})) < len(graph.profile({"x": X, weights: WEIGHTS}))


@pytest.mark.parametrize("op", ["RandomUniform", "RandomNormal", "Bernoulli", "Dropout"])
def test_a_seeded_draw_differs_between_trips_and_not_between_runs(op, options):
    writer, loop, scan, branch = (ModelWriter() for _ in range(4))
    halves = np.full(500, 0.5, np.float32)
    arguments = {"Bernoulli": [halves], "Dropout": [halves, 0.5, True]}.get(op, [])
    drawn = branch.graph(getattr(branch, op)(*arguments, seed=3.0, shape=None if arguments else [500]))
    inner = scan.graph(scan.If(scan.input("step", [], bool), then_branch=drawn, else_branch=drawn))
    loop.input("trip", [], np.int64)
    body = loop.graph(loop.input("goes on", [], bool), loop.Scan([True, False, True], body=inner, num_scan_inputs=1))
    graph = load(writer.model(writer.Loop(4, True, body=body)), **options)
    draws = first_result(graph).reshape(12, 500)
    assert np.abs(np.corrcoef(draws) - np.eye(12)).max() < 0.2
    expected = {"RandomUniform": [0.5, 12**-0.5], "RandomNormal": [0, 1]}.get(op, [0.5, 0.5])
    np.testing.assert_allclose([draws.mean(), draws.std()], expected, atol=0.05)
    for again in (graph, ndgraph.load(graph.to_bytes(), **options)):
        np.testing.assert_array_equal(first_result(again).reshape(12, 500), draws)


def test_a_constant_may_be_text():
    writer = ModelWriter()
    model = writer.model(writer.Constant(value_string="é"), writer.Constant(value_strings=["a,b", ""]))
    assert [each.tolist() for each in load(model).run().values()] == ["é", ["a,b", ""]]


def test_a_tensor_with_bytes_to_spare_is_refused():
    model = product_model()
    model.graph.initializer[0].dims[1] = 100
    with pytest.raises(ndgraph.Error, match="needs 1600 bytes, and there are 3200"):
        load(model)


def test_one_graph_serves_every_size(options):
    writer = ModelWriter()
    x = writer.input("x", ["batch", "length", 4])
    length = writer.Gather(writer.Shape(x), 1)
    places = writer.Cast(writer.Range(0, length, 1), to=1)
    shape = writer.Concat([-1], writer.Unsqueeze(writer.Mul(length, 2), [0]), axis=0)
    model = writer.model(writer.Reshape(writer.Add(x, writer.Unsqueeze(places, [1])), shape))
    graph = load(model, **options)
    for sizes in [(2, 3), (1, 1), (5, 40), (2, 3), (1, 7), (3, 1)]:
        check(model, {"x": np.random.default_rng(0).random([*sizes, 4], np.float32)}, graph)


def test_shapes_may_depend_on_data(options):
    writer = ModelWriter()
    x = writer.input("x", [3, 4])
    positive = writer.GatherND(x, writer.Transpose(writer.NonZero(writer.Greater(x, 0.0))))
    count = writer.Cast(writer.Abs(writer.ReduceMax(x, keepdims=0)), to=7)
    model = writer.model(
        writer.Sqrt(positive), writer.Tile(x, writer.Concat([1], writer.Unsqueeze(count, [0]), axis=0))
    )
    graph = load(model, **options)
    for shift in (0, 2, -6, -8, 0):
        check(model, {"x": X + shift}, graph)


def test_a_loop_holds_an_if_that_sees_outer_values(options):
    writer, body, even, odd = (ModelWriter() for _ in range(4))
    x, trips = writer.input("x", [3, 4]), writer.input("trips", [], np.int64)
    trip, _, total = body.input("trip", [], np.int64), body.input("goes on", [], bool), body.input("total", [3, 4])
    branches = {"then_branch": even.graph(even.Add(total, x)), "else_branch": odd.graph(odd.Mul(total, 2.0))}
    updated = body.If(body.Equal(body.Mod(trip, 2), 0), **branches)
    largest = body.ReduceMax(updated, keepdims=0)
    results = writer.Loop(trips, True, x, results=2, body=body.graph(body.Less(largest, 100.0), updated, largest))
    graph = load(writer.model(*results), **options)
    for trips, factors in [(1, [2]), (3, [2, 4, 5]), (99, [2, 4, 5, 10, 11, 22])]:
        total, maxima = graph.run({"x": X, "trips": np.int64(trips)}).values()
        assert (total.tolist(), maxima.tolist()) == ((X * factors[-1]).tolist(), [6 * each for each in factors])
    assert first_result(graph, x=X, trips=np.int64(0)).tolist() == X.tolist()


def test_a_scan_runs_backward_along_any_axis(options):
    writer, body = ModelWriter(), ModelWriter()
    total = body.Add(body.input("total", [3]), body.input("column", [3]))
    directions = {"scan_input_directions": [1], "scan_output_directions": [1]}
    _, sums = writer.Scan(
        np.zeros(3, "f"), writer.input("x", [3, 4]), results=2, body=body.graph(total, body.Identity(total)),
        num_scan_inputs=1, scan_input_axes=[1], scan_output_axes=[-1], **directions,
    )  # fmt: skip
    assert first_result(load(writer.model(sums), **options), x=X).tolist() == X[:, ::-1].cumsum(1)[:, ::-1].tolist()


@pytest.mark.parametrize(("dilation", "expected"), [(1, [2, 4, 5.5]), (2, [3, 8 / 3])])
def test_a_window_past_the_end_averages_as_pytorchs_unless_it_is_dilated(dilation, expected, options):
    writer = ModelWriter()
    window = {"kernel_shape": [3], "strides": [2], "dilations": [dilation], "ceil_mode": 1, "count_include_pad": 1}
    graph = load(writer.model(writer.AveragePool(writer.input("x", [1, 1, 6]), **window)), **options)
    np.testing.assert_allclose(first_result(graph, x=np.arange(1.0, 7)[None, None])[0, 0], expected, 1e-6)


def function(name, *nodes, **fields):
    return helper.make_function("local", name, ["in"], ["out"], nodes, [helper.make_opsetid("", 20)], **fields)


def call(name, source="in", result="out", **attributes):
    return helper.make_node(name, [source], [result], domain="local", **attributes)


def test_functions_nest_and_take_attributes_and_defaults(options):
    leak = helper.make_node("LeakyRelu", ["in"], ["out"])
    leak.attribute.append(helper.make_attribute_ref("alpha", onnx.AttributeProto.FLOAT, ref_attr_name="slope"))
    functions = [
        function("Leak", leak, attribute_protos=[helper.make_attribute("slope", 0.5)]),
        function("Twice", call("Leak", result="middle"), call("Leak", "middle", slope=0.25)),
    ]
    writer = ModelWriter()
    model = writer.model(writer.Twice(writer.input("x", [3, 4]), domain="local"), functions=functions)
    assert first_result(load(model, **options), x=X).tolist() == np.where(X < 0, X / 8, X).tolist()


def test_a_function_that_calls_itself_is_refused():
    writer = ModelWriter()
    model = writer.model(writer.F0(writer.input("x", [3, 4]), domain="local"), functions=[function("F0", call("F0"))])
    with pytest.raises(ndgraph.Error, match="nest more than 64 deep"):
        load(model)


def test_one_error_lists_every_unsupported_node():
    writer, branch = ModelWriter(), ModelWriter()
    x = writer.input("x", [3, 4])
    inner = branch.graph(branch.Neg(branch.Frobnicate(x, name="inner")))
    chosen = writer.If(True, then_branch=inner, else_branch=ModelWriter().graph(x))
    last = writer.Cast(
        writer.Twiddle(writer.Frobnicate(chosen, name="outer"), name="own", domain="local"), to=14, name="c"
    )
    with pytest.raises(ndgraph.Error) as caught:
        load(writer.model(last))
    assert str(caught.value).splitlines()[1:] == [
        "  unknown op 'Frobnicate', in 2 nodes, such as node 'inner' (Frobnicate)",
        "  the type complex64, in node 'c' (Cast)",
        "  unknown op 'local.Twiddle', in node 'own' (Twiddle)",
        "An op of your own can fill the gap: register it under the unknown op's name before loading.",
    ]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (
            lambda writer: writer.Add("x", "nowhere", name="sum"),
            r"node 'sum' \(Add\): nothing gives the value 'nowhere'",
        ),
        (lambda writer: writer.Softmax("x", axis="last", name="s"), r"node 's' \(Softmax\).*'axis'"),
        (lambda writer: writer.Softmax("x", axis=2, name="s"), r"node 's' \(Softmax\).*expected -2 to 1, got 2"),
        (lambda writer: writer.Squeeze("x", [1], name="s"), r"node 's'.*axis 1 of the shape \[3, 4\] is not of size 1"),
        (lambda writer: writer.MatMul("x", "x", name="m"), r"node 'm' \(MatMul\).*4 columns against 3 rows"),
        (lambda writer: writer.Gather("x", writer.ArgMax("x", axis=1), name="g"), r"node 'g'.*index 3 is out of range"),
    ],
)
def test_a_bad_node_is_named(build, message, options):
    writer = ModelWriter()
    writer.input("x", [3, 4])
    with pytest.raises(ndgraph.Error, match=message):
        first_result(load(writer.model(build(writer)), **options), x=X)


def test_damage_anywhere_gives_a_result_or_an_error():
    writer = ModelWriter()
    image = writer.Conv(
        writer.Reshape(writer.input("x", [3, 4]), [1, 1, 3, 4]), np.ones([2, 1, 2, 2], "f"), pads=[1] * 4
    )
    whole = writer.model(writer.Softmax(writer.MaxPool(image, kernel_shape=[2, 2]), axis=1)).SerializeToString()
    refused = 0
    for place in range(len(whole)):
        for flip in (1, 0x40, 0x80):
            try:
                ndgraph.load(whole[:place] + bytes([whole[place] ^ flip]) + whole[place + 1 :]).run({"x": X})
            except ndgraph.Error:
                refused += 1
        with pytest.raises(ndgraph.Error):
            ndgraph.load(whole[: min(place, len(whole) - 20)])
    assert refused > len(whole)


@pytest.fixture
def saved(tmp_path):
    """A model with external data, in a folder of its own."""
    path = tmp_path / "model" / "model.onnx"
    path.parent.mkdir()
    onnx.save(product_model(), path, save_as_external_data=True, location="weights.bin")
    return path


def point_at(path, **entries):
    model = onnx.load(path, load_external_data=False)
    for entry in model.graph.initializer[0].external_data:
        entry.value = entries.get(entry.key, entry.value)
    path.write_bytes(model.SerializeToString())


def assert_loads(path):
    assert first_result(ndgraph.load(path), x=X).tolist() == (X @ WEIGHTS).tolist()


def test_external_data_is_read_from_the_models_folder(saved, monkeypatch):
    assert_loads(saved)
    (saved.parent / "data").mkdir()
    (saved.parent / "weights.bin").rename(saved.parent / "data" / "größe.bin")
    point_at(saved, location="./data/größe.bin")
    monkeypatch.chdir(saved.parent)
    assert_loads(saved.name)


@pytest.mark.parametrize("keys", [{"location"}, {"location", "offset"}, {"location", "length"}])
def test_external_data_needs_only_its_location(saved, keys):
    model = onnx.load(saved, load_external_data=False)
    entries = model.graph.initializer[0].external_data
    for entry in [each for each in entries if each.key not in keys]:
        entries.remove(entry)
    saved.write_bytes(model.SerializeToString())
    assert_loads(saved)


@needs_links
def test_external_data_is_read_from_hugging_faces_cache(saved, tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots" / "main"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    for number, name in enumerate(["model.onnx", "weights.bin"]):
        (saved.parent / name).rename(blobs / str(number))
        (snapshot / name).symlink_to(f"../../blobs/{number}")
    assert_loads(snapshot / "model.onnx")


@needs_links
def test_external_data_is_read_beside_the_file_that_a_link_names(saved, tmp_path):
    (tmp_path / "latest.onnx").symlink_to(saved)
    assert_loads(tmp_path / "latest.onnx")


@needs_links
@pytest.mark.parametrize("location", ["../other.bin", "absolute", "link.bin", "up/other.bin", "../model2/other.bin"])
def test_external_data_elsewhere_is_refused(saved, tmp_path, location):
    (tmp_path / "model2").mkdir()
    for folder in (tmp_path, tmp_path / "model2"):
        shutil.copy(saved.parent / "weights.bin", folder / "other.bin")
    (saved.parent / "link.bin").symlink_to("../model2/other.bin")
    (saved.parent / "up").symlink_to("..")
    point_at(saved, location=str(tmp_path / "other.bin") if location == "absolute" else location)
    with pytest.raises(ndgraph.Error, match="lies outside the model's folder"):
        ndgraph.load(saved)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "absent.bin"}, r'"absent\.bin" is not in'),
        ({"location": "."}, "not a regular file"),
        ({"offset": "8"}, "truncated"),
        ({"offset": "-1"}, "its offset is"),
        ({"length": "12"}, "needs 3200 bytes"),
    ],
)
def test_bad_external_data_names_its_cause(saved, entries, message):
    point_at(saved, **entries)
    with pytest.raises(ndgraph.Error, match=message):
        ndgraph.load(saved)


def test_tensors_cannot_share_their_external_data_without_end(saved):
    model = onnx.load(saved, load_external_data=False)
    weights = next(each for each in model.graph.initializer if each.external_data)
    for number in range(30_000):
        model.graph.initializer.add().CopyFrom(weights)
        model.graph.initializer[-1].name = f"again{number}"
    saved.write_bytes(model.SerializeToString())
    with pytest.raises(ndgraph.Error, match="come to more than 4 times its size"):
        ndgraph.load(saved)


@pytest.fixture
def embedding(tmp_path):
    """The path of a model that looks up rows of a large table and scores them against it, and the table."""
    table = np.random.default_rng(0).integers(-3, 4, (20_000, 256)).astype(np.float32)
    writer = ModelWriter()
    name = writer.constant(table)
    rows = writer.Gather(name, writer.input("ids", ["length"], np.int64))
    model = writer.model(rows, writer.MatMul(rows, writer.Transpose(name)), writer.Gather(name, "ids", axis=1))
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="table.bin")
    return tmp_path / "model.onnx", table


def test_a_table_in_a_file_outlives_its_name(embedding, options):
    path, table = embedding
    graph = ndgraph.load(path, **options)
    path.with_name("table.bin").unlink()
    for ids in ([5, -1, 5], [255, 0, 5, -256]):
        rows, scores, columns = graph.run({"ids": np.array(ids)}).values()
        np.testing.assert_array_equal(rows, table[ids])
        np.testing.assert_array_equal(scores, table[ids] @ table.T)
        np.testing.assert_array_equal(columns, table[:, ids])


@pytest.mark.parametrize("size", [0, 20_000 * 1024 + 1])
def test_a_table_whose_file_is_written_to_gives_an_error(embedding, size):
    path, table = embedding
    graph = ndgraph.load(path)

    def look_up(*ids):
        return graph.run({"ids": np.array(ids)}, graph.outputs[0].name).popitem()[1]

    np.testing.assert_array_equal(look_up(19_999, 7), table[[19_999, 7]])
    with pytest.raises(ndgraph.Error, match=r"indices: .*20000"):
        look_up(20_000)
    path.with_name("table.bin").write_bytes(bytes(size))
    with pytest.raises(ndgraph.Error, match=r"table\.bin has been written to"):
        look_up(8)
    np.testing.assert_array_equal(look_up(7), table[[7]])


def test_bytes_cannot_name_a_file(saved):
    with pytest.raises(ndgraph.Error, match="must be loaded by its path"):
        ndgraph.load(saved.read_bytes())
