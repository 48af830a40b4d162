"""The working-set SVM of Altun et al. (2003), for any structure.

It minimises `|w|^2 / 2` plus a penalty on each example's slack, subject to
`F(x, gold) - F(x, y) >= margin(gold, y) - slack` for every output `y`. The model is
`w = sum alpha(y) (Phi(x, gold) - Phi(x, y))`, and only a few outputs of each example ever get a
multiplier `alpha`. A visit adds the most violating output to the example's working set, and then
improves that example's multipliers with the others held fixed.

The paper's form with a threshold for each example is the same problem under the 0/1 cost: its `w`
is twice this one, and its `C` four times.
"""

import dataclasses

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Scalar

from structjax import checks, loops, xla
from structjax.learners.constraints import Constraints
from structjax.learners.rivals import violation
from structjax.parts import Parts
from structjax.protocols import Memory, Respond, Structure, Terms
from structjax.pytrees import pytree, static

_PAIR_STEPS = 10  # More steps in a visit save no epochs.
_TIE = 0.01  # Gains that differ by this share of their range count as equal.


@pytree
class WorkingSet:
    """One learner for three problems. See `svm_hard`, `svm_l1` and `svm_l2`."""

    C: Scalar
    slack: str = static()  # "none", "l1" or "l2".
    capacity: int = static()

    def init(self, structure: Structure, gold: Array) -> Memory:
        """Returns an empty working set."""
        return Constraints.empty(structure, gold, self.capacity).save()

    def weighted(self, weight: Scalar | float) -> "WorkingSet":
        """Returns the learner with `weight` times the C."""
        return dataclasses.replace(self, C=self.C * weight)

    def step(
        self,
        structure: Structure,
        potentials: Parts,
        gold: Array,
        respond: Respond,
        memory: Memory,
    ) -> tuple[Parts, Scalar, Memory]:
        """Returns the statistics to add to the model, the hinge loss, and the new working set."""
        rival = structure.most_violating(potentials, gold)
        loss, difference = violation(structure, potentials, gold, rival)
        known = Constraints.load(structure, gold, memory)
        is_new = (loss > 0) & ~known.holds(rival)
        known, entry = known.with_room(is_new)
        new_difference = difference * is_new
        own_sites = (jnp.arange(len(potentials.sites)) < potentials.length)[:, None]
        response = respond(new_difference, own_sites)
        scores, products = known.dots(potentials, response)
        added = is_new & (jnp.arange(len(scores)) == entry)
        products = jnp.where(added, response.dot(difference), products)
        known = known.with_rival(added, rival, structure.margin(gold, rival), products)

        alpha, gram = known.alpha, known.gram
        gains = jnp.where(added, loss, known.margins - scores)
        if self.slack == "l2":
            # Equation 14: 1 / C on the example's whole block of the Gram matrix.
            gram, gains = gram + 1 / self.C, gains - alpha.sum() / self.C
        limit = self.C if self.slack == "l1" else jnp.inf
        improved = _improve(alpha, gains, gram, added | (alpha > 0), limit)
        change = known.combined(improved - alpha)
        memory = dataclasses.replace(known, alpha=improved).save()
        # A kernel that overflows would otherwise make every step zero without a sign of it.
        reported = jnp.where(jnp.isfinite(gram).all(), jnp.maximum(loss, 0), jnp.nan)
        return change, reported, memory

    def measure(
        self, structure: Structure, potentials: Parts, gold: Array, memory: Memory
    ) -> Terms:
        """Returns one example's terms of the primal and the dual."""
        known = Constraints.load(structure, gold, memory)
        alpha, margins = known.alpha, known.margins
        norm, gain = (alpha * known.dots(potentials)[0]).sum(), (alpha * margins).sum()
        if self.slack == "none":
            return Terms(norm, gain, jnp.zeros(()), _feasible_scale(structure, potentials, gold))
        rival = structure.most_violating(potentials, gold)
        slack = jnp.maximum(violation(structure, potentials, gold, rival)[0], 0)
        if self.slack == "l1":
            return Terms(norm, gain, self.C * slack, jnp.ones(()))
        gain -= alpha.sum() ** 2 / (2 * self.C)
        return Terms(norm, gain, self.C / 2 * slack**2, jnp.ones(()))


