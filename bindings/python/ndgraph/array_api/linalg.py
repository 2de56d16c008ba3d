"""The standard's linear algebra extension. The factorisations use LAPACK on the CPU, and cuSOLVER on a GPU."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import ops
from .._array import NDArray
from .._axes import Axes, checked_axes
from .._checks import checked_integer
from .._errors import BadValueError
from ._creation import eye, triu
from ._manipulation import broadcast_arrays, broadcast_shapes, broadcast_to, matrix_transpose, moveaxis
from ._types import DType, array_of, finfo, floating

__all__ = [
    "cholesky",
    "cross",
    "det",
    "diagonal",
    "eigh",
    "eigvalsh",
    "inv",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]


class EighResult(NamedTuple):
    eigenvalues: NDArray
    eigenvectors: NDArray


class QRResult(NamedTuple):
    Q: NDArray
    R: NDArray


class SlogdetResult(NamedTuple):
    sign: NDArray
    logabsdet: NDArray


class SVDResult(NamedTuple):
    U: NDArray
    S: NDArray
    Vh: NDArray


def matmul(x1: NDArray, x2: NDArray, /) -> NDArray:
    """Multiply matrices, or stacks of them. A vector is a row on the left and a column on the right."""
    return array_of(array_of(x1) @ x2)


def tensordot(x1: NDArray, x2: NDArray, /, *, axes: int | tuple[Sequence[int], Sequence[int]] = 2) -> NDArray:
    """Sum the products over pairs of axes, or over the last `axes` of x1 and the first of x2."""
    first, second = axes if isinstance(axes, Sequence) else (range(-axes, 0), range(axes))
    return array_of(ops.tensormmul(x1, x2, axes_a=first, axes_b=second))


def _vectors_last(x1: NDArray, x2: NDArray, axis: int, operation: str) -> tuple[NDArray, ...]:
    a, b = moveaxis(x1, axis, -1), moveaxis(x2, axis, -1)
    if a.shape[-1] != b.shape[-1]:
        raise BadValueError(f"{operation}: expected vectors of one size, got {a.shape[-1]} and {b.shape[-1]}")
    return broadcast_arrays(a, b)


def vecdot(x1: NDArray, x2: NDArray, /, *, axis: int = -1) -> NDArray:
    """Return the dot products of the vectors along an axis."""
    a, b = _vectors_last(x1, x2, axis, "vecdot")
    products = a * b
    return array_of(products.sum(-1, products.dtype))


def cross(x1: NDArray, x2: NDArray, /, *, axis: int = -1) -> NDArray:
    """Return the cross products of the vectors of size 3 along an axis."""
    return moveaxis(ops.cross(*_vectors_last(x1, x2, axis, "cross")), -1, axis)


def outer(x1: NDArray, x2: NDArray, /) -> NDArray:
    """Return the matrix of the products of two vectors' elements."""
    if x1.ndim != 1 or x2.ndim != 1:
        raise BadValueError(f"outer: expected two vectors, got the shapes {x1.shape} and {x2.shape}")
    return array_of(array_of(x1)[:, None] * x2)


def diagonal(x: NDArray, /, *, offset: int = 0) -> NDArray:
    """Return each matrix's diagonal that is `offset` above the main one."""
    return array_of(array_of(x).diagonal(offset, -2, -1))


def trace(x: NDArray, /, *, offset: int = 0, dtype: DType = None) -> NDArray:
    """Return the sum of each matrix's `diagonal`."""
    return array_of(array_of(x).trace(offset, -2, -1, dtype))


def _from_triangle(x: NDArray, upper: bool = False) -> NDArray:
    """The ops read both triangles, where NumPy reads one and lets the other hold anything."""
    rows = floating(x) if upper else matrix_transpose(floating(x))
    if rows.shape[-1] != rows.shape[-2]:
        raise BadValueError(f"expected square matrices, got the shape {x.shape}")
    return array_of(triu(rows) + triu(rows, k=1).mT)


def cholesky(x: NDArray, /, *, upper: bool = False) -> NDArray:
    """Return the lower or upper Cholesky factor of each positive definite matrix."""
    lower = ops.cholesky(_from_triangle(x, upper))
    return array_of(lower.mT if upper else lower)


def eigh(x: NDArray, /) -> EighResult:
    """Return each symmetric matrix's eigenvalues, from the smallest, and its eigenvectors as columns."""
    return EighResult(*ops.eigh(_from_triangle(x), with_vectors=True))


def eigvalsh(x: NDArray, /) -> NDArray:
    """Return each symmetric matrix's eigenvalues, from the smallest."""
    return array_of(ops.eigh(_from_triangle(x)))


def qr(x: NDArray, /, *, mode: str = "reduced") -> QRResult:
    """Factor each matrix into an orthogonal Q and an upper triangle R. In the "complete" mode, Q is square."""
    if mode not in ("reduced", "complete"):
        raise BadValueError(f"qr: mode: expected 'reduced' or 'complete', got {mode!r}")
    return QRResult(*ops.qr(floating(x), full=mode == "complete"))


def svd(x: NDArray, /, *, full_matrices: bool = True) -> SVDResult:
    """Factor each matrix as U diag(S) Vh, with the singular values from the largest."""
    values, u, v = ops.svd(floating(x), full=bool(full_matrices), with_vectors=True)
    return SVDResult(u, values, v.mT)


