"""Trains a kernel model in exact blocks, on cached potentials (Morita et al. 2009, section 5.3).

Every training site keeps its potentials, and changed rows go into a log. On entering a block, its
sites catch up with the log by matrix products. Within the block, each change is passed on to the
other sites through the block's own Gram matrix. So every example sees every earlier update.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, Scalar

from structjax import loops, xla
from structjax.dataset import Block, Dataset
from structjax.features.inputs import Rows
from structjax.parts import Parts, changed_sites
from structjax.pytrees import pytree
from structjax.scorers.expansion import Expansion, GroupKernels, response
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

    def enter(self, data: Dataset, block: Block) -> "CachedBlock":
        """Brings a block's potentials up to date."""
        x, first = data.inputs.take(block.sites), self.logged - xla.take(self.unread, block.number)
        news = Expansion(
            self.kernels, data.inputs, self.log_sites, self.log_changes, first, self.logged
        )

        def computed() -> tuple[Array, Array | None]:
            return news(x, block.length), None if block.alone else _own_dots(x)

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
        grams = None if dots is None else jnp.stack(self.kernels.grams(x, x, dots), axis=1)
        return CachedBlock(cache, potentials.T, grams, Weights.zeros(*potentials.shape))


@pytree
class CachedBlock:
    """A `Cache` within one block."""

    cache: Cache
    current: Float[Array, "width sites"]  # Potentials. Transposed, so that `add` vectorises.
    grams: Float[Array, "sites groups sites"] | None  # None for an example that is alone.
    steps: Weights  # [sites, width]

    def potentials(
        self, data: Dataset, block: Block, start: Scalar, length: Scalar
    ) -> Float[Array, "sites width"]:
        """Returns the potentials of the example whose first site is `start`."""
        rows = xla.take(self.current, start - block.start + jnp.arange(block.size), axis=1).T
        return jnp.where((jnp.arange(block.size) < length)[:, None], rows, 0)

    def respond(
        self, data: Dataset, block: Block, start: Scalar, change: Parts, at: Array
    ) -> Float[Array, "sites width"]:
        """As `Scores.respond`, for the example whose first site is `start`."""
        if self.grams is None or block.size == 1:
            return response(self.cache.kernels, data.inputs.window(start, block.size), change)
        (touched, count), columns = (
            changed_sites(change.sites),
            start - block.start + jnp.arange(block.size),
        )

        def add_site(i: Scalar, total: Array) -> Array:
            row = xla.take(touched, i)
            kernels = xla.take(self._kernel_rows(columns[0] + row), columns, axis=1)
            return total + xla.take(change.sites, row)[:, None] * kernels

        return loops.loop(count, add_site, jnp.zeros_like(change.sites.T)).T

    def add(self, data: Dataset, block: Block, start: Scalar, step: Weights) -> "CachedBlock":
        """Notes a step at that example, and passes it on to the block's potentials."""
        if self.grams is None:
            return dataclasses.replace(self, steps=step)
        touched, count = changed_sites(step.current)

        def add_site(i: Scalar, carry: tuple[Array, Weights]) -> tuple[Array, Weights]:
            (current, steps), row = carry, xla.take(touched, i)
            site, change = start - block.start + row, xla.take(step.current, row)
            current += change[:, None] * self._kernel_rows(site)
            return current, jax.tree.map(
                lambda a, b: xla.put(a, site, xla.take(b, row)), steps, step
            )

        current, steps = loops.loop(count, add_site, (self.current, self.steps))
        return dataclasses.replace(self, current=current, steps=steps)

    def leave(self, data: Dataset, block: Block) -> Cache:
        """Adds the block's steps to the weights, and logs the rows that they change."""
        cache, (touched, count) = self.cache, changed_sites(self.steps.current)
        ring, new = len(cache.log_sites), jnp.arange(len(touched))
        places = jnp.where(new < count, (cache.logged + new) % ring, ring)
        own = _own(data, block)
        return dataclasses.replace(
            cache,
            weights=jax.tree.map(
                lambda w, s: w.at[own].add(s, mode="drop"), cache.weights, self.steps
            ),
            log_sites=cache.log_sites.at[places].set(block.start + touched, mode="drop"),
            log_changes=cache.log_changes.at[places].set(self.steps.current[touched], mode="drop"),
            logged=(cache.logged + count) % ring,
            unread=cache.unread + count,
        )

    def _kernel_rows(self, site: Scalar) -> Float[Array, "#width sites"]:
        """Returns each column's kernel between one site and the whole block."""
        assert self.grams is not None
        rows, groups = xla.take(self.grams, site), self.cache.kernels.groups
        return rows if len(groups) == 1 else rows[np.repeat(np.arange(len(groups)), groups)]


def _own_dots(x: Rows) -> Float[Array, "sites sites"]:
    def with_tile(sites: Array) -> Array:
        dot: Callable[[Any], Array] = x.take(sites).dot_with()
        return dot(x).T

    return loops.map_rows(with_tile, len(x), len(x), chunk=x.tile)


def _own(data: Dataset, block: Block) -> Int[Array, " sites"]:
    """Returns the block's sites, with its padding sent past the end of the data."""
    return jnp.where(block.sites < block.start + block.length, block.sites, len(data.inputs))
