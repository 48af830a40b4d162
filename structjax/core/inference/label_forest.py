"""Searches, ranks, sums and draws label vectors that keep rules, where each label is scored alone.

The implications form a forest. A pass up it gives each label an inside score: that of its subtree
when it is on. Every label can then be decided alone, given that its parent is on, and a pass down
turns off those whose parent is not. Time and memory are linear in the labels.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, Scalar

from structjax.core._xla import symmetric, xla
from structjax.core.inference import decisions
from structjax.core.inference.monomials import FORBIDDEN, finite
from structjax.core.inference.rules import Rules


class LabelForest(NamedTuple):
    """The outputs that keep some rules and a mask, with the scores `<weights, y>`.

    Attributes:
        rules: What every output keeps.
        weights: What each label adds if it is on. That is `FORBIDDEN` or less if it may not be.
        required: Which labels must be on. With a label, that holds for its ancestors.
    """

    rules: Rules
    weights: Float[Array, " labels"]
    required: Bool[Array, " labels"]

    @staticmethod
    def of(rules: Rules, weights: Array, allowed: Array | None = None) -> "LabelForest":
        """Returns the forest, given `[labels, 2]`: whether each label may be off, and may be on."""
        if allowed is None:
            return LabelForest(rules, finite(weights), jnp.zeros(len(weights), bool))
        may_be_off, may_be_on = allowed.T
        required = _pass_up(rules, jnp.int32(~may_be_off), lambda count, _: count) > 0
        in_group = _by_group(rules, required, False)
        has_required_rival = in_group.sum(axis=1, keepdims=True) > in_group
        may_be_on &= ~_by_label(rules, has_required_rival, jnp.zeros_like(required))
        return LabelForest(rules, finite(jnp.where(may_be_on, weights, -jnp.inf)), required)

    def best(self) -> Int[Array, " labels"]:
        """Returns the output with the highest score."""
        inside = self._inside(jax.nn.relu)
        on = self._odds(inside) > 0
        if self.rules.nonempty:  # The best root is on already, unless none is.
            at_roots = jnp.where(self._is_root, self._odds(inside), -jnp.inf)
            on |= jnp.arange(len(on)) == at_roots.argmax()
        return self._output(on, _by_group(self.rules, inside, -jnp.inf).argmax(axis=1))

    def nbest(self, count: int) -> tuple[Int[Array, "count labels"], Float[Array, " count"]]:
        """Returns the best outputs and their scores, which are -inf where outputs run out."""
        rules, size, inside = self.rules, len(self.weights), self._inside(jax.nn.relu)
        top = self._total(inside, jax.nn.relu, jnp.max)
        inside = jnp.where(inside > FORBIDDEN, inside, -jnp.inf)
        # There is a decision for each group, and then one for each label, from the top down.
        groups, order = len(rules.exclusive), np.append(self._is_root.nonzero(), rules.children)
        choices = jnp.stack([jnp.where(self.required, -jnp.inf, 0), inside], axis=1)[order]
        decide = jax.vmap(decisions.decide, (0, 0, None))

        def follow(plan: Array) -> tuple[Array, decisions.Decisions]:
            picks = decide(_by_group(rules, inside, -jnp.inf), jnp.arange(groups), plan)
            flips = decide(choices, groups + jnp.arange(size), plan)
            y = self._output(flips.choice[order.argsort()], picks.choice)
            is_open = jnp.append(self._is_free_root[self._is_root], y[rules.parents] > 0)
            flips = flips._replace(regret=jnp.where(is_open, flips.regret, jnp.inf))
            return y, jax.tree.map(jnp.append, picks, flips)

        top = jnp.where(top > FORBIDDEN, top, -jnp.inf)
        outputs, scores = decisions.ranked(follow, top, groups + size, count + rules.nonempty)
        scores, kept = lax.top_k(jnp.where(rules.allows(outputs), scores, -jnp.inf), count)
        return outputs[jnp.where(scores > -jnp.inf, kept, kept[0])], scores

    def log_partition(self) -> Scalar:
        """Returns `log sum_y exp <weights, y>`, which is minus infinity if there is no output."""
        return _sums(self.rules)[0](self.required, self.weights)

    def marginals(self) -> Float[Array, " labels"]:
        """Returns each label's probability: its parent's, times its own given the parent."""
        return _sums(self.rules)[1](self.required, self.weights)[1]

    def sample(self, key: Array) -> Int[Array, " labels"]:
        """Returns an output that is drawn with its probability."""
        inside, choosing = self._inside(jax.nn.softplus), jax.random.fold_in(key, 1)
        odds = self._odds(inside)
        on = jax.random.bernoulli(key, jax.nn.sigmoid(odds))
        if self.rules.nonempty:  # Given the first root that is on, the later ones are independent.
            first = jax.random.categorical(choosing, self._log_first_root(odds))
            labels = jnp.arange(len(on))
            on = jnp.where(self._is_root & (labels <= first), labels == first, on)
        picks = jax.random.categorical(choosing, _by_group(self.rules, inside, -jnp.inf))
        return self._output(on, picks)

    @property
    def _is_root(self) -> np.ndarray:
        return self.rules.is_root(len(self.weights))

    @property
    def _is_free_root(self) -> np.ndarray:
        return self._is_root & (self.rules.places(len(self.weights)) < 0)

    def _inside(self, either: Callable[[Array], Array]) -> Float[Array, " labels"]:
        """Returns the score of each label's subtree when the label is on.

        `either(s)` combines a subtree's being off, which scores 0, with its being on, which scores
        `s`. It is `relu` for the best output, and `softplus` for the sum over all.
        """

        def message(inside: Scalar, child: Scalar) -> Scalar:
            return jnp.where(xla.take(self.required, child), inside, either(inside))

        return _pass_up(self.rules, self.weights, message)

    def _odds(self, inside: Array) -> Float[Array, " labels"]:
        """Returns by how much each label's being on beats its being off, if its parent is on."""
        return jnp.where(self.required, -FORBIDDEN, inside)

    def _total(self, inside: Array, either: Callable, one_of: Callable) -> Scalar:
        """Combines all outputs, the empty one too. `one_of` combines the members of a group."""
        trees = jnp.where(self._is_free_root, jnp.where(self.required, inside, either(inside)), 0)
        return trees.sum() + one_of(_by_group(self.rules, inside, -jnp.inf), axis=1).sum()

    def _marginals(self, inside: Array) -> Float[Array, " labels"]:
        """Returns each label's probability, given the inside scores of the sum."""
        odds = self._odds(inside)
        given_parent = jax.nn.sigmoid(odds)
        if self.rules.nonempty:
            log_some_root = jax.nn.logsumexp(self._log_first_root(odds))
            at_roots = jnp.exp(jnp.minimum(jax.nn.log_sigmoid(odds) - log_some_root, 0))
            given_parent = jnp.where(self._is_root, at_roots, given_parent)
        shares = jax.nn.softmax(_by_group(self.rules, inside, -jnp.inf), axis=1)
        return pass_down(self.rules, _by_label(self.rules, shares, given_parent))

    def _log_total(self, inside: Array) -> Scalar:
        """Returns the log partition function, given the inside scores of the sum."""
        total = self._total(inside, jax.nn.softplus, jax.nn.logsumexp)
        if self.rules.nonempty:
            total += jax.nn.logsumexp(self._log_first_root(self._odds(inside)))
        return jnp.where(total <= FORBIDDEN, -jnp.inf, total)

    def _log_first_root(self, odds: Array) -> Float[Array, " labels"]:
        """Returns the log probability that each root is the first one on, without `nonempty`.

        They sum to the probability of any label, with none of the rounding of `1 - p(empty)`.
        """
        log_off = jnp.where(self._is_root, jax.nn.log_sigmoid(-odds), 0)
        log_earlier_off = jnp.append(0, log_off[:-1]).cumsum()
        return jnp.where(self._is_root, log_earlier_off + jax.nn.log_sigmoid(odds), -jnp.inf)

    def _output(self, on: Array, picks: Int[Array, " groups"]) -> Int[Array, " labels"]:
        """Returns the output, given each label's value if its parent is on, and each group's."""
        is_picked = picks[:, None] == jnp.arange(self.rules.members.shape[1])
        return pass_down(self.rules, _by_label(self.rules, is_picked, on).astype(jnp.int32))


