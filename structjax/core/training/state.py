"""Holds what a trainer has learned, and what it reports."""

import dataclasses
import functools
import importlib.util
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from structjax.core import checks, shapes
from structjax.core._xla.promotion import lenient
from structjax.core.parts import Weights, weights_of
from structjax.core.pytrees import named, pytree
from structjax.core.rows.sparse import SparseRows
from structjax.core.training.memories import Memories


class Info(NamedTuple):
    """What one update did. For an epoch, these are the sums over its examples.

    Attributes:
        loss: The loss before the update. It is not finite if the scores overflow.
        updates: 1 if the model changed, and otherwise 0.
        dropped: The rows that found no room, or 1 for an example that was refused.

    Examples:
        >>> import structjax as sj
        >>> trainer = sj.trainer(sj.label_vector(1), sj.linear_scorer(), sj.pa())
        >>> _, info = trainer.update(trainer.init([0.0]), (jnp.array([2.0]), jnp.array([1])))
        >>> float(info.loss), int(info.updates)
        (1.0, 1)
    """

    loss: Float[Array, ""]
    updates: Int[Array, ""]
    dropped: Int[Array, ""]


class Objective(NamedTuple):
    """An SVM's primal and dual, between which its optimum lies.

    With partial gold, the primal takes the best allowed outputs as gold, and the dual those of the
    current round. The gap then also counts by how much those two choices part the primal.

    Attributes:
        primal: Under a hard margin, it is that of the least multiple of the model that meets every
            margin, and is infinite if none does.
        dual: It rises with every step.
        gap: `(primal - dual) / primal`.
        squared_norm: `|w|^2`.
        exact: False under local search, which may find too low a primal and gap.

    Examples:
        >>> import structjax as sj
        >>> trainer = sj.trainer(sj.label_vector(1), sj.linear_scorer(), sj.svm_l1())
        >>> objective = sj.fit(trainer, [[2.0]], [[1]]).objective
        >>> float(objective.primal), float(objective.gap)
        (0.125, 0.0)
    """

    primal: Float[Array, ""]
    dual: Float[Array, ""]
    gap: Float[Array, ""]
    squared_norm: Float[Array, ""]
    exact: Bool[Array, ""]

    @staticmethod
    def unknown() -> "Objective":
        """Returns the objective of a model that has changed since it was measured: NaN."""
        return Objective._make([*[jnp.full((), jnp.nan, float)] * 4, jnp.asarray(False)])


@pytree
class State:
    """All that a trainer has learned, as a pytree of arrays.

    Attributes:
        scores: The trained `Scorer`. During an epoch it is the scorer's `Sweep`.
        shared: The potentials that ignore the input.
        seen: How many examples it has learned from.
        dropped: The sum of `Info.dropped`. Unless it is zero, the state refuses to predict.
        memories: What the learner keeps of each example, such as an SVM's working sets.
        objective: An SVM's, as `fit` or `train` last measured it.
        learner: The learner's own state, such as an optimizer's, if it has one.

    Examples:
        >>> import structjax as sj
        >>> trainer = sj.trainer(sj.label_vector(1), sj.linear_scorer(), sj.pa())
        >>> state, _ = trainer.update(trainer.init([0.0]), (jnp.array([2.0]), jnp.array([1])))
        >>> int(state.seen), state.scores.weights.current.tolist()
        (1, [[0.5]])
    """

    scores: Any
    shared: Weights
    seen: Int[Array, ""]
    dropped: Int[Array, ""]
    memories: Memories | None = None
    objective: Objective | None = None
    learner: Any = None

    def replace(self, **fields: Any) -> "State":
        """Returns the state with some fields changed."""
        return dataclasses.replace(self, **fields)


@functools.cache
def register_with_flax() -> None:
    """Lets `flax.serialization` save a state, if Flax is installed."""
    if importlib.util.find_spec("flax") is None:
        return
    serialization = importlib.import_module("flax.serialization")

    def is_sparse(node: Any) -> bool:
        return isinstance(node, SparseRows)

    def saved(state: State) -> dict[str, Any]:
        sparse = filter(is_sparse, jax.tree.leaves(state, is_leaf=is_sparse))
        return named(state) | {"row_sizes": np.array([rows.row_size for rows in sparse], int)}

    def restored(like: State, arrays: Mapping[str, Any]) -> State:
        sizes = iter(arrays["row_sizes"].tolist())  # They are static, and follow from the data.

        def sized(node: Any) -> Any:
            return dataclasses.replace(node, row_size=next(sizes)) if is_sparse(node) else node

        tree = jax.tree.structure(jax.tree.map(sized, like, is_leaf=is_sparse))
        return jax.tree.unflatten(tree, [arrays[name] for name in named(like)])

    serialization.register_serialization_state(State, saved, restored)


@lenient
def grow(state: State, capacity: int, *, row_size: int = 1) -> State:
    """Returns the same model with room for `capacity` support rows. It runs on the host.

    It also clears the count of dropped rows, so give those examples again.

    Args:
        state: A trainer's state. A linear one needs no room.
        capacity: The new number of rows, used ones included.
        row_size: Makes room for sparse rows with this many entries, if that is more than so far.

    Examples:
        >>> import structjax as sj
        >>> trainer = sj.trainer(sj.label_vector(2), sj.kernel_scorer(sj.rbf()), sj.pa1())
        >>> grow(trainer.init(jnp.zeros(3), capacity=4), 16).scores.support.capacity
        16
    """
    sizes = checks.whole("capacity", capacity), checks.whole("row_size", row_size)
    grown = state.replace(scores=state.scores.resized(*sizes), dropped=0 * state.dropped)
    # A learner's arrays that have a row for each support row grow with those.
    pairs = zip(weights_of(state.scores), weights_of(grown.scores), strict=True)
    rows = {old.current.shape: len(new.current) for old, new in pairs}

    def padded(leaf: Array) -> Array:
        size = rows.get(leaf.shape)
        return leaf if size is None else jnp.asarray(shapes.padded(np.asarray(leaf)[:size], size))

    return grown.replace(learner=jax.tree.map(padded, state.learner))


def check_complete(state: State) -> None:
    """Raises if `state` is no state, or if the host can see that it has dropped updates."""
    if not isinstance(state, State):
        raise TypeError(f"state must come from init, fit or train, got {type(state).__name__}")
    if checks.is_concrete(state.dropped) and (count := int(jax.device_get(state.dropped).max())):
        raise ValueError(
            f"some updates were not made: info.dropped adds up to {count}. Either the support "
            "buffer was full, or an example had an input that is not finite, a wrong output, or a "
            "slot that init did not reserve, or the trainer had another kernel than the state. "
            "Call grow(state, capacity) to go on, and repeat them"
        )
