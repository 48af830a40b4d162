"""Hides a share of the sparse features in each epoch, so that the others learn to stand in."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from structjax.dataset import Dataset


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
        values = _thinned(data.inputs.values, self.share, salt)
        return dataclasses.replace(data, inputs=dataclasses.replace(data.inputs, values=values))


@jax.jit
def _thinned(values: Array, share: Any, salt: Any) -> Array:
    bits = jnp.arange(values.shape[-1], dtype=jnp.uint32) + salt
    for factor in (0x7FEB352D, 0x846CA68B):  # A hash is much quicker than `jax.random`.
        bits = (bits ^ (bits >> 16)) * jnp.uint32(factor)
    return jnp.where(bits >> 8 < share * 2**24, 0, values / (1 - share))
