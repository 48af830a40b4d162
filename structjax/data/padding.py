"""Cuts examples that lie end to end into padded batches of few shapes, on the host."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from structjax import shapes


class PaddedBatch(NamedTuple):
    """Some examples, each with a row of places. The last rows may belong to none."""

    examples: np.ndarray
    sites: np.ndarray  # Those of the examples, in the packed data.
    own: np.ndarray  # [rows, size]: which places hold one of them.

    def of(self, packed: np.ndarray, fill: int) -> np.ndarray:
        """Returns the batch's part of an array that has a row for each site."""
        result = np.full((*self.own.shape, *packed.shape[1:]), fill, packed.dtype)
        result[self.own] = packed[self.sites]
        return result

    def outputs(self, y: np.ndarray, *, one_site: bool) -> np.ndarray:
        """Returns its part of packed outputs as a structure takes them, with -1 as padding."""
        outputs = self.of(y, -1)
        return outputs[:, 0] if one_site else outputs


def padded_batches(
    lengths: np.ndarray, sizes: np.ndarray, rows: Callable[[int], int]
) -> Iterator[PaddedBatch]:
    """Yields every example once, padded to its size, in a batch of `rows(size)` rows.

    >>> batches = padded_batches(np.array([1, 3, 2]), np.array([2, 4, 2]), lambda size: 4 // size)
    >>> [batch.of(np.arange(6), -1).tolist() for batch in batches]
    [[[0, -1], [4, 5]], [[1, 2, 3, -1]]]
    """
    starts = lengths.cumsum() - lengths
    for size in np.unique(sizes).tolist():
        alike, count = np.flatnonzero(sizes == size), max(1, rows(size))
        for examples in np.split(alike, range(count, len(alike), count)):
            sites = shapes.ranges(starts[examples], lengths[examples])
            own = np.arange(size) < shapes.padded(lengths[examples], count)[:, None]
            yield PaddedBatch(examples, sites, own)
