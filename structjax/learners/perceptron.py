"""The structured perceptron."""

from collections.abc import Callable

import jax.numpy as jnp
from jaxtyping import Array, Scalar

from structjax import checks
from structjax.learners.rivals import RIVALS, violation
from structjax.parts import Parts
from structjax.protocols import Structure
from structjax.pytrees import pytree, static


@pytree
class Perceptron:
    """See `perceptron`."""

    rival: str = static()

    def step(
        self,
        structure: Structure,
        potentials: Parts,
        gold: Array,
        respond: Callable[[Parts], Parts],
    ) -> tuple[Parts, Scalar]:
        """Returns the statistics to add to the model, and the hinge loss."""
        loss, difference = violation(structure, potentials, gold, self.rival)
        return difference * (loss > 0), jnp.maximum(loss, 0)


def perceptron(*, rival: str = "prediction") -> Perceptron:
    """Returns the learner that adds `Phi(x, gold) - Phi(x, rival)` whenever there is a loss.

    Args:
      rival: "prediction" learns from mistakes only. "max_loss" also enforces the margin.
    """
    return Perceptron(checks.one_of("rival", rival, RIVALS))
