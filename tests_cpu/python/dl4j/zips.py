"""Writes DL4J's zips without DL4J, for the networks that it cannot run and the files that it would not write."""

import io
import json
import struct
import zipfile

import numpy as np

LAYERS = "org.deeplearning4j.nn.conf.layers"
SGD = {"@class": "org.nd4j.linalg.learning.config.Sgd", "learningRate": 1}
ADAM = {"@class": "org.nd4j.linalg.learning.config.Adam"}


def layer(kind, activation="Identity", **settings):
    name = kind if kind.startswith(("com.", "org.")) else f"{LAYERS}.{kind}"
    function = {"@class": f"org.nd4j.linalg.activations.impl.Activation{activation}"}
    return {"@class": name, "activationFn": function, "iupdater": SGD, **settings}


def loss(name="L2"):
    return {"@class": name if "." in name else f"org.nd4j.linalg.lossfunctions.impl.Loss{name}"}


def network(*layers, **settings):
    return {"confs": [{"layer": each} for each in layers], **settings}


def array_bytes(array):
    """This is what Nd4j.write gives for a float32 array in C order."""

    def block(name, numbers):
        return b"\0\x10MIXED_DATA_TYPES" + struct.pack(">qH", numbers.size, len(name)) + name + numbers.tobytes()

    strides = [each // 4 for each in np.float32(array).strides]
    words = np.array([array.ndim, *array.shape, *strides, 8192, 1, ord("c")], ">i8")
    return block(b"LONG", words) + block(b"FLOAT", array.astype(">f4"))


def packed(entries, date=(2023, 1, 1)):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, contents in entries.items():
            archive.writestr(zipfile.ZipInfo(name, (*date, 0, 0, 0)), contents, zipfile.ZIP_DEFLATED)
    return file.getvalue()


def entries_of(configuration, *parameters, rank=2):
    """The parameters are given in the order of their elements in the flat vector."""
    vector = np.concatenate([np.ravel(each) for each in parameters] or [[]])
    return {
        "configuration.json": json.dumps(configuration),
        "coefficients.bin": array_bytes(vector[None] if rank == 2 else vector) if vector.size else b"",
    }


def zipped(configuration, *parameters, rank=2, date=(2023, 1, 1), **more):
    extra = {f"{name}.bin": contents for name, contents in more.items()}
    return packed(entries_of(configuration, *parameters, rank=rank) | extra, date)
