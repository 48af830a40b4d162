"""Implements the working-set SVM of Altun et al. (2003), for any structure.

It minimises `|w|^2 / 2` plus a penalty on each example's slack, subject to
`F(x, gold) - F(x, y) >= margin(gold, y) - slack` for every output `y`. The model is
`w = sum alpha(y) (Phi(x, gold) - Phi(x, y))`, and only a few outputs of each example ever get a
multiplier `alpha`. A visit adds the most violating output to the example's working set, and then
improves that example's multipliers with the others held fixed.

The paper's form with a threshold for each example is the same problem under the 0/1 cost: its `w`
is twice this one, and its `C` four times.

With partial gold, one allowed output stands in for gold: see `training/rounds.py`.
"""

import dataclasses
import functools
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Scalar

from structjax.core import checks
from structjax.core._xla import loops, xla
from structjax.core._xla.promotion import lenient
from structjax.core.learners.constraints import Constraints
from structjax.core.learners.online import find_rival, violation
from structjax.core.parts import Parts
from structjax.core.protocols.learner import Learner, Memory, Step, Terms, Visit
from structjax.core.protocols.structure import Structure
from structjax.core.pytrees import pytree, static

_PAIR_STEPS = 10  # More steps in a visit save no epochs.
_TIE = 0.01  # Gains that differ by this share of their range count as equal.
_CLEAR_GAIN = 5  # A new completion must save so many times the example's duality gap.


