"""Turns the keys that templates give each site into a sparse 0/1 matrix."""

from collections.abc import Iterable, Sequence

import numpy as np
import scipy.sparse


def indicators(
    keys: Iterable[np.ndarray], known: Sequence[np.ndarray], sites: int
) -> scipy.sparse.csr_array:
    """Returns a row for each site, and a column for each known key of each template.

    Args:
      keys: For each template, its key at each site.
      known: For each template, the keys that have a column, sorted.
      sites: How many sites there are.
    """
    found = np.empty((len(known), sites), np.int32)
    first = 0
    for row, own, columns in zip(found, keys, known, strict=True):
        # Searching in sorted order is several times faster, since it stays in the cache.
        distinct, inverse = np.unique(own, return_inverse=True)
        place = columns.searchsorted(distinct).clip(max=len(columns) - 1)
        row[:] = np.where(columns[place] == distinct, first + place, -1)[inverse]
        first += len(columns)
    present = found.T >= 0
    pointers = np.append(0, present.sum(axis=1).cumsum()).astype(np.int32)
    entries = np.ones(pointers[-1], np.float32), found.T[present], pointers
    return scipy.sparse.csr_array(entries, shape=(sites, first))
