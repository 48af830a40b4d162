"""Computes potentials from explicit weights: `potentials(x) = x W`."""

import dataclasses
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Scalar

from structjax.core._xla import loops, xla
from structjax.core._xla.promotion import lenient
from structjax.core.matrices import HostMatrix
from structjax.core.packing.dataset import BLOCK, Dataset
from structjax.core.parts import Layout, Parts, Weights
from structjax.core.protocols.scorer import Scorer
from structjax.core.pytrees import pytree
from structjax.core.rows.dense import flattened
from structjax.core.rows.inputs import check_width
from structjax.core.rows.pairs import Pairs
from structjax.core.rows.protocol import Rows
from structjax.core.scorers.per_view import ViewScorer

_MANY_ROWS = 4096  # Past this, the gradient of the potentials is computed by `_times_gradient`.
_SHORT_ROW = 40  # Where sparse rows may have more entries, their lengths tend to differ much.


@pytree
class LinearScorer(Scorer):
    """A weight for each feature and column. See `linear_scorer`."""

    weights: Weights = None  # type: ignore[assignment]  # [features, width], after `init`.

    @property
    def width(self) -> int:
        """The number of columns in a row of potentials."""
        return self.weights.current.shape[-1]

    def init(self, layout: Layout, x: Rows, capacity: int) -> Scorer:
        """Returns weights of zero, for each view if `x` has views."""
        if x.views:
            return ViewScorer(dict.fromkeys(x.views, self)).init(layout, x, capacity)
        return LinearScorer(Weights.zeros(x.num_features, layout.width))

    def potentials(self, x: Rows, length: Scalar) -> Float[Array, "sites width"]:
        """Returns `x W`."""
        weights = self.weights.current
        check_width(x.site_shape, len(weights))
        return (_many_times if len(x) > _MANY_ROWS else _times)(x, weights, length)

    def respond(self, x: Rows, change: Parts, at: Array) -> Float[Array, "sites width"]:
        """Returns `x x^T change`."""
        if len(x) == 1:
            return x.squared_norms[:, None] * change.sites
        return x.gram_times(change.sites, at)

    def add(self, x: Rows, step: Weights, slot: Scalar | None) -> tuple[Self, int]:
        """Adds `x^T step` to the weights, which always have room."""
        return dataclasses.replace(self, weights=x.add_outer(self.weights, step)), 0

    def prepare(self, data: Dataset, *, reuse: bool) -> Dataset:
        """Finds out whether the sites of an example can be compared quickly."""
        if data.sizes == (1,):
            return data
        return dataclasses.replace(data, inputs=data.inputs.with_alignment())

    def on_host(self, x: HostMatrix) -> np.ndarray | None:
        """Returns `x W`, which takes less time than padding `x` for the device."""
        x = flattened(x) if isinstance(x, np.ndarray) else x
        check_width(x.shape[1:], len(self.weights.current))
        if isinstance(x, Pairs):
            return None
        with np.errstate(over="ignore", invalid="ignore"):  # The caller reports overflow.
            return x @ np.asarray(self.weights.current)

    def exported(self) -> tuple[Weights, None]:
        """Returns the weights, and no support rows."""
        return self.weights, None

    def imported(self, layout: Layout, weights: Weights, rows: None) -> "LinearScorer":
        """Undoes `exported`."""
        return LinearScorer(weights)


def _times(x: Rows, weights: Array, length: Scalar) -> Array:
    """Returns `x @ weights` for the first `length` rows, and zero for the rest."""
    chunk = 256  # A short example should not pay for its padding.
    if len(x) <= BLOCK:
        chunk = 1 if x.is_sparse or weights.size <= xla.TINY_PRODUCT else 32
    elif x.is_sparse and x.row_size > _SHORT_ROW and loops.style.value == "fused":
        chunk = 1  # In a chunk, each row would take as long as the longest.
    return loops.map_rows(lambda at: x.matmul_at(at, weights), len(x), length, chunk=chunk)


def _times_gradient(arguments: Any, cotangent: Array) -> tuple[Any, Array, None]:
    """Returns the gradients of `_times`. JAX's rule would sum a whole `weights` for each chunk."""
    x, weights, length = arguments
    of_weights = x.transposed_times(jnp.where(jnp.arange(len(x))[:, None] < length, cotangent, 0))
    with loops.style("differentiable"):
        return jax.vjp(lambda x: _times(x, weights, length), x)[1](cotangent)[0], of_weights, None


_many_times = jax.custom_vjp(_times)
_many_times.defvjp(lambda *given: (_times(*given), given), lenient(_times_gradient))


def linear_scorer() -> LinearScorer:
    r"""Returns the scorer with a weight for each feature and column.

    .. math:: \mathrm{potentials}(x) = x W

    It has no bias of its own, so add a constant feature for one. With `label_vector(m, order=1)`,
    it is the linear model of Morita et al.

    Examples:
        >>> import structjax as sj
        >>> trainer = sj.trainer(sj.label_vector(2, order=1), linear_scorer(), sj.pa1())
        >>> trainer.init([0.0, 0.0, 0.0]).scores.weights.current.shape
        (3, 2)

    References:
        Morita, Takamura and Okumura (2009), section 4.
    """
    return LinearScorer()
