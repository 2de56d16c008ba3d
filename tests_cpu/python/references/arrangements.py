"""Ops that move, choose, count and scatter elements."""

import numpy as np

from .core import between, normal


def shape_cases():
    x, y = normal(3, 4, 5), normal(2, 3)
    yield "identity_n", [x, y], {}, [x, y]
    yield "expose", [x, y], {}, [x, y]
    yield "after", [x, y], {}, x
    yield "check_numerics", [x], {}, x
    yield "Assert", [np.array([True]), x], {}, np.True_
    yield "noop", [], {}, np.float32(0)
    yield "reshapeas", [x, x.reshape(6, 10)], {}, x.reshape(6, 10)
    yield "set_shape", [x], {"shape": [6, 10]}, x.reshape(6, 10)
    yield "flatten_2d", [x], {"axis": 2}, x.reshape(12, 5)
    for order in "cf":
        yield "flatten", [x, y], {"order": ord(order)}, np.concatenate([x.ravel(order), y.ravel(order)])
    yield "order", [x], {"fortran": True}, x
    yield "fill_as", [x], {"value": 2.5}, np.full_like(x, 2.5)
    yield "create", [], {"shape": [2, 3], "dtype": "int32"}, np.zeros([2, 3], np.int32)
    yield "shapes_of", [x, y], {}, [np.array(x.shape), np.array(y.shape)]
    yield "size_at", [x], {"axis": 1}, np.int64(4)
    yield "is_numeric_tensor", [x], {}, np.True_
    yield "min_max_datatype", [], {"dtype": "float32"}, np.finfo("f").tiny
    yield "min_max_datatype", [], {"dtype": "float16", "largest": True}, np.finfo("e").max
    yield "min_max_datatype", [], {"dtype": "int8"}, np.int8(-128)
    yield (
        "broadcast_dynamic_shape",
        [np.int32([2, 1, 3]), np.int32([4, 1])],
        {},
        np.int32(np.broadcast_shapes([2, 1, 3], [4, 1])),
    )
    yield (
        "broadcastgradientargs",
        [],
        {"first_shape": [2, 1, 3], "second_shape": [4, 1]},
        [np.array([1]), np.array([0, 2])],
    )
    yield "evaluate_reduction_shape", [], {"shape": x.shape, "axes": [1]}, np.array(x.sum(1).shape)
    yield "evaluate_reduction_shape", [], {"shape": y.shape, "axes": [0], "at_least_matrix": True}, np.array([1, 3])
    point, whole, interval = np.array([0, 1, 1, 2, 1]), np.array([2, 0, 1, 1]), np.array([1, 2, 1, 1, 3, 2, 1])
    yield "create_view", [x, point, whole, interval], {}, x[2, :, 1:4:2]


