"""Defines ordinary classes, as label vectors in which exactly one label is on."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Scalar

from structjax.core import costs
from structjax.core.inference.monomials import Monomials
from structjax.core.inference.semirings import softmax
from structjax.core.parts import Parts
from structjax.core.pytrees import pytree
from structjax.core.structures.label_sets import ListedVectors


@pytree
class OneLabel(ListedVectors):
    """The one-hot label vectors. A wrong one misses a label and adds another."""

    def marginals(self, potentials: Parts) -> Float[Array, "1 labels"]:
        """Returns each class's probability."""
        return softmax(self._scores(potentials))[None]

    def is_valid(self, y: Array) -> Scalar:
        """Returns whether one label is 1 and all others 0."""
        return super().is_valid(y) & (y.sum() == 1)

    def _outputs(self, places: Array) -> Int[Array, "*places labels"]:
        return (places[..., None] == jnp.arange(self.monomials.num_labels)).astype(jnp.int32)

    def _sums(self, off: Array | None, on: Array) -> Float[Array, " labels"]:
        return on if off is None else off.sum() - off + on


def one_label(
    num_labels: int, *, cost: costs.Cost | None = None, margin: str = "linear"
) -> OneLabel:
    """Returns the structure of one class among `num_labels`. For the rest, see `label_vector`."""
    return OneLabel(costs.for_structure(cost, margin, num_labels), Monomials(num_labels, 1))
