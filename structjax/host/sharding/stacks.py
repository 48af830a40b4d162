"""Handles stacks: pytrees whose leaves have a first axis with an entry on each device."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Scalar

from structjax.core import shapes
from structjax.host.compiling import host_jit
from structjax.host.devices import AXIS

_Tree = TypeVar("_Tree")


def stacked(mesh: Mesh, trees: Sequence[_Tree]) -> _Tree:
    """Puts one tree on each device. Leaves are padded with zero rows to the longest of them."""

    def stack(*leaves: Any) -> Array:
        shape = max(map(np.shape, leaves))

        def entry(index: Any) -> np.ndarray:
            leaf = np.asarray(leaves[index[0].start or 0])
            return (leaf if leaf.shape == shape else shapes.padded(leaf, shape[0]))[None]

        sharding = NamedSharding(mesh, PartitionSpec(AXIS))
        return jax.make_array_from_callback((mesh.size, *shape), sharding, entry)

    return jax.tree.map(stack, *trees)


def copied(mesh: Mesh, tree: _Tree) -> _Tree:
    """Puts the same tree on each device."""
    return stacked(mesh, [tree] * mesh.size)


def gathered(stack: _Tree) -> _Tree:
    """Returns a stack on the host. Every process of its mesh must call this."""

    def gather(leaf: Array) -> np.ndarray:
        if not leaf.size:
            return np.zeros(leaf.shape, leaf.dtype)
        if leaf.is_fully_addressable:
            return np.asarray(leaf)
        return multihost_utils.process_allgather(leaf, tiled=True)

    return jax.tree.map(gather, stack)


def one_copy(stack: _Tree) -> _Tree:
    """Returns, on the host, the tree of which every device has a copy."""
    return jax.tree.map(lambda leaf: np.array(leaf.addressable_data(0))[0], stack)


@functools.cache
def spread(
    function: Callable[..., Any], mesh: Mesh, donate: tuple[int, ...] = (), **static: Any
) -> Any:
    """Returns a function from stacks to stacks: each device calls `function` on its own entries."""

    def on_device(*stacks: Any) -> Any:
        result = function(*jax.tree.map(lambda leaf: leaf[0], stacks), **static)
        return jax.tree.map(lambda leaf: leaf[None], result)

    # `check_vma` would ask every loop, users' included, to mark its initial zeros as varying.
    spec = PartitionSpec(AXIS)
    sharded = jax.shard_map(on_device, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)
    return host_jit(sharded, donate)


def each_piece(
    function: Callable[..., Any], common: Any, pieces: Iterator[Any], mesh: Mesh, **static: Any
) -> Iterator[Any]:
    """Yields `function(common, *piece, **static)` for pieces of one shape, one on each device."""
    common, each = copied(mesh, common), spread(function, mesh, **static)
    while batch := list(itertools.islice(pieces, mesh.size)):
        filled = batch + batch[-1:] * (mesh.size - len(batch))  # The last piece is repeated.
        results = gathered(each(common, *stacked(mesh, filled)))
        yield from (jax.tree.map(operator.itemgetter(i), results) for i in range(len(batch)))


def broadcast(tree: _Tree, is_source: Scalar) -> _Tree:
    """Returns one device's `tree` on all, under `spread`.

    The bits of all leaves travel as one vector of integers, so this is one collective, and exact.
    """
    leaves, structure = jax.tree.flatten(tree)
    wide = [leaf.astype(jnp.int32) if leaf.dtype.itemsize < 4 else leaf for leaf in leaves]
    words = [lax.bitcast_convert_type(leaf, jnp.uint32) for leaf in wide]
    message = lax.psum(jnp.where(is_source, jnp.concatenate([w.ravel() for w in words]), 0), AXIS)
    parts = jnp.split(message, list(itertools.accumulate(w.size for w in words[:-1])))
    parts = [part.reshape(like.shape) for part, like in zip(parts, words, strict=True)]
    parts = list(map(lax.bitcast_convert_type, parts, (leaf.dtype for leaf in wide)))
    return jax.tree.unflatten(structure, map(jnp.astype, parts, (leaf.dtype for leaf in leaves)))
