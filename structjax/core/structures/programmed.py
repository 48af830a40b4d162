"""Holds the sums of structures that have a dynamic program over a semiring."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import ArrayLike, Scalar

from structjax.core._xla.derivatives import not_negative, with_gradient_of
from structjax.core.inference.chain_rule import expected_log_ratio
from structjax.core.inference.semirings import LogSum, Semiring
from structjax.core.parts import Parts
from structjax.core.protocols.structure import Structure, check_same_sites
from structjax.core.pytrees import pytree, undefined
from structjax.core.structures.site_labels import SiteLabels

_CERTAIN = 1000.0  # An output that trails by this much has no probability, even in float64.


@pytree
class Programmed(SiteLabels):
    """The log partition function, entropy, divergence and log probability, from `total`.

    The last three follow the chain rule, so their rounding errors do not grow with `log Z`.
    """

    def total(self, semiring: Semiring, potentials: Parts) -> Scalar:
        """Returns a semiring's sum over all outputs."""
        raise undefined(self, "total")

    def log_partition(self, potentials: Parts) -> Scalar:
        """Returns `log sum_y exp F(x, y)`, in float32 at least."""
        return self.total(LogSum(), potentials)

    def entropy(self, potentials: Parts) -> Scalar:
        """Returns `-sum_y p(y) log p(y)`."""
        return expected_log_ratio(self.total, potentials)

    def kl_divergence(self, p: Parts, q: Parts) -> Scalar:
        """Returns `sum_y p(y) log(p(y) / q(y))`, given the potentials of both."""
        check_same_sites(p, q, "q")
        value = not_negative(-expected_log_ratio(self.total, p, q))
        return jnp.where(p.length == q.length, value, jnp.inf)

    def log_prob(self, potentials: Parts, y: ArrayLike) -> Scalar:
        """Returns `log p(y)`, as minus the divergence from the distribution that is sure of `y`."""
        rounded = super().log_prob(potentials, y)
        fixed, used = lax.stop_gradient(potentials), self.statistics(jnp.int32(y))
        # Outputs that have only some of `y`'s sites trail it, or are forbidden as they were.
        sites = jnp.where(used.sites > 0, _CERTAIN, -jnp.inf)
        sure = Parts(sites, jnp.where(fixed.shared == -jnp.inf, -jnp.inf, 0.0), fixed.length)
        precise = expected_log_ratio(self.total, sure, fixed)
        value = jnp.where(jnp.isfinite(rounded), precise.astype(rounded.dtype), rounded)
        return with_gradient_of(value, rounded)


@pytree
class Charted(Programmed):
    """The same for a program whose loops stop at the sentence's length, as those of trees do.

    `jax.grad` cannot pass its `total`. So a subclass has its own `log_partition`, and the entropy
    and the divergence take their derivatives from that. `total` may leave out a constant.
    """

    @property
    def follows_chain_rule(self) -> bool:
        """Whether each sum in `total` is a choice among parts of the outputs."""
        return True

    def entropy(self, potentials: Parts) -> Scalar:
        """Returns `-sum_y p(y) log p(y)`."""
        rounded = Structure.entropy(self, potentials)
        if not self.follows_chain_rule:
            return rounded
        return with_gradient_of(super().entropy(lax.stop_gradient(potentials)), rounded)

    def kl_divergence(self, p: Parts, q: Parts) -> Scalar:
        """Returns `sum_y p(y) log(p(y) / q(y))`, given the potentials of both."""
        rounded = Structure.kl_divergence(self, p, q)
        if not self.follows_chain_rule:
            return rounded
        return with_gradient_of(super().kl_divergence(*lax.stop_gradient((p, q))), rounded)

    def log_prob(self, potentials: Parts, y: ArrayLike) -> Scalar:
        """Returns `log p(y)`."""
        if not self.follows_chain_rule:
            return Structure.log_prob(self, potentials, y)
        return super().log_prob(potentials, y)
