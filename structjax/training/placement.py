"""Where a training run is kept: on one device here, and on several in `sharding`."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

import jax

from structjax import loops, traces
from structjax.dataset import Dataset
from structjax.features.prefetch import Rare
from structjax.features.sparse import SparseRows
from structjax.pytrees import pytree
from structjax.scorers.linear import LinearScorer
from structjax.training import background, epoch
from structjax.training.blocks import Order, Run, epoch_order
from structjax.training.dropout import Dropout
from structjax.training.state import Info, Objective, State
from structjax.training.trainer import Trainer
from structjax.weights import Weights

Plan: TypeAlias = tuple[Dataset, Order]

_CACHED, _WIDE = 2**20, 64  # Prefetching gains nothing with fewer weights, or with wider rows.

_learn = loops.host_jit(epoch.learn, donate=(1,))
_measure = loops.host_jit(epoch.measure, donate=(1,))


def preload(trainer: Trainer, data: Dataset, dropout: float) -> None:
    """Starts to compile or load what `OneDevice.learn` will run from zero, on data of these shapes.

    Nobody waits for this: the first epoch finds it done, or meets the same error.
    """
    tied = traces.committed(data.starts)
    thinned = Dropout(dropout, 0, 0)  # Every epoch has the same shapes.
    data = jax.eval_shape(lambda data: thinned(_with_rare(trainer, data, Rare.like)), data)

    def load() -> None:
        start = trainer.init_from_rows.eval_shape(trainer, data.inputs, 0)
        run = epoch.begin.eval_shape(trainer, start, data)
        if getattr(tied, "committed", False):
            run = jax.tree.map(lambda shape: shape.update(sharding=tied.sharding), run)
        _learn(trainer, run, data, jax.eval_shape(epoch_order, data, None, 0), 0, 0, dry=True)

    background.started(load)


def _with_rare(trainer: Trainer, data: Dataset, find: Callable[[SparseRows], Rare]) -> Dataset:
    """Adds the rare features, where it pays to prefetch their weights."""
    rows, layout = data.inputs, trainer.structure.layout
    if not (isinstance(trainer.scorer, LinearScorer) and isinstance(rows, SparseRows)):
        return data
    pays = layout.width <= _WIDE and rows.num_features * layout.width > _CACHED
    if not pays or layout.one_site or jax.default_backend() != "cpu":
        return data
    return dataclasses.replace(data, rare=find(rows))


@pytree
class SiteWeights:
    """Stands for a kernel model's sweep: what it has learned, without what it has cached."""

    weights: Weights  # [sites, width]


class Placement(Protocol):
    """Does the training loop's work. A *whole* run is laid out as on one device.

    A placed run is in the placement's own form, and a method that returns one uses the old one up.
    """

    @property
    def pace(self) -> int:
        """How many blocks are visited at a time."""

    def stride(self, number: int) -> int:
        """Returns after how many blocks of an epoch, given its number from 1, to call `settled`."""

    def begin(self) -> Run:
        """Returns the whole run before its first epoch."""

    def placed(self, run: Run) -> Any:
        """Moves a whole run to its devices."""

    def planned(self, order: Order, dropout: Dropout) -> Plan:
        """Returns an epoch's data and order, on the devices."""

    def learn(self, run: Any, plan: Plan, first: int, stop: int) -> tuple[Any, Info]:
        """Learns from the blocks from `first` to `stop` in the order of `plan`. Need not wait."""

    def settled(self, run: Any) -> Any:
        """Makes the devices agree on one model, which `measure` and `whole` need."""

    def measure(self, run: Any) -> tuple[Any, Objective | None]:
        """Returns an SVM's objective."""

    def whole(self, run: Any) -> Run:
        """Returns the whole run, which may share the placed run's buffers."""


@dataclasses.dataclass(frozen=True)
class OneDevice:
    """The `Placement` that keeps a run whole."""

    trainer: Trainer
    data: Dataset
    start: State

    pace = 1

    @functools.cached_property
    def _prefetching(self) -> Dataset:
        return _with_rare(self.trainer, self.data, Rare.of)

    def stride(self, number: int) -> int:
        """Returns all blocks."""
        return len(self.data.block_sizes)

    def begin(self) -> Run:
        """Returns the run before its first epoch."""
        return epoch.begin(self.trainer, self.start, self.data)

    def placed(self, run: Run) -> Run:
        """Computes the potentials of a kernel model that comes without them."""
        if isinstance(run.sweep, SiteWeights):
            scores = self.start.scores.extended(self.start.scores.close(self.data, run.sweep))
            sweep: Any = jax.jit(type(scores).open)(scores, self.data)
            sweep = dataclasses.replace(sweep, weights=run.sweep.weights)
            run = dataclasses.replace(run, sweep=sweep)
        return run if traces.any_committed((self.trainer, self.start)) else traces.committed(run)

    def planned(self, order: Order, dropout: Dropout) -> Plan:
        """Returns an epoch's data and order."""
        return dropout(self._prefetching), order

    def learn(self, run: Run, plan: Plan, first: int, stop: int) -> tuple[Run, Info]:
        """Learns from the blocks from `first` to `stop` in the order of `plan`."""
        return _learn(self.trainer, run, *plan, first, stop)

    def settled(self, run: Run) -> Run:
        """Returns `run`."""
        return run

    def measure(self, run: Run) -> tuple[Run, Objective | None]:
        """Returns an SVM's objective."""
        return _measure(self.trainer, run, self.data)

    def whole(self, run: Run) -> Run:
        """Returns `run`."""
        return run
