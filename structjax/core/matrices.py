"""Checks users' matrices, and the sizes and weights that go with them. It needs no JAX."""

from __future__ import annotations

import numbers
from typing import TYPE_CHECKING, Any, ForwardRef, TypeAlias

import numpy as np
import scipy

if TYPE_CHECKING:
    HostMatrix: TypeAlias = np.ndarray | scipy.sparse.csr_array
else:  # The same, without importing `scipy.sparse`.
    HostMatrix = np.ndarray | ForwardRef("scipy.sparse.csr_array", module=__name__)


def is_matrix(x: Any) -> bool:
    """Returns whether `x` is a NumPy array or a SciPy sparse matrix."""
    return isinstance(x, np.ndarray) or scipy.sparse.issparse(x)


def checked_floats(x: Any, dtype: np.dtype | None = None) -> HostMatrix:
    """Returns an array or a SciPy matrix as a finite float matrix.

    Without a `dtype`, it will be scaled and lose its unused columns later. So it keeps its
    precision, and may have 2^31 columns.
    """
    most_columns = np.iinfo(np.int32).max + (dtype is None)
    if dtype is None:
        dtype = np.dtype(np.float32 if getattr(x, "dtype", None) == np.float32 else np.float64)
    is_sparse = not isinstance(x, np.ndarray) and scipy.sparse.issparse(x)
    x = x if is_sparse else real_array(x, dtype).astype(dtype, copy=False)
    check_sites(x.shape, x.ndim == 2)
    if is_sparse:
        _check_real(x)
        if x.shape[1] > most_columns:
            raise ValueError(f"x has {x.shape[1]:,} features, and the limit is 2^31 - 1")
        x = scipy.sparse.csr_array(x, dtype=dtype)
        if not x.has_canonical_format:
            x = x.copy()  # The caller's matrix stays as it is.
            x.sum_duplicates()
    check_finite(x)
    return x


def real_array(x: Any, floats: np.dtype) -> np.ndarray:
    """Returns `x` as an array of `floats`, or of integers if it holds those."""
    try:
        x = np.asarray(x)
        with np.errstate(over="ignore"):  # `check_finite` reports it, with its place.
            x = x if x.dtype.kind in "ciu" else x.astype(floats, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"x must be a matrix of numbers: {error}") from None
    _check_real(x)
    return x


def check_sites(shape: tuple[int, ...], has_right_axes: bool) -> None:
    """Raises unless `x`, of this shape, has an input for each site."""
    if not has_right_axes or 0 in shape[1:]:
        raise ValueError(f"x must have shape [rows, features], got {shape}")


def _check_real(x: Any) -> None:
    if x.dtype.kind == "c":
        raise ValueError("x must be real, got complex numbers")


def check_finite(matrix: HostMatrix) -> None:
    """Raises with the place of the first NaN or infinity."""
    dense = isinstance(matrix, np.ndarray)
    if not np.isfinite(matrix if dense else matrix.data).all():
        entries = scipy.sparse.coo_array(matrix)
        bad = np.flatnonzero(~np.isfinite(entries.data))[0]
        place = ", ".join(str(along[bad]) for along in entries.coords)
        raise ValueError(
            f"x[{place}] is {entries.data[bad]} as {matrix.dtype}: "
            "inputs must be finite, not NaN or inf"
        )


def checked_scores(potentials: np.ndarray) -> np.ndarray:
    """Returns the potentials of some rows, or raises and names a row whose are not finite."""
    if not np.isfinite(potentials).all():
        bad = np.flatnonzero(~np.isfinite(potentials).all(axis=1))[0]
        raise FloatingPointError(
            f"the scores of x[{bad}] overflowed: normalize or scale it as the training inputs were"
        )
    return potentials


def whole(name: str, value: Any, *, least: int = 1) -> int:
    """Returns `value` as an int, or raises unless it is a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, got {value!r}")
    return int(value)


def checked_lengths(lengths: Any, rows: int, *, one_site: bool = False) -> np.ndarray:
    """Returns how many of the `rows` each example has."""
    if one_site:
        if lengths is not None:
            raise ValueError("lengths is for sequences: each of these examples is one row of x")
        return np.ones(rows, np.int64)
    if lengths is None:
        raise ValueError("lengths must say how many rows of x each example has")
    lengths = np.asarray(lengths)
    if lengths.ndim != 1 or (lengths.size and lengths.dtype.kind not in "iu"):
        raise ValueError("lengths must be a vector of whole numbers")
    if (negative := np.flatnonzero(lengths < 0)).size:
        raise ValueError(f"lengths[{negative[0]}] is {lengths[negative[0]]}, which is negative")
    if lengths.sum() != rows:
        raise ValueError(f"lengths add up to {lengths.sum()}, but x has {rows} rows")
    return lengths.astype(np.int64)


def checked_weights(sample_weight: Any, size: int, *, or_zero: bool = False) -> np.ndarray:
    """Returns a weight for each of `size` examples, which is 1 if none are given."""
    weights = np.asarray(1.0 if sample_weight is None else sample_weight, float)
    if weights.shape not in ((), (size,)):
        raise ValueError(f"sample_weight must have shape ({size},), got {weights.shape}")
    weights = np.broadcast_to(weights, size)
    for i in np.flatnonzero(~np.isfinite(weights) | (weights < 0 if or_zero else weights <= 0))[:1]:
        bound = "zero or more" if or_zero else "more than zero"
        raise ValueError(f"sample_weight[{i}] is {weights[i]}, and must be finite and {bound}")
    return weights
