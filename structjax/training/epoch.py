"""Epochs over a packed data set, as pure functions."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import PRNGKeyArray, Scalar

from structjax import checks
from structjax.dataset import Block, Dataset
from structjax.protocols import DualLearner, Terms
from structjax.training.blocks import Order, Run, Visit, epoch_order, leave_block, walk
from structjax.training.state import Info, Objective, State
from structjax.training.trainer import Trainer


@jax.jit
def begin(trainer: Trainer, state: State, data: Dataset) -> Run:
    """Returns the run that continues `state` on `data`."""
    if (memories := state.memories) is None:
        memories = trainer.memories(data.user_starts, len(data.inputs))
    return Run(state.scores.open(data), state.shared, state.seen, memories)


def finish(state: State, run: Run, data: Dataset, objective: Objective | None) -> State:
    """Returns what a run from `state` has learned so far, perhaps in the run's own buffers."""
    scores = state.scores.close(data, run.sweep)
    return State(scores, run.shared, run.seen, state.dropped, run.memories, objective)


def learn(
    trainer: Trainer,
    run: Run,
    data: Dataset,
    order: Order,
    first: Scalar | int,
    stop: Scalar | int,
    leave: Callable[[Run, Dataset, Block], Run] = leave_block,
) -> tuple[Run, Info]:
    """Learns from the blocks `order.blocks[first:stop]`."""

    def each(run: Run, total: Info, visit: Visit) -> tuple[Run, Info]:
        respond = functools.partial(run.sweep.respond, data, visit.block, visit.start)
        step = trainer.step(
            visit.potentials, visit.gold, respond, visit.memory, run.seen, visit.weight
        )
        sweep = run.sweep.add(data, visit.block, visit.start, step.sites)
        memories = None if run.memories is None else run.memories.write(visit.slot, step.memory)
        run = Run(sweep, jax.tree.map(jnp.add, run.shared, step.shared), run.seen + 1, memories)
        return run, jax.tree.map(jnp.add, total, step.info)

    nothing = Info(jnp.zeros(()), jnp.zeros((), jnp.int32), jnp.zeros((), jnp.int32))
    return walk(each, run, nothing, data, order, first, stop, leave)


def measure(trainer: Trainer, run: Run, data: Dataset) -> tuple[Run, Objective | None]:
    """Returns an SVM's objective, from a pass of its own in which the model stands still."""
    if not trainer.is_svm:
        return run, None
    run, total = terms(trainer, run, data, data.num_blocks)
    return run, objective_of(trainer, total)


def terms(trainer: Trainer, run: Run, data: Dataset, blocks: Scalar) -> tuple[Run, Terms]:
    """Returns what the examples of the first `blocks` blocks contribute to an SVM's objective."""
    learner = trainer.learner
    assert isinstance(learner, DualLearner)

    def each(run: Run, total: Terms, visit: Visit) -> tuple[Run, Terms]:
        own = learner.weighted(visit.weight).measure(
            trainer.structure, visit.potentials, visit.gold, visit.memory
        )
        added = jax.tree.map(jnp.add, total, own)
        return run, added._replace(scale=jnp.maximum(total.scale, own.scale))

    return walk(each, run, Terms(*jnp.zeros(4)), data, epoch_order(data, None, 0), 0, blocks)


@jax.jit
def objective_of(trainer: Trainer, total: Terms) -> Objective:
    """Returns an SVM's objective, given the terms of all its examples."""
    feasible = total.scale < jnp.inf
    primal = jnp.where(feasible, total.scale**2 * total.squared_norm / 2 + total.penalty, jnp.inf)
    dual = total.gain - total.squared_norm / 2
    gap = jnp.where(primal > 0, 1 - dual / primal, 0)
    return Objective(primal, dual, gap, total.squared_norm, jnp.asarray(trainer.structure.exact))


def objective(trainer: Trainer, state: State, data: Dataset) -> Objective:
    """Returns the primal, dual and gap of an SVM that `trainer.update` has trained.

    `data` is from `trainer.pack`, with each example in the place of its slot. `fit` and `train`
    leave the same in `state.objective`.
    """
    if state.memories is None or len(state.memories) != len(data):
        raise ValueError(f"state must be an SVM's, with a slot for each of {len(data)} examples")
    return jax.jit(measure)(trainer, begin(trainer, state, data), data)[1]


@functools.partial(jax.jit, static_argnames="epochs")
def train(
    trainer: Trainer, data: Dataset, key: PRNGKeyArray | None, *, epochs: int = 10
) -> tuple[State, Info]:
    """Trains from zero, as `fit` does, in one pure function that `jit` and `vmap` can transform.

    Under `vmap` over a learner's or a cost's settings, all runs share their kernel values.

    Args:
      trainer: What to train.
      data: From `trainer.pack`.
      key: Shuffles each epoch, and `jax.random.key(seed)` does so as `fit` would. None keeps the
        order of `data`.
      epochs: How many passes to make.

    Returns:
      The state, whose support buffer has a row for each site of `data`, and each epoch's info.

    >>> import structjax as sj
    >>> def with_C(C):
    ...     return sj.trainer(sj.label_vector(2), sj.kernel_scorer(sj.rbf()), sj.pa1(C))
    >>> data = with_C(1.0).pack([[0.0], [1.0], [2.0]], [[0, 1], [1, 1], [1, 0]])
    >>> grid = jax.vmap(lambda C: sj.train(with_C(C), data, jax.random.key(0), epochs=5))
    >>> states, info = grid(jnp.array([0.1, 1.0, 10.0]))
    >>> info.loss.shape
    (3, 5)
    """
    if not isinstance(data, Dataset):
        raise TypeError(f"data must come from trainer.pack(x, y), got {type(data).__name__}")
    state = trainer.init_from_rows(data.inputs, 0)

    def epoch(run: Run, number: Scalar) -> tuple[Run, Info]:
        order = epoch_order(data, key, number)
        return learn(trainer, run, data, order, 0, len(order.blocks))

    run, info = lax.scan(
        epoch, begin(trainer, state, data), jnp.arange(checks.whole("epochs", epochs))
    )
    run, measured = measure(trainer, run, data)
    return finish(state, run, data, measured), info
