"""Small networks that between them have each of DL4J's layers, vertices, preprocessors, losses and ways to train."""

import dataclasses

import numpy as np

from .real import New

BATCH = 3
STEPS = 6
PADDED = np.float64([[1, 1, 1, 1, 1, 1], [1, 1, 1, 1, 0, 0], [1, 1, 0, 0, 0, 0]])


def classes(*shape, axis=1):
    def make(random):
        scores = random.random([BATCH, *shape])
        return scores == scores.max(axis, keepdims=True)

    return make


def ids(count, *shape):
    return lambda random: random.integers(0, count, [BATCH, *shape])


def positive(*shape):
    return lambda random: random.uniform(0.1, 0.9, [BATCH, *shape])


def drawn(given, random):
    return (
        given(random) if callable(given) else random.normal(size=[BATCH, *given]) if isinstance(given, list) else given
    )


@dataclasses.dataclass
class Case:
    """An array is given as itself, as a function of a generator, or as the shape of an example.

    A graph has a dict of vertices with their inputs, and names its features and labels. `trains` is off where DL4J
    cannot train the network, draws random numbers, or has a wrong gradient.
    """

    layers: list | dict
    x: object
    y: object
    types: tuple = ()
    masks: dict = dataclasses.field(default_factory=dict)
    preprocessors: dict = dataclasses.field(default_factory=dict)
    common: dict = dataclasses.field(default_factory=dict)
    truncation: tuple = ()
    dtype: type = np.float64
    trains: bool = True

    def __post_init__(self):
        parts = [each[0] for each in self.layers.values()] if isinstance(self.layers, dict) else self.layers
        self.has_samediff = any(
            word in each.name for each in parts for word in ("Attention", "Capsule", "LocallyConnected")
        )
        self.trains &= not self.has_samediff
        features = self.x if isinstance(self.x, dict) else {"input": self.x}
        labels = self.y if isinstance(self.y, dict) else {"output": self.y}
        self.features, self.labels = list(features), list(labels)
        given = features | {f"{name}_labels": each for name, each in labels.items()}
        given |= {f"{name}_mask": each for name, each in self.masks.items()}
        random = np.random.default_rng(1)
        self.feeds = {name: drawn(each, random).astype(self.dtype) for name, each in given.items()}
        self.inputs = {name: each for name, each in self.feeds.items() if "_labels" not in name}
        # Functions cannot be sent to DL4J's process.
        self.x = self.y = self.masks = None


def plain(name, *arguments):
    return New(name, *arguments, built=False)


def sized(name, inputs, outputs, *arguments, **calls):
    return New(name, *arguments, **({"nIn": inputs} if inputs else {}), nOut=outputs, **calls)


def dense(inputs, outputs, **calls):
    return sized("DenseLayer", inputs, outputs, **calls)


def output(inputs=None, outputs=2, loss="MSE", name="OutputLayer", **calls):
    return sized(
        name, inputs, outputs, plain(f"Loss{loss}") if isinstance(loss, str) else loss, **{"activation": "TANH"} | calls
    )


def over_time(inputs, **calls):
    return output(inputs, 2, "MCXENT", "RnnOutputLayer", activation="SOFTMAX", **{"dataFormat": "NCW"} | calls)


def lstm(inputs=3, outputs=4, name="LSTM", **calls):
    return sized(name, inputs, outputs, **calls)


def conv(outputs, name="ConvolutionLayer", **calls):
    return sized(name, None, outputs, **{"kernelSize": [3, 2]} | calls)


def pool(kind="AVG", **calls):
    return New("GlobalPoolingLayer", kind, **calls)


def image(layers, form="NCHW", channels=2, **more):
    shape = [channels, 8, 6] if form == "NCHW" else [8, 6, channels]
    return Case([*layers, output()], shape, [2], [("convolutional", 8, 6, channels, form)], **more)


def sequence(layers, masks=("input", "output_labels"), form="NCW", steps=STEPS, **more):
    x, y = ([3, STEPS], classes(2, steps)) if form == "NCW" else ([STEPS, 3], classes(steps, 2, axis=2))
    return Case(layers, x, y, masks=dict.fromkeys(masks, PADDED), **more)