def svdvals(x: NDArray, /) -> NDArray:
    """Return each matrix's singular values, from the largest."""
    return array_of(ops.svd(floating(x)))


def det(x: NDArray, /) -> NDArray:
    """Return each matrix's determinant."""
    return array_of(ops.matrix_determinant(floating(x)))


def slogdet(x: NDArray, /) -> SlogdetResult:
    """Return the sign of each determinant and the logarithm of its magnitude, which do not overflow."""
    factors, rows = ops.lu(floating(x))
    pivots = diagonal(factors)
    inversions = triu(rows[..., :, None] > rows[..., None, :]).sum((-2, -1))
    sign = ops.sign(pivots).prod(-1) * (1 - 2 * (inversions % 2)).astype(pivots.dtype)
    return SlogdetResult(sign + 0.0, ops.log(abs(pivots)).sum(-1))


def inv(x: NDArray, /) -> NDArray:
    """Return each matrix's inverse. A singular matrix is an error."""
    return array_of(ops.matrix_inverse(floating(x)))


def solve(x1: NDArray, x2: NDArray, /) -> NDArray:
    """Return the x for which x1 @ x is x2, which is one vector or a stack of matrices."""
    matrices, sides = floating(x1), floating(x2)[:, None] if x2.ndim == 1 else floating(x2)
    stack = broadcast_shapes(matrices.shape[:-2], sides.shape[:-2])
    solution = ops.solve(*(broadcast_to(each, stack + each.shape[-2:]) for each in (matrices, sides)))
    return array_of(solution[..., 0] if x2.ndim == 1 else solution)


def matrix_power(x: NDArray, n: int, /) -> NDArray:
    """Raise each matrix to a whole power, by repeated squaring. A negative one inverts it first."""
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise BadValueError(f"matrix_power: expected square matrices, got the shape {x.shape}")
    exponent = checked_integer(n, "matrix_power: n")
    base = inv(x) if exponent < 0 else array_of(x)
    if exponent == 0:
        return broadcast_to(eye(base.shape[-1], dtype=base.dtype, device=base.device), base.shape).copy()
    result = base.copy()
    for bit in f"{abs(exponent):b}"[1:]:
        result = result @ result @ base if bit == "1" else result @ result
    return result


def _are_significant(x: NDArray, values: NDArray, rtol: float | NDArray | None) -> Any:
    """By default, a singular value counts if it stands out from the rounding of the largest."""
    relative = max(x.shape[-2:]) * finfo(values).eps if rtol is None else rtol
    return values > values[..., :1] * (relative if isinstance(relative, int | float) else relative[..., None])


def matrix_rank(x: NDArray, /, *, rtol: float | NDArray | None = None) -> NDArray:
    """Count each matrix's singular values that are above `rtol` times the largest."""
    return array_of(_are_significant(x, svdvals(x), rtol).sum(-1))


def pinv(x: NDArray, /, *, rtol: float | NDArray | None = None) -> NDArray:
    """Return each matrix's pseudo-inverse, without the singular values up to `rtol` times the largest."""
    u, values, vh = svd(x, full_matrices=False)
    inverses = ops.where_broadcast(_are_significant(x, values, rtol), 1 / values, 0)
    return array_of(vh.mT * inverses[..., None, :] @ u.mT)


def vector_norm(x: NDArray, /, *, axis: Axes | None = None, keepdims: bool = False, ord: float = 2) -> NDArray:
    """Return the p-norm over some axes, or all. An order of 0 counts the elements that are not zero."""
    array = floating(x)
    axes = checked_axes(axis, array.ndim, "vector_norm")
    if ord in (1, 2):
        return array_of((ops.reduce_norm1 if ord == 1 else ops.reduce_norm2)(array, axes=axes, keep_dims=keepdims))
    if ord == 0:
        return array_of((array != 0).sum(axes, keepdims=keepdims).astype(array.dtype))
    if ord == math.inf:
        return array_of(abs(array).max(axes, keepdims=keepdims).clip(0))
    if ord == -math.inf:
        return array_of(abs(array).min(axes, keepdims=keepdims))
    total = (abs(array.astype(np.float64, copy=False)) ** ord).sum(axes, keepdims=keepdims)
    return array_of((total ** (1 / ord)).astype(array.dtype, copy=False))


def matrix_norm(x: NDArray, /, *, keepdims: bool = False, ord: float | str = "fro") -> NDArray:
    """Return each matrix's norm of the order "fro", "nuc", 1, 2 or inf. A negative order takes a min for the max."""
    if ord == "fro":
        norms = vector_norm(x, axis=(-2, -1))
    elif ord == "nuc":
        norms = svdvals(x).sum(-1)
    elif isinstance(ord, str) or abs(ord) not in (1, 2, math.inf):
        raise BadValueError(f"matrix_norm: ord: expected 'fro', 'nuc', or 1, 2 or inf of either sign, got {ord!r}")
    else:
        sizes = svdvals(x) if abs(ord) == 2 else vector_norm(x, axis=-2 if abs(ord) == 1 else -1, ord=1)
        norms = vector_norm(sizes, axis=-1, ord=math.copysign(math.inf, ord))
    return array_of(norms[..., None, None] if keepdims else norms)
