"""Weights that can report their own average over training."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Scalar

from structjax.pytrees import pytree


@pytree
class Weights:
    """Weights, and what is needed to average them without touching them at every step.

    A change made after `age` examples is missing from the first `age` iterates, so the mean of
    `seen` iterates is `current - sum(age * change) / seen`.
    """

    current: Float[Array, "*shape"]
    lag: Float[Array, "*shape"]  # sum(age * change)

    @staticmethod
    def zeros(*shape: int) -> "Weights":
        """Returns untrained weights."""
        return Weights(jnp.zeros(shape), jnp.zeros(shape))

    @staticmethod
    def step(change: Float[Array, "*shape"], age: Scalar) -> "Weights":
        """Returns what to add to both fields for a `change` made after `age` examples."""
        return Weights(change, age * change)

    def averaged(self, seen: Scalar) -> "Weights":
        """Returns weights whose current value is the mean of the `seen` iterates so far."""
        return Weights(self.current - self.lag / jnp.maximum(seen, 1), jnp.zeros_like(self.lag))
