"""Epochs over a packed data set, as pure functions."""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Int, PRNGKeyArray, Scalar

from structjax import checks, xla
from structjax.dataset import Block, Dataset
from structjax.parts import Parts
from structjax.protocols import BlockSweep, Sweep
from structjax.pytrees import pytree
from structjax.training.trainer import Info, State, Trainer
from structjax.weights import Weights


@pytree
class Run:
    """A `State` while it trains on one data set."""

    sweep: Sweep
    shared: Weights
    seen: Int[Array, ""]


@jax.jit
def begin(state: State, data: Dataset) -> Run:
    """Returns the run that continues `state` on `data`."""
    return Run(state.scores.open(data), state.shared, state.seen)


@jax.jit
def finish(state: State, run: Run, data: Dataset) -> State:
    """Returns what a run from `state` has learned so far. See `Scores.close`."""
    return State(state.scores.close(data, run.sweep), run.shared, run.seen)


class Order(NamedTuple):
    """The order of one epoch: of the blocks, and of the examples within each block's range."""

    blocks: Int[Array, " blocks"]
    examples: Int[Array, " examples"]


@jax.jit
def epoch_order(data: Dataset, key: PRNGKeyArray | None, epoch: Scalar | int) -> Order:
    """Returns a new random order for each epoch, or without a key the order of `data`."""
    blocks, examples = jnp.arange(len(data.block_sizes)), jnp.arange(len(data))
    if key is None:
        return Order(blocks, examples)
    noise = jax.random.bits(jax.random.fold_in(key, epoch), (len(blocks) + len(examples),))
    block_of_example = jnp.searchsorted(data.firsts, examples, side="right")
    within = jnp.lexsort((noise[len(blocks) :], block_of_example))
    return Order(jnp.argsort(noise[: len(blocks)]), within)


@functools.partial(jax.jit, donate_argnames="run")
def visit(
    trainer: Trainer,
    state: State,
    run: Run,
    data: Dataset,
    order: Order,
    first: Scalar | int,
    stop: Scalar | int,
) -> tuple[Run, Info]:
    """Learns from the blocks `order.blocks[first:stop]`."""
    Carry = tuple[Scalar, Run, Info]

    def next_has(size: int, carry: Carry) -> Scalar:
        if len(data.sizes) == 1:  # Under `vmap` over keys, this keeps the trip count unbatched.
            return carry[0] < stop
        block = xla.take(order.blocks, carry[0])
        return (carry[0] < stop) & (xla.take(data.block_sizes, block) == size)

    def visit_next(size: int, carry: Carry) -> Carry:
        position, run, total = carry
        block = data.block(xla.take(order.blocks, position), size)
        run, info = _visit_block(trainer, state, run, data, block, order.examples)
        return position + 1, run, jax.tree.map(jnp.add, total, info)

    def visit_each_size(carry: Carry) -> Carry:
        # A loop for each size, since `lax.switch` would copy the weights at every block.
        for size in data.sizes:
            condition, body = (functools.partial(f, size) for f in (next_has, visit_next))
            carry = lax.while_loop(condition, body, carry)  # type: ignore[arg-type]
        return carry

    start = jnp.asarray(first), run, _nothing()
    return lax.while_loop(lambda carry: carry[0] < stop, visit_each_size, start)[1:]


def _visit_block(
    trainer: Trainer, state: State, run: Run, data: Dataset, block: Block, examples: Array
) -> tuple[Run, Info]:
    Carry = tuple[BlockSweep, Weights, Info]

    def learn(i: Scalar, carry: Carry) -> Carry:
        sweep, shared, total = carry
        example = xla.take(examples, block.first + i)
        if trainer.structure.layout.one_site:
            sites, length, gold = example[None], jnp.asarray(1), xla.take(data.outputs, example)
        else:
            start = xla.take(data.starts, example)
            sites, length = (
                start + jnp.arange(block.size),
                xla.take(data.starts, example + 1) - start,
            )
            gold = jnp.where(sites < start + length, xla.take(data.outputs, sites), -1)
        potentials = Parts(sweep.potentials(data, block, sites, length), shared.current, length)
        now = dataclasses.replace(state, seen=run.seen + i)
        step, shared_step, info = trainer.step(now, potentials, data.inputs.take(sites), gold)
        shared, total = jax.tree.map(jnp.add, (shared, total), (shared_step, info))
        return sweep.add(data, block, sites, step), shared, total

    count, start = block.stop - block.first, (run.sweep.enter(data, block), run.shared, _nothing())
    sweep, shared, total = lax.fori_loop(0, count, learn, start)
    return Run(sweep.leave(data, block), shared, run.seen + count), total


def _nothing() -> Info:
    return Info(jnp.zeros(()), jnp.zeros((), jnp.int32), jnp.zeros((), jnp.int32))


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
    ...     return sj.online(sj.label_vector(2), sj.kernel_scorer(sj.rbf()), sj.pa1(C))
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
        return visit(trainer, state, run, data, order, 0, len(order.blocks))

    run, info = lax.scan(epoch, begin(state, data), jnp.arange(checks.whole("epochs", epochs)))
    return finish(state, run, data), info
