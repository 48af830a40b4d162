"""Does the training loop's work on one device. Those in `mesh_placements` do it on several."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from structjax.core.packing.dataset import Dataset
from structjax.core.rows.views import Views
from structjax.core.training import epochs
from structjax.core.training.state import Info, State
from structjax.core.training.trainer import Trainer
from structjax.host import warm_start
from structjax.host.compiling import host_jit


@dataclasses.dataclass
class Placement:
    """Decides where a run's arrays live, and runs its epochs there. This one uses one device.

    A run is a `State` that holds a `Sweep`. A *whole* run is one such state, and a *placed* run has
    been divided among the placement's devices. A method that returns a placed run may donate the
    buffers of the one it was given, which must not be used again.
    """

    trainer: Trainer
    data: Dataset

    def begin(self, start: State | None) -> State:
        """Returns the whole run before its first epoch."""
        if start is not None and start.memories is not None:
            return warm_start.begin(self.trainer, start, self.data)
        return epochs.begin(self.trainer, start, self.data)

    def placed(self, run: State) -> State:
        """Moves a whole run to its devices."""
        return run.replace(scores=run.scores.ready(self.data, resumed=True))

    def planned(self, order: epochs.Order) -> tuple[Dataset, epochs.Order]:
        """Returns an epoch's data and order, on the devices."""
        return self.data, order

    def stride(self, number: int) -> int:
        """Returns after how many blocks of an epoch, given its number from 1, to call `settled`."""
        return len(self.data.block_sizes)

    def learn(self, run: State, data: Dataset, order: Any, span: Any) -> tuple[State, Info]:
        """Learns from the blocks of a `planned` order whose places lie within `span`."""
        return host_jit(epochs.learn, (1,))(self.trainer, run, data, order, span)

    def settled(self, run: State) -> State:
        """Makes the devices agree on one model, which `measured` and `whole` need."""
        return run

    def measured(self, run: State) -> State:
        """Returns the run with its objective up to date."""
        return host_jit(epochs.measured, (1,))(self.trainer, run, self.data)

    def whole(self, run: State) -> State:
        """Undoes `placed`. The result may share the placed run's buffers."""
        return run


def with_dropout(data: Dataset, share: float, *seeds: int) -> Dataset:
    """Hides a share of the features for an epoch, so that the others learn to stand in for them.

    What stays is scaled up, so that its mean is unchanged. This suits explicit weights only, so
    of several views it takes the sparse ones.
    """
    if not share:
        return data

    def dropped_out(rows: Any) -> Any:
        values, norms = _dropped_out(
            rows, share, np.random.SeedSequence(seeds).generate_state(1)[0]
        )
        return dataclasses.replace(rows, values=values, squared_norms=norms)

    if not (views := data.inputs.views):
        return dataclasses.replace(data, inputs=dropped_out(data.inputs))
    views = {name: dropped_out(rows) if rows.is_sparse else rows for name, rows in views.items()}
    return dataclasses.replace(data, inputs=Views(views))


@jax.jit
def _dropped_out(rows: Any, share: Any, salt: Any) -> tuple[Array, Array]:
    """Returns the values with a `share` of them set to zero, and the expected squared norms."""
    shape = rows.values.shape[rows.squared_norms.ndim - 1 :]  # After any axis of devices.
    bits = jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape) + salt
    for factor in (0x7FEB352D, 0x846CA68B):  # `jax.random` would take as long as the epoch.
        bits = (bits ^ (bits >> 16)) * jnp.uint32(factor)
    values = jnp.where(bits >> 8 < share * 2**24, 0, rows.values / (1 - share))
    return values, rows.squared_norms / (1 - share)