def _improve(alpha: Array, gains: Array, gram: Array, usable: Array, limit: ArrayLike) -> Array:
    """Raises the dual by moving weight from the entry that gains least to the one that gains most.

    The gold output joins as a last entry, with no difference. It holds what is left of `limit`.
    """
    alpha = jnp.append(alpha, jnp.maximum(limit - alpha.sum(), 0))
    gains, gram, usable = jnp.append(gains, 0), jnp.pad(gram, (0, 1)), jnp.append(usable, True)
    entries = jnp.arange(len(alpha))

    def move(_: Scalar, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        alpha, gains = carry
        takers, givers = jnp.where(usable, gains, -jnp.inf), jnp.where(alpha > 0, gains, jnp.inf)
        # A step leaves its two entries tied, and rounding must not be what picks between them.
        most, least = takers.max(), givers.min()
        near = _TIE * (most - least)
        to, away = (takers >= most - near).argmax(), (givers <= least + near).argmax()
        direction = xla.take(gram, to) - xla.take(gram, away)
        slope = xla.take(gains, to) - xla.take(gains, away)
        curvature = jnp.maximum(xla.take(direction, to) - xla.take(direction, away), 0)
        amount = jnp.minimum(slope / curvature, xla.take(alpha, away))
        # A hard margin between equal features would take an infinite step, to no effect.
        amount = jnp.where((slope > 0) & (amount < jnp.inf), amount, 0)
        alpha = alpha + amount * (entries == to) - amount * (entries == away)
        return alpha, gains - amount * direction

    alpha, _ = loops.loop(jnp.asarray(_PAIR_STEPS), move, (alpha, gains))
    return alpha[:-1]


def _feasible_scale(structure: Structure, potentials: Parts, gold: Array) -> Scalar:
    """Returns the least factor from 1 on that makes the potentials meet every margin, or inf."""

    def rise(carry: tuple[Scalar, Scalar]) -> tuple[Scalar, Scalar]:
        _, scale = carry
        rival = structure.most_violating(potentials * scale, gold)
        margin = structure.margin(gold, rival)
        lead = margin - violation(structure, potentials, gold, rival)[0]
        needed = jnp.where(lead > 0, margin / lead, jnp.inf)
        return scale, jnp.where(margin > 0, jnp.maximum(needed, scale), scale)

    def rising(carry: tuple[Scalar, Scalar]) -> Scalar:
        before, scale = carry
        return (before < scale) & (scale < jnp.inf)

    return lax.while_loop(rising, rise, (jnp.zeros(()), jnp.ones(())))[1]


def svm_hard(*, capacity: int = 32) -> WorkingSet:
    """Returns the SVM that allows no slack: `min |w|^2 / 2`. For `capacity`, see `svm_l1`.

    `fit` raises `NotSeparableError` if it finds no model that meets every margin.
    """
    return WorkingSet(jnp.asarray(jnp.inf, float), "none", checks.whole("capacity", capacity))


def svm_l1(C: ArrayLike = 1.0, *, capacity: int = 32) -> WorkingSet:
    """Returns the SVM `min |w|^2 / 2 + C sum_i slack_i`.

    Args:
      C: The price of slack.
      capacity: How many outputs an example's working set holds. When it is full, the one with the
        least multiplier is merged into an aggregate, which leaves the model as it is. 1 needs the
        least memory, and is close to block-coordinate Frank-Wolfe.
    """
    return WorkingSet(checks.positive("C", C), "l1", checks.whole("capacity", capacity))


def svm_l2(C: ArrayLike = 1.0, *, capacity: int = 32) -> WorkingSet:
    """Returns the SVM `min |w|^2 / 2 + C / 2 sum_i slack_i^2`. For the rest, see `svm_l1`."""
    return WorkingSet(checks.positive("C", C), "l2", checks.whole("capacity", capacity))
