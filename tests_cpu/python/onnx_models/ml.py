"""Pipelines of scikit-learn, converted by skl2onnx, and forests with every kind of split."""

import warnings

import numpy as np
import pandas as pd
import skl2onnx
from onnx import helper
from skl2onnx.common import data_types
from sklearn import (
    calibration,
    cluster,
    compose,
    decomposition,
    ensemble,
    feature_extraction,
    feature_selection,
    gaussian_process,
    impute,
    linear_model,
    mixture,
    multiclass,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.pipeline import make_pipeline

from systems import IS_WINDOWS

from . import one_node

RANDOM = np.random.default_rng(7)
ROWS = RANDOM.normal(size=[120, 6]).astype(np.float32)
WITH_GAPS = np.where(RANDOM.random(ROWS.shape) < 0.15, np.nan, ROWS).astype(np.float32)
COUNTS = RANDOM.integers(0, 4, ROWS.shape).astype(np.float32)
NUMBERS = ROWS[:, 0] * 2 + ROWS[:, 1] * ROWS[:, 2]
CLASSES = np.digitize(NUMBERS, [-1, 1])
BINARY = (NUMBERS > 0).astype(np.int64)
NAMES = np.array(["low", "middle", "high"])[CLASSES]
WORDS = ["The", "cat", "sat", "on", "a", "mat,", "Dogs", "bark", "loudly!", "café", "42"]
TEXTS = np.array([" ".join(RANDOM.choice(WORDS, RANDOM.integers(1, 9))) for _ in ROWS], object)
TABLE = pd.DataFrame(
    {"age": WITH_GAPS[:, 0], "town": RANDOM.choice(["Oslo", "Lima", "Pune"], len(ROWS)), "note": TEXTS}
)
FEW = {"n_estimators": 8, "random_state": 0}
text = feature_extraction.text


def by_columns(last):
    numbers = make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler())
    towns = preprocessing.OneHotEncoder(handle_unknown="ignore")
    parts = [("numbers", numbers, ["age"]), ("towns", towns, ["town"]), ("notes", text.TfidfVectorizer(), "note")]
    return compose.ColumnTransformer(parts, sparse_threshold=0), last


PIPELINES = {
    "logistic": (ROWS, NAMES, preprocessing.StandardScaler(), linear_model.LogisticRegression()),
    "binary_logistic": (WITH_GAPS, BINARY, impute.SimpleImputer(strategy="median"), linear_model.LogisticRegression()),
    "ridge": (ROWS, NUMBERS, preprocessing.PolynomialFeatures(), linear_model.Ridge()),
    "several_targets": (ROWS, ROWS[:, :2], preprocessing.MinMaxScaler(), linear_model.LinearRegression()),
    "sgd": (ROWS, CLASSES, preprocessing.Normalizer(), linear_model.SGDClassifier("modified_huber", random_state=0)),
    "linear_svc": (ROWS, BINARY, svm.LinearSVC()),
    "svc": (ROWS, NAMES, svm.SVC(probability=True, random_state=0)),
    "binary_svc": (ROWS, BINARY, svm.SVC(kernel="poly")),
    "svc_by_votes": (ROWS, CLASSES, svm.NuSVC(kernel="sigmoid")),
    "svr": (ROWS, NUMBERS, decomposition.PCA(4), svm.SVR()),
    # A tight tolerance would put some of the rows on the margin, where rounding decides their side.
    "one_class": (ROWS, None, svm.OneClassSVM(tol=0.5)),
    "tree": (WITH_GAPS, NAMES, tree.DecisionTreeClassifier(random_state=0)),
    "forest": (ROWS, CLASSES, ensemble.RandomForestClassifier(**FEW)),
    "binary_forest": (ROWS, BINARY, ensemble.ExtraTreesClassifier(n_estimators=9, random_state=0)),
    "regression_forest": (ROWS, ROWS[:, :2], ensemble.RandomForestRegressor(**FEW)),
    "boosting": (ROWS, CLASSES, ensemble.GradientBoostingClassifier(**FEW)),
    "binary_boosting": (ROWS, BINARY, ensemble.GradientBoostingClassifier(**FEW)),
    "adaboost": (ROWS, NUMBERS, ensemble.AdaBoostRegressor(**FEW)),
    "isolation": (ROWS, None, ensemble.IsolationForest(n_estimators=4, random_state=0)),
    "calibrated": (ROWS, CLASSES, calibration.CalibratedClassifierCV(naive_bayes.GaussianNB(), cv=2)),
    "one_vs_rest": (
        ROWS,
        CLASSES,
        feature_selection.SelectKBest(k=3),
        multiclass.OneVsRestClassifier(linear_model.LogisticRegression()),
    ),
    "bins": (
        ROWS,
        BINARY,
        preprocessing.KBinsDiscretizer(3, encode="onehot-dense"),
        preprocessing.Binarizer(),
        naive_bayes.BernoulliNB(),
    ),
    "categories": (
        COUNTS.astype(np.int64),
        NUMBERS,
        preprocessing.OrdinalEncoder(),
        tree.DecisionTreeRegressor(random_state=0),
    ),
    "neighbours": (ROWS, NAMES, preprocessing.RobustScaler(), neighbors.KNeighborsClassifier()),
    "perceptron": (ROWS, CLASSES, neural_network.MLPClassifier([8], max_iter=20, random_state=0)),
    "kmeans": (ROWS, None, cluster.KMeans(3, random_state=0)),
    "mixture": (ROWS, None, mixture.GaussianMixture(2, random_state=0)),
    "gaussian_process": (ROWS.astype(np.float64), NUMBERS, gaussian_process.GaussianProcessRegressor(alpha=0.1)),
    "tfidf": (TEXTS, NAMES, text.TfidfVectorizer(ngram_range=(1, 2)), linear_model.LogisticRegression()),
    "word_counts": (TEXTS, BINARY, text.CountVectorizer(stop_words=["the", "on"]), naive_bayes.MultinomialNB()),
    "columns": (TABLE, NAMES, *by_columns(ensemble.RandomForestClassifier(**FEW))),
}


