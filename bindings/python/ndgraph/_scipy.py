"""Converts SciPy's sparse matrices to and from their parts. SciPy is imported only to make one."""

import importlib
import sys
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray as NumpyArray

from ._native import Error


def is_sparse(source: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(source))


def parts_of(source: Any) -> tuple[str, tuple[int, ...], list[NumpyArray[Any]]]:
    if source.ndim != 2:
        raise Error(f"expected a sparse matrix of two axes, got the shape {list(source.shape)}")
    matrix = source if source.format == "csc" else source.tocsr()
    return matrix.format, matrix.shape, [matrix.data[: matrix.nnz], matrix.indices[: matrix.nnz], matrix.indptr]


def from_parts(format: str, shape: tuple[int, ...], parts: Sequence[NumpyArray[Any]]) -> Any:
    values, indices, offsets = parts
    if values.dtype.name in ("float16", "bfloat16"):  # SciPy has neither.
        values = values.astype("float32")
    return getattr(importlib.import_module("scipy.sparse"), f"{format}_array")((values, indices, offsets), shape)
