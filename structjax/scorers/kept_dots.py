"""A bounded store of dot products between training sites (Morita et al. 2009, section 5.1).

The same hard examples change in epoch after epoch, so their products are worth keeping.
"""

from collections.abc import Callable

import jax
import numpy as np
from jaxtyping import Array, Shaped

from structjax import shapes
from structjax.dataset import BLOCK, Dataset
from structjax.features.inputs import HostMatrix

_FREQUENT = 1 / 32  # Past this share of the rows, a feature is quicker to multiply as dense.


def kept_dots(data: Dataset, megabytes: int) -> Shaped[Array, "kept sites block"]:
    """Returns the products of all sites with as many of the first blocks as fit in `megabytes`."""
    sites, blocks = len(data.inputs), len(data.block_sizes)
    values = np.asarray(data.inputs.values)
    # Counts and indicators have whole products, which their largest squared norm bounds.
    whole = np.asarray(data.inputs.squared_norms).max() < 2**15 and np.array_equal(
        values, values.round()
    )
    dtype = np.dtype(np.int16) if whole else values.dtype
    count = min(blocks, megabytes * 2**20 // (sites * BLOCK * dtype.itemsize))
    if count < blocks / 8 or data.sizes[0] > BLOCK:  # Too few to repay their memory.
        return jax.device_put(np.zeros((0, sites, BLOCK), dtype))
    firsts, starts = np.asarray(data.firsts), np.asarray(data.starts)
    used = starts[firsts[:-1][np.diff(firsts) > 0]][:count]  # Padding has no products.
    dots = _multiplier(data.inputs.to_host(sites))
    kept = shapes.zeros((count, sites, BLOCK), dtype)
    for block, start in zip(kept, used, strict=False):
        with np.errstate(over="ignore", invalid="ignore"):  # `fit` reports overflow.
            block[:] = dots(np.minimum(start + np.arange(BLOCK), sites - 1))
    return jax.device_put(kept)


def _multiplier(x: HostMatrix) -> Callable[[np.ndarray], np.ndarray]:
    """Returns `rows -> x @ x[rows].T`. On sparse text, this is twice as fast as on the device."""
    if isinstance(x, np.ndarray):
        return lambda rows: x @ x[rows].T
    is_frequent = np.bincount(x.indices, minlength=x.shape[1]) > _FREQUENT * x.shape[0]
    frequent, rare = x[:, is_frequent].toarray(), x[:, ~is_frequent]
    lists = rare.T.tocsr()
    return lambda rows: (frequent[rows] @ frequent.T + (rare[rows] @ lists).toarray()).T
