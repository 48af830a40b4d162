"""Passes over a packed data set, block by block and example by example, in pure functions."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Int, PRNGKeyArray, Scalar

from structjax.core import checks
from structjax.core._xla import loops, xla
from structjax.core._xla.promotion import lenient
from structjax.core.packing.dataset import Block, Dataset
from structjax.core.protocols.learner import Terms
from structjax.core.training import implicit
from structjax.core.training.schedules import Checked
from structjax.core.training.state import Info, Objective, State, register_with_flax
from structjax.core.training.trainer import Trainer

_Total = TypeVar("_Total")
_Carry = tuple[Scalar, State, Any]  # The position in the order, the run and the total.
_Leave = Callable[[State, Any, Dataset, Block], State]


class Order(NamedTuple):
    """The order of one epoch: of the blocks, and of the examples within each block's range."""

    blocks: Int[Array, " blocks"]
    examples: Int[Array, " examples"]


def epoch_order(data: Dataset, key: PRNGKeyArray | None, epoch: Scalar | int) -> Order:
    """Returns a new random order for each epoch, or without a key the order of `data`."""
    blocks, examples = jnp.arange(len(data.block_sizes)), jnp.arange(len(data))
    if key is None:
        return Order(blocks, examples)
    noise = jax.random.bits(jax.random.fold_in(key, epoch), (len(blocks) + len(examples),))
    block_of_example = jnp.searchsorted(data.firsts, examples, side="right")
    within = jnp.lexsort((xla.window(noise, data.num_blocks, len(examples)), block_of_example))
    return Order(jnp.lexsort((noise[: len(blocks)], blocks >= data.num_blocks)), within)


def untrained(trainer: Trainer, data: Dataset, capacity: int) -> State:
    """Returns the state that a run on `data` starts from."""
    trainer = dataclasses.replace(trainer, scorer=trainer.scorer.suited_to(data))
    return trainer.init_from_rows(data.inputs, capacity)


@functools.partial(jax.jit, static_argnames="ready")
def begin(trainer: Trainer, state: State | None, data: Dataset, ready: bool = True) -> State:
    """Returns a run on `data` from a state or from zero. A run is a state that holds a `Sweep`."""
    schedule, is_new = trainer.schedule, state is None
    state = state or untrained(trainer, data, 0 if schedule.has_local_steps else len(data.inputs))
    if state.memories is None:
        size = data.sizes[0]
        context = data.context(jnp.asarray(0), size)
        memories = trainer.memories(data.user_starts, len(data.inputs), size, context)
        state = state.replace(memories=memories)
    return schedule.open(state, data, is_new=is_new, ready=ready)


def leave_block(run: State, sweep: Any, data: Dataset, block: Block) -> State:
    """Hands the scorer of a block back to the sweep."""
    return run.replace(scores=sweep.leave(data, block, run.scores))


def learn(
    trainer: Trainer,
    run: State,
    data: Dataset,
    order: Order,
    span: tuple[Any, Any],
    leave: _Leave = leave_block,
) -> tuple[State, Info]:
    """Learns from the blocks whose positions in `order` are within `span`."""

    def each(run: State, total: Info, example: Checked) -> tuple[State, Info]:
        run, info = trainer.learn(run, example)
        return run, jax.tree.map(jnp.add, total, info)

    def walk() -> tuple[State, Info]:
        nothing = Info(jnp.zeros(()), jnp.zeros((), jnp.int32), jnp.zeros((), jnp.int32))
        start = jnp.asarray(span[0]), run, nothing
        return _walk(each, trainer, start, span[1], data, order, leave)

    return trainer.schedule.epoch(trainer, run, data, walk)


def terms(trainer: Trainer, run: State, data: Dataset, blocks: Scalar) -> tuple[State, Terms]:
    """Adds up the learner's terms over the first `blocks`, while the model stands still."""

    def each(run: State, total: Terms, example: Checked) -> tuple[State, Terms]:
        run, new = trainer.schedule.measure(run, example.slot, trainer.visit(run, example))
        added = jax.tree.map(jnp.add, total, new)
        return run, added._replace(scale=jnp.maximum(total.scale, new.scale))

    start = jnp.asarray(0), run, Terms(*jnp.zeros(4))
    return _walk(each, trainer, start, blocks, data, epoch_order(data, None, 0), leave_block)


@jax.jit
def objective_of(trainer: Trainer, total: Terms) -> Objective:
    """Returns the objective, given the terms of all examples."""
    feasible = total.scale < jnp.inf
    primal = jnp.where(feasible, total.scale**2 * total.squared_norm / 2 + total.penalty, jnp.inf)
    dual = total.gain - total.squared_norm / 2
    gap = jnp.where(primal > 0, 1 - dual / primal, 0)
    return Objective(primal, dual, gap, total.squared_norm, jnp.asarray(trainer.structure.exact))


def measured(trainer: Trainer, run: State, data: Dataset) -> State:
    """Returns the run with its objective up to date, if it has one."""
    if run.objective is None:
        return run
    run, total = terms(trainer, run, data, data.num_blocks)
    run = run.replace(objective=objective_of(trainer, total))
    return trainer.schedule.after_measuring(run, data)