@functools.lru_cache(maxsize=16)
def _sums(rules: Rules) -> tuple[symmetric.Value, symmetric.ValueAndGradient]:
    """Returns the log partition function of `(required, weights)`, alone and with the marginals."""

    def total(required: Array, weights: Array) -> Scalar:
        forest = LabelForest(rules, weights, required)
        return forest._log_total(forest._inside(jax.nn.softplus))

    def with_marginals(required: Array, weights: Array) -> tuple[Scalar, Array]:
        forest = LabelForest(rules, weights, required)
        inside = forest._inside(jax.nn.softplus)
        total = forest._log_total(inside)
        return total, jnp.where(total == -jnp.inf, 0, forest._marginals(inside))

    # Reverse mode would take quadratic time to pass the loops.
    return symmetric.differentiable(total, with_marginals)


def _pass_up(rules: Rules, values: Array, message: Callable[[Scalar, Scalar], Scalar]) -> Array:
    """Adds `message(values[child], child)` to each parent's value, from the leaves up."""

    def step(values: Array, pair: tuple) -> tuple[Array, None]:
        child, parent = pair
        return xla.add_at(values, parent, message(xla.take(values, child), child)), None

    if not rules.implies:
        return values
    return lax.scan(step, values, (rules.children, rules.parents), reverse=True)[0]


def pass_down(rules: Rules, values: Array, combine: Callable = jnp.multiply) -> Array:
    """Replaces each child's value by `combine` of it and its parent's, from the top down."""

    def step(values: Array, pair: tuple) -> tuple[Array, None]:
        child, parent = pair
        combined = combine(xla.take(values, child), xla.take(values, parent))
        return xla.put(values, child, combined), None

    if not rules.implies:
        return values
    return lax.scan(step, values, (rules.children, rules.parents))[0]


def _by_group(rules: Rules, values: Array, padding: float) -> Array:
    """Returns the labels' values with a row for each exclusive group."""
    return jnp.where(rules.members >= 0, values[rules.members], padding)


def _by_label(rules: Rules, by_group: Array, others: Array) -> Array:
    """Undoes `_by_group`. Labels that are in no group get their value from `others`."""
    if not rules.exclusive:
        return others
    places = rules.places(len(others))
    return jnp.where(places >= 0, by_group.ravel()[places], others)