def moving_cases():
    x = normal(3, 4, 5)
    yield "roll", [x], {"shifts": [-1, 7], "axes": [0, 2]}, np.roll(x, [-1, 7], [0, 2])
    yield "roll", [x], {"shifts": 7}, np.roll(x, 7)
    yield "repeat", [x], {"repeats": [2], "axis": 1}, x.repeat(2, 1)
    yield "repeat", [x], {"repeats": [2, 1, 3]}, x.repeat([2, 1, 3], 0)
    yield "tile_to_shape", [x], {"shape": [6, 4, 15]}, np.tile(x, [2, 1, 3])
    for includes_edge, mode in enumerate(["reflect", "symmetric"]):
        margins = [(1, 2), (0, 3), (2, 0)]
        yield (
            "mirror_pad",
            [x],
            {"paddings": np.ravel(margins), "includes_edge": includes_edge},
            np.pad(x, margins, mode),
        )
    yield "split_v", [x], {"sizes": [1, -1, 2], "axis": 2}, np.split(x, [1, 3], 2)
    yield "tear", [x], {"axes": [0, 2]}, list(x.transpose(1, 0, 2))
    yield "parallel_stack", list(x), {}, x
    vectors = [normal(2), normal(3), normal(4)]
    yield "meshgrid", vectors, {}, list(np.meshgrid(*vectors))
    yield "meshgrid", vectors, {"cartesian": False}, list(np.meshgrid(*vectors, indexing="ij"))
    lengths, turned = np.int32([0, 4, 2, 3, 1]), x.copy()
    for example, length in enumerate(lengths):
        turned[:, :length, example] = x[:, :length, example][:, ::-1]
    yield "reverse_sequence", [x, lengths], {"sequence_axis": 1, "batch_axis": 2}, turned
    yield "cumsum", [x], {"axis": [0, 2]}, x.swapaxes(0, 1).reshape(4, 15).cumsum(1).reshape(4, 3, 5).swapaxes(0, 1)
    yield "cumprod", [x], {"axis": 2}, x.cumprod(2)
    yield "cumprod", [x], {"axis": 1, "exclusive": True, "reverse": True}, x[:, ::-1].cumprod(1)[:, ::-1] / x

    image, margins = normal(2, 5, 4, 3), [0, 1, 2, 0]
    padded = np.pad(image, [(0, 0), (0, 1), (2, 0), (0, 0)])
    blocks = [padded[:, row::2, column::2] for row in range(2) for column in range(2)]
    for ending, block in {"": 2, "_nd": [2, 2]}.items():
        yield f"space_to_batch{ending}", [image], {"block": block, "paddings": margins}, np.concatenate(blocks)
        yield f"batch_to_space{ending}", [np.concatenate(blocks)], {"block": block, "crops": margins}, image
    for channels_last, order in {True: (0, 1, 2, 3), False: (0, 3, 1, 2)}.items():
        wide, deep = padded.transpose(order), np.concatenate(blocks, 3).transpose(order)
        yield "space_to_depth", [wide], {"block": 2, "channels_last": channels_last}, deep
        yield "depth_to_space", [deep], {"block": 2, "channels_last": channels_last}, wide


def applied(function, x, places, updates):
    result = x.copy()
    function.at(result, places, updates)
    return result


def scatter_cases():
    x, places, updates = normal(5, 3), np.int32([3, 0, 3, 1]), between(0.5, 2, 4, 3)
    functions = {
        "add": np.add,
        "sub": np.subtract,
        "mul": np.multiply,
        "div": np.divide,
        "max": np.maximum,
        "min": np.minimum,
    }
    for name, function in functions.items():
        yield f"scatter_{name}", [x, places, updates], {}, applied(function, x, places, updates)
    replaced = x.copy()
    replaced[places[1:]] = updates[1:]
    yield "scatter_upd", [x, places[1:], updates[1:]], {}, replaced
    yield "scatter_nd_update", [x, places[1:, None], updates[1:]], {}, replaced
    cells, values = np.int32([[3, 1], [0, 2], [3, 1]]), normal(3)
    yield "scatter_nd_add", [x, cells, values], {}, applied(np.add, x, tuple(cells.T), values)
    yield "scatter_nd_sub", [x, cells, values], {}, applied(np.subtract, x, tuple(cells.T), values)
    yield "scatter_nd", [cells, values], {"shape": [5, 3]}, applied(np.add, 0 * x, tuple(cells.T), values)
    settings = {"operation": 1, "axes": [0], "index_list": [4, 0, 1]}
    yield "scatter_update", [x.T, updates[1:].T], settings, applied(np.subtract, x, [4, 0, 1], updates[1:]).T
    taps, weights = np.int32([[3, -1], [0, 0], [2, 1]]), normal(3, 2)
    yield "weighted_take", [x, taps, weights], {}, np.einsum("itc,it->ic", x[taps], weights)
    yield "embedding_lookup", [x, places], {}, x[places]

    x, ids = normal(7, 3), np.int32([2, 0, 2, 1, 0, 2, 1])
    reductions = {"sum": np.sum, "prod": np.prod, "mean": np.mean, "max": np.max, "min": np.min,
                  "sqrt_n": lambda x, axis: x.sum(axis) / np.sqrt(len(x))}  # fmt: skip
    for name, function in reductions.items():
        yield (
            f"unsorted_segment_{name}",
            [x, ids],
            {"count": 3},
            np.array([function(x[ids == each], 0) for each in range(3)]),
        )
        if name != "sqrt_n":
            in_order = np.sort(ids)
            yield (
                f"segment_{name}",
                [x, in_order],
                {},
                np.array([function(x[in_order == each], 0) for each in range(3)]),
            )
    parts = [x[ids == each] for each in range(3)]
    yield "dynamic_partition", [x, ids], {"parts": 3}, parts
    yield "dynamic_stitch", [*(np.flatnonzero(ids == each).astype(np.int32) for each in range(3)), *parts], {}, x


