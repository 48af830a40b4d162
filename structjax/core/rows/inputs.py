"""Turns the inputs that users pass into rows of features, and checks them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import Array, ArrayLike, Float, Int

from structjax.core import checks, shapes
from structjax.core._xla.promotion import lenient
from structjax.core.matrices import (
    HostMatrix,
    check_finite,
    check_sites,
    checked_floats,
    real_array,
)
from structjax.core.pytrees import named, pytree, static, under
from structjax.core.rows.dense import DenseRows, flattened
from structjax.core.rows.integers import fit_in_floats, is_integer, narrowed
from structjax.core.rows.pairs import Pairs
from structjax.core.rows.protocol import Rows
from structjax.core.rows.sparse import SparseRows
from structjax.core.rows.views import ViewMatrices, Views

_ONE_EXAMPLE = "For a trainer's methods, x must be one example: use jax.vmap for several"


@pytree
class Sparse:
    """Sparse inputs that `lax.scan` and `vmap` can walk over, like an array `[..., num_features]`.

    Rows are padded to one size with zero values. A feature occurs at most once in a row.

    Attributes:
        features: `[..., size]`, the column of each entry.
        values: `[..., size]`, its value.
        num_features: How many columns the dense array has.

    Examples:
        >>> Sparse(jnp.array([[7, 2]]), jnp.array([[1.0, 0.5]]), num_features=10).shape
        (1, 10)
    """

    features: Int[Array, "*batch size"]
    values: Float[Array, "*batch size"]
    num_features: int = static()

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the dense array that this stands for."""
        return (*self.values.shape[:-1], self.num_features)

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator["Sparse"]:
        return (self[row] for row in range(len(self)))  # Indexing would clamp, and never stop.

    def __getitem__(self, index: Any) -> "Sparse":
        return Sparse(self.features[index], self.values[index], self.num_features)


Input: TypeAlias = ArrayLike | Sparse | Mapping[str, Any]


@lenient
def sparse(matrix: Any) -> Sparse:
    """Returns a SciPy sparse matrix in the form that `lax.scan` and `vmap` need.

    Every row is padded to the longest. `fit` and `predict` take the SciPy matrix itself, and pad
    nothing.

    Args:
        matrix: `[rows, features]`, sparse or dense.

    Examples:
        >>> sparse(scipy.sparse.eye_array(3, 1000))[0].shape
        (1000,)
    """
    matrix = scipy.sparse.csr_array(checked_matrix(matrix))
    rows = SparseRows.of(matrix, matrix.shape[0])
    features, values = rows.entries(size=int(np.diff(matrix.indptr).max(initial=1)))
    return Sparse(features.T, values.T, rows.num_features)


@lenient
def example_rows(
    x: Input, *, one_site: bool, length: ArrayLike | None = None, as_given: bool = False
) -> Rows:
    """Returns one example's rows, with those from `length` on cleared. Works under `jit`.

    `as_given` is as in `checked_matrix`.
    """
    if isinstance(x, Mapping) and not scipy.sparse.issparse(x):
        options: Any = {"one_site": one_site, "length": length, "as_given": as_given}
        parts = {name: example_rows(x[name], **options) for name in x}
        return Views(_checked_views(parts, list(map(len, parts.values()))))
    if scipy.sparse.issparse(x):
        raise TypeError("x is a SciPy matrix: convert it with structjax.sparse(x) first")
    x = x if isinstance(x, Sparse) else jnp.asarray(unwrapped(x, as_given=as_given))
    if not _has_site_shape(x, len(x.shape) - (not one_site), as_given):
        expected = "[features]" if one_site else "[sites, features]"
        raise ValueError(
            f"x must be one example, of shape {expected}, got shape {x.shape}. "
            "Use jax.vmap or lax.scan for several"
        )
    x = x[None] if one_site else x
    values = jnp.asarray(x.values if isinstance(x, Sparse) else x)
    if isinstance(x, Sparse) or not (as_given and is_integer(values)):
        values = jnp.asarray(values, float)
    if length is not None:
        is_real = jnp.arange(len(values)) < length
        values = jnp.where(jnp.expand_dims(is_real, range(1, values.ndim)), values, 0)
    if checks.is_concrete(values):
        check_finite(np.asarray(values))
    if isinstance(x, Sparse):
        features = jnp.asarray(x.features)
        outside = (values != 0) & ((features < 0) | (features >= x.num_features))
        if checks.is_concrete(outside):
            checks.within("a feature of x", features[outside], 0, x.num_features - 1)
        # JAX would clamp such a feature. As NaN, it makes `Trainer.update` refuse the example.
        return SparseRows.of_padded(features, jnp.where(outside, jnp.nan, values), x.num_features)
    return DenseRows.of(values)


