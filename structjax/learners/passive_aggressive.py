"""The Passive-Aggressive learners of Crammer et al. (2006), as Morita et al. (2009) use them.

Each adds `tau D` to the model, where `D = Phi(x, gold) - Phi(x, rival)`. Morita et al. never give
`tau`; the three steps here are those of Crammer et al.
"""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Scalar

from structjax import checks, xla
from structjax.learners.rivals import RIVALS, find_rival, violation
from structjax.parts import Parts
from structjax.protocols import Respond, Structure
from structjax.pytrees import pytree, static


@pytree
class PassiveAggressive:
    """The step `tau = min(limit, loss / (|D|^2 + damping))`, which covers all three learners."""

    limit: Scalar
    damping: Scalar
    rival: str = static()

    def step_size(self, loss: Scalar, squared_norm: Scalar) -> Scalar:
        """Returns `tau`. Outputs with the same features cannot be separated, and get zero."""
        separable = squared_norm > 0
        tau = loss / jnp.where(separable, squared_norm + self.damping, 1)
        return jnp.where(separable & (loss > 0), jnp.minimum(tau, self.limit), 0)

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
        dtype = jnp.result_type(float, potentials.sites)

        def away() -> list[Array]:
            loss, difference = violation(structure, potentials, gold, rival)
            squared_norm = respond(difference, difference.sites).dot(difference)
            # A kernel that overflows would otherwise make every step zero without a sign of it.
            reported = jnp.where(jnp.isfinite(squared_norm), jnp.maximum(loss, 0), jnp.nan)
            change = difference * self.step_size(loss, squared_norm)
            return [part.astype(dtype) for part in (change.sites, change.shared, reported)]

        def passive() -> list[Array]:
            """Takes less time where the rival is the gold output. It still reports overflow."""
            loss = jnp.where(jnp.isfinite(xla.total(potentials.sites)), 0, jnp.nan).astype(dtype)
            return [
                *(jnp.zeros(a.shape, dtype) for a in (potentials.sites, potentials.shared)),
                loss,
            ]

        sites, shared, loss = lax.cond(xla.batch_max((rival != gold).any()), away, passive)
        return Parts(sites, shared, potentials.length), loss, None


def pa(*, rival: str = "max_loss") -> PassiveAggressive:
    """Returns PA: `tau = loss / |D|^2`, after which the margin over the rival holds exactly.

    Args:
      rival: "max_loss" for the cost-augmented maximum, or "prediction" for the best output.
    """
    return _learner(jnp.inf, 0.0, rival)


def pa1(C: ArrayLike = 1.0, *, rival: str = "max_loss") -> PassiveAggressive:
    """Returns PA-I: `tau = min(C, loss / |D|^2)`. For `rival`, see `pa`."""
    return _learner(checks.positive("C", C), 0.0, rival)


def pa2(C: ArrayLike = 1.0, *, rival: str = "max_loss") -> PassiveAggressive:
    """Returns PA-II: `tau = loss / (|D|^2 + 1 / (2 C))`. For `rival`, see `pa`."""
    return _learner(jnp.inf, 0.5 / checks.positive("C", C), rival)


def _learner(limit: ArrayLike, damping: ArrayLike, rival: str) -> PassiveAggressive:
    rival = checks.one_of("rival", rival, RIVALS)
    return PassiveAggressive(checks.floats(limit), checks.floats(damping), rival)
