"""Cuts a matrix into pieces of at most three shapes, so that any input reuses compiled code.

A piece is padded to a fixed number of rows. A sparse one also has a fixed room for each row's
entries, and one of pairs has a fixed number of tokens.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from structjax.core._xla import xla
from structjax.core.matrices import HostMatrix
from structjax.core.rows.inputs import matrix_rows
from structjax.core.rows.pairs import LEAST_TOKENS, Pairs
from structjax.core.rows.protocol import Rows
from structjax.core.rows.sparse import rounded_row_size

_LEAST_ROWS, MOST_ROWS, NUMBERS = 256, 2048, 2**19  # In a piece.
MOST_TOKENS = 2**14  # A token takes so little time that the calls would take as long.
_MOST_ENTRIES = 2**21  # Of a sparse piece, with its padding.
_LONGER = 8  # The second size of sparse rows is this many times the usual one.


def piece_rows(width: int, most: int) -> int:
    """Returns how many rows of this width go to the device at a time."""
    return xla.block_size(min(max(_LEAST_ROWS, 2 ** (NUMBERS // width).bit_length() // 2), most))


def row_sizes(x: HostMatrix, usual: int) -> list[int]:
    """Returns the sizes that sparse rows are padded to. The last has room for every feature."""
    widest = max((view.shape[1] for view in _sparse_views(x)), default=1)
    sizes = usual, _LONGER * rounded_row_size(usual), widest
    return sorted({rounded_row_size(min(size, widest)) for size in sizes})


def by_row_size(x: HostMatrix, usual: int) -> dict[int, np.ndarray]:
    """Returns the rows that need each of the `row_sizes`, so that a long row slows no others."""
    entries = np.zeros(x.shape[0], int)
    for view in _sparse_views(x):
        entries = np.maximum(entries, np.diff(view.indptr))
    sizes = row_sizes(x, usual)
    needed = np.searchsorted(sizes, entries)
    groups = {size: np.flatnonzero(needed == place) for place, size in enumerate(sizes)}
    return {size: rows for size, rows in groups.items() if len(rows)} or {sizes[0]: needed}


def pieces(x: HostMatrix, row_size: int, width: int) -> Iterator[tuple[Rows, int]]:
    """Yields padded pieces of `x`, each with its number of real rows. An empty `x` gives one.

    Args:
        x: A checked matrix.
        row_size: One of the `row_sizes`, which no row exceeds.
        width: How many potentials a row gets.
    """
    pairs = [view for view in _views(x) if isinstance(view, Pairs)]
    most = MOST_TOKENS if len(pairs) == len(_views(x)) else MOST_ROWS
    rows = piece_rows(max(width, math.prod(x.shape[1:]) * isinstance(x, np.ndarray)), most)
    if _sparse_views(x):
        rows = min(rows, max(1, _MOST_ENTRIES // row_size))
    first = 0
    while True:
        count = min([rows, *(_pairs_that_fit(view[first : first + rows]) for view in pairs)])
        cut = x[first : first + count]
        yield matrix_rows(cut, rows=rows, row_size=row_size, full=True), cut.shape[0]
        if (first := first + count) >= x.shape[0]:
            return


def _pairs_that_fit(pairs: Pairs) -> int:
    """Returns how many of the first pairs have their tokens within the least padding.

    The spans or arcs of sentences always fill a piece well. Pairs that are scattered over the
    tokens would not, so they are all taken, with more tokens.
    """
    lowest = np.minimum.accumulate(np.minimum(pairs.left, pairs.right))
    highest = np.maximum.accumulate(np.maximum(pairs.left, pairs.right))
    count = int(np.count_nonzero(highest - lowest < LEAST_TOKENS))
    return count if count >= _LEAST_ROWS else len(pairs)


def _views(x: Any) -> list[Any]:
    return list(getattr(x, "parts", {"": x}).values())


def _sparse_views(x: Any) -> list[Any]:
    return [view for view in _views(x) if not isinstance(view, np.ndarray | Pairs)]