def unwrapped(x: Any, *, as_given: bool) -> Any:
    """Converts the 64-bit integers in an input on the host, since JAX would wrap large ones."""
    if isinstance(x, Mapping) and not scipy.sparse.issparse(x):
        return {name: unwrapped(part, as_given=as_given) for name, part in x.items()}
    if isinstance(x, np.ndarray | np.generic | int | list | tuple) and checks.is_concrete(x):
        return _with_safe_integers(np.asarray(x), as_given)
    return x


def _has_site_shape(x: Any, axes: int, as_given: bool) -> bool:
    """Returns whether one site's input may have so many axes. Only a user's kernel takes none."""
    if isinstance(x, Sparse) or scipy.sparse.issparse(x):
        return axes == 1
    return axes >= (0 if as_given else 1)


def _with_safe_integers(x: np.ndarray, as_given: bool) -> np.ndarray:
    """Returns integers in JAX's type if they are wanted `as_given`, and otherwise as floats."""
    if not is_integer(x):
        return x
    return narrowed(x) if as_given else x.astype(jnp.result_type(float))


def matrix_rows(
    matrix: HostMatrix, *, rows: int = 0, blank: int = 0, row_size: int = 1, full: bool = False
) -> Rows:
    """Moves a matrix from `checked_matrix` to the device, padded with empty rows.

    Args:
        matrix: The rows.
        rows: How many rows there are to be, at least.
        blank: How many rows to add that can be written.
        row_size: How many sparse entries each of those has room for, at least.
        full: As in `SparseRows.of`.
    """
    if isinstance(matrix, ViewMatrices):
        sizes: Any = {"rows": rows, "blank": blank, "row_size": row_size, "full": full}
        return Views({name: matrix_rows(part, **sizes) for name, part in matrix.parts.items()})
    rows = max(rows, matrix.shape[0] + blank)
    if isinstance(matrix, Pairs):
        return jax.device_put(matrix.padded(rows))
    if isinstance(matrix, np.ndarray):
        flat = flattened(values := shapes.padded(matrix, rows))
        return DenseRows(*jax.device_put((values, np.einsum("ij,ij->i", flat, flat))))
    return SparseRows.of(matrix, rows, blank, row_size, full=full)


def matrix_arrays(x: Any) -> dict[str, Any]:
    """Returns the arrays of a dense or a CSR matrix, by the names that a checkpoint gives them."""
    if isinstance(x, ViewMatrices):
        return {name: matrix_arrays(part) for name, part in x.parts.items()}
    if isinstance(x, np.ndarray):
        # A checkpoint knows its data by their numbers, whichever type holds them.
        are_small_integers = is_integer(x) and fit_in_floats(x).all()
        return {"values": x.astype(jnp.result_type(float)) if are_small_integers else x}
    if isinstance(x, Pairs):
        return named(x.padded(len(x)))
    return {"values": x.data, "features": np.int64(x.indices), "starts": np.int64(x.indptr)}


def from_arrays(arrays: Mapping[str, Any], like: Rows) -> Any:
    """Undoes `matrix_arrays`, given the arrays by their paths and rows of the same kind."""
    if views := like.views:
        return ViewMatrices({n: from_arrays(under(n, arrays), rows) for n, rows in views.items()})
    if (starts := arrays.get("starts")) is None:
        return arrays["values"].astype(like.as_given().dtype)
    entries = arrays["values"], arrays["features"], starts
    return scipy.sparse.csr_array(entries, (len(starts) - 1, like.num_features))


def stacked(matrices: Sequence[Any]) -> Any:
    """Returns some host matrices of one kind, stacked one below the other."""
    if isinstance(first := matrices[0], ViewMatrices):
        return ViewMatrices(
            {name: stacked([m.parts[name] for m in matrices]) for name in first.parts}
        )
    matrices = [_materialized(m) if isinstance(m, Pairs) else m for m in matrices]
    return (np.concatenate if isinstance(first, np.ndarray) else scipy.sparse.vstack)(matrices)