def summary(layers, inputs=4, masked=True, shape=(3, STEPS), **more):
    return Case([*layers, output(inputs)], list(shape), [2], masks={"input": PADDED} if masked else {}, **more)


def mlp(first=None, **common):
    return Case([dense(3, 4, **first or {}), dense(4, 4), output(4)], [3], [2], common=common)


def with_loss(loss, activation, labels, outputs=4, **more):
    return Case([dense(3, 5), output(5, outputs, loss, activation=activation)], [3], labels, **more)


def boxes(random, rows=3, columns=4):
    centres = np.stack(np.meshgrid(np.arange(columns), np.arange(rows))) + random.uniform(
        0.2, 0.8, [BATCH, 2, rows, columns]
    )
    halves = random.uniform(0.3, 1.2, centres.shape)
    labels = np.concatenate([centres - halves, centres + halves, classes(2, rows, columns)(random)], 1)
    return labels * (random.random([BATCH, 1, rows, columns]) < 0.4)


def yolo(form, dtype=np.float64):
    layers = [conv(14, kernelSize=[1, 1], activation="IDENTITY"), New("Yolo2OutputLayer", boundingBoxPriors=PRIORS)]
    x, y = ([2, 3, 4], boxes) if form == "NCHW" else ([3, 4, 2], lambda random: np.moveaxis(boxes(random), 1, -1))
    return Case(layers, x, y, [("convolutional", 3, 4, 2, form)], dtype=dtype)


def graph(vertices, width, x=None, **more):
    last = list(vertices)[-1]
    return Case(vertices | {"out": (output(width), last)}, x or {"a": [3], "b": [3]}, {"out": [2]}, **more)


PRIORS = np.float64([[1, 2], [2.5, 1.5]])
WEIGHTS = np.float64([[0.5, 1, 2, 1.5]])
TWO_WAYS = {"left": (dense(3, 4), "a"), "right": (dense(3, 4), "b")}
ATTENDING = {"nIn": 3, "nOut": 4, "nHeads": 2, "projectInput": True}
# DL4J does not pass the common settings on through two wrappers.
ON_ITS_OWN = {"weightInit": "XAVIER", "activation": "TANH", "updater": plain("Sgd", 0.1), "biasInit": 0.1}
STEP_SCHEDULE = plain("StepSchedule", "ITERATION", 0.05, 0.5, 2.0)
EPOCH_SCHEDULE = plain("ExponentialSchedule", "EPOCH", 0.05, 0.5)
ACTIVATIONS = [
    "CUBE",
    "ELU",
    "HARDSIGMOID",
    "HARDTANH",
    "LEAKYRELU",
    "RATIONALTANH",
    "RELU",
    "RELU6",
    "SIGMOID",
    "SOFTMAX",
    "SOFTPLUS",
    "SOFTSIGN",
    "RECTIFIEDTANH",
    "SELU",
    "SWISH",
    "THRESHOLDEDRELU",
    "GELU",
    "MISH",
]
NORMALIZATIONS = [
    "RenormalizeL2PerLayer",
    "RenormalizeL2PerParamType",
    "ClipElementWiseAbsoluteValue",
    "ClipL2PerLayer",
    "ClipL2PerParamType",
]

