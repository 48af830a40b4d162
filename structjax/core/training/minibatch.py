"""Trains with a learner that has a state of its own, and that sets the update of every weight.

The learner's changes are not added to the model. They add up in a second copy of its weights, and
after each batch the learner's `transform` turns that direction into an update.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Scalar

from structjax.core.packing.dataset import Dataset
from structjax.core.parts import Weights, map_weights, weights_of
from structjax.core.protocols.learner import Batch, Step
from structjax.core.protocols.scorer import Scorer
from structjax.core.protocols.sweep import Sweep
from structjax.core.training.schedules import Checked, Online, add_change
from structjax.core.training.state import State

_WEIGHTS_PER_EXAMPLE, _LARGEST_BATCH, _LEAST_BATCHES = 2**16, 64, 32


class OptimizerState(NamedTuple):
    """The learner's state, and the batch that is under way. `State.learner` holds one."""

    state: Any
    batch: Batch | None  # None for a learner that takes all the data at once.
    batch_size: Scalar


class Minibatch(Online):
    """Gathers the changes of a batch, and then adds the update that the learner makes of them."""

    has_local_steps = False

    def apply(self, state: State, example: Checked, step: Step) -> tuple[State, Scalar]:
        """Adds a step to the batch, and updates the model if the batch is then full."""
        batch = state.learner.batch
        gathered, dropped = add_change(
            with_weights(state, batch.direction), example, step.change, 0
        )
        loss = batch.loss + jnp.where(dropped == 0, step.loss, 0)
        batch = Batch(weights(gathered), loss, batch.size + (dropped == 0), batch.examples)
        state = with_weights(gathered, weights(state))
        state = state.replace(learner=state.learner._replace(batch=batch))
        is_full = batch.size >= state.learner.batch_size
        return lax.cond(is_full, self._end_batch, lambda state: state, state), dropped

    def init(self, state: State, examples: int) -> State:
        """Returns the state with the learner's own."""
        if self.learner.needs_examples and not examples:
            raise ValueError("a penalty needs the number of examples: call init(x, slots=...)")
        return self._started(state, examples, self.learner.batch_size or 1)

    def take_over(self, state: State) -> State:
        """Starts the learner's own state, if there is none."""
        return state if state.learner else self._started(state, 0, self.learner.batch_size or 1)

    def open(self, state: State, data: Dataset, *, is_new: bool, ready: bool) -> State:
        """Returns a run that caches nothing, since every weight may change at every step."""
        examples, size = data.firsts[-1], self.learner.batch_size
        if not size:  # An update touches every weight, so a large model takes fewer of them.
            wanted = sum(array.size for array in weights(state)) // _WEIGHTS_PER_EXAMPLE
            size = jnp.clip(examples // _LEAST_BATCHES, 1, max(min(wanted, _LARGEST_BATCH), 1))  # type: ignore[assignment]
        state = self._started(state, examples, jnp.minimum(size, examples))  # type: ignore[arg-type]
        return state.replace(scores=Sweep(state.scores))

    def signature(self) -> list[float]:
        """Returns what the learner's `transform` does to a few numbers."""
        arrays, one = [jnp.array([[0.5, -2.0]])], jnp.ones(())
        batch, state = Batch([jnp.array([[3.0, 0.1]])], one, one, one), self.learner.init(arrays)
        for _ in range(3):
            updates, state = self.learner.transform(batch, state, arrays)
        return updates[0].ravel().tolist()

    def check_scorer(self, scorer: Scorer) -> None:
        """Raises if the scorer has a budget."""
        if scorer.forgets:
            raise ValueError(
                "a learner with a state for each weight cannot have a budget: use compress"
            )

    def check_mesh(self, data: Dataset, start: State | None) -> None:
        """Raises, since the learner's state cannot be mixed."""
        raise ValueError("a learner with a state of its own, such as crf, trains on one device")

    def first_state(self, state: State) -> Any:
        """Returns the learner's `init` for a model."""
        # A weak type would change at the first step, and the second would be compiled anew.
        first = self.learner.init(weights(state))
        return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), first)

    def _started(self, state: State, examples: Any, batch_size: Any) -> State:
        """Returns the state with an empty batch. The learner's state stays if its shapes fit."""
        zero, direction = jnp.zeros(()), [jnp.zeros_like(array) for array in weights(state)]
        batch = Batch(direction, zero, zero, jnp.asarray(examples, float))
        started = OptimizerState(self.first_state(state), batch, jnp.asarray(batch_size, float))
        if _shapes(state.learner) == _shapes(started):
            started = started._replace(state=state.learner.state)
        return state.replace(learner=started)

    def _end_batch(self, state: State) -> State:
        """Adds the learner's update for the full batch, and starts an empty one."""
        before, batch, batch_size = state.learner
        updates, after = self.learner.transform(batch, before, weights(state))
        empty = jax.tree.map(jnp.zeros_like, batch)._replace(examples=batch.examples)
        return add_updates(state, updates).replace(learner=OptimizerState(after, empty, batch_size))


def weights(state: State) -> list[Array]:
    """Returns the arrays that a model has learned: the scorer's, and then the shared ones."""
    return [each.current for each in weights_of((state.scores, state.shared)) if each.current.size]


def with_weights(state: State, arrays: Any) -> State:
    """Undoes `weights`."""
    return _zip_weights(lambda old, array: Weights(array, old.lag), state, arrays)


def add_updates(state: State, updates: Any) -> State:
    """Adds an update to each of `weights`, as the last example's."""

    def add(old: Weights, update: Array) -> Weights:
        return jax.tree.map(jnp.add, old, Weights.step(update, state.seen - 1))

    return _zip_weights(add, state, updates)


def _zip_weights(combine: Any, state: State, arrays: Any) -> State:
    """Replaces each of the `Weights` that `weights` lists by `combine(it, its array)`."""
    rest = iter(arrays)
    scorer, shared = map_weights(
        lambda old: combine(old, next(rest)) if old.current.size else old,
        (state.scores, state.shared),
    )
    return state.replace(scores=scorer, shared=shared)


def _shapes(tree: Any) -> Any:
    return jax.tree.structure(tree), [leaf.shape for leaf in jax.tree.leaves(tree)]
