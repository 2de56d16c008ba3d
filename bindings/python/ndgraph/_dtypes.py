"""Between NumPy's dtypes and the engine's numbers for them, which are ND4J's."""

from typing import Any

import ml_dtypes
import numpy as np

from ._native import Error

BFLOAT16 = 17
UTF8 = 50
NUMPY_DTYPES: dict[int, np.dtype[Any]] = {
    1: np.dtype(np.bool_),
    3: np.dtype(np.float16),
    5: np.dtype(np.float32),
    6: np.dtype(np.float64),
    7: np.dtype(np.int8),
    8: np.dtype(np.int16),
    9: np.dtype(np.int32),
    10: np.dtype(np.int64),
    11: np.dtype(np.uint8),
    12: np.dtype(np.uint16),
    13: np.dtype(np.uint32),
    14: np.dtype(np.uint64),
    BFLOAT16: np.dtype(ml_dtypes.bfloat16),
    UTF8: np.dtype(np.str_),
}
NUMBERS = {dtype: number for number, dtype in NUMPY_DTYPES.items()}
TEXT_KINDS = "USTO"


def dtype_number(dtype: Any) -> int:
    """From the number itself, a name, or anything else that NumPy takes for a dtype."""
    if isinstance(dtype, int | np.integer) and int(dtype) in NUMPY_DTYPES:
        return int(dtype)
    try:
        described = np.dtype(str if isinstance(dtype, str) and dtype == "utf8" else dtype)
    except (TypeError, ValueError):
        raise Error(f"expected a dtype, got {dtype!r}") from None
    if described.kind in TEXT_KINDS:
        return UTF8
    number = NUMBERS.get(described if described.isnative else described.newbyteorder("="))
    if number is None:
        raise Error(f"the dtype {described} is not supported")
    return number


def is_floating(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "f" or dtype == NUMPY_DTYPES[BFLOAT16]