@lenient
def objective(trainer: Trainer, state: State, data: Dataset) -> Objective:
    """Returns the primal, the dual and the gap of an SVM that `trainer.update` has trained.

    `fit` and `train` leave the same in `state.objective`.

    Args:
        trainer: A trainer with an SVM as its learner.
        state: Its state.
        data: From `trainer.pack`, with each example in the place of its slot.

    Examples:
        >>> import structjax as sj
        >>> trainer = sj.trainer(sj.label_vector(1), sj.linear_scorer(), sj.svm_l1())
        >>> x, y = jnp.array([[2.0]]), jnp.array([[1]])
        >>> state, _ = trainer.update(trainer.init(x[0], slots=1), (x[0], y[0], 0))
        >>> float(objective(trainer, state, trainer.pack(x, y)).primal)
        0.125

    References:
        Tsochantaridis, Joachims, Hofmann and Altun (2005), Large Margin Methods for Structured and
        Interdependent Output Variables.
    """
    if state.memories is None or len(state.memories) != len(data):
        raise ValueError(f"state must be an SVM's, with a slot for each of {len(data)} examples")
    return jax.jit(measured)(trainer, begin(trainer, state, data), data).objective


@lenient
def train(
    trainer: Trainer, data: Dataset, key: PRNGKeyArray | None, *, epochs: int = 10
) -> tuple[State, Info]:
    """Trains from zero, as `fit` does, in one pure function that `jit` and `vmap` can transform.

    Under `vmap` over a learner's or a cost's settings, all runs share their kernel values. With an
    SVM, the state has the gradient of the optimum, as in `svm_optimum`, if the epochs reach it.

    Args:
        trainer: What to train.
        data: From `trainer.pack`.
        key: Shuffles each epoch, and `jax.random.key(seed)` does so as `fit` would. None keeps the
            order of `data`.
        epochs: How many passes to make.

    Returns:
        The state, whose support buffer has a row for each site of `data`, and each epoch's info.

    Examples:
        >>> import structjax as sj
        >>> def with_C(C):
        ...     return sj.trainer(sj.label_vector(2), sj.kernel_scorer(sj.rbf()), sj.pa1(C))
        >>> data = with_C(1.0).pack([[0.0], [1.0], [2.0]], [[0, 1], [1, 1], [1, 0]])
        >>> grid = jax.vmap(lambda C: sj.train(with_C(C), data, jax.random.key(0), epochs=5))
        >>> states, info = grid(jnp.array([0.1, 1.0, 10.0]))
        >>> info.loss.shape
        (3, 5)

    References:
        Morita, Takamura and Okumura (2009), Algorithm 1.
    """
    if not isinstance(data, Dataset):
        raise TypeError(f"data must come from trainer.pack(x, y), got {type(data).__name__}")

    register_with_flax()
    state, info = _train(trainer, data, key, checks.whole("epochs", epochs))
    implicit.check_has_derivative(trainer, state)
    return state, info


@functools.partial(jax.jit, static_argnames="epochs")
@lenient
def _train(
    trainer: Trainer, data: Dataset, key: PRNGKeyArray | None, epochs: int
) -> tuple[State, Info]:
    passes = functools.partial(_passes, key=key, epochs=epochs)
    return trainer.schedule.with_derivative(passes, trainer, data)


def _passes(
    trainer: Trainer, data: Dataset, key: PRNGKeyArray | None, epochs: int
) -> tuple[State, Info]:
    """Returns the state after so many epochs from zero, and each epoch's info."""

    def epoch(run: State, number: Scalar) -> tuple[State, Info]:
        order = epoch_order(data, key, number)
        run, info = learn(trainer, run, data, order, (0, len(order.blocks)))
        return measured(trainer, run, data) if data.partial else run, info  # It may end a round.

    with loops.style("plain"):
        run, info = lax.scan(epoch, begin(trainer, None, data), jnp.arange(epochs))
        run = run if data.partial else measured(trainer, run, data)
    run = run if run.objective is None else trainer.schedule.close(run)
    return run.replace(scores=run.scores.close(data)), info


def _walk(
    each: Callable[[State, _Total, Checked], tuple[State, _Total]],
    trainer: Trainer,
    carry: _Carry,
    stop: Scalar | int,
    data: Dataset,
    order: Order,
    leave: _Leave,
) -> tuple[State, _Total]:
    """Folds `each` over the examples of the blocks, from the carry's position up to `stop`."""

    def example(block: Block, i: Scalar) -> Checked:
        number = xla.take(order.examples, block.first + i)
        start = xla.take(data.starts, number)
        length = xla.take(data.starts, number + 1) - start
        gold = data.gold(trainer.structure.layout, start, block.size, length)
        slot, weight = xla.take(data.origins, number), xla.take(data.weights, number)
        x, context = data.inputs.window(start, block.size), data.context(number, block.size)
        return Checked(x, gold, length, slot, weight, context)

    def next_has(size: int, carry: _Carry) -> Scalar:
        if len(data.sizes) == 1:  # Under `vmap` over keys, this keeps the trip count unbatched.
            return carry[0] < stop
        block = xla.take(order.blocks, carry[0])
        return (carry[0] < stop) & (xla.take(data.block_sizes, block) == size)

    def next_block(size: int, carry: _Carry) -> _Carry:
        position, run, total = carry
        block = data.block(xla.take(order.blocks, position), size)
        sweep, scores = run.scores.enter(data, block)
        # A long example is alone in its block, and too large to be worth trying to fuse.
        loop: Any = functools.partial(lax.fori_loop, 0) if block.alone else loops.loop
        run, total = loop(
            block.stop - block.first,
            lambda i, carry: each(carry[0], carry[1], example(block, i)),
            (run.replace(scores=scores), total),
        )
        return position + 1, leave(run, sweep, data, block), total

    def each_size(carry: _Carry) -> _Carry:
        # There is a loop for each size, since `lax.switch` would copy the weights at every block.
        for size in data.sizes:
            has, visit = functools.partial(next_has, size), functools.partial(next_block, size)
            carry = lax.while_loop(has, visit, carry)
        return carry

    return lax.while_loop(lambda carry: carry[0] < stop, each_size, carry)[1:]
