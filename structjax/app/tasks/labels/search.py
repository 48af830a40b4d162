"""Searches and sums over label vectors without pairs in NumPy, to answer without JAX.

These do what `core/inference/label_forest.py` and `label_sets` do, for many rows at once, and a
test holds the two equal.
"""

import functools
from collections.abc import Callable, Iterator

import numpy as np
import scipy

from structjax.app.protocols.search import Search
from structjax.core.inference.rules import Rules, set_keys

_SCORES = 2**20  # Of sets, at a time.


class ForestSearch(Search):
    """The search among label vectors that keep some rules."""

    def __init__(self, num_labels: int, rules: Rules) -> None:
        self.width, self.rules = num_labels, rules
        self._roots = np.flatnonzero(rules.is_root(num_labels))
        self._groups = [np.array(group) for group in rules.exclusive]

    def best(self, sites: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Returns a 0/1 matrix."""
        inside, rows = self._inside(sites, np.maximum), np.arange(len(sites))
        on = (inside > 0).astype(np.int32)
        for group in self._groups:
            on[group] = 0
        for group in [self._roots] if self.rules.nonempty else self._groups:
            on[group[inside[group].argmax(axis=0)], rows] = 1
        return self._times_parents(on)

    def marginals(self, sites: np.ndarray, lengths: np.ndarray, temperature: float) -> np.ndarray:
        """Returns each label's probability: its parent's, times its own given the parent."""
        inside = self._inside(sites / temperature, np.logaddexp)
        log_on = -np.logaddexp(0, -inside)
        if self.rules.nonempty:  # Some root is on, so one of them is the first that is.
            log_off = -np.logaddexp(0, inside[self._roots])
            log_first = log_on[self._roots]
            log_first[1:] += log_off[:-1].cumsum(axis=0)
            log_on[self._roots] -= np.logaddexp.reduce(log_first)
        given_parent = np.exp(log_on.clip(max=0))
        for group in self._groups:
            given_parent[group] = _softmax(inside[group])
        return self._times_parents(given_parent)

    def _inside(self, sites: np.ndarray, either: Callable[..., np.ndarray]) -> np.ndarray:
        """Returns `[labels, rows]`: the score of each label's subtree when the label is on."""
        inside = sites.T.copy()
        for child, parent in reversed(self.rules.implies):
            inside[parent] += either(inside[child], 0)
        return inside

    def _times_parents(self, values: np.ndarray) -> np.ndarray:
        """Multiplies each label's values by its ancestors', and returns `[rows, labels]`."""
        for child, parent in self.rules.implies:
            values[child] *= values[parent]
        return values.T.copy()


class SetSearch(Search):
    """The search among the rows of a 0/1 matrix."""

    def __init__(self, sets: np.ndarray) -> None:
        self.width = sets.shape[1]
        self._sets = sets[np.unique(set_keys(sets), return_index=True)[1]] != 0

    def best(self, sites: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Returns a 0/1 matrix."""
        places = np.concatenate([scores.argmax(axis=0) for scores in self._scores(sites)])
        return self._sets[places].astype(np.int32)

    def marginals(self, sites: np.ndarray, lengths: np.ndarray, temperature: float) -> np.ndarray:
        """Returns each label's probability: the sum of those of the sets that have it."""
        shares = map(_softmax, self._scores(sites / temperature))
        return np.concatenate([(self._members.T @ some).T for some in shares]).clip(max=1)

    @functools.cached_property
    def _members(self) -> "scipy.sparse.csr_array":
        return scipy.sparse.csr_array(self._sets, dtype=np.float32)

    def _scores(self, sites: np.ndarray) -> Iterator[np.ndarray]:
        """Yields `[sets, rows]` for some rows at a time."""
        pieces = 1 + len(sites) * len(self._sets) // _SCORES
        return (self._members @ rows.T for rows in np.array_split(sites, pieces))


def _softmax(scores: np.ndarray) -> np.ndarray:
    """Returns probabilities along the first axis, sooner than `scipy.special` is imported."""
    odds = np.exp(scores - scores.max(axis=0))
    return odds / odds.sum(axis=0)