FEED_FORWARD = {
    "activations": Case(
        {name: (dense(3, 2, activation=name), "input") for name in ACTIVATIONS}
        | {
            "keras_relu": (dense(3, 2, activation=plain("ActivationReLU", 0.9, 0.0, 0.1)), "input"),
            "precise_gelu": (dense(3, 2, activation=plain("ActivationGELU", True)), "input"),
            "all": (plain("MergeVertex"), *ACTIVATIONS, "keras_relu", "precise_gelu"),
            "output": (output(2 * len(ACTIVATIONS) + 4), "all"),
        },
        [3],
        [2],
    ),
    "thresholded_relu": Case(
        [dense(3, 9, activation=plain("ActivationReLU", 1.5, 0.3, 0.2)), output(9)], [3], [2], trains=False
    ),
    "layer_norm": mlp({"hasLayerNorm": True}, l2=0.1),
    "element_wise_prelu": Case(
        [
            dense(3, 4),
            sized("ElementWiseMultiplicationLayer", 4, 4),
            New("PReLULayer", inputShape=np.int64([4]), weightInit="ONES"),
            output(),
        ],
        [3],
        [2],
        [("feedForward", 3)],
    ),
    "autoencoders": Case(
        [
            sized("AutoEncoder", 3, 5),
            sized(
                "VariationalAutoencoder",
                5,
                4,
                encoderLayerSizes=[4, 3],
                decoderLayerSizes=[2],
                pzxActivationFunction="TANH",
                reconstructionDistribution=New(
                    "CompositeReconstructionDistribution",
                    addDistribution=(5, plain("BernoulliReconstructionDistribution")),
                ),
            ),
            output(4),
        ],
        [3],
        [2],
    ),
    "batch_norm_variance": Case(
        [dense(3, 4), sized("BatchNormalization", 4, 4, useLogStd=False, decay=0.5), output(4)], [3], [2]
    ),
    "batch_norm_locked": Case(
        [dense(3, 4), sized("BatchNormalization", 4, 4, lockGammaBeta=True, gamma=2.0, beta=0.5), output(4)], [3], [2]
    ),
    "embedding": Case([sized("EmbeddingLayer", 7, 4, hasBias=True), output(4)], ids(7, 1), [2]),
    "center_loss": Case(
        [
            dense(3, 4),
            output(4, 2, "MCXENT", "CenterLossOutputLayer", activation="SOFTMAX", alpha=0.5, **{"lambda": 0.3}),
        ],
        [3],
        classes(2),
    ),
    "one_class": Case(
        [New("OCNNOutputLayer", nIn=3, hiddenLayerSize=4, nu=0.5, initialRValue=0.1)], [3], [1], trains=False
    ),
    "weighted_examples": Case(
        [dense(3, 4), output(4)], [3], [2], masks={"output_labels": np.float64([[0.5], [0], [2]])}
    ),
    "masked_outputs": Case(
        [dense(3, 4), output(4)], [3], [2], masks={"output_labels": np.float64([[1, 0], [0, 1], [1, 1]])}
    ),
    "dropouts_at_inference": Case(
        [
            *(
                dense(3, 3, dropOut=plain(name, 0.5))
                for name in ("Dropout", "AlphaDropout", "GaussianDropout", "GaussianNoise")
            ),
            dense(3, 3, weightNoise=plain("DropConnect", 0.5), activation="RRELU"),
            dense(3, 3, weightNoise=plain("WeightNoise", plain("NormalDistribution", 0.0, 0.1))),
            dense(3, 3, dropOut=plain("Dropout", plain("FixedSchedule", 0.5))),
            New("DropoutLayer", 0.5),
            output(3),
        ],
        [3],
        [2],
        trains=False,
    ),
}

LOSSES = {
    **{
        name: with_loss(name, "TANH", [4])
        for name in ("L1", "L2", "MAE", "MAPE", "CosineProximity", "Hinge", "SquaredHinge", "Wasserstein")
    },
    **{name: with_loss(name, "SIGMOID", positive(4)) for name in ("BinaryXENT", "KLD", "MSLE", "Poisson", "MCXENT")},
    **{
        f"weighted_{name}": with_loss(plain(f"Loss{name}", WEIGHTS), "SIGMOID", positive(4))
        for name in ("BinaryXENT", "L1", "MSE", "MSLE", "MAPE")
    },
    "weighted_softmax": with_loss(plain("LossMCXENT", WEIGHTS), "SOFTMAX", classes(4)),
    "unnormalised_labels": with_loss("NegativeLogLikelihood", "SOFTMAX", positive(4)),
    "binary_softmax": with_loss("BinaryXENT", "SOFTMAX", classes(4)),
    "SparseMCXENT": with_loss("SparseMCXENT", "SOFTMAX", ids(4, 1)),
    "FMeasure": with_loss(plain("LossFMeasure", 2.0), "SIGMOID", np.float64([[1], [0], [1]]), 1),
    "MultiLabel": with_loss(
        "MultiLabel", "TANH", np.float32([[1, 0, 1, 0], [0, 0, 0, 0], [1, 1, 1, 0]]), dtype=np.float32
    ),
    "MixtureDensity": with_loss(
        New("LossMixtureDensity", gaussians=2, labelWidth=3), "IDENTITY", [3], 10, dtype=np.float32
    ),
}

