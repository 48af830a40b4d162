"""A kernel model whose buffer never overflows: when it fills, the model is projected.

One projection costs about as much for many rows as for one. So the buffer has spare rows beyond the
budget, and they are all cleared at once.
"""

import dataclasses

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Scalar

from structjax.dataset import Block, Dataset
from structjax.features.inputs import Rows, check_like
from structjax.parts import changed
from structjax.pytrees import pytree, static
from structjax.scorers.exact_block import ExactBlock
from structjax.scorers.expansion import GroupKernels, own_dots
from structjax.scorers.kernel_scores import KernelScores
from structjax.scorers.projection import project
from structjax.scorers.support import SupportBuffer, joined
from structjax.weights import Weights

_LEAST_SPARE = 64


@pytree
class BudgetScores(KernelScores):
    """`KernelScores` in a buffer whose size follows from the budget, and which is never full."""

    budget: int = static()

    @staticmethod
    def empty(kernels: GroupKernels, like: Rows, budget: int) -> "BudgetScores":
        """Returns the zero function, for rows like those given."""
        support = SupportBuffer.empty(like, sum(kernels.groups), _capacity(budget))
        return BudgetScores(kernels, support, budget)

    @staticmethod
    def of(scores: KernelScores, budget: int) -> "BudgetScores":
        """Returns any kernel model under a budget, projected if it is over. Runs on the host."""
        support = scores.support
        if support.count > budget:
            support = project(scores.kernels, support, budget)
        return BudgetScores(scores.kernels, support, budget)._with_room_for(support.inputs)

    def add(self, x: Rows, step: Weights, slot: Scalar | None) -> tuple["BudgetScores", Scalar]:
        """Adds a step of any size, unless it has a sparse row longer than the buffer's rows."""
        capacity, touched = self.support.capacity, changed(step.current)
        last_row = jnp.full(len(x), capacity - 1)
        fits = (~touched | self.support.inputs.has_room(last_row, x)).all()  # type: ignore[arg-type]

        def is_full(scores: BudgetScores) -> Scalar:
            return scores.support.count == capacity

        def add_some(carry: tuple[BudgetScores, Array]) -> tuple[BudgetScores, Array]:
            scores, waiting = carry
            new = waiting & (scores.support.owned(slot, len(x)) == capacity)
            later = new & (scores.support.count + jnp.cumsum(new) > capacity)
            some = jax.tree.map(lambda s: jnp.where((waiting & ~later)[:, None], s, 0), step)
            scores = dataclasses.replace(scores, support=scores.support.add(x, some, slot)[0])
            # Unlike `lax.cond`, a loop leaves the buffer in place when there is nothing to do.
            return lax.while_loop(is_full, BudgetScores._projected, scores), later

        scores, _ = lax.while_loop(lambda carry: carry[1].any(), add_some, (self, touched & fits))
        return scores, touched.sum(dtype=jnp.int32) * ~fits

    def open(self, data: Dataset) -> "BudgetScores":
        """Returns its own `Sweep`. It caches no potentials, since a projection changes all rows."""
        own = self.support.inputs
        check_like(data.inputs, own, own.num_features)
        longest = max(own, data.inputs, key=lambda rows: rows.row_size)
        return self._disowned()._with_room_for(longest)

    def enter(self, data: Dataset, block: Block) -> ExactBlock:
        """Computes a block's potentials."""
        x = data.inputs.take(block.sites)
        dots = None if block.alone else own_dots(x)
        return ExactBlock.of(self, x, self.potentials(x, block.length), dots)

    def absorb(self, data: Dataset, block: Block, steps: Weights) -> "BudgetScores":
        """Adds a block's steps. Blocks stay fixed, so its number serves as a slot."""
        return self.add(data.inputs.take(block.sites), steps, block.number)[0]

    def close(self, data: Dataset, sweep: "BudgetScores") -> "BudgetScores":
        """Returns the whole trained function, within its budget."""
        return sweep._projected()._disowned()

    def extended(self, closed: "BudgetScores") -> "BudgetScores":
        """Returns `closed`, which started from these rows."""
        return closed

    def resized(self, capacity: int, row_size: int) -> "BudgetScores":
        """Makes room for longer sparse rows. The number of rows follows the budget alone."""
        support = joined([self.support], row_size=row_size)
        return dataclasses.replace(self, support=support)._with_room_for(support.inputs)

    def _projected(self) -> "BudgetScores":
        support = project(self.kernels, self.support, self.budget)
        return dataclasses.replace(self, support=support)._with_room_for(support.inputs)

    def _with_room_for(self, like: Rows) -> "BudgetScores":
        return dataclasses.replace(self, support=self.support.moved(like, _capacity(self.budget)))

    def _disowned(self) -> "BudgetScores":
        """A sweep's slots are its blocks, which mean nothing outside it."""
        return dataclasses.replace(self, support=self.support.disowned())


def _capacity(budget: int) -> int:
    return budget + max(budget // 2, _LEAST_SPARE)
