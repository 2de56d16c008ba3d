"""The standard's reductions and running totals."""

from .._array import NDArray
from .._axes import Axes, checked_axis
from .._errors import BadValueError
from ._creation import full
from ._manipulation import concat
from ._types import DType, array_of


def all(x: NDArray, /, *, axis: Axes | None = None, keepdims: bool = False) -> NDArray:
    """Tell whether every element is non-zero."""
    return array_of(array_of(x).all(axis, keepdims=keepdims))


def any(x: NDArray, /, *, axis: Axes | None = None, keepdims: bool = False) -> NDArray:
    """Tell whether some element is non-zero."""
    return array_of(array_of(x).any(axis, keepdims=keepdims))


def max(x: NDArray, /, *, axis: Axes | None = None, keepdims: bool = False) -> NDArray:
    """Return the largest element, or NaN if there is one."""
    return array_of(array_of(x).max(axis, keepdims=keepdims))


def min(x: NDArray, /, *, axis: Axes | None = None, keepdims: bool = False) -> NDArray:
    """Return the smallest element, or NaN if there is one."""
    return array_of(array_of(x).min(axis, keepdims=keepdims))


def mean(x: NDArray, /, *, axis: Axes | None = None, keepdims: bool = False) -> NDArray:
    """Return the mean, which is float64 for integers."""
    return array_of(array_of(x).mean(axis, keepdims=keepdims))


def prod(x: NDArray, /, *, axis: Axes | None = None, dtype: DType = None, keepdims: bool = False) -> NDArray:
    """Multiply the elements. By default, integers are multiplied in 64 bits."""
    return array_of(array_of(x).prod(axis, dtype, keepdims=keepdims))


def sum(x: NDArray, /, *, axis: Axes | None = None, dtype: DType = None, keepdims: bool = False) -> NDArray:
    """Add up the elements. By default, integers are added in 64 bits."""
    return array_of(array_of(x).sum(axis, dtype, keepdims=keepdims))


def std(x: NDArray, /, *, axis: Axes | None = None, correction: float = 0.0, keepdims: bool = False) -> NDArray:
    """Return the square root of `var`."""
    return array_of(array_of(x).std(axis, ddof=correction, keepdims=keepdims))


def var(x: NDArray, /, *, axis: Axes | None = None, correction: float = 0.0, keepdims: bool = False) -> NDArray:
    """Return the variance, whose divisor is the number of elements less `correction`."""
    return array_of(array_of(x).var(axis, ddof=correction, keepdims=keepdims))


def _only_axis(x: NDArray, axis: int | None, operation: str) -> int | None:
    if axis is None and x.ndim > 1:
        raise BadValueError(f"{operation}: expected an axis for the shape {x.shape}")
    return axis


def _with_initial(totals: NDArray, axis: int | None, identity: int) -> NDArray:
    sizes = list(totals.shape)
    sizes[axis or 0] = 1
    return concat([full(sizes, identity, dtype=totals.dtype, device=totals.device), totals], axis=axis or 0)


def cumulative_sum(
    x: NDArray, /, *, axis: int | None = None, dtype: DType = None, include_initial: bool = False
) -> NDArray:
    """Return the running sums along an axis, which with `include_initial` start from 0."""
    totals = array_of(array_of(x).cumsum(_only_axis(x, axis, "cumulative_sum"), dtype))
    return _with_initial(totals, axis, 0) if include_initial else totals


def cumulative_prod(
    x: NDArray, /, *, axis: int | None = None, dtype: DType = None, include_initial: bool = False
) -> NDArray:
    """Return the running products along an axis, which with `include_initial` start from 1."""
    totals = array_of(array_of(x).cumprod(_only_axis(x, axis, "cumulative_prod"), dtype))
    return _with_initial(totals, axis, 1) if include_initial else totals


def diff(
    x: NDArray, /, *, axis: int = -1, n: int = 1, prepend: NDArray | None = None, append: NDArray | None = None
) -> NDArray:
    """Take the differences of neighbours along an axis, `n` times. The two arrays are joined to its ends first."""
    along = checked_axis(axis, x.ndim, "diff")
    result = concat([each for each in (prepend, x, append) if each is not None], axis=along)
    before = (slice(None),) * along
    for _ in range(n):
        later, earlier = result[*before, 1:], result[*before, :-1]
        result = later != earlier if result.dtype == bool else later - earlier
    return result
