"""The standard's dtypes, and its functions that ask about dtypes and devices."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _native, ops
from .._array import NDArray, asarray
from .._dtypes import dtype_number, is_floating, numpy_dtype
from .._errors import BadTypeError, BadValueError

DType = Any
MAX_RANK = 32
STANDARD_NAMES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64"
# The standard's names for groups of dtypes stand for these kinds of NumPy.
KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "",
    "numeric": "iuf",
}


def array_of(source: Any) -> NDArray:
    return source if type(source) is NDArray else asarray(source)


def dtype_of(source: Any) -> np.dtype[Any]:
    """Accept an array, or anything that names a dtype."""
    return source.dtype if isinstance(source, NDArray | np.ndarray) else numpy_dtype(dtype_number(source))


def floating(source: Any) -> NDArray:
    """Integers and booleans become the default floating dtype, as they do in NumPy."""
    array = array_of(source)
    return array if is_floating(array.dtype) else asarray(array, np.float64)


@dataclass(frozen=True)
class FloatInfo:
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


@dataclass(frozen=True)
class IntegerInfo:
    bits: int
    max: int
    min: int
    dtype: DType


def astype(x: NDArray, dtype: DType, /, *, copy: bool = True, device: Any = None) -> NDArray:
    """Convert to a dtype, and perhaps to a device. Without `copy`, an array that needs neither is returned itself."""
    array = array_of(x)
    return array_of((array if device is None else array.to_device(device)).astype(dtype, copy=copy))


def can_cast(from_: DType | NDArray, to: DType, /) -> bool:
    """Tell whether one dtype is converted safely to another, by NumPy's rule."""
    return np.can_cast(dtype_of(from_), dtype_of(to))


def finfo(type: DType | NDArray, /) -> FloatInfo:
    """Return the limits of a floating dtype."""
    dtype = dtype_of(type)
    if not is_floating(dtype):
        raise BadValueError(f"finfo: expected a floating dtype, got {dtype.name}")
    if dtype.kind == "f":
        info = np.finfo(dtype)
    else:
        import ml_dtypes  # This is slow to import, and only its own dtypes need it.

        info = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    return FloatInfo(info.bits, float(info.eps), float(info.max), float(info.min), float(info.smallest_normal), dtype)


def iinfo(type: DType | NDArray, /) -> IntegerInfo:
    """Return the limits of an integer dtype."""
    dtype = dtype_of(type)
    if dtype.kind not in "iu":
        raise BadValueError(f"iinfo: expected an integer dtype, got {dtype.name}")
    info = np.iinfo(dtype)
    return IntegerInfo(info.bits, info.max, info.min, dtype)


def isdtype(dtype: DType, kind: DType | str | tuple[DType | str, ...]) -> bool:
    """Tell whether a dtype is a given one, is of a kind such as "real floating", or is in a tuple of those."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    own = np.dtype(dtype)
    if not isinstance(kind, str):
        return bool(own == kind)
    if kind not in KINDS:
        raise BadValueError(f"isdtype: expected a kind among {list(KINDS)}, got {kind!r}")
    return ("f" if own.kind == "V" and is_floating(own) else own.kind) in KINDS[kind]


def result_type(*arrays_and_dtypes: NDArray | DType | float) -> DType:
    """Return the dtype in which these would meet in an op. A Python number takes the dtype of the others if it can."""
    numbers = [each for each in arrays_and_dtypes if isinstance(each, int | float)]
    dtypes = [dtype_of(each) for each in arrays_and_dtypes if not isinstance(each, int | float)]
    if not dtypes:
        raise BadTypeError("result_type: expected at least one array or dtype")
    result = asarray(np.zeros((), dtypes[0]))
    for operand in [*(np.zeros((), each) for each in dtypes[1:]), *numbers]:
        result = ops.maximum(result, operand)
    return result.dtype


class NamespaceInfo:
    """This is what `__array_namespace_info__()` gives."""

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": MAX_RANK}

    def default_device(self) -> str:
        return "cpu"

    def default_dtypes(self, *, device: Any = None) -> dict[str, DType]:
        whole = np.dtype(np.int64)
        return {"real floating": np.dtype(np.float64), "integral": whole, "indexing": whole}

    def dtypes(self, *, device: Any = None, kind: str | tuple[str, ...] | None = None) -> dict[str, DType]:
        return {name: np.dtype(name) for name in STANDARD_NAMES.split() if kind is None or isdtype(name, kind)}

    def devices(self) -> tuple[str, ...]:
        findings = json.loads(_native.diagnose())
        return "cpu", *(each["name"] for each in findings if each["name"].startswith("cuda:") and "found" in each)
