"""This turns descriptions into DL4J's objects. Its functions run in the process of real_nd4j.Nd4j."""

import functools
import os
import zipfile
from pathlib import Path

import numpy as np

from real_nd4j import java

ENUMS = [
    "Activation",
    "ConvolutionMode",
    "PoolingType",
    "CNN2DFormat",
    "RNNFormat",
    "Convolution3D$DataFormat",
    "GradientNormalization",
    "ScheduleType",
    "Bidirectional$Mode",
    "ElementWiseVertex$Op",
    "WeightInit",
]
STEPS = 3


class New:
    """Stands for an object of a Java class, which its Builder makes if it has one and `built` is left as it is.

    Keywords call the methods of those names, a tuple gives several arguments, and text in capitals is an enum.
    """

    def __init__(self, name, *arguments, built=None, **calls):
        self.name, self.arguments, self.built, self.calls = name, arguments, built, calls


@functools.cache
def classes():
    """Maps simple names to whole ones. A layer's configuration wins over its implementation."""
    found = {}
    for jar in ("nd4j-api", "deeplearning4j-zoo", "deeplearning4j-nn"):
        (path,) = Path(os.environ["NDGRAPH_ND4J_JARS"]).glob(f"{jar}-1*.jar")
        names = [each.removesuffix(".class") for each in zipfile.ZipFile(path).namelist() if each.endswith(".class")]
        for name in sorted(names, key=lambda each: ("/conf" in each, -len(each))):
            found[name.rpartition("/")[2]] = name.replace("/", ".")
    return found


def named(name):
    import jpype

    return jpype.JClass(classes()[name])


def made(value):
    import jpype

    if isinstance(value, New):
        has_builder = f"{value.name}$Builder" in classes() if value.built is None else value.built
        kind = named(value.name + "$Builder" * has_builder)
        make = kind if kind.class_.getConstructors() else named(value.name).builder
        result = called(make(*map(made, value.arguments)), value.calls)
        return result.build() if has_builder else result
    if isinstance(value, np.ndarray):
        return jpype.JArray.of(value) if value.dtype == np.int64 else to_java(value)
    if isinstance(value, list):
        return jpype.JArray.of(np.int32(value))
    if isinstance(value, str) and value[0].isupper():
        kind, _, name = value.rpartition(".")
        constants = (each for enum in ([kind] if kind else ENUMS) for each in named(enum).values())
        return next(each for each in constants if each.name() == name)
    return jpype.JInt(value) if type(value) is int else value


def called(target, calls):
    for method, given in calls.items():
        getattr(target, "lambda_" if method == "lambda" else method)(
            *map(made, given if isinstance(given, tuple) else [given])
        )
    return target


def to_java(array):
    import jpype

    if array is None:
        return None
    flat = java("linalg.factory.Nd4j").createFromArray(jpype.JArray.of(np.ascontiguousarray(array).ravel()))
    return flat.reshape(jpype.JArray.of(np.int64(array.shape)))


def from_java(array):
    if array is None or array.isEmpty():
        return np.zeros(0)
    return np.array(array.dup("c").data().asDouble()).reshape(tuple(array.shape()))


def network_of(case):
    common = {"seed": 5, "updater": New("Adam", 0.01, built=False), "activation": "TANH", "biasInit": 0.1}
    builder = called(named("NeuralNetConfiguration$Builder")(), common | case.common)
    builder.dataType(getattr(java("linalg.api.buffer.DataType"), "DOUBLE" if case.dtype == np.float64 else "FLOAT"))
    types = [getattr(named("InputType"), kind)(*map(made, sizes)) for kind, *sizes in case.types]
    if isinstance(case.layers, list):
        builder = builder.list(*map(made, case.layers))
        for index, preprocessor in case.preprocessors.items():
            builder.inputPreProcessor(index, made(preprocessor))
        builder = builder.setInputType(*types) if types else builder
    else:
        builder = builder.graphBuilder().addInputs(*case.features).setOutputs(*case.labels)
        for name, (part, *sources) in case.layers.items():
            (builder.addVertex if part.name.endswith("Vertex") else builder.addLayer)(name, made(part), *sources)
        builder = builder.setInputTypes(*types) if types else builder
    builder.validateOutputLayerConfig(False)
    if case.truncation:
        builder.backpropType(named("BackpropType").TruncatedBPTT)
        called(builder, {"tBPTTForwardLength": case.truncation[0], "tBPTTBackwardLength": case.truncation[1]})
    network = named("MultiLayerNetwork" if isinstance(case.layers, list) else "ComputationGraph")(builder.build())
    network.init()
    return network


