"""Computes dot products between training sites once, so that every epoch can reuse them."""

from collections.abc import Callable

import jax
import numpy as np
from jaxtyping import Array, Shaped

from structjax.core import shapes
from structjax.core.matrices import HostMatrix
from structjax.core.packing.dataset import BLOCK, Dataset
from structjax.core.rows.dense import flattened

_FREQUENT = 1 / 32  # Past this share of the rows, a feature is quicker to multiply as dense.


def cached_dots(data: Dataset, megabytes: int) -> Shaped[Array, "kept sites block"] | None:
    """Returns the dots of all sites with as many of the first blocks as fit in `megabytes`.

    The same hard examples change in epoch after epoch, so their products are worth keeping (Morita
    et al. 2009, section 5.1).
    """
    if (stored := data.inputs.stored_values) is None:  # Views and pairs of tokens keep none.
        return None
    sites, blocks, values = len(data.inputs), len(data.block_sizes), np.asarray(stored)
    # Rows of whole numbers have whole dots, and none exceeds the largest squared norm.
    is_small = megabytes and np.asarray(data.inputs.squared_norms).max() < 2**15
    dtype = np.dtype(np.int16) if is_small and (values == values.round()).all() else values.dtype
    count = min(blocks, megabytes * 2**20 // (sites * BLOCK * dtype.itemsize))
    if count < blocks / 8 or data.sizes[0] > BLOCK:  # Too few dots would be reused.
        return None
    firsts, starts = np.asarray(data.firsts), np.asarray(data.starts)
    block_starts = starts[firsts[:-1][np.diff(firsts) > 0]][:count]  # Empty blocks are padding.
    dots = _dots_with_all(data.inputs.to_host(sites))
    kept = shapes.zeros((count, sites, BLOCK), dtype)
    for block, start in zip(kept, block_starts, strict=False):
        with np.errstate(over="ignore", invalid="ignore"):  # `fit` reports overflow.
            block[:] = dots(np.minimum(start + np.arange(BLOCK), sites - 1))
    return jax.device_put(kept)


def _dots_with_all(x: HostMatrix) -> Callable[[np.ndarray], np.ndarray]:
    """Returns `rows -> x @ x[rows].T`. On sparse text, this is twice as fast as on the device."""
    if isinstance(x, np.ndarray):
        matrix = flattened(x)
        return lambda rows: matrix @ matrix[rows].T
    is_frequent = np.bincount(x.indices, minlength=x.shape[1]) > _FREQUENT * x.shape[0]
    frequent, rare = x[:, is_frequent].toarray(), x[:, ~is_frequent]
    rare_by_feature = rare.T.tocsr()
    return lambda rows: (frequent[rows] @ frequent.T + (rare[rows] @ rare_by_feature).toarray()).T
