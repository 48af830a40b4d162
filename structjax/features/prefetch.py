"""Brings an example's rare weights into the processor's cache before they are needed.

In `SparseRows.matmul`, the few rows that come from memory lie so many instructions apart that the
processor waits for them one after another. In a loop that reads nothing else, it waits for dozens
at once. This saves a fifth of an epoch, and changes no sum.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, Scalar

from structjax import loops, shapes, threads, xla
from structjax.features.sparse import SparseRows
from structjax.pytrees import pytree

_SAMPLE = 2**16  # Entries. The weights of the features among them about fill the cache.
_ROWS_AT_ONCE = 4096
_LINE = 16  # Weights in a cache line.
_READS_PER_STEP = 32


@pytree
class Rare:
    """The rare features of each of some sparse rows, row after row."""

    features: Int[Array, " entries"]  # Padded like the rows' pool. Those zeros take no memory.
    starts: Int[Array, " rows+1"]

    @staticmethod
    def of(rows: SparseRows) -> "Rare":
        """Finds those of rows from `SparseRows.of`. A feature is rare if a sample misses it."""
        pool, counts = np.asarray(rows.features), np.asarray(rows.counts)
        firsts = np.append(0, counts.cumsum())
        is_rare = np.ones(rows.num_features, bool)
        is_rare[pool[np.random.default_rng(0).integers(max(firsts[-1], 1), size=_SAMPLE)]] = False

        def found(some: slice) -> tuple[np.ndarray, np.ndarray]:
            own = firsts[some.start : some.stop + 1]
            entries = pool[own[0] : own[-1]]
            places = np.flatnonzero(is_rare.take(entries))
            return entries.take(places), np.diff(places.searchsorted(own - own[0]))

        pieces, sizes = zip(
            *threads.each(found, threads.pieces(len(rows), _ROWS_AT_ONCE)), strict=True
        )
        starts = np.concatenate([[0], *sizes]).cumsum(dtype=np.int32)
        features = shapes.zeros(pool.shape, pool.dtype)
        np.concatenate(pieces, out=features[: starts[-1]])
        return Rare(*jax.device_put((features, starts)))

    @staticmethod
    def like(rows: SparseRows) -> "Rare":
        """Returns zeros of the shapes that `of` gives."""
        return Rare(jnp.zeros_like(rows.features), jnp.zeros(len(rows) + 1, jnp.int32))

    def fetch(self, weights: Float[Array, "features width"], start: Scalar, rows: Scalar) -> Scalar:
        """Reads the rare weights of some rows, and returns 0. Add that to what needs them."""
        first, stop = xla.take(self.starts, start), xla.take(self.starts, start + rows)
        width = weights.shape[1]
        columns = sorted({*range(0, width, _LINE), width - 1})
        size = max(1, _READS_PER_STEP // len(columns))

        def read(step: Scalar, total: Array) -> Array:
            features = xla.window(self.features, first + step * size, size)
            for feature in jnp.unstack(xla.unsigned(features)):
                for column in columns:
                    total += lax.dynamic_slice(weights, (feature, np.uint32(column)), (1, 1))
            return total

        total = loops.loop(-((first - stop) // size), read, jnp.zeros((1, 1), weights.dtype))
        # If XLA could tell that this is 0, it would drop the loop.
        return (jnp.isnan(total[0, 0]) & (first < 0)).astype(jnp.int32)
