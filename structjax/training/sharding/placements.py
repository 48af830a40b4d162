"""The two kinds of `Placement` on a mesh. Use them within `meshes.home`."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from structjax import shapes
from structjax.dataset import Dataset
from structjax.features.inputs import check_like, matrix_rows
from structjax.protocols import Terms
from structjax.scorers.budget import BudgetScores
from structjax.scorers.kernel import KernelScorer
from structjax.scorers.kernel_scores import KernelScores
from structjax.scorers.linear import LinearScorer
from structjax.scorers.support import SupportBuffer
from structjax.training import epoch
from structjax.training.blocks import Order, Run
from structjax.training.dropout import Dropout
from structjax.training.memory import Memories
from structjax.training.placement import OneDevice, Placement, Plan, SiteWeights
from structjax.training.sharding import meshes, mixing, relay, stacks
from structjax.training.sharding.shares import Shares
from structjax.training.state import Info, Objective, State
from structjax.training.trainer import Trainer, packed
from structjax.weights import Weights

_ROWS_PER_PIECE = 8192  # Of a whole model, on a device at one time.


def pack(trainer: Trainer, mesh: Mesh | None, *examples: Any, **options: Any) -> Dataset:
    """As `Trainer.pack` with rounded sizes, for a run on `mesh`."""
    if meshes.flat(mesh) is not None and isinstance(scorer := trainer.scorer, KernelScorer):
        _refuse_budget(scorer.budget)
        trainer = dataclasses.replace(trainer, scorer=dataclasses.replace(scorer, cache_mb=0))
    # A kernel model's rows become its support, which can be written, and a mesh packs them anew.
    only_read = isinstance(trainer.scorer, LinearScorer) and mesh is None
    with meshes.home(mesh):
        return packed(trainer, *examples, **options, rounded=True, only_read=only_read)


def placement(trainer: Trainer, data: Dataset, start: State, mesh: Mesh | None) -> Placement:
    """Returns where a run from `start` is to be."""
    if (mesh := meshes.flat(mesh)) is None:
        return OneDevice(trainer, data, start)
    if isinstance(start.scores, BudgetScores):
        _refuse_budget(start.scores.budget)
    kind = ShardedRows if isinstance(start.scores, KernelScores) else MixedWeights
    return kind(trainer, Shares.of(data, mesh.size), start, mesh)


def _refuse_budget(budget: int | None) -> None:
    if budget is not None:
        raise ValueError(
            "a model with a budget trains on one device, since a projection touches all its rows: "
            "use one device, or train without a budget and compress the model"
        )


@dataclasses.dataclass(frozen=True)
class _OnMesh:
    """What both ways have in common: each device has a share of the blocks."""

    trainer: Trainer
    shares: Shares
    start: State
    mesh: Mesh

    @functools.cached_property
    def data(self) -> Dataset:
        """The stack of the devices' data sets."""
        return stacks.stacked(self.mesh, self._datasets())

    @functools.cached_property
    def trainers(self) -> Trainer:
        """The stack of copies of the trainer."""
        return stacks.copied(self.mesh, self.trainer)

    def planned(self, order: Order, dropout: Dropout) -> Plan:
        """Returns the stacks of the devices' data and orders."""
        return dropout(self.data), self._dealt(functools.partial(self.shares.order, order))

    def _datasets(self) -> list[Dataset]:
        return self.shares.datasets()

    def _dealt(self, own: Callable[[int], Any]) -> Any:
        return stacks.stacked(self.mesh, list(map(own, range(self.mesh.size))))

    def _learn(self, learn: Any, run: Run, plan: Plan, *span: int) -> tuple[Run, Info]:
        on_each = stacks.spread(learn, self.mesh, donate=(1,))
        run, infos = on_each(self.trainers, run, *plan, *stacks.copied(self.mesh, span))
        return run, jax.tree.map(np.sum, stacks.gathered(infos))

    def _measure(self, run: Run, unit: int = 1) -> tuple[Run, Objective]:
        on_each = stacks.spread(epoch.terms, self.mesh, donate=(1,))
        blocks = stacks.copied(self.mesh, self.shares.blocks)
        run, terms = on_each(self.trainers, run, self.data, blocks)
        *sums, scales = stacks.gathered(terms)
        total = Terms._make([*(each.sum() / unit for each in sums), scales.max()])
        return run, epoch.objective_of(self.trainer, total)

    def _split(self, memories: Memories | None, part: Callable[[int], Run]) -> Run:
        def own(device: int) -> Run:
            kept = memories and self.shares.split_memories(memories, device)
            return dataclasses.replace(part(device), memories=kept)

        return self._dealt(own)

    def _joined(self, stack: Memories | None) -> Memories | None:
        return stack and self.shares.join_memories(stacks.gathered(stack))