TRAINING = {
    **{
        name: Case(
            [dense(3, 4), sized("BatchNormalization", 4, 4), output(4)],
            [3],
            [2],
            common={
                "gradientNormalization": name,
                "gradientNormalizationThreshold": 0.05,
                "updater": plain("Sgd", 0.1),
            },
        )
        for name in NORMALIZATIONS
    },
    **{
        name: mlp(updater=plain(name))
        for name in ("AdaGrad", "AdaDelta", "AdaMax", "AMSGrad", "Nadam", "RmsProp", "NoOp")
    },
    "schedules": mlp({"updater": plain("Nesterovs", EPOCH_SCHEDULE, 0.8)}, updater=plain("Adam", STEP_SCHEDULE)),
    "bias_updater": mlp(biasUpdater=plain("RmsProp", 0.02)),
    "penalties": mlp({"weightDecay": (0.1, False), "weightDecayBias": 0.2}, l1=0.01, l2=0.1, l1Bias=0.03),
    "whole_batches": mlp(miniBatch=False, updater=plain("Sgd", 0.05)),
    "max_norm": mlp(constrainWeights=plain("MaxNormConstraint", 0.5, [1])),
    "min_max_norm": mlp(constrainWeights=plain("MinMaxNormConstraint", 0.8, 0.9, [0])),
    "unit_norm": mlp(
        constrainWeights=plain("UnitNormConstraint", [0]), constrainBias=plain("MaxNormConstraint", 0.1, [0])
    ),
    "non_negative": mlp(constrainAllParameters=plain("NonNegativeConstraint")),
    "frozen_between": Case([dense(3, 4), plain("FrozenLayerWithBackprop", dense(4, 4)), output(4)], [3], [2]),
    "frozen_batch_norm": Case(
        [
            plain("FrozenLayer", dense(3, 4, dropOut=0.5)),
            plain("FrozenLayer", sized("BatchNormalization", 4, 4)),
            output(4),
        ],
        [3],
        [2],
    ),
    "truncated": sequence([lstm(), lstm(4, 4, "SimpleRnn"), over_time(4)], truncation=(4, 4)),
    "truncated_backward": sequence([lstm(name="GravesLSTM"), over_time(4)], (), truncation=(3, 2)),
    "truncated_graph": sequence({"cell": (lstm(), "input"), "output": (over_time(4), "cell")}, truncation=(4, 4)),
}

