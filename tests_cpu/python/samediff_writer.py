"""Writes small SameDiff files slot by slot, as ND4J does, with none of the engine's code."""

import flatbuffers
import numpy as np

from ndgraph._dtypes import dtype_number

CUSTOM = 21
LOGIC = 119
TRAINABLE, CONSTANT, COMPUTED, PLACEHOLDER = range(4)
EMPTY_FLAG = 8


class Table(dict):
    """From slot numbers to NumPy scalars and arrays, strings, tables, and lists of strings or tables."""


def _write(builder, value):
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, np.ndarray):
        return builder.CreateNumpyVector(value)
    if isinstance(value, list):
        offsets = [_write(builder, each) for each in value]
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()
    offsets = {slot: _write(builder, each) for slot, each in value.items() if not isinstance(each, np.generic)}
    builder.StartObject(24)
    for slot, each in value.items():
        if slot in offsets:
            builder.PrependUOffsetTRelativeSlot(slot, offsets[slot], 0)
        else:
            getattr(builder, f"PrependInt{each.itemsize * 8}Slot")(slot, int(each), 0)
    return builder.EndObject()


def to_bytes(table):
    builder = flatbuffers.Builder()
    builder.Finish(_write(builder, table))
    return bytes(builder.Output())


def flat_array(array, order="C", big_endian=True):
    array = np.asarray(array, order=order)
    strides = [stride // array.itemsize for stride in array.strides]
    info = np.int64([array.ndim, *array.shape, *strides, 0 if array.size else EMPTY_FLAG, 1, ord(order.lower())])
    if array.dtype.kind == "U":
        texts = [each.encode() for each in array.ravel(order)]
        data = np.cumsum([0, *map(len, texts)], dtype="<i8").tobytes() + b"".join(texts)
    else:
        data = array.view(f"u{array.itemsize}").astype(f"{'>' if big_endian else '<'}u{array.itemsize}").tobytes(order)
    return Table(
        {0: info, 1: np.frombuffer(data, np.uint8), 2: np.int8(dtype_number(array.dtype)), 3: np.int8(big_endian)}
    )


class GraphWriter:
    def __init__(self):
        self.variables = {}
        self.nodes = []

    def _add_variable(self, name, kind, dtype, slots):
        identity = Table({0: np.int32(len(self.variables) + 1)})
        self.variables[name] = Table(
            {0: identity, 1: name, 2: np.int8(dtype_number(dtype)), 5: np.int32(-1), 6: np.int8(kind), **slots}
        )
        return self

    def placeholder(self, name, shape, dtype="float32"):
        return self._add_variable(name, PLACEHOLDER, dtype, {3: np.int64(shape)})

    def constant(self, name, array, **layout):
        return self._add_variable(name, CONSTANT, np.asarray(array).dtype, {4: flat_array(array, **layout)})

    def node(self, name, op, inputs, dtype="float32", legacy=(CUSTOM, 0), slots=None):
        """Its one output has its name."""
        self._add_variable(name, COMPUTED, dtype, {})
        identity = self.variables[name][0][0]
        edges = [self.variables[each][0] for each in inputs]
        self.nodes.append(
            Table(
                {
                    0: identity,
                    1: name,
                    2: np.int8(legacy[0]),
                    3: np.int64(legacy[1]),
                    6: edges,
                    15: [name],
                    16: op,
                    **(slots or {}),
                }
            )
        )
        return self

    def switch(self, name, data, condition):
        """Its outputs are `name` for false, and `name:1` for true."""
        self.node(name, "switch", [data, condition], legacy=(LOGIC, 30), slots={15: [name, f"{name}:1"]})
        second = Table({**self.variables[name][0], 1: np.int32(1)})
        return self._add_variable(f"{name}:1", COMPUTED, "float32", {0: second})

    def to_bytes(self):
        return to_bytes(Table({1: list(self.variables.values()), 2: self.nodes[::-1]}))