class ShardedRows(_OnMesh):
    """A kernel model, whose run is a stack with a `Relay` on each device."""

    pace = 1

    def stride(self, number: int) -> int:
        """Returns all blocks."""
        return self.shares.blocks

    def begin(self) -> Run:
        """Returns the whole run before its first epoch."""
        data, scores = self.shares.whole, self._scores
        check_like(data.inputs, scores.support.inputs, scores.support.inputs.num_features)
        memories = self.trainer.memories(data.user_starts, len(data.inputs))
        sweep = SiteWeights(Weights.zeros(len(data.inputs), scores.width))
        return Run(sweep, self.start.shared, self.start.seen, memories)

    def placed(self, run: Run) -> Run:
        """Deals the rows out, and computes their potentials."""

        def part(device: int) -> Run:
            own = jax.tree.map(lambda a: self.shares.sites.split(a, device), run.sweep.weights)
            return dataclasses.replace(run, sweep=own)

        stack, mesh = self._split(run.memories, part), self.mesh
        kernels = stacks.copied(mesh, self._scores.kernels)
        sweep = stacks.spread(relay.Relay.of, mesh, donate=(2,))(kernels, self.data, stack.sweep)
        informed = stacks.spread(relay.Relay.informed, mesh, donate=(0,))
        for piece in self._pieces(run):
            sweep = informed(sweep, self.data, stacks.copied(mesh, piece))
        return dataclasses.replace(stack, sweep=sweep)

    def learn(self, run: Run, plan: Plan, first: int, stop: int) -> tuple[Run, Info]:
        """Learns from some blocks, one after the other."""
        return self._learn(relay.learn, run, plan, first, stop)

    def settled(self, run: Run) -> Run:
        """Returns `run`: the devices agree after every block."""
        return run

    def measure(self, run: Run) -> tuple[Run, Objective]:
        """Returns an SVM's objective."""
        return self._measure(run)

    def whole(self, run: Run) -> Run:
        """Collects the weights and the working sets."""
        weights = jax.tree.map(self.shares.sites.join, stacks.gathered(run.sweep.weights))
        shared, seen = stacks.one_copy((run.shared, run.seen))
        return Run(SiteWeights(weights), shared, seen, self._joined(run.memories))

    @property
    def _scores(self) -> KernelScores:
        assert isinstance(self.start.scores, KernelScores)
        return self.start.scores

    def _pieces(self, run: Run) -> Iterator[KernelScores]:
        """Yields parts of the model so far, each small enough to copy to every device."""
        weights = np.asarray(run.sweep.weights.current)
        support, data = self._scores.support, self.shares.whole
        for inputs, current in (support.inputs, support.weights.current), (data.inputs, weights):
            if not len(used := np.flatnonzero(np.any(current, axis=1))):
                continue
            x, size = inputs.to_host(used[-1] + 1), min(shapes.rounded(len(used)), _ROWS_PER_PIECE)
            for some in np.split(used, range(size, len(used), size)):
                change = shapes.padded(np.asarray(current)[some], size)
                rows = matrix_rows(x[some], rows=size, row_size=inputs.row_size)
                piece = SupportBuffer.of(rows, Weights(change, change))  # type: ignore[arg-type]
                yield KernelScores(self._scores.kernels, piece)


_Mixing = tuple[Run, mixing.Agreed]


class MixedWeights(_OnMesh):
    """A model with explicit weights, whose run is a stack with a copy of them on each device."""

    @property
    def pace(self) -> int:
        """How many blocks are visited at a time."""
        return self.mesh.size

    def stride(self, number: int) -> int:
        """Returns how many blocks there are between two mixings: a few for each device at least."""
        return max(-(-self.shares.blocks // mixing.rounds(number)), 2 * self.mesh.size)

    def begin(self) -> Run:
        """Returns the whole run before its first epoch."""
        run = epoch.begin(self.trainer, self.start, self.shares.whole)
        scores = run.sweep.scores
        at_rest = jnp.zeros_like(scores.weights.current), jnp.zeros_like(run.shared.current)
        return dataclasses.replace(run, sweep=mixing.MovingSweep(scores, at_rest))

    def placed(self, run: Run) -> _Mixing:
        """Copies the weights, and deals the working sets out."""
        memories = mixing.with_multipliers_times(run.memories, self.mesh.size)
        stack = self._split(memories, functools.partial(mixing.part, run))
        return stack, stacks.copied(self.mesh, mixing.agreed(run, run.sweep.velocities))

    def learn(self, run: _Mixing, plan: Plan, first: int, stop: int) -> tuple[_Mixing, Info]:
        """Lets each device learn from its own among some blocks."""
        stack, agreed = run
        stack, info = self._learn(epoch.learn, stack, plan, first, stop)
        return (stack, agreed), info

    def settled(self, run: _Mixing) -> _Mixing:
        """Mixes the weights."""
        return stacks.spread(mixing.mix, self.mesh, donate=(0, 1))(*run)

    def measure(self, run: _Mixing) -> tuple[_Mixing, Objective]:
        """Returns an SVM's objective."""
        stack, agreed = run
        stack, objective = self._measure(stack, unit=self.mesh.size)
        return (stack, agreed), objective

    def whole(self, run: _Mixing) -> Run:
        """Adds up the devices' averages, and collects the working sets."""
        stack, agreed = run
        currents, velocities = stacks.one_copy(agreed)
        *lags, seen = stacks.one_copy(stacks.spread(mixing.totals, self.mesh)(stack))
        sites, shared = map(Weights, currents, lags)
        scores = dataclasses.replace(self.start.scores, weights=sites)  # type: ignore[type-var]
        memories = mixing.with_multipliers_times(self._joined(stack.memories), 1 / self.mesh.size)
        return Run(mixing.MovingSweep(scores, velocities), shared, seen, memories)  # type: ignore[arg-type]

    def _datasets(self) -> list[Dataset]:
        factor = self.mesh.size if self.trainer.is_svm else 1
        return [mixing.magnified(data, factor) for data in self.shares.datasets()]
