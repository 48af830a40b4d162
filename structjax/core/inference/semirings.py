"""Defines how a dynamic program combines alternatives, so that it is written only once.

Under `Best` a program finds the highest scores, and under `LogSum` the log partition function.
Scores are always added along an output, so a semiring has only to give its sum.
"""

import dataclasses
import functools
from typing import Protocol

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from structjax.core._xla import xla


class Semiring(Protocol):
    """A sum over alternatives, in the three shapes that the dynamic programs need."""

    @property
    def size(self) -> int:
        """How many scores a value holds. Only `sum` takes more than one."""

    def sum(self, scores: Float[Array, "size alternatives *rest"]) -> Float[Array, "size *rest"]:
        """Combines alternatives along an axis."""

    def add(self, a: Array, b: Array) -> Array:
        """Combines two alternatives."""

    def segment_sum(self, scores: Array, segments: Array, count: int) -> Array:
        """Combines the rows that belong to each of `count` segments, as a sparse grammar has."""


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

    def add(self, a: Array, b: Array) -> Array:
        """Returns the higher. `jnp.maximum` also spreads NaN, which takes half as long again."""
        return jnp.where(b > a, b, a)

    def segment_sum(self, scores: Array, segments: Array, count: int) -> Array:
        """Returns the highest within each segment."""
        return jax.ops.segment_max(scores, segments, count)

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

    def add(self, a: Array, b: Array) -> Array:
        """Returns `log(exp(a) + exp(b))`."""
        return _log_add(a, b)

    def segment_sum(self, scores: Array, segments: Array, count: int) -> Array:
        """Returns `log(sum(exp(scores)))` within each segment."""
        top = jax.ops.segment_max(lax.stop_gradient(scores), segments, count)
        total = jax.ops.segment_sum(shares(scores, top[segments]), segments, count)
        return top + jnp.log(jnp.where(top > -jnp.inf, total, 1))


@jax.custom_jvp
def _log_add(a: Array, b: Array) -> Array:
    """Returns `jnp.logaddexp`, whose own derivative is NaN where both are minus infinity."""
    return jnp.logaddexp(a, b)


@_log_add.defjvp
def _log_add_jvp(
    primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    (a, b), total = primals, _log_add(*primals)
    share = jax.nn.sigmoid(jnp.where(total == -jnp.inf, 0, a - b))
    return total, share * tangents[0] + (1 - share) * tangents[1]


def log_sum(scores: Array) -> Array:
    """Returns the `LogSum` of all the scores in an array."""
    return LogSum().sum(scores.reshape(1, -1))[0]


def softmax(scores: Array) -> Array:
    """Returns each score's share of their `log_sum`, or zeros if all are minus infinity."""
    odds = shares(scores, lax.stop_gradient(scores.max()))
    return odds / jnp.where(odds.sum() == 0, 1, odds.sum())


def shares(scores: Array, total: Array) -> Array:
    """Returns `exp(scores - total)`, and zero where both are minus infinity."""
    return jnp.exp(scores - jnp.where(total > -jnp.inf, total, 0))


def replaces(total: Array, alternative: Array, key: Array | None, *steps: Array | int) -> Array:
    """Returns where an alternative becomes the choice, in place of those that make up `total`.

    Under `Best`, without a key, the highest is chosen in the end. Under `LogSum`, with a key and
    `steps` that differ for each alternative, each is chosen with its share of the sum.
    """
    if key is None:
        return alternative > total
    key = functools.reduce(jax.random.fold_in, steps, key)
    return alternative > total + jax.random.logistic(key, total.shape, total.dtype)


def choice(scores: Float[Array, " alternatives"], key: Array | None, step: Array | int) -> Array:
    """Returns the highest alternative, or with a key one that is drawn by its share of the sum."""
    if key is None:
        return xla.argmax(scores)
    return jax.random.categorical(jax.random.fold_in(key, step), scores)
