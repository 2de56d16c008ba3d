"""ND4J itself, in a process of its own. The functions after the class run there."""

import concurrent.futures
import multiprocessing
import os

import numpy as np

DTYPES = {"FLOAT": "float32", "DOUBLE": "float64", "INT32": "int32", "INT64": "int64", "BOOL": "bool", "INT8": "int8",
          "INT16": "int16", "UINT8": "uint8", "UINT16": "uint16", "HALF": "float16"}  # fmt: skip


class Nd4jError(Exception):
    pass


class Nd4j:
    def __init__(self):
        self.pool = None

    def __call__(self, function, *arguments):
        self.pool = self.pool or concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), start)
        try:
            return self.pool.submit(guarded, function, *arguments).result()
        except concurrent.futures.BrokenExecutor:
            self.pool = None
            raise Nd4jError("it crashed") from None

    def close(self):
        if self.pool:
            self.pool.shutdown()


def start():
    import jpype

    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    jpype.startJVM(
        f"-XX:ErrorFile={os.devnull}", "-XX:-CreateCoredumpOnCrash", classpath=[f"{os.environ['NDGRAPH_ND4J_JARS']}/*"]
    )


def guarded(function, *arguments):
    try:
        return function(*arguments)
    except java("java.lang.Throwable") as error:
        raise Nd4jError(str(error.stacktrace())) from None


def java(name):
    import jpype

    return jpype.JClass(name if name.startswith("java.") else f"org.nd4j.{name}")


def data_type(dtype):
    return getattr(java("linalg.api.buffer.DataType"), next(key for key, name in DTYPES.items() if name == dtype))


def to_java(array):
    import jpype

    flat = java("linalg.factory.Nd4j").createFromArray(jpype.JDouble[:](np.ravel(array).astype(float)))
    return flat.reshape(jpype.JLong[:](array.shape)).castTo(data_type(array.dtype.name))


def from_java(array):
    dtype = next(name for name in DTYPES.values() if data_type(name) == array.dataType())
    elements = [] if array.isEmpty() else array.castTo(data_type("float64")).dup("c").data().asDouble()
    return np.array(elements).astype(dtype).reshape(list(array.shape()))


def load(path):
    return java("autodiff.samediff.SameDiff").load(java("java.io.File")(str(path)), True)


def names_in(path):
    return [str(each.name()) for each in load(path).variables()]


def run(path, feeds, outputs):
    arrays = java("java.util.HashMap")({name: to_java(array) for name, array in feeds.items()})
    results = load(path).output(arrays, *outputs)
    return {name: from_java(results[name]) for name in outputs}


def fit(graph, data, steps):
    """Each step's loss, and then the weights."""
    batch = java("linalg.dataset.DataSet")(to_java(data["in"]), to_java(data["label"]))
    feeds = java("java.util.HashMap")({"in": batch.getFeatures(), "label": batch.getLabels()})
    losses = []
    for _ in range(steps):
        losses.append(float(from_java(graph.outputSingle(feeds, "loss"))))
        graph.fit(batch)
    return losses, {
        str(each.name()): from_java(each.getArr())
        for each in graph.variables()
        if each.getVariableType().name() == "VARIABLE"
    }


def resume(path, data, steps):
    return fit(load(path), data, steps)


def train_and_save_half_way(path, updater, weights, data, steps):
    """Builds a classifier by ND4J's own calls, and returns what fit does for the steps after the save."""
    graph, real = java("autodiff.samediff.SameDiff").create(), data_type("float32")
    x, label = graph.placeHolder("in", real, -1, 5), graph.placeHolder("label", real, -1, 3)
    hidden, output = (graph.var(f"w{number}", to_java(each.astype("f"))) for number, each in enumerate(weights))
    graph.loss().softmaxCrossEntropy("loss", label, graph.math().tanh(x.mmul(hidden)).mmul(output), None)
    settings = java("autodiff.samediff.TrainingConfig").builder().updater(java(f"linalg.learning.config.{updater}")())
    graph.setTrainingConfig(settings.l2(0.01).dataSetFeatureMapping("in").dataSetLabelMapping("label").build())
    fit(graph, data, steps)
    graph.save(java("java.io.File")(str(path)), True)
    return fit(graph, data, steps)
