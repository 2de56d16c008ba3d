"""Models from scikit-learn, XGBoost and LightGBM give what ONNX Runtime gives."""

import itertools
import warnings

import lightgbm
import numpy as np
import onnxmltools
import pytest
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType

import ndgraph
from onnx_models import one_node
from onnx_models.ml import (
    BINARY,
    CLASSES,
    COUNTS,
    MODES,
    NUMBERS,
    PIPELINES,
    ROWS,
    WITH_GAPS,
    converted,
    random_forest,
    regressor_of,
)
from onnx_runtime import check_against_runtime


@pytest.mark.parametrize("name", PIPELINES)
def test_a_pipeline_of_scikit_learn(name, device):
    model, feeds = converted(name)
    is_writable = all(node.op_type != "Tokenizer" for node in model.graph.node)
    for count in (len(ROWS), 1):
        check_against_runtime(
            model, {each: array[:count] for each, array in feeds.items()}, device, 1e-4, is_writable=is_writable
        )


BOOSTERS = {
    "xgboost": (onnxmltools.convert_xgboost, xgboost.XGBClassifier, xgboost.XGBRegressor, {}),
    "lightgbm": (
        onnxmltools.convert_lightgbm,
        lightgbm.LGBMClassifier,
        lightgbm.LGBMRegressor,
        {"verbose": -1, "min_child_samples": 3},
    ),
}


@pytest.mark.parametrize("library", BOOSTERS)
@pytest.mark.parametrize("targets", [BINARY, CLASSES, NUMBERS], ids=["binary", "classes", "numbers"])
def test_boosted_trees_with_missing_values(library, targets, device):
    convert, classifier, regressor, options = BOOSTERS[library]
    with warnings.catch_warnings(action="ignore"):
        booster = (regressor if targets is NUMBERS else classifier)(n_estimators=12, n_jobs=1, **options).fit(
            WITH_GAPS, targets
        )
        model = convert(booster, initial_types=[("X", FloatTensorType([None, ROWS.shape[1]]))])
    for output in model.graph.output:  # The converters declare one row.
        for size in output.type.tensor_type.shape.dim[:1]:
            size.Clear()
    check_against_runtime(model, {"X": WITH_GAPS}, device)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("seed", "combine"), list(enumerate(["SUM", "AVERAGE", "MIN", "MAX"])))
def test_every_kind_of_split(seed, combine, dtype, device):
    rows = np.where(np.isnan(WITH_GAPS), np.nan, COUNTS).astype(dtype)
    model, feeds = regressor_of(*random_forest(seed), rows, aggregate_function=combine, base_values=[0.5, -1.0, 2.0])
    check_against_runtime(model, feeds, device)


@pytest.mark.parametrize("depth", [1, 3, 6, 9])
@pytest.mark.parametrize("modes", [MODES[:4], MODES])
def test_a_row_has_the_same_result_alone_and_among_many(depth, modes, device):
    """Small trees take vectors of rows, and only from a few hundred rows on."""
    rows = np.random.default_rng(depth).choice(np.float32([0, 1, 2, 3, np.nan, np.inf, -np.inf]), [301, 6])
    nodes, leaves = random_forest(depth, depth=depth)
    nodes["nodes_modes"] = [each if each in (*modes, "LEAF") else modes[0] for each in nodes["nodes_modes"]]
    model, feeds = regressor_of(nodes, leaves, rows)
    check_against_runtime(model, feeds, device)
    model.graph.input[0].type.tensor_type.shape.dim[0].Clear()
    graph = ndgraph.load(model.SerializeToString(), device)
    together = graph.run(feeds)["y0"].numpy()
    np.testing.assert_array_equal(graph.run({"x0": rows[-3:]})["y0"], together[-3:])


@pytest.mark.parametrize("combine", ["SUM", "MAX"])
def test_threads_share_the_trees_of_a_large_forest_for_a_few_rows(combine, device):
    rows = np.random.default_rng(0).integers(0, 4, [12, 6]).astype(np.float32)
    rows[6:, 2] = np.nan
    model, feeds = regressor_of(*random_forest(0, trees=531, depth=6), rows, aggregate_function=combine)
    check_against_runtime(model, feeds, device)
    model.graph.input[0].type.tensor_type.shape.dim[0].Clear()
    together = ndgraph.load(model.SerializeToString(), device, threads=1).run(feeds)["y0"].numpy()
    graph = ndgraph.load(model.SerializeToString(), device, threads=3)
    for few in (slice(0, 1), slice(1, 6), slice(5, 12), slice(11, 12)):
        np.testing.assert_array_equal(graph.run({"x0": rows[few]})["y0"], together[few])


@pytest.mark.parametrize(
    ("classes", "transform"), list(itertools.product([2, 3], ["NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO"]))
)
@pytest.mark.parametrize("is_positive", [False, True])
def test_a_forest_of_classes(classes, transform, is_positive, device):
    nodes, leaves = random_forest(classes)
    leaves["ids"] = [each if classes == 3 else 0 for each in leaves["ids"]]
    leaves["weights"] = [abs(each) / 6 if is_positive else each for each in leaves["weights"]]
    attributes = nodes | {f"class_{name}": each for name, each in leaves.items()}
    labels = {"classlabels_int64s": list(range(classes)), "post_transform": transform}
    check_against_runtime(
        *one_node("TreeEnsembleClassifier", [COUNTS], 2, "ai.onnx.ml", **attributes, **labels), device
    )


@pytest.mark.parametrize(
    ("name", "index", "value", "cause"),
    [
        ("nodes_truenodeids", 1, 0, "cycle|root"),
        ("nodes_truenodeids", 1, 1, "cycle"),
        ("nodes_falsenodeids", 2, 99, "99"),
        ("nodes_featureids", 0, 6, "6"),
        ("nodes_featureids", 0, -1, "-1"),
        ("nodeids", 0, 77, "77"),
        ("ids", 0, 3, "3"),
        ("nodes_modes", 0, "BRANCH_ODD", "BRANCH_ODD"),
    ],
)
def test_a_damaged_forest_is_an_error(name, index, value, cause, device):
    nodes, leaves = random_forest(0)
    (nodes | leaves)[name][index] = value
    model, feeds = regressor_of(nodes, leaves)
    with pytest.raises(ndgraph.Error, match=f"TreeEnsembleRegressor.*({cause})"):
        ndgraph.load(model.SerializeToString(), device).run(feeds)


def test_a_double_is_not_narrowed_to_meet_a_threshold(device):
    nodes, leaves = random_forest(0, trees=1, depth=1)
    nodes |= {"nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"], "nodes_values": [0.7, 0.0, 0.0]}
    rows = np.repeat([[0.7], [np.float32(0.7)]], COUNTS.shape[1], 1)
    check_against_runtime(*regressor_of(nodes, leaves, rows), device)
