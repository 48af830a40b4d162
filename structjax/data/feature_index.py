"""Looks up which features a plan's templates find in a text."""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np
import scipy

from structjax import threads
from structjax.data.key_index import KeyIndex
from structjax.data.template_plan import Pattern, Plan, Text

_TOKENS_AT_ONCE = 4096  # Their arrays stay in the processor's cache.
_NUMBERS_AT_ONCE = 2**18  # So do this many gathered weights.


class Found(NamedTuple):
    """The features of some tokens, of which those of single terms are listed word by word.

    A feature is its column, or `num_features` if the training sentences did not have it.
    """

    plan: Plan
    of_words: np.ndarray  # [words, single templates]
    words: np.ndarray  # [places, tokens]
    joint: np.ndarray  # [other templates, tokens], pattern after pattern.
    lengths: np.ndarray  # [sentences]
    num_features: int

    def matrix(self, dtype: type = np.float32) -> scipy.sparse.csr_array:
        """Returns a 0/1 matrix with a row for each token."""
        plan, count = self.plan, self.words.shape[1]
        order = np.concatenate([plan.singles, *(p.templates for p in plan.patterns)]).argsort()
        columns = np.empty((count, len(order)), np.int32)
        singles = np.arange(len(plan.singles), dtype=np.int32)[:, None]

        def fill(some: slice) -> None:
            cells = (self.words[:, some] * np.intp(len(singles)))[plan.single_places] + singles
            columns[some] = np.vstack([self.of_words.take(cells), self.joint[:, some]])[order].T

        threads.in_pieces(fill, count, _TOKENS_AT_ONCE)
        pointers = _pointers(count, len(order))
        if columns.max(initial=0) == self.num_features:
            known = columns < self.num_features
            columns, pointers[1:] = columns[known], known.sum(axis=1).cumsum()
        ones: np.ndarray = np.ones(columns.size, dtype)
        return scipy.sparse.csr_array((ones, columns.ravel(), pointers), (count, self.num_features))

    def times(self, weights: np.ndarray) -> np.ndarray:
        """Returns `matrix() @ weights`, adding up what a word says at each place only once.

        The weights have one more row, of zeros, for the features that are unknown.
        """
        (places, count), width = self.words.shape, weights.shape[1]
        runs = list(itertools.pairwise([*self.plan.place_starts, len(self.plan.singles)]))
        by_place = np.empty((places, len(self.of_words), width), weights.dtype)
        for some in _pieces(len(self.of_words), len(self.plan.singles) * width):
            taken = weights.take(self.of_words[some].T, axis=0)
            for sums, (first, stop) in zip(by_place, runs, strict=True):
                np.add.reduce(taken[first:stop], out=sums[some])
        firsts = len(self.of_words) * np.arange(places)[:, None]
        rows, products = by_place.reshape(-1, width), np.empty((count, width), weights.dtype)
        # In one loop, each of the two tables would push the other out of the cache.
        for some in _pieces(count, places * width):
            np.add.reduce(rows.take(firsts + self.words[:, some], axis=0), out=products[some])
        for some in _pieces(count, len(self.joint) * width):
            products[some] += np.add.reduce(weights.take(self.joint[:, some], axis=0))
        return products


class FeatureIndex:
    """Tables from the keys of each template to its features.

    Args:
      plan: Of the templates.
      keys: For each feature, as `Plan.keys` gives them. A single term's is its value.
      owners: For each feature, its template.
    """

    def __init__(self, plan: Plan, keys: np.ndarray, owners: np.ndarray) -> None:
        self._plan, self._size = plan, len(keys)
        count = len(plan.singles) + sum(len(pattern.templates) for pattern in plan.patterns)
        features = owners.argsort(kind="stable").astype(np.int32)
        of_template = np.split(features, np.bincount(owners, minlength=count).cumsum())

        sizes = plan.num_values[plan.single_readings]
        self._starts = sizes.cumsum() - sizes
        self._singles = np.full(sizes.sum(), self._size, np.int32)
        for start, template in zip(self._starts, plan.singles, strict=True):
            self._singles[start:][keys[of_template[template]]] = of_template[template]

        def indexed(pattern: Pattern) -> tuple[Pattern, KeyIndex, np.ndarray, np.ndarray]:
            members = [of_template[template] for template in pattern.templates]
            index = KeyIndex(keys[np.concatenate(members)])
            table = np.full((len(index) + 1, len(members)), self._size, np.int32)
            for column, own in zip(table.T, members, strict=True):
                column[index.find(keys[own])] = own
            own_cells = (pattern.shifts * len(members) + np.arange(len(members)))[:, None]
            return pattern, index, table, own_cells

        self._patterns = threads.each(indexed, plan.patterns)

    def find(self, text: Text) -> Found:
        """Returns the features of a text."""
        plan, joint = self._plan, [np.zeros((0, len(text.tokens)), np.int32)]
        for pattern, index, table, own_cells in self._patterns:
            found = table.take(index.find(plan.keys(text, pattern)), axis=0)
            joint.append(found.take(own_cells + text.tokens * len(own_cells)))
        values = text.table.view(np.int64)[plan.single_readings]
        of_words = self._singles.take(values.T + self._starts)
        words = plan.words(text)
        return Found(plan, of_words, words, np.concatenate(joint), text.lengths, self._size)


def _pointers(rows: int, size: int) -> np.ndarray:
    return size * np.arange(rows + 1, dtype=np.int64 if rows * size >= 2**31 else np.int32)


def _pieces(count: int, size: int) -> list[slice]:
    """Cuts `count` items of `size` numbers each into pieces that stay in the processor's cache."""
    return threads.pieces(count, 1 + _NUMBERS_AT_ONCE // max(size, 1))
