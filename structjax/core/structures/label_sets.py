"""Defines label vectors that come from a given list, which one sparse matrix product searches."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax import lax
from jaxtyping import Array, Float, Int, Scalar

from structjax.core import checks, costs
from structjax.core._xla import xla
from structjax.core.inference.monomials import FORBIDDEN, Monomials, finite
from structjax.core.inference.rules import check_binary, set_keys
from structjax.core.inference.semirings import log_sum, softmax
from structjax.core.parts import Parts
from structjax.core.pytrees import pytree
from structjax.core.structures.label_vector import LabelVector
from structjax.core.structures.rescored import with_cost


@pytree
class ListedVectors(LabelVector):
    """Label vectors so few that every search scores them all, and is exact under any cost.

    A subclass numbers its outputs by `_outputs`, and adds values over each one's labels by `_sums`.
    """

    exact = is_listed = True

    def best(self, potentials: Parts) -> Int[Array, " labels"]:
        """Returns the output with the highest score."""
        return self._outputs(self._scores(potentials).argmax())

    def most_violating(
        self, potentials: Parts, gold: Int[Array, " labels"]
    ) -> Int[Array, " labels"]:
        """Returns `argmax_y F(x, y) + margin(gold, y)`."""
        margins = self._margin(self._sums(*self._prices(gold).T))
        return self._outputs((self._scores(potentials) + margins).argmax())

    def listed(self, potentials: Parts) -> tuple[Int[Array, "outputs labels"], Array]:
        """Returns all outputs with their scores."""
        scores = self._scores(potentials)
        return self._outputs(jnp.arange(len(scores))), scores

    def nbest(self, potentials: Parts, count: int) -> tuple[Int[Array, "count labels"], Array]:
        """Returns the best outputs and their scores, which are -inf where outputs run out."""
        padded = jnp.append(self._scores(potentials), jnp.full(count, -jnp.inf))
        scores, places = lax.top_k(padded, count)
        return self._outputs(jnp.where(scores > -jnp.inf, places, places[0])), scores

    def log_partition(self, potentials: Parts) -> Scalar:
        """Returns `log sum_y exp F(x, y)`."""
        return log_sum(self._scores(potentials))

    def sample(self, potentials: Parts, key: Array) -> Int[Array, " labels"]:
        """Returns an output that is drawn with probability `p(y)`."""
        return self._outputs(jax.random.categorical(key, self._scores(potentials)))

    def _scores(self, potentials: Parts) -> Float[Array, " outputs"]:
        """Returns each output's score, or minus infinity if it is not allowed."""
        scores = self._sums(None, finite(potentials.sites[0]))
        is_allowed = scores > FORBIDDEN
        if self.mask is not None:
            is_allowed &= self._sums(*jnp.where(self.mask, 0.0, 1.0).T) == 0
        return jnp.where(is_allowed | jnp.isnan(scores), scores, -jnp.inf)

    def _outputs(self, places: Array) -> Int[Array, "*places labels"]:
        """Returns the outputs with these numbers."""
        raise NotImplementedError

    def _sums(self, off: Array | None, on: Array) -> Float[Array, " outputs"]:
        """Returns for each output the sum of `on` over its labels, and of `off` over the others."""
        raise NotImplementedError


@pytree
class LabelSets(ListedVectors):
    """The label vectors that are rows of a matrix. See `label_sets`.

    Attributes:
        members: The labels that are on in each set, padded with the number of labels.
    """

    members: Int[Array, "sets most"] = dataclasses.field(kw_only=True)

    def marginals(self, potentials: Parts) -> Float[Array, "1 labels"]:
        """Returns each label's probability: the sum of those of the sets that have it."""
        shares = softmax(self._scores(potentials))
        totals = jnp.zeros(self.monomials.num_labels, shares.dtype)
        return totals.at[self.members].add(shares[:, None], mode="drop")[None]

    def is_valid(self, y: Array) -> Scalar:
        """Returns whether `y` is one of the sets."""
        differences = self._sums(jnp.where(y == 0, 0.0, 1.0), jnp.where(y == 1, 0.0, 1.0))
        return super().is_valid(y) & (differences == 0).any()

    def checked_outputs(self, y: Any, lengths: np.ndarray) -> np.ndarray:
        """Returns a 0/1 matrix as integers, or raises and names a row that is none of the sets."""
        y = super().checked_outputs(y, lengths)
        if checks.is_concrete(self.members):
            sets = np.zeros((len(self.members), y.shape[1] + 1), bool)
            np.put_along_axis(sets, np.asarray(self.members), True, axis=1)
            for row in np.flatnonzero(~np.isin(set_keys(y), set_keys(sets[:, :-1])))[:1]:
                labels = np.flatnonzero(y[row]).tolist()
                raise ValueError(f"y[{row}] has the labels {labels}, which are none of the sets")
        return y

    def _outputs(self, places: Array) -> Int[Array, "*places labels"]:
        members = xla.take(self.members, places)[..., None]
        return (members == jnp.arange(self.monomials.num_labels)).any(axis=-2).astype(jnp.int32)

    def _sums(self, off: Array | None, on: Array) -> Float[Array, " sets"]:
        def within_sets(values: Array) -> Array:
            return xla.sums(jnp.append(values, 0.0)[self.members])

        if off is None:
            return within_sets(on)
        # The difference is rounded, but the gold output must cost exactly nothing.
        has_all = within_sets(jnp.int32(off != 0)) == jnp.count_nonzero(off)
        return within_sets(on) + jnp.where(has_all, 0, off.sum() - within_sets(off))


def label_sets(sets: Any, *, cost: costs.Cost | None = None, margin: str = "linear") -> LabelSets:
    r"""Returns the structure of the label vectors that are rows of `sets`.

    .. math:: F(x, y) = \sum_i \gamma_i(x) \, y_i, \qquad y \in \mathrm{sets}

    Sets share the weights of their labels, and no other set is ever predicted. Every search is
    exact at any number of labels and under any cost, in time of the sets times the most labels
    that one has.

    Args:
        sets: `[rows, labels]` of 0 and 1, dense or sparse. Rows may repeat, so the training
            outputs will do.
        cost: What a wrong output costs: `hamming_cost()` by default.
        margin: As for `label_vector`.

    Examples:
        >>> seen = label_sets([[1, 1, 0], [0, 0, 1], [1, 1, 0]])
        >>> seen.best(seen.potentials([2.0, -1.0, 0.5])).tolist()
        [1, 1, 0]

    References:
        Tsoumakas and Katakis (2007), Multi-Label Classification: An Overview.
    """
    sets = sets.toarray() if scipy.sparse.issparse(sets) else np.asarray(sets)
    if sets.ndim != 2 or not sets.size:
        raise ValueError(f"sets must have shape [rows, labels], and a row, got {sets.shape}")
    check_binary(sets, "sets")
    distinct, size = sets[np.unique(set_keys(sets), return_index=True)[1]] != 0, sets.shape[1]
    members = np.full((len(distinct), max(1, distinct.sum(axis=1).max())), size, np.int32)
    members[np.arange(members.shape[1]) < distinct.sum(axis=1)[:, None]] = distinct.nonzero()[1]
    errors, monomials = costs.for_structure(cost, margin, size), Monomials(size, 1)
    return with_cost(LabelSets(errors, monomials, members=jax.device_put(members)), cost, margin)