IMAGES = {
    **{
        f"{name}_{form}": image(layers, form)
        for form in ("NCHW", "NHWC")
        for name, layers in {
            "convolutions": [
                conv(3, convolutionMode="Same", stride=[2, 1]),
                New("BatchNormalization"),
                conv(2, dilation=[1, 2], padding=[1, 0], hasBias=False),
            ],
            "deconvolution": [
                conv(3, "Deconvolution2D", stride=[2, 1], convolutionMode="Same"),
                conv(2, "Deconvolution2D", padding=[1, 0]),
            ],
            "depthwise": [conv(4, "DepthwiseConvolution2D", depthMultiplier=2, dataFormat=form)],
            "separable": [conv(3, "SeparableConvolution2D", depthMultiplier=2, hasBias=True, dataFormat=form)],
            "pools": [
                conv(3),
                New("SubsamplingLayer", "MAX", kernelSize=[2, 2], stride=[1, 1], convolutionMode="Same"),
                New("SubsamplingLayer", "AVG", kernelSize=[3, 2], stride=[1, 1], padding=[1, 1]),
                New("SubsamplingLayer", "PNORM", kernelSize=[2, 2], pnorm=3),
            ],
            "resizing": [
                conv(3),
                New("ZeroPaddingLayer", 1, 0, 2, 1),
                New("Upsampling2D", 2),
                New("Cropping2D", 0, 2, 1, 1),
            ],
            "space_to_depth": [conv(3, convolutionMode="Same"), New("SpaceToDepthLayer", blocks=2, dataFormat=form)],
            "global_pools": [conv(3), pool("MAX")],
            "softmax": [conv(3), New("ActivationLayer", activation="SOFTMAX")],
            "locally_connected": [
                sized("LocallyConnected2D", 2, 2, kernelSize=[3, 2], stride=[2, 2], activation="TANH")
            ],
        }.items()
    },
    **{
        f"response_norm_{form}": image([conv(6), New("LocalResponseNormalization", alpha=0.3)], form, trains=False)
        for form in ("NCHW", "NHWC")
    },
    "float32_batch_norm": image(
        [conv(3), New("BatchNormalization"), New("SubsamplingLayer", "MAX"), conv(2, kernelSize=[2, 2], hasBias=False)],
        dtype=np.float32,
    ),
    "float32_renormalized": image(
        [conv(3, hasBias=False), New("BatchNormalization"), conv(2)],
        dtype=np.float32,
        common={"gradientNormalization": "RenormalizeL2PerLayer"},
    ),
    "float32_locked": image(
        [conv(3), New("BatchNormalization", lockGammaBeta=True, gamma=2.0)], dtype=np.float32, trains=False
    ),
    "float32_yolo": yolo("NCHW", np.float32),
    "space_to_batch": Case(
        [conv(2), New("SpaceToBatchLayer", blocks=[2, 1]), output()],
        [2, 8, 6],
        lambda random: random.random([2 * BATCH, 2]),
        [("convolutional", 8, 6, 2)],
    ),
    "masked_image": image(
        [conv(3, convolutionMode="Same", stride=[1, 2]), pool("AVG")],
        masks={"input": PADDED.reshape(BATCH, 1, 1, STEPS)},
    ),
    "segmentation": Case(
        [conv(3, convolutionMode="Same"), New("CnnLossLayer", plain("LossMCXENT"), activation="SOFTMAX")],
        [2, 4, 5],
        classes(3, 4, 5),
        [("convolutional", 4, 5, 2)],
        {"output_labels": lambda random: random.random([BATCH, 1, 4, 5]) > 0.3},
    ),
    "flat_image": Case(
        [conv(3), New("PReLULayer", inputShape=np.int64([3, 4, 3]), sharedAxes=np.int64([2])), output()],
        [48],
        [2],
        [("convolutionalFlat", 6, 4, 2)],
    ),
    "yolo_NCHW": yolo("NCHW"),
    "yolo_NHWC": yolo("NHWC"),
    "capsules": image(
        [
            New("PrimaryCapsules", 3, 2, kernelSize=[3, 3], stride=[2, 2], hasBias=True),
            New("CapsuleLayer", 4, 3, 2, hasBias=True),
            New("CapsuleStrengthLayer"),
        ]
    ),
    **{
        f"volumes_{form}": Case(
            [
                sized("Convolution3D", 2, 3, kernelSize=[2, 3, 2], convolutionMode="Same", dataFormat=form),
                New(
                    "Subsampling3DLayer",
                    "Subsampling3DLayer$PoolingType.AVG",
                    kernelSize=[2, 2, 2],
                    stride=[1, 2, 2],
                    dataFormat=form,
                ),
                New("Upsampling3D", form, 2),
                New("Cnn3DLossLayer", form, lossFunction=plain("LossMSE"), activation="SOFTMAX"),
            ],
            *(([2, 4, 5, 6], [3, 8, 6, 6]) if form == "NCDHW" else ([4, 5, 6, 2], [8, 6, 6, 3])),
        )
        for form in ("NCDHW", "NDHWC")
    },
    "volume_resizing": Case(
        [
            conv(2, "Deconvolution3D", nIn=2, kernelSize=[2, 1, 2], dataFormat="NCDHW"),
            New("ZeroPadding3DLayer", 1),
            New("Cropping3D", 0, 1, 2),
            pool(),
            output(2),
        ],
        [2, 4, 5, 6],
        [2],
    ),
}

