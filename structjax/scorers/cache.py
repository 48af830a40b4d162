"""Trains a kernel model in exact blocks, on cached potentials (Morita et al. 2009, section 5.3).

Every training site keeps its potentials, and changed rows go into a log. On entering a block, its
sites catch up with the log by matrix products. On leaving, its own changes go into the log.
"""

import dataclasses

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from structjax import xla
from structjax.dataset import Block, Dataset
from structjax.parts import changed_sites
from structjax.pytrees import pytree
from structjax.scorers.exact_block import ExactBlock
from structjax.scorers.expansion import Expansion, GroupKernels, own_dots
from structjax.weights import Weights


@pytree
class Cache:
    """A kernel model with one row for each site of the training data."""

    kernels: GroupKernels
    weights: Weights  # [sites, width]
    cached: Float[Array, "sites width"]  # Potentials, as of the last entry into each block.
    # A ring. A site changes at most twice before every block has been entered again.
    log_sites: Int[Array, " 2*sites"]
    log_changes: Float[Array, "2*sites width"]
    logged: Int[Array, ""]  # Where the next change goes.
    unread: Int[Array, " blocks"]  # How many of the latest changes each block has not seen.

    @staticmethod
    def of(kernels: GroupKernels, data: Dataset, potentials: Array) -> "Cache":
        """Returns the cache of a model that gives the sites of `data` these potentials."""
        sites, width = potentials.shape
        return Cache(
            kernels=kernels,
            weights=Weights.zeros(sites, width),
            cached=potentials,
            log_sites=jnp.zeros(2 * sites, jnp.int32),
            log_changes=jnp.zeros((2 * sites, width)),
            logged=jnp.zeros((), jnp.int32),
            unread=jnp.zeros(len(data.block_sizes), jnp.int32),
        )

    def enter(self, data: Dataset, block: Block) -> ExactBlock:
        """Brings a block's potentials up to date."""
        x = data.inputs.take(block.sites)
        first = self.logged - xla.take(self.unread, block.number)
        news = Expansion(
            self.kernels, data.inputs, self.log_sites, self.log_changes, first, self.logged
        )

        def computed() -> tuple[Array, Array | None]:
            return news(x, block.length), None if block.alone else own_dots(x)

        def kept() -> tuple[Array, Array]:
            def dots(rows: Array) -> Array:
                return data.prepared.at[block.number, rows].get(mode="clip").astype(float)

            return news.given_dots(x, dots), dots(block.sites)

        if block.alone or not len(data.prepared):
            gained, dots = computed()
        elif len(data.prepared) == len(data.block_sizes):
            gained, dots = kept()
        else:
            gained, dots = lax.cond(block.number < len(data.prepared), kept, computed)
        potentials = xla.take(self.cached, block.sites) + gained
        cache = dataclasses.replace(
            self,
            cached=self.cached.at[_own(data, block)].set(potentials, mode="drop"),
            unread=xla.put(self.unread, block.number, 0),
        )
        return ExactBlock.of(cache, x, potentials, dots)

    def absorb(self, data: Dataset, block: Block, steps: Weights) -> "Cache":
        """Adds a block's steps to the weights, and logs the rows that they change."""
        touched, count = changed_sites(steps.current)
        ring, new = len(self.log_sites), jnp.arange(len(touched))
        places = jnp.where(new < count, (self.logged + new) % ring, ring)
        own = _own(data, block)
        return dataclasses.replace(
            self,
            weights=jax.tree.map(lambda w, s: w.at[own].add(s, mode="drop"), self.weights, steps),
            log_sites=self.log_sites.at[places].set(block.start + touched, mode="drop"),
            log_changes=self.log_changes.at[places].set(steps.current[touched], mode="drop"),
            logged=(self.logged + count) % ring,
            unread=self.unread + count,
        )


def _own(data: Dataset, block: Block) -> Int[Array, " sites"]:
    """Returns the block's sites, with its padding sent past the end of the data."""
    return jnp.where(block.sites < block.start + block.length, block.sites, len(data.inputs))
