"""The standard's element-wise functions. Most are one op, and the rest are made of a few."""

import math
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from .. import ops
from .._array import NDArray, built_in_function
from .._dtypes import is_floating
from ._types import array_of, finfo, floating, result_type

Operand = NDArray | float
choose = ops.where_broadcast


class Unary(Protocol):
    def __call__(self, x: NDArray, /) -> NDArray: ...


class Binary(Protocol):
    def __call__(self, x1: Operand, x2: Operand, /) -> NDArray: ...


def _named(function: Any, name: str, doc: str | None) -> Any:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


def _unary(name: str, op: str | None = None, prepare: Callable[[Any], NDArray] = array_of) -> Unary:
    run = built_in_function(op or name)
    function: Unary = _named(lambda x, /: run(prepare(x)), name, run.__doc__)
    return function


def _fractional(name: str, op: str | None = None) -> Unary:
    return _unary(name, op, floating)


def _binary(name: str, op: str | None = None) -> Binary:
    run = built_in_function(op or name)
    function: Binary = _named(lambda x1, x2, /: run(x1, x2), name, run.__doc__)
    return function


def _bitwise(name: str, for_booleans: str) -> Binary:
    on_bits, on_booleans = built_in_function(name), built_in_function(for_booleans)

    def run(x1: Operand, x2: Operand, /) -> Any:
        are_booleans = all(isinstance(each, bool) or getattr(each, "dtype", None) == np.bool_ for each in (x1, x2))
        return (on_booleans if are_booleans else on_bits)(x1, x2)

    function: Binary = _named(run, name, on_bits.__doc__)
    return function


def _floating_pair(x1: Operand, x2: Operand) -> tuple[NDArray, NDArray]:
    """Return both as arrays of one floating dtype. A Python number takes the dtype of the other operand."""
    given = [each if isinstance(each, int | float) else array_of(each) for each in (x1, x2)]
    dtypes = [each.dtype for each in given if isinstance(each, NDArray) and is_floating(each.dtype)]
    dtype = np.float64 if not dtypes else dtypes[0] if dtypes[0] == dtypes[-1] else result_type(*dtypes)
    first, second = (array_of(each).astype(dtype, copy=False) for each in given)
    return first, second


def _bits(x: NDArray) -> Any:
    return ops.bitcast(x, dtype=f"int{8 * x.itemsize}")


abs = _unary("abs")
acos = _fractional("acos")
acosh = _fractional("acosh")
add = _binary("add")
asin = _fractional("asin")
asinh = _fractional("asinh")
atan = _fractional("atan")
atanh = _fractional("atanh")
bitwise_and = _bitwise("bitwise_and", "boolean_and")
bitwise_left_shift = _binary("bitwise_left_shift", "shift_bits")
bitwise_or = _bitwise("bitwise_or", "boolean_or")
bitwise_right_shift = _binary("bitwise_right_shift", "rshift_bits")
bitwise_xor = _bitwise("bitwise_xor", "boolean_xor")
ceil = _unary("ceil")
cos = _fractional("cos")
cosh = _fractional("cosh")
equal = _binary("equal", "equals")
exp = _fractional("exp")
expm1 = _fractional("expm1")
floor = _unary("floor")
floor_divide = _binary("floor_divide", "floordiv")
greater = _binary("greater")
greater_equal = _binary("greater_equal")
isfinite = _unary("isfinite")
isinf = _unary("isinf")
isnan = _unary("isnan")
less = _binary("less")
less_equal = _binary("less_equal")
log = _fractional("log")
log1p = _fractional("log1p")
logical_and = _binary("logical_and")
logical_not = _unary("logical_not", "boolean_not")
logical_or = _binary("logical_or")
logical_xor = _binary("logical_xor")
maximum = _binary("maximum")
minimum = _binary("minimum")
multiply = _binary("multiply")
negative = _unary("negative", "neg")
not_equal = _binary("not_equal", "not_equals")
pow = _binary("pow", "Pow")
reciprocal = _fractional("reciprocal")
remainder = _binary("remainder", "floormod")
sign = _unary("sign")
sin = _fractional("sin")
sinh = _fractional("sinh")
sqrt = _fractional("sqrt")
square = _unary("square")
subtract = _binary("subtract")
tan = _fractional("tan")
tanh = _fractional("tanh")


def atan2(x1: Operand, x2: Operand, /) -> NDArray:
    """The angle whose tangent is x1 / x2, in the quadrant of their signs."""
    return array_of(ops.tf_atan2(*_floating_pair(x1, x2)))


def bitwise_invert(x: NDArray, /) -> NDArray:
    """x with each bit flipped."""
    return array_of(~array_of(x))


