"""Gives each token its neighbours' features too."""

from typing import Any

import numpy as np
import scipy

from structjax.core.matrices import HostMatrix, check_sites, checked_lengths, whole


def window(x: Any, lengths: Any, size: int) -> HostMatrix:
    """Returns the rows from `size` tokens before each token to `size` after it, side by side.

    The dot product of two windows is the sum of those at each offset. Past a sequence's ends are
    zeros, and sparse rows stay sparse.

    Args:
      x: An array or a SciPy sparse matrix of shape `[tokens, features]`.
      lengths: How many consecutive rows each sequence has, of shape `[sequences]`.
      size: Tokens of context on each side. The "window of 3" of Altun et al. (2003) is 1.

    Returns:
      A matrix of shape `[tokens, (2 * size + 1) * features]`.

    Examples:
      >>> window([[1], [2], [3]], lengths=[2, 1], size=1).tolist()
      [[0.0, 1.0, 2.0], [1.0, 2.0, 0.0], [0.0, 3.0, 0.0]]

    References:
      Altun, Tsochantaridis and Hofmann (2003), Hidden Markov Support Vector Machines.
    """
    from structjax.core.rows.inputs import checked_matrix

    x, size = checked_matrix(x), whole("size", size, least=0)
    check_sites(x.shape, len(x.shape) == 2)
    return side_by_side(x, checked_lengths(lengths, x.shape[0]), size)


def side_by_side(x: HostMatrix, lengths: np.ndarray, size: int) -> HostMatrix:
    """Returns `window` of arguments that are checked, and needs no JAX."""
    rows = x.shape[0]
    sequence, token = np.repeat(np.arange(len(lengths)), lengths), np.arange(rows, dtype=np.int32)
    shifted = []
    for offset in range(-size, size + 1):
        inside = token[(token + offset >= 0) & (token + offset < rows)]
        inside = inside[sequence[inside + offset] == sequence[inside]]
        entries = np.ones(len(inside), x.dtype), (inside, inside + offset)
        shifted.append(scipy.sparse.csr_array(entries, shape=(rows, rows)) @ x)
    return np.hstack(shifted) if isinstance(x, np.ndarray) else scipy.sparse.hstack(shifted, "csr")
