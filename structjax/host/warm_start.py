"""Lets an SVM go on from the working sets of a trained state.

The weights are built again from the multipliers, on the data that are given now. So they are the
sum that the multipliers say, which the duality gap rests on, and a kernel model gets no row twice.
If they differ from the state's own weights, the state was trained on other data.
"""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from structjax.core import shapes
from structjax.core._xla import loops
from structjax.core.learners.constraints import Constraints
from structjax.core.learners.working_set import WorkingSet, whole_response
from structjax.core.packing.dataset import Dataset
from structjax.core.protocols.learner import Step, Visit
from structjax.core.pytrees import pytree
from structjax.core.training import epochs
from structjax.core.training.memories import Memories
from structjax.core.training.state import State
from structjax.core.training.trainer import Trainer
from structjax.host.compiling import host_jit

_DRIFT = 2e-3  # Rounding may part the potentials from the multipliers by this share.
_OTHER_DATA = (
    "an SVM can continue only on the examples that its state was trained on, in the same order and "
    "with the same gold and cost, and new examples must follow them. Here {}: fit it without a "
    "state, or use an online learner"
)


@pytree
class _Replay(WorkingSet):
    """The learner that adds each working set to the model as it stands."""

    def step(self, visit: Visit) -> Step:
        """Returns the sum that the multipliers say. The loss counts the rivals that do not fit."""
        structure, gold = visit.structure, visit.gold
        if visit.allowed is not None:
            gold = Constraints.completion(structure, visit.potentials.length, visit.memory)
        known = Constraints.load(structure, gold, visit.memory)
        fits = jnp.isclose(known.margins_against(gold), known.margins)
        fits &= jax.vmap(structure.is_valid)(known.rivals)
        misfits = ((known.alpha > 0) & ~fits)[1:].sum(dtype=float)
        known = known.with_gram(functools.partial(whole_response, visit))  # For a new kernel.
        return Step(known.combined(known.alpha), misfits, known.save())


def begin(trainer: Trainer, start: State, data: Dataset) -> State:
    """Returns a run on `data` with the working sets of `start`, or raises if they do not fit."""
    learner, memories = trainer.learner, start.memories
    assert isinstance(learner, WorkingSet)
    assert memories is not None
    blank = dataclasses.replace(trainer, scorer=start.scores).init_from_rows(data.inputs, 0)
    run = epochs.begin(trainer, blank, data)
    assert run.memories is not None
    memories = _laid_out(memories, run.memories, data.count)

    alpha, *rest = memories.examples
    share = _feasible_share(learner, alpha, data)
    memories = dataclasses.replace(memories, examples=(alpha * share, *rest))
    replay = dataclasses.replace(trainer, learner=_Replay(learner.C, "none", learner.capacity))
    order = epochs.epoch_order(data, None, 0)
    run, info = host_jit(epochs.learn)(
        replay, run.replace(memories=jax.device_put(memories)), data, order, (0, data.num_blocks)
    )
    if info.loss:
        raise ValueError(_OTHER_DATA.format("the gold outputs or the cost differ"))

    before = share * np.asarray(_potentials(start, data))
    after = _potentials(run.replace(scores=run.scores.model(data)), data)
    largest_margin = rest[0][alpha > 0].max(initial=0)
    if not abs(after - before).max() <= _DRIFT * max(abs(before).max(), share * largest_margin):
        raise ValueError(_OTHER_DATA.format("the inputs or the gold outputs differ"))
    run = run.replace(seen=jnp.array(start.seen))
    # Measuring begins a round at the state's own objective, so that it does not rise from there.
    return host_jit(epochs.measured, (1,))(trainer, run, data) if data.partial else run


def _laid_out(old: Memories, like: Memories, examples: int) -> Memories:
    """Returns the working sets in the shapes of `like`, whose further examples get empty ones."""
    old, like = jax.device_get((old, like))
    theirs, ours = old.examples[0].shape[1] - 1, like.examples[0].shape[1] - 1
    if theirs != ours:
        raise ValueError(f"the state's SVM had capacity={theirs}, and this one has {ours}")
    # The slots of `init`, and those of `train`, may be longer than their examples.
    count = min(len(old), examples)
    lengths = np.diff(like.starts)[:count]
    if old.examples[0][count:].any() or (lengths > np.diff(old.starts)[:count]).any():
        raise ValueError(_OTHER_DATA.format("the examples are fewer, or of other lengths"))
    sites = np.arange(lengths.sum()) + np.repeat(old.starts[:count] - like.starts[:count], lengths)
    return Memories(
        like.starts,
        jax.tree.map(lambda a, b: shapes.padded(a[:count], len(b)), old.examples, like.examples),
        jax.tree.map(lambda a, b: shapes.padded(a[sites], len(b)), old.sites, like.sites),
    )


def _feasible_share(learner: WorkingSet, alpha: np.ndarray, data: Dataset) -> float:
    """Returns the factor up to 1 that keeps each example's multipliers within its limit."""
    origins, weights = np.asarray(data.origins), np.asarray(data.weights)
    totals = alpha.sum(axis=1)[origins]
    if totals[weights == 0].any():
        raise ValueError(_OTHER_DATA.format("an example that had a weight has none"))
    if learner.slack != "l1":
        return 1.0
    return float((float(learner.C) * weights[totals > 0] / totals[totals > 0]).min(initial=1))


@jax.jit
def _potentials(state: State, data: Dataset) -> Array:
    """Returns the potentials of all sites and the shared ones, as one vector."""
    with loops.style("plain"):
        sites = state.scores.potentials(data.inputs, data.starts[-1])
    return jnp.append(sites, state.shared.current)
