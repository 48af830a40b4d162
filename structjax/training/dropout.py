"""Hides a share of the features in each epoch, so that the others learn to stand in."""

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from structjax.dataset import Dataset
from structjax.features.dense import DenseRows
from structjax.features.inputs import Rows
from structjax.features.sparse import SparseRows


class Dropout(NamedTuple):
    """Which features one epoch hides. It suits an online learner with explicit weights."""

    share: float
    seed: int
    epoch: int

    def __call__(self, data: Dataset) -> Dataset:
        """Returns the epoch's data. What stays is scaled up, so that its mean is unchanged."""
        if not self.share:
            return data
        salt = np.random.SeedSequence([self.seed, self.epoch]).generate_state(1)[0]
        values, norms = _thinned(data.inputs, self.share, salt)
        inputs = dataclasses.replace(data.inputs, values=values, squared_norms=norms)
        return dataclasses.replace(data, inputs=inputs)


@jax.jit
def _thinned(rows: Rows, share: Any, salt: Any) -> tuple[Array, Array]:
    """Returns the values, and the squared norms that they have on average."""
    values = rows.values
    if isinstance(rows, SparseRows) and values.shape != rows.features.shape:
        values = jnp.broadcast_to(values[0], rows.features.shape)  # They were shared.
    shape = values.shape[-2 if isinstance(rows, DenseRows) else -1 :]  # After any axis of devices.
    bits = jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape) + salt
    for factor in (0x7FEB352D, 0x846CA68B):  # A hash is much quicker than `jax.random`.
        bits = (bits ^ (bits >> 16)) * jnp.uint32(factor)
    thinned = jnp.where(bits >> 8 < share * 2**24, 0, values / (1 - share))
    return thinned, rows.squared_norms / (1 - share)