def clip(x: NDArray, /, min: Operand | None = None, max: Operand | None = None) -> NDArray:
    """x, limited to the range from min to max, in its own dtype."""
    array = array_of(x)
    if array.dtype.kind in "iu":
        # A bound past the dtype's range limits nothing, and would otherwise widen the array.
        limits = np.iinfo(array.dtype)
        min = None if isinstance(min, int) and min <= limits.min else min
        max = None if isinstance(max, int) and max >= limits.max else max
    return array_of(array.clip(min, max).astype(array.dtype, copy=False))


def positive(x: NDArray, /) -> NDArray:
    """A copy of x."""
    return array_of(x).copy()


def conj(x: NDArray, /) -> NDArray:
    """A copy of x, since every dtype is real."""
    return positive(x)


def real(x: NDArray, /) -> NDArray:
    """x itself, since every dtype is real."""
    return array_of(x)


def imag(x: NDArray, /) -> NDArray:
    """Zeros, since every dtype is real."""
    return array_of(ops.zeros_as(x))


def copysign(x1: Operand, x2: Operand, /) -> NDArray:
    """The magnitude of x1 with the sign of x2."""
    magnitude, signed = _floating_pair(x1, x2)
    sign_bit = -(1 << 8 * magnitude.itemsize - 1)
    return array_of(ops.bitcast(_bits(magnitude) & ~sign_bit | _bits(signed) & sign_bit, dtype=magnitude.dtype))


def divide(x1: Operand, x2: Operand, /) -> NDArray:
    """x1 / x2, which is float64 for integers."""
    return array_of(ops.realdiv(*_floating_pair(x1, x2)))


def hypot(x1: Operand, x2: Operand, /) -> NDArray:
    """sqrt(x1^2 + x2^2), with no overflow or underflow on the way."""
    a, b = map(abs, _floating_pair(x1, x2))
    larger = ops.maximum(a, b)
    # Scaling by a power of two is exact, so that whole sides give a whole result.
    big = 2.0 ** (math.frexp(finfo(a).max)[1] // 2 - 1)
    far = big * 2.0 ** (finfo(a).bits // 2)
    scale = choose(larger > big, np.array(1 / far, a.dtype), choose(larger < 1 / big, np.array(far, a.dtype), 1))
    length = ops.sqrt(ops.square(a * scale) + ops.square(b * scale)) / scale
    return array_of(choose(ops.isinf(a) | ops.isinf(b), math.inf, length))


def _logarithm(x: NDArray, base: float) -> NDArray:
    """A quotient of logarithms can miss the whole number that a power of the base should give."""
    array = floating(x)
    quotient = ops.log(array.astype(np.float64, copy=False)) / math.log(base)
    whole = ops.rint(quotient)
    return array_of(choose(base**whole == array, whole, quotient).astype(array.dtype, copy=False))


def log2(x: NDArray, /) -> NDArray:
    """The logarithm to the base 2."""
    return _logarithm(x, 2.0)


def log10(x: NDArray, /) -> NDArray:
    """The logarithm to the base 10."""
    return _logarithm(x, 10.0)


def logaddexp(x1: Operand, x2: Operand, /) -> NDArray:
    """log(e^x1 + e^x2), without overflow."""
    a, b = _floating_pair(x1, x2)
    gap = choose(a == b, 0, abs(a - b))  # Two equal infinities have no difference.
    return array_of(ops.maximum(a, b) + ops.log1p(ops.exp(-gap)))


def nextafter(x1: Operand, x2: Operand, /) -> NDArray:
    """The next number of the dtype after x1, in the direction of x2."""
    start, target = _floating_pair(x1, x2)
    bits = _bits(start)
    # The bits of a float, read as an integer, count up as its magnitude does.
    stepped = ops.bitcast(choose((start < target) == (start > 0), bits + 1, bits - 1), dtype=start.dtype)
    smallest = ops.bitcast(np.ones((), bits.dtype), dtype=start.dtype)
    moved = choose(start == 0, copysign(smallest, target), stepped)
    return array_of(choose(start == target, target, choose(ops.isnan(start) | ops.isnan(target), math.nan, moved)))


def round(x: NDArray, /) -> NDArray:
    """The nearest whole number; a half goes to the even one."""
    return array_of(array_of(x).round())


def signbit(x: NDArray, /) -> NDArray:
    """Whether the sign bit of x is set, as it is for -0."""
    return array_of(_bits(floating(x)) < 0)


def trunc(x: NDArray, /) -> NDArray:
    """x, rounded toward zero."""
    return array_of(ops.truncatediv(x, 1))