@pytree
class WorkingSet(Learner):
    """The learners `svm_hard`, `svm_l1` and `svm_l2`, which differ in the price of slack."""

    C: Scalar
    slack: str = static()  # "none", "l1" or "l2".
    capacity: int = static()

    averages = False
    epochs = 200

    @property
    def schedule(self) -> str:
        """The dual schedule that also takes partial gold, and goes on from a state."""
        return "working_set"

    def memory(self, structure: Structure, gold: Array) -> Memory:
        """Returns an empty working set."""
        return Constraints.empty(structure, gold, self.capacity).save()

    def step(self, visit: Visit) -> Step:
        """Adds the most violating output to the working set, and improves the multipliers."""
        if visit.allowed is None:
            return self._improve(visit)
        visit, change = _moved_to_gold(visit)
        step = self._improve(visit)
        return step._replace(change=step.change + change)

    def _improve(self, visit: Visit) -> Step:
        """Takes the step, given a working set that belongs to the visit's gold output."""
        structure, potentials, gold = visit.structure, visit.potentials, visit.gold
        rival, C = find_rival(visit, "max_loss"), self._weighted_C(visit)
        loss, difference = violation(visit, rival)
        known = Constraints.load(structure, gold, visit.memory)
        is_new = (loss > 0) & (visit.weight > 0) & ~known.holds(rival)
        known, entry = known.with_room(is_new)

        response = whole_response(visit, difference * is_new)
        scores, products = known.dots(potentials, response)
        added = is_new & (jnp.arange(len(scores)) == entry)
        products = jnp.where(added, response.dot(difference), products)
        known = known.with_rival(added, rival, structure.margin(gold, rival), products)

        alpha, gram = known.alpha, known.gram
        gains = jnp.where(added, loss, known.margins - scores)
        if self.slack == "l2":
            # Equation 14 adds 1 / C to the example's whole block of the Gram matrix.
            gram, gains = gram + 1 / C, gains - alpha.sum() / C
        limit = C if self.slack == "l1" else jnp.inf
        improved = working_set_step(alpha, gains, gram, usable=added | (alpha > 0), limit=limit)
        memory = dataclasses.replace(known, alpha=improved).save()
        # A kernel that overflows would otherwise make every step zero without a sign of it.
        loss = jnp.where(jnp.isfinite(gram).all(), jnp.maximum(loss, 0), jnp.nan)
        return Step(known.combined(improved - alpha), loss, memory)

    def measure(self, visit: Visit) -> Terms:
        """Returns one example's terms of the primal and the dual."""
        known = Constraints.load(visit.structure, visit.gold, visit.memory)
        alpha, C = known.alpha, self._weighted_C(visit)
        norm, gain = (alpha * known.dots(visit.potentials)[0]).sum(), (alpha * known.margins).sum()
        counts = visit.weight > 0
        if self.slack == "none":
            return Terms(norm, gain, jnp.zeros(()), jnp.where(counts, _feasible_scale(visit), 0))
        rival = find_rival(visit, "max_loss")
        slack = jnp.maximum(violation(visit, rival)[0], 0) * counts
        if self.slack == "l1":
            return Terms(norm, gain, C * slack, jnp.ones(()))
        return Terms(norm, gain - alpha.sum() ** 2 / (2 * C), C / 2 * slack**2, jnp.ones(()))

    def completion(self, visit: Visit) -> Array:
        """Returns the output that stands in for partial gold at a visit outside any round.

        The best allowed output replaces the last visit's only if that saves clearly more than the
        example's own duality gap. Otherwise completions would follow the noise of the steps.
        """
        held = _last_completion(visit)
        known = Constraints.load(visit.structure, held, visit.memory)
        losses, total = known.margins - known.dots(visit.potentials)[0], known.alpha.sum()
        limit = self._weighted_C(visit) if self.slack == "l1" else total
        lead, _ = violation(visit._replace(gold=held), visit.gold)
        slack = violation(visit, find_rival(visit, "max_loss"))[0] + lead
        gap = limit * slack - (known.alpha * losses).sum()
        moves = (total == 0) | (limit * lead > _CLEAR_GAIN * gap)
        return jnp.where(moves, visit.gold, held)

    def measure_partial(self, visit: Visit) -> tuple[Terms, Array, Scalar]:
        """Returns the terms of an example with partial gold, a completion, and what that saves.

        The dual's terms are those of the completion that the working set belongs to. The primal's
        are those of the returned one, which is the best allowed output unless that costs more.
        """
        structure, potentials = visit.structure, visit.potentials
        held = _last_completion(visit)
        old, new = self.measure(visit._replace(gold=held)), self.measure(visit)
        if self.slack == "none":  # There is no penalty, so the multipliers price the new lead.
            lead = potentials.dot(structure.statistics(visit.gold) - structure.statistics(held))
            return old._replace(scale=new.scale), visit.gold, visit.memory.example[0].sum() * lead
        penalty = jnp.minimum(old.penalty, new.penalty)
        completion = jnp.where(new.penalty <= old.penalty, visit.gold, held)
        return old._replace(penalty=penalty), completion, old.penalty - penalty

    def _weighted_C(self, visit: Visit) -> Scalar:
        """Returns `C` times the example's weight.

        An example of weight zero gets no rivals, so it gets plain `C`, which is safe to divide by.
        """
        return self.C * jnp.where(visit.weight > 0, visit.weight, 1)


def whole_response(visit: Visit, change: Parts) -> Parts:
    """Returns by how much a change of the model would move all of the example's potentials."""
    potentials = visit.potentials
    return visit.respond(change, (jnp.arange(len(potentials.sites)) < potentials.length)[:, None])


def _last_completion(visit: Visit) -> Array:
    """Returns the completion of an example's last visit, or before its first the best one."""
    last = Constraints.completion(visit.structure, visit.potentials.length, visit.memory)
    is_allowed = visit.structure.given(visit.allowed).is_valid(last)  # type: ignore[arg-type]
    return jnp.where(is_allowed, last, visit.gold)


