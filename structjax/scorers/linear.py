"""Potentials from explicit weights: `potentials(x) = x W`."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Scalar

from structjax import loops
from structjax.dataset import BLOCK, Block, Dataset
from structjax.features import gram
from structjax.features.inputs import Rows, check_like
from structjax.features.sparse import SparseRows
from structjax.parts import Parts
from structjax.pytrees import pytree
from structjax.weights import Weights


@pytree
class LinearScores:
    """A weight for each feature and column."""

    weights: Weights  # [features, width]

    @property
    def width(self) -> int:
        """The number of columns in a row of potentials."""
        return self.weights.current.shape[-1]

    def averaged(self, seen: Scalar) -> "LinearScores":
        """Returns the mean of the `seen` iterates so far."""
        return LinearScores(self.weights.averaged(seen))

    def potentials(self, x: Rows, length: Scalar) -> Float[Array, "sites width"]:
        """Returns `x W`."""
        weights = self.weights.current
        check_like(x, None, len(weights))
        chunk = 1 if len(x) <= BLOCK else 256  # A short example should not pay for its padding.
        return loops.map_rows(
            lambda sites: x.take(sites).matmul(weights), len(x), length, chunk=chunk
        )

    def respond(
        self, x: Rows, change: Parts, at: Float[Array, "sites any"]
    ) -> Float[Array, "sites width"]:
        """Returns `x x^T change`."""
        return (
            x.squared_norms[:, None] * change.sites
            if len(x) == 1
            else x.gram_times(change.sites, at)
        )

    def add(self, x: Rows, step: Weights, slot: Scalar | None) -> tuple["LinearScores", Scalar]:
        """Adds `x^T step` to the weights, which always have room."""
        return LinearScores(x.add_outer(self.weights, step)), jnp.zeros((), jnp.int32)

    def open(self, data: Dataset) -> "LinearSweep":
        """Returns these weights, to be trained on `data`."""
        if not len(self.weights.current):
            return LinearSweep(LinearScores(Weights.zeros(data.inputs.num_features, self.width)))
        check_like(data.inputs, None, len(self.weights.current))
        return LinearSweep(self)

    def close(self, data: Dataset, sweep: "LinearSweep") -> "LinearScores":
        """Returns the trained weights."""
        return sweep.scores

    def extended(self, closed: "LinearScores") -> "LinearScores":
        """Returns `closed`, which started from these weights."""
        return closed

    def resized(self, capacity: int, row_size: int) -> "LinearScores":
        """Returns itself: weights need no room."""
        return self


@pytree
class Aligned:
    """Marks a data set of which `gram.is_aligned` holds."""


@pytree
class LinearSweep:
    """Explicit weights are already the fastest form, so blocks make no difference to them."""

    scores: LinearScores

    def enter(self, data: Dataset, block: Block) -> "LinearSweep":
        """Returns itself."""
        return self

    def potentials(
        self, data: Dataset, block: Block, start: Scalar, length: Scalar
    ) -> Float[Array, "sites width"]:
        """Returns the potentials of the example whose first site is `start`."""
        # A long example's weights would not all stay in the cache.
        if data.rare is not None and not block.alone:
            length += data.rare.fetch(self.scores.weights.current, start, length)
        return self.scores.potentials(data.inputs.window(start, block.size), length)

    def respond(
        self, data: Dataset, block: Block, start: Scalar, change: Parts, at: Array
    ) -> Float[Array, "sites width"]:
        """As `Scores.respond`, for the example whose first site is `start`."""
        x = data.inputs.window(start, block.size)
        if isinstance(data.prepared, Aligned) and isinstance(x, SparseRows):
            return x.gram_times(change.sites, at, aligned=True)
        return self.scores.respond(x, change, at)

    def add(self, data: Dataset, block: Block, start: Scalar, step: Weights) -> "LinearSweep":
        """Adds a step at that example."""
        return LinearSweep(self.scores.add(data.inputs.window(start, block.size), step, None)[0])

    def leave(self, data: Dataset, block: Block) -> "LinearSweep":
        """Returns itself."""
        return self


@pytree
class LinearScorer:
    """See `linear_scorer`."""

    def init(self, groups: tuple[int, ...], x: Rows, capacity: int) -> LinearScores:
        """Returns zero weights. Without capacity, as where `fit` starts, `open` allocates them."""
        return LinearScores(Weights.zeros(x.num_features if capacity else 0, sum(groups)))

    def prepare(self, data: Dataset) -> Aligned | None:
        """Finds out whether the sites of an example can be compared quickly."""
        rows = data.inputs
        is_aligned = not data.one_site and isinstance(rows, SparseRows) and gram.is_aligned(rows)
        return Aligned() if is_aligned else None


def linear_scorer() -> LinearScorer:
    """Returns the scorer with a weight for each feature and column: `potentials(x) = x W`.

    It has no bias of its own: add a constant feature for one. With `label_vector(m, order=1)`, it
    is the linear model of Morita et al. (2009), `F(x, y) = <w, Phi(y, x)>`.
    """
    return LinearScorer()