def feeds_of(data):
    if isinstance(data, pd.DataFrame):
        return {name: np.asarray(data[name], object if name != "age" else None).reshape(-1, 1) for name in data}
    return {"X": data}


def declared(array):
    kind = data_types.StringTensorType if array.dtype == object else type(data_types.guess_data_type(array)[0][1])
    return kind([None, *array.shape[1:]])


def converted(name, count=None):
    """The model of a pipeline that is fitted to the first rows, and the feeds of all the rows."""
    data, targets, *steps = PIPELINES[name]
    feeds = feeds_of(data)
    with warnings.catch_warnings(action="ignore"):
        pipeline = make_pipeline(*steps).fit(data[:count], targets if targets is None else targets[:count])
        types = [(each, declared(array)) for each, array in feeds.items()]
        model = skl2onnx.convert_sklearn(
            pipeline if len(steps) > 1 else steps[0], initial_types=types, target_opset={"": 18, "ai.onnx.ml": 3}
        )
    for node in model.graph.node:
        # ONNX Runtime would ask the system for a locale that few machines have.
        if node.op_type == "StringNormalizer":
            node.attribute.append(helper.make_attribute("locale", "en-US" if IS_WINDOWS else "C.UTF-8"))
    return model, feeds


def small_models():
    """The fuzzer starts from these."""
    return [converted(name, 14)[0] for name in PIPELINES] + [regressor_of(*random_forest(0, 2, 2))[0]]


MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]


def random_forest(seed, trees=5, depth=3):
    """Full trees with every kind of split. The thresholds are whole numbers, so that rows meet them exactly."""
    random, size, inner = np.random.default_rng(seed), 2 ** (depth + 1) - 1, 2**depth - 1
    trees_of, ids = np.divmod(np.arange(trees * size), size)
    is_leaf = ids >= inner
    nodes = {
        "treeids": trees_of,
        "nodeids": ids,
        "featureids": random.integers(0, COUNTS.shape[1], len(ids)),
        "values": random.integers(0, 4, len(ids)).astype(float),
        "modes": np.where(is_leaf, "LEAF", random.choice(MODES, len(ids))),
        "truenodeids": np.where(is_leaf, 0, 2 * ids + 1),
        "falsenodeids": np.where(is_leaf, 0, 2 * ids + 2),
        "missing_value_tracks_true": random.integers(0, 2, len(ids)),
    }
    count = is_leaf.sum()
    # Every row reaches each of three targets, as in real forests. ONNX Runtime has odd rules for one that it does not.
    leaves = {
        "treeids": trees_of[is_leaf],
        "nodeids": ids[is_leaf],
        "ids": trees_of[is_leaf] % 3,
        "weights": random.normal(size=count),
    }
    return {f"nodes_{name}": each.tolist() for name, each in nodes.items()}, {
        name: each.tolist() for name, each in leaves.items()
    }


def regressor_of(nodes, leaves, rows=COUNTS, **attributes):
    targets = {f"target_{name}": each for name, each in leaves.items()}
    return one_node("TreeEnsembleRegressor", [rows], domain="ai.onnx.ml", n_targets=3, **nodes, **targets, **attributes)