def is_graph(network):
    return isinstance(network, named("ComputationGraph"))


def arrays_of(case):
    """Returns the features, labels, feature masks and label masks. A list that has no array is None."""
    import jpype

    names = [case.features, [f"{name}_labels" for name in case.labels]]
    names += [[f"{name}_mask" for name in each] for each in names]
    feeds = case.feeds
    lists = [[to_java(feeds.get(name)) for name in each] for each in names]
    return [jpype.JArray(named("INDArray"))(each) if any(one is not None for one in each) else None for each in lists]


def outputs_of(network, case):
    features, _, masks, _ = arrays_of(case)
    if is_graph(network):
        return [from_java(each) for each in network.output(False, features, masks)]
    return [from_java(network.output(features[0], False, masks[0] if masks else None, None))]


def fit(network, case):
    """Returns the parameters, the updater's state and the first score, after some steps of which one ends an epoch."""
    scores = []
    for step in range(STEPS):
        arrays = arrays_of(case)
        network.fit(*(arrays if is_graph(network) else [each[0] if each else None for each in arrays]))
        scores.append(float(network.score()))
        if step == 0:
            network.incrementEpochCount()
    return from_java(network.params()).ravel(), from_java(network.getUpdater().getStateViewArray()).ravel(), scores[0]


def gradients_of(network, case):
    """Returns the gradients of the summed loss, by the names of the parameters."""
    features, labels, masks, _ = arrays_of(case)
    if is_graph(network):
        network.setInputs(features), network.setLabels(labels), network.setLayerMaskArrays(masks, None)
    else:
        (
            network.setInput(features[0]),
            network.setLabels(labels[0]),
            network.setLayerMaskArrays(masks and masks[0], None),
        )
    network.computeGradientAndScore()
    return {str(name): from_java(each) for name, each in network.gradient().gradientForVariable().items()}


def restored(path, case):
    serializer = named("ModelSerializer")
    is_list = isinstance(case.layers, list)
    return (serializer.restoreMultiLayerNetwork if is_list else serializer.restoreComputationGraph)(str(path))


def record(case, path):
    """Saves a network that has had some training, and beside it what DL4J then gives from that file."""
    network = network_of(case)
    if case.trains:
        fit(network, case)
    named("ModelSerializer").writeModel(network, str(path), case.trains)
    network = restored(path, case)
    results = dict(zip(case.labels, outputs_of(network, case), strict=True))
    if case.trains:
        results |= zip(["params", "state", "score"], fit(network, case), strict=True)
    if case.has_samediff:
        results |= gradients_of(network, case)
    np.savez(path.with_suffix(".npz"), **results)


def train_on(case, path):
    return fit(restored(path, case), case)


def time_steps(case, path, sequence, lengths):
    network, parts = restored(path, case), np.split(sequence, np.cumsum(lengths)[:-1], axis=2)
    return [from_java(network.rnnTimeStep(to_java(each))) for each in parts]


def normalize(case, path, target, normalizer):
    """Adds a fitted normalizer to a zip. Returns the reverted outputs, and the parameters after training through it."""
    network, normalizer = restored(path, case), made(normalizer)
    features, labels, masks, label_masks = arrays_of(case)
    if is_graph(network):
        data = java("linalg.dataset.MultiDataSet")(features, labels, masks, label_masks)
    else:
        data = java("linalg.dataset.DataSet")(features[0], labels[0], masks[0] if masks else None, None)
    normalizer.fit(data)
    named("ModelSerializer").writeModel(network, str(target), True)
    named("ModelSerializer").addNormalizerToModel(java("java.io.File")(str(target)), normalizer)
    normalizer.preProcess(data)
    results = network.output(data.getFeatures())
    if normalizer.isFitLabel() if hasattr(normalizer, "isFitLabel") else True:
        normalizer.revertLabels(results)
    outputs = [from_java(each) for each in (results if is_graph(network) else [results])]
    network.fit(data)
    return outputs, from_java(network.params()).ravel()
