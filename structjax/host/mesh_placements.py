"""Does the training loop's work on a mesh. Use its placements within `devices.home`."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import jax
import numpy as np
from jax.sharding import Mesh

from structjax.core import shapes
from structjax.core.packing.dataset import Dataset
from structjax.core.parts import weights_of
from structjax.core.protocols.learner import Terms
from structjax.core.scorers.kernel import KernelScorer
from structjax.core.scorers.support import SupportBuffer
from structjax.core.training import epochs
from structjax.core.training.state import Info, State
from structjax.core.training.trainer import Trainer
from structjax.host.placement import Placement
from structjax.host.sharding import kernel_shards, mixing, stacks
from structjax.host.sharding.shares import Shares

_ROWS_PER_PIECE = 8192  # Of a whole model, on a device at one time.


def on_mesh(trainer: Trainer, start: State | None, data: Dataset, mesh: Mesh) -> Placement:
    """Returns the placement that suits what the scorer's sweep can share."""
    trainer.schedule.check_mesh(data, start)
    shares = epochs.begin.eval_shape(trainer, start, data, ready=False).scores.shares
    if shares == "nothing":
        raise ValueError(
            "a model with a budget or landmarks, or with a kernel for one of its views, trains on "
            "one device: use one device, or train without a budget and compress the model"
        )
    kind = {"rows": ShardedRows, "weights": MixedWeights}[shares]
    return kind(trainer, data, mesh, Shares.of(data, mesh.size))


@dataclasses.dataclass
class _OnMesh(Placement):
    """Gives each device a share of the blocks.

    Every array of a placed run has a first axis with an entry on each device (see `stacks`). Only
    the objective has none, since it describes the whole model.
    """

    mesh: Mesh
    shares: Shares

    _leave: ClassVar[Any] = staticmethod(epochs.leave_block)
    _weight_factor = 1  # Scales sample weights, and so an SVM's C, on each device. See `mixing`.

    @functools.cached_property
    def stack(self) -> Dataset:
        """The devices' data sets."""
        return stacks.stacked(self.mesh, self.shares.datasets(self._weight_factor))

    def begin(self, start: State | None) -> State:
        return epochs.begin(self.trainer, start, self.data, ready=False)

    def planned(self, order: epochs.Order) -> tuple[Dataset, epochs.Order]:
        return self.stack, self._stack_of(functools.partial(self.shares.order, order))

    def learn(self, run: State, data: Dataset, order: Any, span: Any) -> tuple[State, Info]:
        learn = stacks.spread(epochs.learn, self.mesh, (1,), leave=self._leave)
        trainers, spans = stacks.copied(self.mesh, (self.trainer, span))
        stack, infos = learn(trainers, run.replace(objective=None), data, order, spans)
        return stack.replace(objective=run.objective), jax.tree.map(np.sum, stacks.gathered(infos))

    def measured(self, run: State) -> State:
        trainers, blocks = stacks.copied(self.mesh, (self.trainer, self.shares.blocks))
        measure = stacks.spread(epochs.terms, self.mesh, (1,))
        stack, terms = measure(trainers, run.replace(objective=None), self.stack, blocks)
        *sums, scales = stacks.gathered(terms)
        total = Terms._make([*(each.sum() / self._weight_factor for each in sums), scales.max()])
        return stack.replace(objective=epochs.objective_of(self.trainer, total))

    def _stack_of(self, of_device: Callable[[int], Any]) -> Any:
        """Returns the stack that has `of_device(i)` on device `i`."""
        return stacks.stacked(self.mesh, list(map(of_device, range(self.mesh.size))))

    def _split(self, run: State, part: Callable[[int], State]) -> State:
        """Returns the stack of the devices' parts of a run, each with its own working sets."""

        def of_device(device: int) -> State:
            kept = run.memories and self.shares.split_memories(run.memories, device)
            return part(device).replace(memories=kept, objective=None)

        return self._stack_of(of_device).replace(objective=run.objective)

    def _joined(self, run: State, scores: Any, *rest: Any) -> State:
        """Returns a whole run from its gathered fields, with the working sets of all devices."""
        memories = run.memories and self.shares.join_memories(stacks.gathered(run.memories))
        return State(scores, *rest, stacks.one_copy(run.dropped), memories, run.objective)  # type: ignore[call-arg]


