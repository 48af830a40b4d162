"""The structured perceptron."""

import jax.numpy as jnp
from jaxtyping import Array, Scalar

from structjax import checks
from structjax.learners.rivals import RIVALS, find_rival, violation
from structjax.parts import Parts
from structjax.protocols import Respond, Structure
from structjax.pytrees import pytree, static


@pytree
class Perceptron:
    """See `perceptron`."""

    rival: str = static()

    def init(self, structure: Structure, gold: Array) -> None:
        """Remembers nothing."""

    def step(
        self,
        structure: Structure,
        potentials: Parts,
        gold: Array,
        respond: Respond,
        memory: None,
    ) -> tuple[Parts, Scalar, None]:
        """Returns the statistics to add to the model, and the hinge loss."""
        rival = find_rival(structure, potentials, gold, self.rival)
        loss, difference = violation(structure, potentials, gold, rival)
        return difference * (loss > 0), jnp.maximum(loss, 0), None


def perceptron(*, rival: str = "prediction") -> Perceptron:
    """Returns the learner that adds `Phi(x, gold) - Phi(x, rival)` whenever there is a loss.

    Args:
      rival: "prediction" learns from mistakes only. "max_loss" also enforces the margin.
    """
    return Perceptron(checks.one_of("rival", rival, RIVALS))
