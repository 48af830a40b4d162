"""Walks a packed data set block by block, and each block example by example."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Int, PRNGKeyArray, Scalar

from structjax import loops, shapes, xla
from structjax.dataset import Block, Dataset
from structjax.parts import Parts
from structjax.protocols import Memory
from structjax.pytrees import pytree
from structjax.training.memory import Memories
from structjax.weights import Weights

_Total = TypeVar("_Total")


@pytree
class Run:
    """A `State` while it trains on one data set."""

    sweep: Any  # A `Sweep`, or within a block a `BlockSweep`.
    shared: Weights
    seen: Int[Array, ""]
    memories: Memories | None


_Carry = tuple[Scalar, Run, Any]  # The position in the order, the run and the total.


class Order(NamedTuple):
    """The order of one epoch: of the blocks, and of the examples within each block's range."""

    blocks: Int[Array, " blocks"]
    examples: Int[Array, " examples"]


class Visit(NamedTuple):
    """One example, as the run so far sees it."""

    block: Block
    start: Scalar  # Its first site.
    slot: Scalar
    weight: Scalar
    gold: Array
    potentials: Parts
    memory: Memory | None


def epoch_order(data: Dataset, key: PRNGKeyArray | None, epoch: Scalar | int) -> Order:
    """Returns a new random order for each epoch, or without a key the order of `data`."""
    blocks, examples = jnp.arange(len(data.block_sizes)), jnp.arange(len(data))
    if key is None:
        return Order(blocks, examples)
    noise = jax.random.bits(jax.random.fold_in(key, epoch), (len(blocks) + len(examples),))
    block_of_example = jnp.searchsorted(data.firsts, examples, side="right")
    within = jnp.lexsort((xla.window(noise, data.num_blocks, len(examples)), block_of_example))
    return Order(jnp.lexsort((noise[: len(blocks)], blocks >= data.num_blocks)), within)


def user_sites(data: Dataset) -> np.ndarray:
    """Returns where each site of `data` stood in the user's data, on the host."""
    count = int(np.asarray(data.firsts)[-1])
    origins, lengths = np.asarray(data.origins)[:count], np.zeros(count, int)
    lengths[origins] = np.diff(data.starts)[:count]
    return shapes.sites_of(origins, lengths)


def leave_block(run: Run, data: Dataset, block: Block) -> Run:
    """Ends a block."""
    return dataclasses.replace(run, sweep=run.sweep.leave(data, block))


def walk(
    each: Callable[[Run, _Total, Visit], tuple[Run, _Total]],
    run: Run,
    total: _Total,
    data: Dataset,
    order: Order,
    first: Scalar | int,
    stop: Scalar | int,
    leave: Callable[[Run, Dataset, Block], Run] = leave_block,
) -> tuple[Run, _Total]:
    """Folds `each` over the examples of the blocks `order.blocks[first:stop]`."""

    def next_has(size: int, carry: _Carry) -> Scalar:
        if len(data.sizes) == 1:  # Under `vmap` over keys, this keeps the trip count unbatched.
            return carry[0] < stop
        block = xla.take(order.blocks, carry[0])
        return (carry[0] < stop) & (xla.take(data.block_sizes, block) == size)

    def next_block(size: int, carry: _Carry) -> _Carry:
        position, run, total = carry
        block = data.block(xla.take(order.blocks, position), size)

        def next_example(i: Scalar, carry: tuple[Run, _Total]) -> tuple[Run, _Total]:
            return each(
                *carry, _visit(carry[0], data, block, xla.take(order.examples, block.first + i))
            )

        run = dataclasses.replace(run, sweep=run.sweep.enter(data, block))
        run, total = loops.loop(block.stop - block.first, next_example, (run, total))
        return position + 1, leave(run, data, block), total

    def each_size(carry: _Carry) -> _Carry:
        # A loop for each size, since `lax.switch` would copy the weights at every block.
        for size in data.sizes:
            carry = lax.while_loop(
                functools.partial(next_has, size), functools.partial(next_block, size), carry
            )
        return carry

    return lax.while_loop(lambda c: c[0] < stop, each_size, (jnp.asarray(first), run, total))[1:]


def _visit(run: Run, data: Dataset, block: Block, example: Scalar) -> Visit:
    if data.one_site:
        start, length, gold = example, jnp.asarray(1), xla.take(data.outputs, example)
    else:
        start = xla.take(data.starts, example)
        length = xla.take(data.starts, example + 1) - start
        gold = jnp.where(
            jnp.arange(block.size) < length, xla.window(data.outputs, start, block.size), -1
        )
    potentials = Parts(run.sweep.potentials(data, block, start, length), run.shared.current, length)
    slot = xla.take(data.origins, example)
    memory = None if run.memories is None else run.memories.read(slot, block.size)
    return Visit(block, start, slot, xla.take(data.weights, example), gold, potentials, memory)
