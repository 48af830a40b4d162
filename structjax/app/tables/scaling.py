"""Compacts, centres and scales a matrix of features, as its training rows suggest."""

from __future__ import annotations

import dataclasses
import functools

import numpy as np
import scipy

from structjax.app.tables.clipping import Clipping
from structjax.core import shapes
from structjax.core.matrices import HostMatrix

_OUTLIER = 8  # A sparse column whose values are this many times the usual ones is rescaled.
_MEASURED = 2  # The total variance that measurements among sparse columns may always have.
_ALIKE = 2  # Dense columns whose ranges are within this factor measure one kind of thing.


@dataclasses.dataclass(frozen=True)
class Scaling:
    """Computes `x[:, columns] * scales - shifts`, perhaps at unit length, times `factor`.

    Attributes:
      dense: Whether the result is an array, or a sparse matrix.
      size: How many columns of `x` are used.
      columns: Which they are, or None for the first `size`.
      scales: For the first of those. Later ones have 1.
      shifts: Likewise. Later ones have 0.
      unit_rows: Whether each row is then scaled to unit length.
      factor: Multiplies all.
      bias: The value of a constant first column, or 0 for none.
      padded: Whether columns of zeros make the width a round number.
      clipping: Draws outliers in, before they are scaled.
      rows: How many rows it was fitted to. Files of format 1 do not say, and count as many.
      recent: Samples of the latest batches of `partial_fit`, newest first.
      holds_ids: Whether whole numbers may be ids, as for a user's kernel, and must not be rounded.
    """

    dense: bool
    size: int
    columns: np.ndarray | None = None
    scales: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0))
    shifts: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0))
    unit_rows: bool = False
    factor: float = 1.0
    bias: float = 0.0
    padded: bool = True
    clipping: Clipping | None = None
    rows: int = 2**30
    recent: tuple[HostMatrix, ...] = ()
    holds_ids: bool = False

    @staticmethod
    def of(x: HostMatrix, *, dense: bool, compact: bool) -> "Scaling":
        """Returns the scaling that changes no value. With `compact`, it drops empty columns."""
        used = _used_columns(x) if compact else None
        if used is None or len(used) == x.shape[1]:
            return Scaling(dense, x.shape[1])
        return Scaling(dense, len(used), used)

    @property
    def width(self) -> int:
        """The number of columns in the result."""
        size = self.size + bool(self.bias)
        if not self.padded:
            return size
        return -(-size // 16) * 16 if self.dense else shapes.rounded(size, 4096)

    def source(self, column: int) -> int | None:
        """Returns the column of `x` that a column of the result holds, or None for the bias."""
        if (column := column - bool(self.bias)) < 0:
            return None
        return column if self.columns is None else int(self.columns[column])

    @property
    def ranged(self) -> np.ndarray:
        """The columns that are kept within the range that training saw."""
        if self.clipping is None:
            return np.zeros(0, int)
        return self.clipping.columns[np.isfinite(self.clipping.lows)]

    def per_column(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the scale and the shift of every column."""
        return shapes.padded(self.scales, self.size, 1), shapes.padded(self.shifts, self.size)

    def placed(self, values: np.ndarray, fill: float) -> np.ndarray:
        """Returns a value for each column of the result, with `fill` for the bias and padding."""
        ends = int(bool(self.bias)), self.width - self.size - bool(self.bias)
        return np.pad(values, ends, constant_values=fill)

    def values(self, x: HostMatrix, columns: np.ndarray) -> np.ndarray:
        """Returns some of the columns in use as a dense matrix, before any scaling."""
        some = self._selected(x)[:, columns]
        return some if isinstance(some, np.ndarray) else some.toarray()

    def with_clipping(self, x: HostMatrix) -> "Scaling":
        """Returns the scaling that clips outliers among the values of `x`."""
        x = self._selected(x)
        clipping = Clipping.of(x, np.arange(self.size)) if self.dense else _sparse_clipping(x)
        return dataclasses.replace(self, clipping=clipping)

    def extended(self, x: HostMatrix) -> "Scaling":
        """Returns this scaling, followed by the columns of `x` that it did not have."""
        if self.columns is None:
            return dataclasses.replace(self, size=max(self.size, x.shape[1]))
        columns = np.append(self.columns, np.setdiff1d(_used_columns(x), self.columns))
        return dataclasses.replace(self, size=len(columns), columns=columns)

    def balanced(self, x: HostMatrix, measured: np.ndarray) -> "Scaling":
        """Returns the scaling that puts the columns of `x` on a like footing.

        Sparse columns that are `measured` are standardised as dense ones would be.
        """
        x = self._clipped(self._selected(x))
        scales, shifts = dense_balance(x) if self.dense else _sparse_balance(x, measured)
        return dataclasses.replace(self, scales=scales, shifts=shifts, rows=x.shape[0])

    def transform(self, x: HostMatrix, dtype: np.dtype) -> HostMatrix:
        """Returns the scaled matrix."""
        x = self._clipped(self._selected(x))
        if self.holds_ids:
            _check_unrounded(x if isinstance(x, np.ndarray) else x.data, dtype)
        scales = shapes.padded(self.scales, self.size, 1) if len(self.scales) else None
        with np.errstate(over="ignore"):  # Training and prediction report it.
            if isinstance(x, np.ndarray):
                x = x if scales is None else x * scales - shapes.padded(self.shifts, self.size)
                result = np.zeros((len(x), self.width), dtype)
                result[:, 0] = self.bias
                result[:, bool(self.bias) : bool(self.bias) + self.size] = x * self.factor
                return result
            if scales is not None:
                x = plus_row(_with_values(x, x.data * scales[x.indices]), -self.per_column()[1])
            factors: float | np.ndarray = self.factor
            if self.unit_rows:
                lengths = np.sqrt(squared_norms(x))
                factors = (factors / np.where(lengths > 0, lengths, 1)).repeat(np.diff(x.indptr))
            elif x.dtype == np.int8:
                factors = np.float32(factors)  # type: ignore[assignment]  # Checkpoints know their data by these values.
            values = np.multiply(x.data, factors, out=np.empty(len(x.data), dtype))
        columns, pointers = x.indices, x.indptr
        if self.bias:
            values, columns = (
                np.insert(values, pointers[:-1], self.bias),
                np.insert(columns + 1, pointers[:-1], 0),
            )
            pointers = pointers + np.arange(len(pointers), dtype=pointers.dtype)
        x = scipy.sparse.csr_array((values, columns, pointers), (x.shape[0], self.width))
        return x if x.has_sorted_indices else x.sorted_indices()

    def _clipped(self, x: HostMatrix) -> HostMatrix:
        """Returns the columns in use, with their outliers drawn in."""
        if (clipping := self.clipping) is None or not len(clipping.columns):
            return x
        if isinstance(x, np.ndarray):
            x = x.astype(float)
            x[:, clipping.columns] = clipping.apply(x[:, clipping.columns])
            return x
        # The zeros that are not stored may lie outside a range too.
        zeros = np.zeros((1, self.size))
        zeros[:, clipping.columns] = clipping.apply(zeros[:, clipping.columns])
        values, is_clipped = x.data.astype(float), np.isin(x.indices, clipping.columns)
        columns = x.indices[is_clipped]
        clipped = clipping.apply(values[is_clipped], clipping.columns.searchsorted(columns))
        values[is_clipped] = clipped - zeros[0, columns]
        return plus_row(_with_values(x, values), zeros[0])

    @functools.cached_property
    def _order(self) -> np.ndarray:
        return np.argsort(self.columns)  # type: ignore[arg-type]

    def _selected(self, x: HostMatrix) -> HostMatrix:
        """Returns the columns in use, without ever allocating by the width of a sparse `x`."""
        is_whole = self.columns is None and x.shape[1] == self.size
        if is_whole and self.dense == isinstance(x, np.ndarray):
            return x
        x = scipy.sparse.csr_array(x)
        places, known = x.indices, x.indices < self.size
        if self.columns is not None:
            at = self.columns.searchsorted(x.indices, sorter=self._order)
            places = self._order.take(at, mode="clip")
            known = self.columns[places] == x.indices
        entries = x.data, places, x.indptr
        if not known.all():
            entries = x.data[known], places[known], np.append(0, known.cumsum())[x.indptr]
        x = scipy.sparse.csr_array(entries, (x.shape[0], self.size))
        return x.toarray() if self.dense else x


def _check_unrounded(values: np.ndarray, dtype: np.dtype) -> None:
    """Raises if converting to `dtype` would change a whole number."""
    large = values[abs(values) > 2.0 ** (np.finfo(dtype).nmant + 1)]
    with np.errstate(over="ignore"):
        changed = large[(large == large.round()) & (large.astype(dtype) != large)]
    for value in changed[:1]:
        raise ValueError(
            f"the inputs hold {value:.0f}, which would be rounded before the kernel function sees "
            f"it: number ids from 0, convert measurements to {dtype}, or use structjax.fit"
        )


def squared_norms(x: HostMatrix) -> np.ndarray:
    """Returns each row's squared length."""
    if isinstance(x, np.ndarray):
        return np.einsum("ij,ij->i", x, x, dtype=float)
    return _with_values(x, np.square(x.data, dtype=float)).sum(axis=1)


def plus_row(x: scipy.sparse.csr_array, row: np.ndarray) -> scipy.sparse.csr_array:
    """Returns a sparse matrix with one row, which is mostly zero, added to each of its own."""
    return x + scipy.sparse.csr_array(np.ones((x.shape[0], 1))) @ scipy.sparse.csr_array(row[None])


def measurements(x: scipy.sparse.csr_array) -> np.ndarray:
    """Returns the columns in which over a quarter of the values are neither 0 nor 1."""
    counts = np.bincount(x.indices[(x.data != 0) & (x.data != 1)])
    return np.flatnonzero(counts > x.shape[0] / 4)


def measured_share(count: int, others: float) -> float:
    """Returns the spread of each of `count` measurements, which must not drown the `others`."""
    return min(1, max(_MEASURED, others / 2) / max(count, 1)) ** 0.5


def density(x: HostMatrix) -> tuple[float, int]:
    """Returns the share of non-zeros in the columns that have any, and how many those are."""
    entries = np.count_nonzero(x if isinstance(x, np.ndarray) else x.data)
    columns = len(_used_columns(x))
    return entries / (x.shape[0] * columns), columns


def _used_columns(x: HostMatrix) -> np.ndarray:
    """Returns the columns that are not all zero, and at least one."""
    if isinstance(x, np.ndarray):
        used = np.flatnonzero(x.any(axis=0))
    else:
        used = np.unique(x.indices[x.data != 0]).astype(int)
    return used if len(used) else np.zeros(1, int)


def _with_values(x: scipy.sparse.csr_array, values: np.ndarray) -> scipy.sparse.csr_array:
    return scipy.sparse.csr_array((values, x.indices, x.indptr), x.shape)


def dense_balance(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Standardises each column, unless they are alike, as pixels are, or are indicators.

    Standardising those would blow up the ones that are nearly constant.
    """
    means, spreads, ranges = (
        x.mean(axis=0, dtype=float),
        x.std(axis=0, dtype=float),
        np.ptp(x, axis=0),
    )
    two_valued = ((x == x.min(axis=0)) | (x == x.max(axis=0))).all(axis=0)
    units, others = np.where(two_valued, ranges / 2**0.5, spreads), ~two_valued
    if others.sum() >= 16:
        relative = ranges / np.median(ranges[others])
        is_usual = others & (relative <= _ALIKE) & (relative >= 1 / _ALIKE)
        if is_usual.sum() >= 0.75 * others.sum():
            common = np.sqrt(np.mean(spreads[is_usual] ** 2))
            units = np.where(others, common * np.where(is_usual, 1, relative), units)
    scales = np.divide(1, units, out=np.zeros(len(units)), where=ranges > 0)
    return scales, means * scales


def _sparse_clipping(x: scipy.sparse.csr_array) -> Clipping:
    """Returns the clipping of the measurements, and for any other column that has an outlier."""
    full = measurements(x)
    sizes = abs(x.data.astype(float))
    columns, sizes = x.indices[sizes > 0], sizes[sizes > 0]
    counts = np.bincount(columns, minlength=x.shape[1]).clip(1)
    reaches = _OUTLIER * np.exp(np.bincount(columns, np.log(sizes), x.shape[1]) / counts)
    spiky = np.unique(columns[sizes > 2 * reaches[columns]])
    clipping = Clipping.around_zero(spiky, reaches[spiky])
    return clipping.overridden(Clipping.of(x[:, full].toarray(), full))


def _sparse_balance(
    x: scipy.sparse.csr_array, measured: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Rescales only columns of unusual size, such as an age among words, and centres full ones."""
    if (x.data == 1).all():
        return np.zeros(0), np.zeros(0)
    values = x.data.astype(float)
    counts, sums, squares = (
        np.bincount(x.indices, w, x.shape[1]) for w in (values != 0, values, values**2)
    )
    sizes = np.sqrt(squares / np.maximum(counts, 1))
    usual = np.median(sizes[counts > 0]) if counts.any() else 1.0
    odd = (counts > 0) & ((sizes > _OUTLIER * usual) | (sizes < usual / _OUTLIER**2))
    means = sums / x.shape[0]
    spreads = np.sqrt(np.maximum(squares / x.shape[0] - means**2, 0))
    full = odd & (counts > x.shape[0] / 2) & (spreads > 1e-7 * sizes)
    scales = np.divide(usual, np.where(full, spreads, sizes), out=np.ones(len(odd)), where=odd)
    shifts = full * means * scales
    if len(measured):
        others = np.delete(squares * scales**2, measured).sum() / x.shape[0]
        share = measured_share(len(measured), others)
        scales[measured], shifts[measured] = (
            share * a for a in dense_balance(x[:, measured].toarray())
        )
    return (scales, shifts) if odd.any() or len(measured) else (np.zeros(0), np.zeros(0))
