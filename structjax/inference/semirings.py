"""Ways to combine the scores of alternatives. Scores along one alternative always add."""

import dataclasses
from typing import Protocol

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from structjax import xla


class Semiring(Protocol):
    """A value is a vector of `size` scores, along the first axis of an array."""

    @property
    def size(self) -> int:
        """How many scores a value holds."""

    def sum(self, scores: Float[Array, "size alternatives *rest"]) -> Float[Array, "size *rest"]:
        """Combines alternatives."""


@dataclasses.dataclass(frozen=True)
class Best:
    """Keeps the `size` highest scores, best first."""

    size: int = 1

    def sum(self, scores: Float[Array, "size alternatives *rest"]) -> Float[Array, "size *rest"]:
        """Returns the highest scores."""
        if self.size == 1:
            return xla.largest(scores, axis=1)
        flat = jnp.moveaxis(scores.reshape(-1, *scores.shape[2:]), 0, -1)
        return jnp.moveaxis(lax.top_k(flat, self.size)[0], -1, 0)

    def source(self, scores: Float[Array, "size alternatives"], rank: Array) -> tuple[Array, Array]:
        """Returns the rank and the alternative that `sum(scores)[rank]` came from."""
        if self.size == 1:
            return rank, xla.argmax(scores[0]).astype(rank.dtype)
        return jnp.divmod(lax.top_k(scores.ravel(), self.size)[1][rank], scores.shape[1])


@dataclasses.dataclass(frozen=True)
class LogSum:
    """Adds probabilities that are held as logarithms."""

    size: int = 1

    def sum(self, scores: Float[Array, "size alternatives *rest"]) -> Float[Array, "size *rest"]:
        """Returns `log(sum(exp(scores)))`, with a finite gradient where all are minus infinity."""
        top = lax.stop_gradient(scores.max(axis=1))
        possible = top > -jnp.inf
        total = jnp.exp(scores - jnp.where(possible, top, 0)[:, None]).sum(axis=1)
        return top + jnp.log(jnp.where(possible, total, 1))
