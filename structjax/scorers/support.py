"""The support buffer: the rows and weights of a kernel model, in arrays of fixed capacity."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import Array, Bool, Int, Scalar

from structjax import shapes
from structjax.features.inputs import Rows, matrix_rows
from structjax.parts import changed
from structjax.pytrees import pytree
from structjax.weights import Weights

NO_SLOT = -1


@pytree
class SupportBuffer:
    """Support rows in a buffer of fixed capacity. Rows past `count` have no weight."""

    inputs: Rows  # [capacity]
    weights: Weights  # [capacity, width]
    owners: Int[Array, "capacity 2"]  # The slot of the row's example, and its site in the example.
    count: Int[Array, ""]

    @staticmethod
    def of(inputs: Rows, weights: Weights) -> "SupportBuffer":
        """Returns the buffer of those `inputs` that have any weight."""
        owners = jnp.full((len(inputs), 2), NO_SLOT, jnp.int32)
        every_row = SupportBuffer(inputs, weights, owners, jnp.asarray(len(inputs), jnp.int32))
        return every_row.only(changed(weights.current) | changed(weights.lag))

    @staticmethod
    def empty(like: Rows, width: int, capacity: int) -> "SupportBuffer":
        """Returns an empty buffer for rows like those given."""
        owners = jnp.full((capacity, 2), NO_SLOT, jnp.int32)
        zero = jnp.zeros((), jnp.int32)
        return SupportBuffer(like.blank(capacity), Weights.zeros(capacity, width), owners, zero)

    @property
    def capacity(self) -> int:
        """How many rows fit."""
        return len(self.owners)

    def owned(self, slot: Scalar | None, sites: int) -> Int[Array, " sites"]:
        """Returns the row of each of a slot's sites, or the capacity where it has none."""
        rows = jnp.full(sites, self.capacity)
        if slot is None:
            return rows
        mine = (self.owners[:, 0] == slot) & (slot >= 0)
        site = jnp.where(mine, self.owners[:, 1], sites)
        return rows.at[site].set(jnp.arange(self.capacity), mode="drop")

    def disowned(self) -> "SupportBuffer":
        """Returns the same rows, belonging to no slot."""
        return dataclasses.replace(self, owners=jnp.full_like(self.owners, NO_SLOT))

    def only(self, kept: Bool[Array, " capacity"]) -> "SupportBuffer":
        """Returns the buffer of the `kept` rows. See `moved` before adding sparse rows to it."""
        order = jnp.argsort(~kept)

        def select(array: Array, fill: int = 0) -> Array:
            return jnp.where(kept[:, None], array, fill)[order]

        return SupportBuffer(
            inputs=self.inputs.take(order),
            weights=jax.tree.map(select, self.weights),
            owners=select(self.owners, NO_SLOT),
            count=kept.sum(dtype=jnp.int32),
        )

    def moved(self, like: Rows, capacity: int) -> "SupportBuffer":
        """Copies the used rows to a new buffer, where each row has room for any of `like`."""
        new = SupportBuffer.empty(like, self.weights.current.shape[1], capacity)
        old = jnp.arange(self.capacity)
        rows = jnp.where(old < self.count, old, capacity)
        weights, owners = jax.tree.map(
            lambda blank, used: blank.at[rows].set(used, mode="drop"),
            (new.weights, new.owners),
            (self.weights, self.owners),
        )
        inputs = new.inputs.write(rows, self.inputs)  # type: ignore[arg-type]
        return SupportBuffer(inputs, weights, owners, self.count)

    def add(self, x: Rows, step: Weights, slot: Scalar | None) -> tuple["SupportBuffer", Scalar]:
        """Adds each changed row of `step` into the row that `slot` owns, or else into a new one.

        If the new rows do not all fit, nothing is added, and the second result counts them.
        """
        sites, nowhere = jnp.arange(len(x), dtype=jnp.int32), self.capacity
        owned, touched = self.owned(slot, len(x)), changed(step.current)
        new = touched & (owned == nowhere)
        free = self.count + jnp.cumsum(new) - 1
        fits = (~new | self.inputs.has_room(free, x)).all()  # type: ignore[arg-type]
        appended = jnp.where(new & fits, free, nowhere)
        rows = jnp.where(touched & fits, jnp.minimum(owned, appended), nowhere)
        owner = jnp.full_like(sites, NO_SLOT if slot is None else slot)
        wanted = new.sum(dtype=jnp.int32)
        buffer = SupportBuffer(
            inputs=self.inputs.write(appended, x),  # type: ignore[arg-type]
            weights=jax.tree.map(lambda w, s: w.at[rows].add(s, mode="drop"), self.weights, step),
            owners=self.owners.at[appended].set(jnp.stack([owner, sites], axis=1), mode="drop"),
            count=self.count + wanted * fits,
        )
        return buffer, wanted * ~fits


def joined(
    buffers: list[SupportBuffer], capacity: int | None = None, row_size: int = 1
) -> SupportBuffer:
    """Returns one buffer with the used rows of all `buffers`, on the host.

    Its capacity is by default the next round number, so that like models share compiled code.
    Free sparse rows have room for `row_size` entries at least.
    """
    counts = [int(buffer.count) for buffer in buffers]
    count = sum(counts)
    if capacity is None:
        unit = max(64, 2 ** (count.bit_length() - 4))
        capacity = unit * (count // unit + 1)
    if capacity < count:
        raise ValueError(f"capacity must hold the model's {count} support rows, got {capacity}")

    def join(*arrays: Array, fill: int = 0) -> Array:
        used = np.concatenate([np.asarray(a)[:n] for a, n in zip(arrays, counts, strict=True)])
        return jax.device_put(shapes.padded(used, capacity, fill))

    inputs = [buffer.inputs.to_host(n) for buffer, n in zip(buffers, counts, strict=True)]
    stack = np.vstack if isinstance(inputs[0], np.ndarray) else scipy.sparse.vstack
    row_size = max(row_size, *(buffer.inputs.row_size for buffer in buffers))
    return SupportBuffer(
        inputs=matrix_rows(stack(inputs), blank=capacity - count, row_size=row_size),
        weights=jax.tree.map(join, *(buffer.weights for buffer in buffers)),
        owners=join(*(buffer.owners for buffer in buffers), fill=NO_SLOT),
        count=jax.device_put(np.int32(count)),
    )
