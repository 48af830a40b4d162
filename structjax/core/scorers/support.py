"""Keeps the rows and the weights of a kernel model in a buffer of fixed capacity."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, Scalar

from structjax.core import shapes
from structjax.core.matrices import HostMatrix
from structjax.core.parts import Weights, changed
from structjax.core.pytrees import pytree
from structjax.core.rows.inputs import matrix_rows, stacked
from structjax.core.rows.protocol import Rows

NO_SLOT = -1


@pytree
class SupportBuffer:
    """Support rows in a buffer of fixed capacity. Rows past `count` have no weight.

    A *slot* is a number that a caller gives an example. The rows that an example adds belong to its
    slot, so that a second visit adds to the same rows and the buffer does not grow.
    """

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
        """Returns the support row of each site of a slot, or `capacity` where it has none."""
        rows = jnp.full(sites, self.capacity)
        if slot is None:
            return rows
        in_slot = (self.owners[:, 0] == slot) & (slot >= 0)
        site = jnp.where(in_slot, self.owners[:, 1], sites)
        return rows.at[site].set(jnp.arange(self.capacity), mode="drop")

    def disowned(self) -> "SupportBuffer":
        """Returns the same rows, belonging to no slot."""
        return dataclasses.replace(self, owners=jnp.full_like(self.owners, NO_SLOT))

    def only(self, kept: Bool[Array, " capacity"]) -> "SupportBuffer":
        """Returns the buffer with only the `kept` rows, which come first.

        A freed sparse row has only as much room as it had entries, so call `moved` before `add`.
        """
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
        inputs = new.inputs.write(rows, self.inputs)
        return SupportBuffer(inputs, weights, owners, self.count)

    def add(self, x: Rows, step: Weights, slot: Scalar | None) -> tuple["SupportBuffer", Scalar]:
        """Adds each changed row of `step` into the row that `slot` owns, or else into a new one.

        If the new rows do not all fit, nothing is added, and the second result counts them.
        """
        sites, nowhere = jnp.arange(len(x), dtype=jnp.int32), self.capacity
        owned, touched = self.owned(slot, len(x)), changed(step.current)
        new = touched & (owned == nowhere)
        free = self.count + jnp.cumsum(new) - 1
        fits = (~new | self.inputs.has_room(free, x)).all()
        appended = jnp.where(new & fits, free, nowhere)
        rows = jnp.where(touched & fits, jnp.minimum(owned, appended), nowhere)
        owner = jnp.full_like(sites, NO_SLOT if slot is None else slot)
        wanted = new.sum(dtype=jnp.int32)
        buffer = SupportBuffer(
            inputs=self.inputs.write(appended, x),
            weights=jax.tree.map(lambda w, s: w.at[rows].add(s, mode="drop"), self.weights, step),
            owners=self.owners.at[appended].set(jnp.stack([owner, sites], axis=1), mode="drop"),
            count=self.count + wanted * fits,
        )
        return buffer, wanted * ~fits

    def to_host(self) -> tuple[HostMatrix, Weights, np.ndarray]:
        """Returns the inputs, the weights and the owners of the rows in use."""
        count = int(self.count)
        weights, owners = jax.tree.map(lambda a: np.asarray(a)[:count], (self.weights, self.owners))
        return self.inputs.to_host(count), weights, owners

    @staticmethod
    def from_host(
        x: HostMatrix,
        weights: Any,
        owners: Any = (),
        capacity: int | None = None,
        row_size: int = 1,
    ) -> "SupportBuffer":
        """Undoes `to_host`. Free sparse rows have room for `row_size` entries at least.

        The capacity is by default the next round number, so that like models share compiled code.
        """
        count = x.shape[0]
        unit = max(64, 2 ** (count.bit_length() - 4))
        if (capacity := capacity or unit * (count // unit + 1)) < count:
            raise ValueError(f"capacity must hold the model's {count} support rows, got {capacity}")
        weights = jax.tree.map(lambda field: shapes.padded(field, capacity), weights)
        owners = shapes.padded(np.array(owners, np.int32).reshape(-1, 2), capacity, NO_SLOT)
        inputs = matrix_rows(x, blank=capacity - count, row_size=row_size)
        return SupportBuffer(inputs, *jax.device_put((weights, owners, np.int32(count))))

    def resized(self, capacity: int | None = None, row_size: int = 1) -> "SupportBuffer":
        """Returns the same rows in a buffer of another size, on the host."""
        return self.from_host(*self.to_host(), capacity, max(row_size, self.inputs.row_size))

    def followed_by(self, inputs: Rows, used: np.ndarray, weights: Weights) -> "SupportBuffer":
        """Returns a buffer of these rows and then the `used` ones of `inputs`, on the host."""
        x, earlier, owners = self.to_host()
        x = stacked([x, inputs.to_host(used)])
        weights = jax.tree.map(lambda *fields: np.concatenate(fields), earlier, weights)
        return self.from_host(x, weights, owners, None, max(self.inputs.row_size, inputs.row_size))