def _materialized(pairs: Pairs) -> Any:
    """Computes the row of every pair of tokens, and returns the matrix on the host."""
    rows = matrix_rows(pairs, rows=shapes.rounded(len(pairs)))
    return jax.jit(Pairs.take)(rows, np.arange(len(rows))).to_host(len(pairs))


def longest_row(x: Any) -> int:
    """Returns the most entries that a sparse row has, or 1."""
    if isinstance(x, ViewMatrices):
        return max(map(longest_row, x.parts.values()))
    return 1 if isinstance(x, np.ndarray | Pairs) else int(np.diff(x.indptr).max(initial=1))


def _checked_views(parts: dict[str, Any], rows: list[int]) -> dict[str, Any]:
    """Returns the views in the order of their names, or raises if their counts of `rows` differ."""
    if len(set(rows)) != 1:
        raise ValueError(
            f"x must have views with equally many rows, got {dict(zip(parts, rows, strict=True))}"
        )
    return dict(sorted(parts.items()))


def checked_matrix(x: Any, *, as_given: bool = False) -> HostMatrix:
    """Returns an array, SciPy matrix or `Sparse` on the host, with a finite input for each site.

    Args:
        x: `[sites, features]`, or a dense `[sites, ...]`, or a dict of those by view.
        as_given: Whether it is for a user's kernel. Dense integers then do not become floats, and a
            site's input may be a scalar.
    """
    if isinstance(x, ViewMatrices):
        x = x.parts
    if isinstance(x, Mapping) and not scipy.sparse.issparse(x):
        parts = {name: checked_matrix(part, as_given=as_given) for name, part in x.items()}
        return ViewMatrices(_checked_views(parts, [part.shape[0] for part in parts.values()]))
    if isinstance(x, Pairs):
        return x
    if not checks.is_concrete(x):
        raise TypeError("x is checked on the host, so it cannot be an argument of jit or vmap")
    dtype = jnp.result_type(float)
    if isinstance(x, Sparse) or scipy.sparse.issparse(x):
        check_sites(x.shape, _has_site_shape(x, len(x.shape) - 1, as_given))
        return checked_floats(_to_scipy(x) if isinstance(x, Sparse) else x, dtype)
    x = _with_safe_integers(real_array(x, dtype), as_given)
    check_sites(x.shape, _has_site_shape(x, x.ndim - 1, as_given))
    check_finite(x)
    return x


def _to_scipy(x: Sparse) -> scipy.sparse.csr_array:
    """Returns a `Sparse` as a SciPy matrix, or raises if a feature is out of range."""
    values = np.asarray(x.values)
    row, column = np.nonzero(values)
    features = np.asarray(x.features)[row, column]
    if (bad := np.flatnonzero((features < 0) | (features >= x.num_features))).size:
        raise ValueError(
            f"x[{row[bad[0]]}] has feature {features[bad[0]]}, outside 0 to {x.num_features - 1}"
        )
    return scipy.sparse.csr_array((values[row, column], (row, features)), shape=x.shape)


def check_width(site_shape: tuple[int, ...], num_features: int) -> None:
    """Raises unless a site's input has as many features as a model."""
    if (width := math.prod(site_shape)) != num_features:
        advice = f". {_ONE_EXAMPLE}" if len(site_shape) > 1 else ""
        raise ValueError(f"x has {width} features, but the model has {num_features}{advice}")


def check_like(rows: Rows, known: Rows) -> None:
    """Raises unless `rows` have the features of `known`, and are dense or sparse as those are."""
    if list(rows.views) != list(known.views):
        raise ValueError(f"x has the views {[*rows.views]}, but the model has {[*known.views]}")
    for name, view in rows.views.items():
        check_like(view, known.views[name])
    shape, known_shape = rows.site_shape, known.site_shape
    if shape != known_shape and not len(shape) == len(known_shape) == 1:
        raise ValueError(
            f"a site's input has shape {shape}, but the model's have {known_shape}. {_ONE_EXAMPLE}"
        )
    check_width(shape, known.num_features)
    if type(rows.prototype) is not type(known.prototype):
        kind = "sparse" if known.is_sparse else "dense"
        raise ValueError(f"x must be {kind}, as the model's support rows are")
