"""Renumbers sparse features so that the weights which one example needs lie close together.

An epoch mostly waits for the weights of rare features. Numbered by where they occur, those of one
example share pages and cache lines, which saves a fifth of the time and changes no sum.
"""

import dataclasses

import jax
import numpy as np

from structjax import shapes, threads
from structjax.dataset import Dataset
from structjax.features.sparse import SparseRows

_AT_ONCE = 2**17  # Entries. NumPy copies indices to 64 bits, and these stay in the cache.


def renumbered(data: Dataset) -> tuple[Dataset, np.ndarray]:
    """Returns the data with features in the order of their last use, and each one's new number."""
    rows = data.inputs
    assert isinstance(rows, SparseRows)
    pool, last = np.asarray(rows.features), np.zeros(rows.num_features, np.int32)
    old = pool[: np.asarray(rows.counts).sum()]
    for first in range(0, len(old), _AT_ONCE):
        piece = old[first : first + _AT_ONCE].astype(np.intp)
        last[piece] = np.arange(first, first + len(piece), dtype=np.int32)
    # Sorting the pairs as single numbers takes a fifth of the time of `argsort`.
    features, numbers = np.arange(rows.num_features), np.empty(rows.num_features, np.int32)
    numbers[np.sort(last.astype(np.int64) << 32 | features) & 2**32 - 1] = features
    new = shapes.zeros(pool.shape, pool.dtype)
    threads.in_pieces(lambda s: numbers.take(old[s], out=new[s], mode="clip"), len(old), _AT_ONCE)
    rows = dataclasses.replace(rows, features=jax.device_put(new))
    return dataclasses.replace(data, inputs=rows), numbers