def _moved_to_gold(visit: Visit) -> tuple[Visit, Parts]:
    """Moves a working set from the completion of its last visit to that of this one.

    The multipliers stay, so the model changes. Returns the visit after that change, and the change.
    """
    structure, potentials = visit.structure, visit.potentials
    old = Constraints.completion(structure, potentials.length, visit.memory)
    known = Constraints.load(structure, old, visit.memory)
    respond = functools.partial(whole_response, visit)
    nothing = Parts.zeros(structure.layout, len(potentials.sites), potentials.length)

    def moved() -> tuple[Memory, Parts, Parts]:
        after = known.with_completion(visit.gold).with_gram(respond)
        change = nothing + after.combined(after.alpha) - known.combined(known.alpha)
        return after.save(), potentials + respond(change), change

    def kept() -> tuple[Memory, Parts, Parts]:
        after = dataclasses.replace(known, rivals=known.rivals.at[0].set(visit.gold))
        return after.save(), potentials, nothing

    moves = (old != visit.gold).any() & (known.alpha > 0).any()
    memory, potentials, change = lax.cond(moves, moved, kept)
    return visit._replace(memory=memory, potentials=potentials), change


@lenient
def working_set_step(
    alpha: Array, gains: Array, gram: Array, *, usable: Array, limit: ArrayLike = jnp.inf
) -> Array:
    r"""Returns one example's multipliers after ten steps, each of which raises the dual.

    A step moves weight from the entry `j` that gains least to the entry `i` that gains most. The
    gold output joins as a last entry with no difference, and holds what is left of `limit`.

    .. math:: \delta = \min(\alpha_j, (g_i - g_j) / (K_{ii} - 2 K_{ij} + K_{jj}))

    Args:
        alpha: `[entries]`, the multiplier of each rival in the working set.
        gains: `[entries]`, the dual's slope in each, which is the rival's loss.
        gram: `[entries, entries]`, the inner products of the differences from the gold output.
        usable: `[entries]`, which entries hold a rival.
        limit: The most that the multipliers may add up to, which is `C` for L1 slack.

    Examples:
        >>> zero, loss, gram = jnp.zeros(1), jnp.array([3.0]), jnp.array([[2.0]])
        >>> working_set_step(zero, loss, gram, usable=jnp.array([True])).tolist()
        [1.5]

    References:
        Altun, Tsochantaridis and Hofmann (2003), Hidden Markov Support Vector Machines.
    """
    chex.assert_equal_shape([alpha, gains, usable, gram[0]])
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
        reach = jnp.where(curvature > 0, slope / jnp.where(curvature > 0, curvature, 1), jnp.inf)
        amount = jnp.minimum(reach, xla.take(alpha, away))
        # A hard margin between equal features would take an infinite step, to no effect.
        amount = jnp.where((slope > 0) & (amount < jnp.inf), amount, 0)
        alpha = alpha + amount * (entries == to) - amount * (entries == away)
        return alpha, gains - amount * direction

    alpha, _ = loops.loop(jnp.asarray(_PAIR_STEPS), move, (alpha, gains), most=_PAIR_STEPS)
    return alpha[:-1]


def _feasible_scale(visit: Visit) -> Scalar:
    """Returns the least factor from 1 on that makes the potentials meet every margin, or inf."""

    def rise(carry: tuple[Scalar, Scalar]) -> tuple[Scalar, Scalar]:
        _, scale = carry
        rival = visit.structure.most_violating(visit.potentials * scale, visit.gold)
        margin = visit.structure.margin(visit.gold, rival)
        lead = margin - violation(visit, rival)[0]
        needed = jnp.where(lead > 0, margin / lead, jnp.inf)
        return scale, jnp.where(margin > 0, jnp.maximum(needed, scale), scale)

    def rising(carry: tuple[Scalar, Scalar]) -> Scalar:
        before, scale = carry
        return (before < scale) & (scale < jnp.inf)

    return lax.while_loop(rising, rise, (jnp.zeros(()), jnp.ones(())))[1]


def svm_hard(*, capacity: int = 32) -> WorkingSet:
    r"""Returns the SVM that allows no slack.

    .. math:: \min \|w\|^2 / 2 \quad \text{s.t.} \quad F(x_i, y_i) - F(x_i, y) \ge \rho(y_i, y)

    `fit` raises `NotSeparableError` if it finds no model that meets every margin.

    Args:
        capacity: As in `svm_l1`.

    Examples:
        >>> svm_hard().slack
        'none'

    References:
        Altun, Tsochantaridis and Hofmann (2003), Hidden Markov Support Vector Machines.
    """
    return WorkingSet(jnp.asarray(jnp.inf, float), "none", checks.whole("capacity", capacity))