class ShardedRows(_OnMesh):
    """Trains a kernel model, with a `ShardSweep` on each device."""

    _leave = staticmethod(kernel_shards.hand_over)

    def placed(self, run: State) -> State:
        """Divides the sites among the devices, and computes their potentials."""
        mesh = self.mesh
        self._sweep = dataclasses.replace(run.scores, weights=None)  # `whole` fills it in again.

        def part(device: int) -> State:
            weights = jax.tree.map(lambda a: self.shares.sites.split(a, device), run.scores.weights)
            return run.replace(scores=weights)

        stack = self._split(run, part)
        kernels = stacks.copied(mesh, run.scores.scores.holding(None))
        sweep = stacks.spread(kernel_shards.ShardSweep.of, mesh, (2,))(
            kernels, self.stack, stack.scores
        )
        for piece in _support_pieces(run.scores.model(self.data)):
            sweep = stacks.spread(kernel_shards.ShardSweep.with_potentials_of, mesh, (0,))(
                sweep, self.stack, stacks.copied(mesh, piece)
            )
        return stack.replace(scores=sweep)

    def whole(self, run: State) -> State:
        """Collects the weights and the working sets."""
        weights = jax.tree.map(self.shares.sites.join, stacks.gathered(run.scores.weights))
        sweep = dataclasses.replace(self._sweep, weights=weights)
        return self._joined(run, sweep, *stacks.one_copy((run.shared, run.seen)))


def _support_pieces(scorer: KernelScorer) -> Iterator[KernelScorer]:
    """Yields parts of a kernel model, each small enough to copy to every device."""
    weights, x = scorer.exported()
    size = min(shapes.rounded(x.shape[0]), _ROWS_PER_PIECE)
    row_size = scorer.support.inputs.row_size
    for first in range(0, x.shape[0], size):
        rows, row_weights = jax.tree.map(
            operator.itemgetter(slice(first, first + size)), (x, weights)
        )
        yield scorer.holding(SupportBuffer.from_host(rows, row_weights, (), size, row_size))


class MixedWeights(_OnMesh):
    """Trains a model with explicit weights, of which each device has a copy."""

    @functools.cached_property
    def _weight_factor(self) -> int:  # type: ignore[override]
        """What each device multiplies its examples' weights by, to make up for the mixing."""
        return self.trainer.schedule.mixing_factor(self.mesh.size)

    def begin(self, start: State | None) -> State:
        """Returns the whole run before its first epoch, with velocities of zero."""
        run = super().begin(start)
        velocities = [np.zeros_like(weights.current) for weights in weights_of(run)]
        return run.replace(scores=mixing.MomentumSweep(run.scores.scores, velocities))

    def stride(self, number: int) -> int:
        """Returns how many blocks there are between two mixings: a few for each device at least."""
        return max(-(-self.shares.blocks // mixing.rounds(number)), 2 * self.mesh.size)

    def placed(self, run: State) -> State:
        """Copies the weights to every device, and divides the working sets among them."""
        run = mixing.with_multipliers_times(run, self._weight_factor)
        return self._split(run, functools.partial(mixing.device_part, run))

    def settled(self, run: State) -> State:
        """Mixes the weights."""
        stack = stacks.spread(mixing.mix, self.mesh, (0,))(run.replace(objective=None))
        return stack.replace(objective=run.objective)

    def whole(self, run: State) -> State:
        """Adds up the devices' averages, and collects the working sets."""
        bare = run.replace(memories=None, objective=None)
        total = stacks.one_copy(stacks.spread(mixing.summed_over_devices, self.mesh)(bare))
        run = self._joined(run, total.scores, total.shared, total.seen)
        return mixing.with_multipliers_times(run, 1 / self._weight_factor)
