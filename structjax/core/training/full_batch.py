"""Takes one step of an optimizer on the loss of a whole data set, as L-BFGS needs."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Scalar

from structjax.core._xla import loops, xla
from structjax.core._xla.derivatives import with_gradient_of
from structjax.core.packing.dataset import Dataset
from structjax.core.parts import Parts
from structjax.core.protocols.learner import Step
from structjax.core.protocols.sweep import Sweep
from structjax.core.training import minibatch
from structjax.core.training.schedules import Checked
from structjax.core.training.state import Info, State

_EXAMPLES, _SITES, _NUMBERS = 32, 8192, 2**22  # At most, under one `vmap`.
_SETTLED = 1e-6  # A step that lowers the objective by a smaller share counts as no update.
_NUDGE = 0.3  # The root mean square of the potentials that twin columns start with.


class FullBatch(minibatch.Minibatch):
    """Makes each epoch one call of the learner's `descend`, on all the data."""

    can_pause = False

    def apply(self, state: State, example: Checked, step: Step) -> tuple[State, Scalar]:
        """Raises, since one example is not enough."""
        raise ValueError("an optimizer with a line search needs all the data: use fit or train")

    def init(self, state: State, examples: int) -> State:
        """Returns the state as it is."""
        return state

    def open(self, state: State, data: Dataset, *, is_new: bool, ready: bool) -> State:
        """Returns a run with a new optimizer, whose kernel scorer has a row for every site."""
        if is_new:
            state = state.replace(scores=state.scores.with_support(data.inputs))
            state = _off_symmetry(state, data) if data.partial else state
        optimizer = minibatch.OptimizerState(self.first_state(state), None, jnp.ones(()))
        return state.replace(scores=Sweep(state.scores), learner=optimizer)

    def epoch(self, trainer: Any, run: State, data: Dataset, walk: Any) -> tuple[State, Info]:
        """Takes one step. The loss in its info is the objective before it, with the penalty."""
        state = run.replace(scores=run.scores.scores)

        def objective(weights: Any) -> tuple[Scalar, Scalar]:
            model = minibatch.with_weights(state, weights)
            with loops.style("differentiable"):
                sites = model.scores.potentials(data.inputs, data.starts[-1])
                norm = model.scores.squared_norm() + (model.shared.current**2).sum()
            potentials = Parts(sites, model.shared.current, data.starts[-1])
            with loops.style("plain"):
                loss, change = _summed_steps(trainer, lax.stop_gradient(potentials), data)
            return with_gradient_of(
                loss, -(change.sites * sites).sum() - change.shared @ potentials.shared
            ), norm

        updates, optimizer, before, after = self.learner.descend(
            objective, state.learner.state, minibatch.weights(state)
        )
        state = minibatch.add_updates(state.replace(seen=state.seen + data.firsts[-1]), updates)
        run = state.replace(
            scores=Sweep(state.scores), learner=state.learner._replace(state=optimizer)
        )
        moved = (before - after > _SETTLED * abs(before)).astype(jnp.int32)
        return run, Info(before, moved, jnp.zeros_like(moved))

    def close(self, state: State) -> State:
        """Drops the optimizer's history, which is large and belongs to these data."""
        return state.replace(learner=None)

    def has_converged(self, info: Info) -> bool:
        """Returns whether the step no longer lowered the objective."""
        return not info.updates

    def summary(self, info: Info) -> str:
        """Returns the objective."""
        return f"objective {info.loss:.6g}"

    def signature(self) -> list[float]:
        """Returns no numbers, since a line search cannot be tried without data."""
        return []

    def continued(self, state: State, has_support_rows: bool) -> State:
        """Raises for a kernel model, whose support rows must be the sites of the data."""
        if has_support_rows:
            raise ValueError("an optimizer with a line search trains a kernel model from zero only")
        return super().continued(state, has_support_rows)


def _off_symmetry(state: State, data: Dataset) -> State:
    """Returns an untrained state with small random weights for the columns that are twins.

    Twins, such as the hidden tags of one class, are allowed at just the same sites. From equal
    weights they would get equal gradients for ever. Without twins, the weights stay zero.
    """
    sites, width = len(data.inputs), state.scores.width
    of_masks, of_noise = jax.random.split(jax.random.key(0))
    masks = data.outputs.reshape(sites, *data.outputs.shape[1:2] or [1], -1)
    salts = jax.random.bits(of_masks, (sites, 1, masks.shape[2]), jnp.uint32)
    hashes = jnp.where(masks > 0, salts, 0).sum(axis=(0, 2), dtype=jnp.uint32)[:width]
    is_twin = ((hashes[:, None] == hashes).sum(axis=1) > 1) & (hashes > 0)
    noise = jax.random.normal(of_noise, (sites, width)) * jnp.pad(is_twin, (0, width - len(hashes)))

    def potentials(weights: Any) -> Array:
        with loops.style("differentiable"):
            model = minibatch.with_weights(state, weights)
            return model.scores.potentials(data.inputs, data.starts[-1])

    # A random sum of the sites' features gives no weight to a feature that the data lack.
    [weights] = jax.vjp(potentials, minibatch.weights(state))[1](noise)
    size = jnp.sqrt((potentials(weights) ** 2).sum() / (data.starts[-1] * is_twin.sum()))
    scale = jnp.where(size > 0, _NUDGE / size, 0)
    return minibatch.with_weights(state, [array * scale for array in weights])


def _summed_steps(trainer: Any, potentials: Parts, data: Dataset) -> tuple[Scalar, Parts]:
    """Returns the weighted loss of all examples, and the learner's changes to all potentials."""
    layout, lengths, needed = trainer.structure.layout, jnp.diff(data.starts), data.least_sizes
    # Examples of like length go together, so that little of the work is padding.
    order = jnp.argsort(needed)
    bounds = needed[order].searchsorted(jnp.array([0, *data.sizes]), side="right")

    def with_size(total: tuple[Scalar, Parts], first: Scalar, stop: Scalar, size: int) -> Any:
        count = max(
            1, min(_EXAMPLES, _SITES // size, _NUMBERS // (size * layout.width + layout.shared))
        )

        def step(example: Scalar) -> tuple[Scalar, Parts, Array]:
            start, length, weight = data.starts[example], lengths[example], data.weights[example]
            is_real = (jnp.arange(size) < length)[:, None]
            sites = jnp.where(is_real, xla.window(potentials.sites, start, size), 0)
            gold, context = data.gold(layout, start, size, length), data.context(example, size)
            visit = trainer.visit_of(Parts(sites, potentials.shared, length), gold, weight, context)
            proposed = trainer.learner.step(visit)
            return proposed.loss * weight, proposed.change, start + jnp.arange(size)

        def add(number: Scalar, total: tuple[Scalar, Parts]) -> tuple[Scalar, Parts]:
            places = first + number * count + jnp.arange(count)
            losses, changes, sites = jax.vmap(step)(order[jnp.minimum(places, stop - 1)])
            (loss, change), real = total, (places < stop).astype(float)
            sites = change.sites.at[sites].add(changes.sites * real[:, None, None])
            shared = change.shared + (real[:, None] * changes.shared).sum(axis=0)
            return loss + (real * losses).sum(), Parts(sites, shared, change.length)

        return lax.fori_loop(0, -((first - stop) // count), add, total)

    total = jnp.zeros(()), jax.tree.map(jnp.zeros_like, potentials)
    for number, size in enumerate(data.sizes):
        total = with_size(total, bounds[number], bounds[number + 1], size)
    return total