def choosing_cases():
    x, y = normal(2, 4, 5)
    mask = x > 0
    yield "Switch", [x, np.True_], {}, [x[0, :0], x]
    yield "Where", [mask], {}, np.argwhere(mask)
    yield "Where", [mask, x, y], {}, np.where(mask, x, y)
    yield "where_np", [mask], {}, list(np.nonzero(mask))
    placed = x.copy()
    np.place(placed, mask, y)
    yield "where_np", [mask, x, y], {}, placed
    line = (normal(30) * 2).round() + 0.0
    values = list(dict.fromkeys(line))
    found = [np.array(values), np.array([values.index(each) for each in line])]
    yield "unique", [line], {}, found
    yield "unique_with_counts", [line], {}, [*found, np.bincount(found[1])]
    is_kept = ~np.isin(line, [2, -1, 0])
    yield "listdiff", [line, np.array([2.0, -1, 0])], {}, [line[is_kept], np.flatnonzero(is_kept)]
    yield "nth_element", [x], {"n": 1, "descending": True}, np.sort(x)[:, -2]
    targets = np.int32([0, 4, 2, 2])
    yield "in_top_k", [x, targets], {"k": 2}, (np.argsort(-x)[:, :2] == targets[:, None]).any(1)
    order = np.int32([3, 0, 4, 1, 2])
    yield "invert_permutation", [order], {}, np.argsort(order).astype(np.int32)
    for line in ([1.0, 2, 3], [1.0, 1, 3], [2.0, 1, 3]):
        yield "is_non_decreasing", [np.array(line)], {}, (np.diff(line) >= 0).all()
        yield "is_strictly_increasing", [np.array(line)], {}, (np.diff(line) > 0).all()


def counting_cases():
    labels, guesses, weights = np.int32([0, 3, 1, 1, 3]), np.int32([0, 1, 1, 1, 2]), normal(5)
    yield "onehot", [labels], {"depth": 4, "axis": 0, "on": 2, "off": -1}, (np.eye(4, dtype="f")[labels] * 3 - 1).T
    yield "sequence_mask", [labels], {}, np.arange(3) < labels[:, None]
    yield "sequence_mask", [labels], {"width": 5}, np.arange(5) < labels[:, None]
    yield "bincount", [labels], {"min_length": 6}, np.bincount(labels, minlength=6).astype(np.int32)
    yield "bincount", [labels, weights], {"max_length": 2}, np.bincount(labels, weights)[:2]
    yield "confusion_matrix", [labels, guesses], {}, applied(np.add, np.zeros([4, 4], int), (labels, guesses), 1)
    yield "firas_sparse", [np.array([[3.5, 2, 1, 2, 3, 2, -1, 2, 1]])], {"values": [3, 1]}, np.array([[6.5, 1]])


def text_cases():
    lines, space = np.array(["a b", "", "c  dé"]), np.array(" ")
    pieces = np.array([piece for line in lines for piece in line.split(" ")])
    cells = np.array([(row, column) for row, line in enumerate(lines) for column, _ in enumerate(line.split(" "))])
    yield "split_string", [lines, space], {}, pieces
    yield "compat_string_split", [lines, space], {}, [cells.ravel(), pieces]
    dense = np.array([["a", "b", "?"], ["", "?", "?"], ["c", "", "dé"]])
    yield "compat_sparse_to_dense", [cells.ravel(), pieces, np.array("?")], {"shape": [3, 3]}, dense
    values = normal(6)
    yield (
        "compat_sparse_to_dense",
        [cells, values],
        {"shape": [3, 3]},
        applied(np.add, np.zeros([3, 3]), tuple(cells.T), values),
    )


def cases():
    for family in (shape_cases, moving_cases, scatter_cases, choosing_cases, counting_cases, text_cases):
        yield from family()
