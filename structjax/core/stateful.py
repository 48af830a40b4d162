"""Trains with a learner that has a state of its own, and that sets the update of every weight.

The learner's changes are not added to the model. They add up in a second copy of its weights, and
after each batch the learner turns that direction into an update.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Scalar

from structjax.core.parts import Weights, map_weights, weights_of
from structjax.core.protocols import Batch
from structjax.core.state import State

_WEIGHTS_PER_EXAMPLE, _LARGEST_BATCH, _LEAST_BATCHES = 2**16, 64, 32


class Own(NamedTuple):
    """The learner's state, and the batch that is under way."""

    state: Any
    batch: Batch | None  # None for a learner that takes all the data at once.
    batch_size: Scalar


def weights(state: State) -> list[jax.Array]:
    """Returns the arrays that a model has learned: the scorer's, and then the shared ones."""
    return [own.current for own in weights_of((state.scores, state.shared)) if own.current.size]


def with_weights(state: State, arrays: Any) -> State:
    """Undoes `weights`."""
    new = iter(arrays)
    scores, shared = map_weights(
        lambda own: Weights(next(new), own.lag) if own.current.size else own,
        (state.scores, state.shared),
    )
    return state.replace(scores=scores, shared=shared)


def stepped(state: State, updates: Any) -> State:
    """Adds an update to each of `weights`, as the last example's."""
    new = iter(updates)

    def add(own: Weights) -> Weights:
        return (
            jax.tree.map(jnp.add, own, Weights.step(next(new), state.seen - 1))
            if own.current.size
            else own
        )

    scores, shared = map_weights(add, (state.scores, state.shared))
    return state.replace(scores=scores, shared=shared)


def begun(learner: Any, state: State, examples: Any, *, in_epochs: bool = False) -> State:
    """Returns the state with the learner's own, which starts anew unless it fits the weights."""
    if learner.transform is None:
        return state.replace(learner=None)
    arrays = weights(state)
    size = learner.batch_size or 1
    if in_epochs and not learner.batch_size:
        wanted = min(sum(a.size for a in arrays) // _WEIGHTS_PER_EXAMPLE, _LARGEST_BATCH)
        size = jnp.clip(examples // _LEAST_BATCHES, 1, max(wanted, 1))
    if in_epochs:  # Or else no batch might ever fill.
        size = jnp.minimum(size, examples)
    zero, examples = jnp.zeros(()), jnp.asarray(examples, float)
    batch = Batch([jnp.zeros_like(a) for a in arrays], zero, zero, examples)
    # A weak type would change at the first step, and the second would be compiled anew.
    first = jax.tree.map(
        lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), learner.init(arrays)
    )
    own = Own(first, None if learner.full_batch else batch, jnp.asarray(size, float))
    if (
        state.learner is not None
        and not learner.full_batch
        and _shapes(state.learner) == _shapes(own)
    ):
        own = own._replace(state=state.learner.state)
    return state.replace(learner=own)


def gathering(state: State) -> State:
    """Returns the state with the batch's direction in place of its weights, to add changes to."""
    if state.learner.batch is None:
        raise ValueError("an optimizer with a line search needs all the data: use fit or train")
    return with_weights(state, state.learner.batch.direction)


def gathered(learner: Any, before: State, after: State, loss: Scalar, made: Any) -> State:
    """Undoes `gathering` after one more example, and takes a step if the batch is then full."""
    own, batch = before.learner, before.learner.batch
    batch = Batch(
        weights(after), batch.loss + jnp.where(made, loss, 0), batch.size + made, batch.examples
    )
    state = with_weights(after, weights(before)).replace(learner=own._replace(batch=batch))

    def step(state: State) -> State:
        own = state.learner
        updates, new = learner.transform(own.batch, own.state, weights(state))
        empty = jax.tree.map(jnp.zeros_like, own.batch)._replace(examples=own.batch.examples)
        return stepped(state, updates).replace(learner=Own(new, empty, own.batch_size))

    return lax.cond(batch.size >= own.batch_size, step, lambda state: state, state)


def _shapes(tree: Any) -> Any:
    return jax.tree.structure(tree), [leaf.shape for leaf in jax.tree.leaves(tree)]