SEQUENCES = {
    "lstm_gates": sequence([lstm(gateActivationFunction="HARDSIGMOID", activation="SOFTSIGN"), over_time(4)]),
    "lstm_NWC": sequence(
        [lstm(dataFormat="NWC"), lstm(4, 4, "SimpleRnn", dataFormat="NWC"), over_time(4, dataFormat="NWC")], form="NWC"
    ),
    "graves_bidirectional": sequence([lstm(name="GravesBidirectionalLSTM"), over_time(4)]),
    **{
        f"bidirectional_{mode}": sequence([plain("Bidirectional", mode, lstm(name="SimpleRnn")), over_time(4)])
        for mode in ("ADD", "MUL", "AVERAGE")
    },
    "bidirectional_NWC": sequence(
        [plain("Bidirectional", lstm(dataFormat="NWC")), over_time(8, dataFormat="NWC")], form="NWC"
    ),
    "last_step": summary([plain("LastTimeStep", lstm())]),
    "last_step_of_both": summary([plain("LastTimeStep", plain("Bidirectional", lstm()))], 8, trains=False),
    "both_of_last_step": summary([plain("Bidirectional", plain("LastTimeStep", lstm(**ON_ITS_OWN)))], 8, trains=False),
    "mask_zero": Case(
        [plain("LastTimeStep", plain("MaskZeroLayer", lstm(), 0.0)), output(4)],
        lambda random: random.normal(size=[BATCH, 3, STEPS]) * PADDED[:, None],
        [2],
    ),
    "dense_between": sequence([lstm(), dense(4, 5), plain("MaskLayer"), over_time(5)], types=[("recurrent", 3)]),
    "time_distributed": sequence([plain("TimeDistributed", dense(3, 4)), over_time(4)], ()),
    "rnn_loss": sequence(
        [lstm(3, 2), New("RnnLossLayer", plain("LossMCXENT"), activation="SOFTMAX")], ("output_labels",)
    ),
    "sparse_over_time": Case(
        [lstm(), output(4, 5, "SparseMCXENT", "RnnOutputLayer", activation="SOFTMAX")], [3, STEPS], ids(5, 1, STEPS)
    ),
    "embedding_sequence": Case(
        [sized("EmbeddingSequenceLayer", 7, 3, hasBias=True), lstm(), over_time(4)],
        ids(7, 1, STEPS),
        classes(2, STEPS),
        masks={"input": PADDED},
    ),
    # DL4J's output() transposes between neighbours of different formats, and its fit() fails there.
    "mixed_formats": Case(
        [
            sized("EmbeddingSequenceLayer", 7, 3, outputDataFormat="NWC"),
            lstm(),
            lstm(4, 5, "SimpleRnn", dataFormat="NWC"),
            over_time(5, dataFormat="NWC"),
        ],
        ids(7, STEPS),
        classes(STEPS, 2, axis=2),
        trains=False,
    ),
    "repeat_vector": Case(
        [dense(3, 4), New("RepeatVector", repetitionFactor=STEPS), over_time(4)], [3], classes(2, STEPS)
    ),
    **{f"pooled_{kind}": summary([lstm(), pool(kind)]) for kind in ("MAX", "AVG", "SUM", "PNORM")},
    **{
        f"convolution_1d_{mode}": summary(
            [sized("Convolution1DLayer", 3, 4, kernelSize=3, stride=2, convolutionMode=mode), pool()], dtype=np.float32
        )
        for mode in ("Truncate", "Same", "Causal")
    },
    "resizing_1d": summary(
        [
            lstm(),
            New("ZeroPadding1DLayer", 2, 1),
            New("Upsampling1D", 2),
            New("Cropping1D", 1, 2),
            New("Subsampling1DLayer", 3, 2),
            pool(),
        ],
        masked=False,
    ),
    "locally_connected_1d": summary(
        [sized("LocallyConnected1D", 3, 4, kernelSize=3, stride=2, convolutionMode="Same", activation="TANH"), pool()],
        masked=False,
        types=[("recurrent", 3, STEPS)],
    ),
    "self_attention": summary([New("SelfAttentionLayer", **ATTENDING), pool()]),
    "plain_attention": summary([lstm(), sized("SelfAttentionLayer", 4, 4, nHeads=1, projectInput=False), pool()]),
    "recurrent_attention": summary(
        [New("RecurrentAttentionLayer", activation="TANH", **ATTENDING), pool()], types=[("recurrent", 3, STEPS)]
    ),
    "video": Case(
        [conv(2, nIn=1), lstm(12, 4), over_time(4)],
        [16, STEPS],
        classes(2, STEPS),
        preprocessors={0: plain("RnnToCnnPreProcessor", 4, 4, 1), 1: plain("CnnToRnnPreProcessor", 2, 3, 2)},
    ),
    "keras_preprocessors": Case(
        [dense(3, 16), lstm(4), dense(16, 3), output(3)],
        [3],
        [2],
        trains=False,
        preprocessors={
            1: plain(
                "ComposableInputPreProcessor",
                plain("ReshapePreprocessor", np.int64([16]), np.int64([4, 4]), False),
                plain("PermutePreprocessor", [2, 1]),
            ),
            2: plain("KerasFlattenRnnPreprocessor", 4, 4),
        },
    ),
}

