"""Checked examples, packed site after site and cut into blocks."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, Scalar

from structjax import xla
from structjax.features.inputs import HostMatrix, Rows, matrix_rows
from structjax.pytrees import pytree, static

BLOCK = 256  # Sites in a block of short examples.


class Block(NamedTuple):
    """Consecutive examples whose kernel work is done together, or one long example alone."""

    number: Scalar
    first: Scalar  # Its first example, and the one after its last.
    stop: Scalar
    start: Scalar  # Its first site, and how many it has.
    length: Scalar
    size: int  # What each example is padded to.

    @property
    def alone(self) -> bool:
        """Whether this is one long example."""
        return self.size > BLOCK

    @property
    def sites(self) -> Int[Array, " sites"]:
        """Its sites, followed by padding."""
        return self.start + jnp.arange(max(self.size, BLOCK))


@pytree
class Dataset:
    """Examples without padding. `Trainer.pack` builds one."""

    inputs: Rows  # [sites]
    outputs: Int[Array, "sites ..."]
    starts: Int[Array, " examples+1"]  # Each example's first site.
    firsts: Int[Array, " blocks+1"]  # Each block's first example.
    block_sizes: Int[Array, " blocks"]  # What each block's examples are padded to.
    origins: Int[Array, " examples"]  # Where each example stood in the user's data.
    prepared: Any  # What the scorer has computed from the inputs.
    sizes: tuple[int, ...] = static()  # The distinct block sizes, ascending.

    def __len__(self) -> int:
        return len(self.origins)

    def block(self, number: Scalar, size: int) -> Block:
        """Returns a block, given the size of its examples."""
        first, stop = xla.take(self.firsts, number), xla.take(self.firsts, number + 1)
        start = xla.take(self.starts, first)
        return Block(number, first, stop, start, xla.take(self.starts, stop) - start, size)


def pack(x: HostMatrix, y: np.ndarray, lengths: np.ndarray, *, shuffle: bool) -> Dataset:
    """Lays checked examples out in blocks, which are random samples if `shuffle` is set."""
    origins = np.arange(len(lengths))
    if shuffle:
        origins = np.random.default_rng(0).permutation(origins)
        sites = spans((lengths.cumsum() - lengths)[origins], lengths[origins])
        x, y, lengths = x[sites], y[sites], lengths[origins]
    firsts, sizes = _blocks(lengths), padded_sizes(lengths)
    block_sizes = sizes[firsts[:-1]]
    arrays = y, np.append(0, lengths.cumsum()), firsts, block_sizes, origins
    on_device = (jnp.asarray(array.astype(np.int32)) for array in arrays)
    return Dataset(matrix_rows(x), *on_device, None, tuple(np.unique(block_sizes).tolist()))  # type: ignore[call-arg,arg-type]


def spans(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Returns the ranges from each start, of each length, joined."""
    return np.repeat(starts - (lengths.cumsum() - lengths), lengths) + np.arange(lengths.sum())


def padded_sizes(lengths: np.ndarray) -> np.ndarray:
    """Returns how many sites to pad each example to.

    Each size is compiled on its own, so there are few: one for all examples that fit in a block,
    then steps of 8 times. A very long example thus costs the short ones nothing.
    """
    powers = 2 ** np.ceil(np.log2(np.maximum(lengths, 1))).astype(int)
    steps = np.ceil(np.log2(powers / BLOCK) / 3).clip(0).astype(int)
    short = powers[powers <= BLOCK].max(initial=1)
    return np.where(steps == 0, short, np.minimum(BLOCK * 8**steps, powers.max()))


def _blocks(lengths: np.ndarray) -> np.ndarray:
    """Returns the first example of each block, and the number of examples."""
    ends = np.append(0, np.maximum(lengths, 1).cumsum())
    firsts = [0]
    while (first := firsts[-1]) < len(lengths):
        firsts.append(max(first + 1, int(ends.searchsorted(ends[first] + BLOCK, "right")) - 1))
    return np.array(firsts)


def checked_lengths(lengths: Any, rows: int, *, one_site: bool) -> np.ndarray:
    """Returns how many of the `rows` each example has."""
    if one_site:
        if lengths is not None:
            raise ValueError("lengths is for sequences: each of these examples is one row of x")
        return np.ones(rows, np.int64)
    if lengths is None:
        raise ValueError("lengths must say how many rows of x each example has")
    lengths = np.asarray(lengths)
    if lengths.ndim != 1 or (lengths.size and lengths.dtype.kind not in "iu"):
        raise ValueError("lengths must be a vector of whole numbers")
    if (negative := np.flatnonzero(lengths < 0)).size:
        raise ValueError(f"lengths[{negative[0]}] is {lengths[negative[0]]}, which is negative")
    if lengths.sum() != rows:
        raise ValueError(f"lengths add up to {lengths.sum()}, but x has {rows} rows")
    return lengths.astype(np.int64)