def svm_l1(C: ArrayLike = 1.0, *, capacity: int = 32) -> WorkingSet:
    r"""Returns the SVM that pays for each example's slack.

    .. math:: \min \|w\|^2 / 2 + C \sum_i \xi_i

    Args:
        C: The price of slack, a positive scalar.
        capacity: How many outputs an example's working set holds. When it is full, the one with the
            least multiplier is merged into an aggregate, which leaves the model as it is. 1 needs
            the least memory, and is close to block-coordinate Frank-Wolfe.

    Examples:
        >>> svm_l1(C=10.0, capacity=4).capacity
        4

    References:
        Altun, Tsochantaridis and Hofmann (2003), Hidden Markov Support Vector Machines.
    """
    return WorkingSet(checks.positive("C", C), "l1", checks.whole("capacity", capacity))


def svm_l2(C: ArrayLike = 1.0, *, capacity: int = 32) -> WorkingSet:
    r"""Returns the SVM that pays for the square of each example's slack.

    .. math:: \min \|w\|^2 / 2 + C / 2 \sum_i \xi_i^2

    Args:
        C: The price of squared slack, a positive scalar.
        capacity: As in `svm_l1`.

    Examples:
        >>> svm_l2(C=10.0).slack
        'l2'

    References:
        Altun, Tsochantaridis and Hofmann (2003), Hidden Markov Support Vector Machines.
    """
    return WorkingSet(checks.positive("C", C), "l2", checks.whole("capacity", capacity))


class SupportOutputs(NamedTuple):
    """One example's wrong outputs that have a multiplier, the heaviest first.

    The gold output's own multiplier is the sum of `multipliers` and `merged`.
    """

    outputs: np.ndarray  # [count, ...]
    multipliers: np.ndarray  # [count]
    merged: float  # The multipliers of outputs that a full working set merged, and cannot list.


@lenient
def support_outputs(trainer: Any, state: Any, example: int) -> SupportOutputs:
    """Returns the wrong outputs that hold up an SVM's solution at one example, on the host.

    Args:
        trainer: A trainer with an SVM as its learner.
        state: Its state.
        example: The example's place in the training data, or its slot.

    Examples:
        >>> import structjax as sj
        >>> trainer = sj.trainer(sj.label_vector(1), sj.linear_scorer(), sj.svm_l1())
        >>> x, y = jnp.array([[2.0]]), jnp.array([[1]])
        >>> state, _ = trainer.update(trainer.init(x[0], slots=1), (x[0], y[0], 0))
        >>> found = support_outputs(trainer, state, 0)
        >>> found.outputs.tolist(), found.multipliers.tolist()
        ([[0]], [0.25])

    References:
        Altun, Tsochantaridis and Hofmann (2003), Hidden Markov Support Vector Machines.
    """
    if not isinstance(trainer.learner, WorkingSet):
        raise ValueError("only an SVM keeps support outputs: use svm_hard, svm_l1 or svm_l2")
    if not (memories := state.memories):
        raise ValueError(
            "this state has no working sets: compress and expand drop them, and init needs slots"
        )
    slot = checks.within("example", checks.whole("example", example, least=0), 0, len(memories) - 1)
    length = int(memories.length(slot))
    (alpha, *_), (rivals, _) = jax.device_get(memories.read(slot, length))
    rivals = np.asarray(jax.vmap(trainer.structure.layout.output, (1, None))(rivals, length))
    # Entry 0 is the aggregate.
    order = 1 + np.argsort(-alpha[1:], kind="stable")[: np.count_nonzero(alpha[1:])]
    return SupportOutputs(rivals[order], alpha[order], float(alpha[0]))
