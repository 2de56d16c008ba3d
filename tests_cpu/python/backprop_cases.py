"""A call of each of ND4J's gradient ops, made from the cases of its forward op."""

import re
from typing import Any, NamedTuple

import numpy as np

from ndgraph import _calls
from references import CASES

DECLARATIONS = _calls.declarations()
# Their inputs are not those of their forward ops, so each has a test of its own.
IRREGULAR = {"sru_bp", "sru_bi_bp", "upsampling2d_bp", "upsampling3d_bp"}
random = np.random.default_rng(2)


class BackpropCase(NamedTuple):
    op: str
    forward: str
    inputs: list
    attributes: dict[str, Any]
    upstream: list  # A loss's gradient op takes none.


def forward_of(op):
    found = re.fullmatch("(.*)_(bp|grad)", op)
    return found and DECLARATIONS.get(found[1], {}).get("name")


def cases():
    for op in sorted({each["name"] for each in DECLARATIONS.values()} - IRREGULAR):
        for forward, inputs, attributes, expected in CASES:
            is_real = any(np.asarray(each).dtype == np.float64 for each in inputs[:2])
            if forward != forward_of(op) or not is_real:
                continue
            results = expected if isinstance(expected, list) else [expected]
            if not all(np.isfinite(each).all() for each in results):
                continue
            if attributes.get("with_weights"):
                attributes, results = {}, results[:1]
            # A gradient op takes these only by name.
            named = {each["input"]: each["name"] for each in DECLARATIONS[forward]["attributes"]}
            attributes = attributes | {named[i]: each for i, each in enumerate(inputs) if i in named}
            inputs = [each for i, each in enumerate(inputs) if i not in named]
            upstream = [random.standard_normal(np.shape(each)) for each in results] if op.endswith("_bp") else []
            yield BackpropCase(op, forward, inputs, attributes, upstream)


BACKPROP_CASES = list(cases())
