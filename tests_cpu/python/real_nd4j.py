"""ND4J itself, in a process of its own. The functions after the class run there."""

import concurrent.futures
import contextlib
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
        """Some of its ops damage its heap, so a call that crashes gets one more try, in a new process."""
        for _ in range(2):
            with contextlib.suppress(concurrent.futures.BrokenExecutor):
                self.pool = self.pool or concurrent.futures.ProcessPoolExecutor(
                    1, multiprocessing.get_context("spawn"), start
                )
                return self.pool.submit(guarded, function, *arguments).result()
            self.pool = None
        raise Nd4jError("it crashed")

    def close(self):
        if self.pool:
            self.pool.shutdown()


def start():
    import jpype

    os.environ["OMP_NUM_THREADS"] = "1"  # Its threads race, so that a scatter to one place twice may lose an update.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    jpype.startJVM(
        f"-XX:ErrorFile={os.devnull}", "-XX:-CreateCoredumpOnCrash", classpath=[f"{os.environ['NDGRAPH_ND4J_JARS']}/*"]
    )


def guarded(function, *arguments):
    import jpype

    try:
        java("linalg.factory.Nd4j").getRandom().setSeed(jpype.JLong(2026))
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

    if array.size == 0:
        return java("linalg.factory.Nd4j").create(data_type(array.dtype.name), jpype.JLong[:](array.shape))
    flat = java("linalg.factory.Nd4j").createFromArray(jpype.JDouble[:](np.ravel(array).astype(float)))
    return flat.reshape(jpype.JLong[:](array.shape)).castTo(data_type(array.dtype.name))


def from_java(array):
    dtype = next(name for name in DTYPES.values() if data_type(name) == array.dataType())
    elements = [] if array.isEmpty() else array.castTo(data_type("float64")).dup("c").data().asDouble()
    return np.array(elements).astype(dtype).reshape(list(array.shape()))


def load(path):
    return java("autodiff.samediff.SameDiff").load(java("java.io.File")(str(path)), True)


def native_op(name, inputs, outputs, iargs, targs, bargs):
    import jpype

    arrays = java("linalg.api.ndarray.INDArray")
    op = java("linalg.api.ops.DynamicCustomOp")(name, arrays[:](inputs), arrays[:](outputs))
    op.addIArgument(jpype.JLong[:](iargs))
    op.addTArgument(jpype.JDouble[:](targs))
    op.addBArgument(jpype.JBoolean[:](bargs))
    return op


def run_by_position(path, feeds):
    """The native op of a file's one node, on that node's positional arguments, or None if it has no such op."""
    nd4j = java("linalg.factory.Nd4j")
    graph = java("graph.FlatGraph").getRootAsFlatGraph(java("java.nio.ByteBuffer").wrap(path.read_bytes()))
    node, variables = graph.nodes(0), [graph.variables(i) for i in range(graph.variablesLength())]
    if node.opType() != java("graph.OpType").CUSTOM or str(node.opName()).startswith("ndgraph."):
        return None

    def listed(field):
        return [getattr(node, field)(i) for i in range(getattr(node, f"{field}Length")())]

    by_id = {each.id().first(): each for each in variables}
    given = [by_id[pair.first()] for pair in listed("inputPaired")]
    inputs = [
        nd4j.createFromFlatArray(each.ndarray()) if each.ndarray() else to_java(feeds[each.name()]) for each in given
    ]
    op = native_op(node.opName(), inputs, [], *map(listed, ("extraInteger", "extraParams", "extraBools")))
    op.addDArgument(*map(java("linalg.api.buffer.DataType").fromInt, listed("extraTypes")))
    return [from_java(each) for each in nd4j.exec_(op)]


def execute(name, inputs, iargs=(), targs=(), bargs=()):
    op = native_op(name, [to_java(np.asarray(each)) for each in inputs], [], iargs, targs, bargs)
    return [from_java(each) for each in java("linalg.factory.Nd4j").exec_(op)]


def run_in_place(name, inputs, *arguments):
    arrays = [to_java(each) for each in inputs]
    op = native_op(name, arrays, arrays, *arguments)
    op.setInplaceCall(True)
    java("linalg.factory.Nd4j").exec_(op)
    return [from_java(each) for each in arrays]


def read_and_write_transposed(source, target):
    nd4j, file = java("linalg.factory.Nd4j"), java("java.io.File")
    array = nd4j.readBinary(file(str(source)))
    turned = from_java(array).T
    nd4j.saveBinary(to_java(turned).dup("f") if turned.size > 1 else to_java(turned), file(str(target)))
    return from_java(array)


def names_in(path):
    return [str(each.name()) for each in load(path).variables()]


def run(path, feeds, outputs):
    arrays = java("java.util.HashMap")({name: to_java(array) for name, array in feeds.items()})
    results = load(path).output(arrays, *outputs)
    return {name: from_java(results[name]) for name in outputs}


def save_call(path, family, method, inputs, arguments):
    """Saves one call of a SameDiff method on constants, and returns the name of its first result."""
    graph = java("autodiff.samediff.SameDiff").create()
    owner = getattr(graph, family)() if family else graph
    getattr(owner, method)(*[graph.constant(to_java(each)) for each in inputs], *arguments)
    graph.save(java("java.io.File")(str(path)), True)
    return str(graph.getOutputsForOp(graph.ops()[0])[0])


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
