"""What a trainer has learned, and what it reports."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from structjax import checks
from structjax.protocols import Scores
from structjax.pytrees import pytree
from structjax.training.memory import Memories
from structjax.weights import Weights


class Info(NamedTuple):
    """What one update did. For an epoch, the sums over its examples."""

    loss: Float[Array, ""]  # The hinge loss before the update. Not finite if the scores overflow.
    updates: Int[Array, ""]  # 1 if the model changed, else 0.
    dropped: Int[Array, ""]  # Rows that found no room, or 1 for an example that was refused.


class Objective(NamedTuple):
    """An SVM's primal and dual, between which its optimum lies.

    Under a hard margin, the primal is that of the least multiple of the model that meets every
    margin, and is infinite if none does.
    """

    primal: Float[Array, ""]
    dual: Float[Array, ""]
    gap: Float[Array, ""]  # (primal - dual) / primal
    squared_norm: Float[Array, ""]  # |w|^2
    exact: Bool[Array, ""]  # False under local search, which may find too low a primal and gap.

    @staticmethod
    def unknown() -> "Objective":
        """Returns the objective of a model that has changed since it was measured: NaN."""
        return Objective(*[jnp.full((), jnp.nan, float)] * 4, jnp.asarray(False))  # type: ignore[call-arg]


@pytree
class State:
    """All that a trainer has learned."""

    scores: Scores
    shared: Weights  # [shared]: potentials that ignore the input.
    seen: Int[Array, ""]  # Examples so far.
    dropped: Int[Array, ""]  # The sum of `Info.dropped`; the host grows the buffer or raises.
    memories: Memories | None  # An SVM's working sets.
    objective: Objective | None  # An SVM's, as `fit` or `train` last measured it.


def grow(state: State, capacity: int, *, row_size: int = 1) -> State:
    """Returns the same model with room for `capacity` support rows. Runs on the host.

    It also clears the count of dropped rows: give those examples again.

    Args:
      state: A trainer's state. A linear one needs no room.
      capacity: The new number of rows, used ones included.
      row_size: Makes room for sparse rows with this many entries, if that is more than so far.
    """
    sizes = checks.whole("capacity", capacity), checks.whole("row_size", row_size)
    scores = state.scores.resized(*sizes)
    return dataclasses.replace(state, scores=scores, dropped=jnp.zeros_like(state.dropped))


def check_complete(state: State) -> None:
    """Raises if `state` is none, or if the host can see that it has dropped updates."""
    if not isinstance(state, State):
        raise TypeError(f"state must come from init, fit or train, got {type(state).__name__}")
    if checks.is_concrete(state.dropped) and (count := int(jax.device_get(state.dropped).max())):
        raise ValueError(
            f"some updates were not made: info.dropped adds up to {count}. Either the support "
            "buffer was full, or an example had an input that is not finite, a wrong output, or a "
            "slot that init did not reserve. Call grow(state, capacity) to go on, and repeat them"
        )