GRAPHS = {
    **{
        kind: graph(TWO_WAYS | {"both": (plain("ElementWiseVertex", kind), "left", "right")}, 4)
        for kind in ("Subtract", "Product", "Average", "Max")
    },
    "scale_shift_subset": graph(
        {
            "first": (dense(3, 5), "a"),
            "scaled": (plain("ScaleVertex", 1.5), "first"),
            "shifted": (plain("ShiftVertex", 0.5), "scaled"),
            "unit": (plain("L2NormalizeVertex"), "shifted"),
            "part": (plain("SubsetVertex", 1, 3), "unit"),
        },
        3,
        {"a": [3]},
    ),
    "siamese": graph(
        {
            "pairs": (plain("StackVertex"), "a", "b"),
            "shared": (dense(3, 4), "pairs"),
            "left": (plain("UnstackVertex", 0, 2), "shared"),
            "right": (plain("UnstackVertex", 1, 2), "shared"),
            "distance": (plain("L2Vertex"), "left", "right"),
        },
        1,
    ),
    "stacked_sequences": graph(
        {
            "pairs": (plain("StackVertex"), "a", "b"),
            "shared": (lstm(name="SimpleRnn"), "pairs"),
            "right": (plain("UnstackVertex", 1, 2), "shared"),
            "mean": (pool(), "right"),
        },
        4,
        {"a": [3, 4], "b": [3, STEPS]},
        masks={"a": PADDED[:, :4], "b": PADDED},
    ),
    "reshape_by_columns": graph(
        {
            "first": (dense(3, 6), "a"),
            "folded": (plain("ReshapeVertex", "f", [BATCH, 2, 3], None), "first"),
            "mean": (pool(), "folded"),
        },
        2,
        {"a": [3]},
    ),
    "frozen_vertex": graph(
        {
            "attention": (
                plain(
                    "FrozenVertex",
                    New("AttentionVertex", nInQueries=3, nInKeys=3, nInValues=3, nOut=4, nHeads=2, projectInput=True),
                ),
                "a",
                "a",
                "a",
            ),
            "mean": (pool(), "attention"),
        },
        4,
        {"a": [3, STEPS]},
    ),
    "attention_vertex": graph(
        {
            "attention": (
                New("AttentionVertex", nInQueries=3, nInKeys=3, nInValues=3, nOut=4, nHeads=2, projectInput=True),
                "a",
                "b",
                "b",
            ),
            "mean": (pool(), "attention"),
        },
        4,
        {"a": [3, STEPS], "b": [3, STEPS]},
        masks={"a": PADDED, "b": PADDED[::-1]},
    ),
    "encoder_decoder": Case(
        {
            "backward": (plain("ReverseTimeSeriesVertex", "source"), "source"),
            "encoder": (lstm(), "backward"),
            "thought": (plain("LastTimeStepVertex", "source"), "encoder"),
            "repeated": (plain("DuplicateToTimeSeriesVertex", "target"), "thought"),
            "joined": (plain("MergeVertex"), "repeated", "target"),
            "out": (over_time(7), "joined"),
        },
        {"source": [3, STEPS], "target": [3, STEPS]},
        {"out": classes(2, STEPS)},
        masks={
            "source": np.float64([[1, 0, 1, 1, 0, 0], [0, 1, 1, 1, 1, 1], [1, 1, 1, 1, 1, 1]]),
            "target": PADDED,
            "out_labels": PADDED,
        },
    ),
    "two_outputs": Case(
        TWO_WAYS
        | {
            "joined": (plain("MergeVertex"), "left", "right"),
            "second": (output(4, 3), "right"),
            "first": (output(8), "joined"),
        },
        {"a": [3], "b": [3]},
        {"first": [2], "second": [3]},
    ),
}

CASES = FEED_FORWARD | LOSSES | TRAINING | IMAGES | SEQUENCES | GRAPHS
