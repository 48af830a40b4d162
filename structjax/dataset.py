"""Checked examples, packed site after site and cut into blocks."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, Scalar

from structjax import xla
from structjax.features.inputs import HostMatrix, Rows, matrix_rows
from structjax.pytrees import pytree, static

BLOCK = 256  # Sites in a block of short examples.
_WORTH_A_SIZE = 2000  # With fewer examples, compiling one more size costs more than padding.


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

    inputs: Rows  # [sites], the last of them blank so that every padded example fits.
    outputs: Int[Array, "sites ..."]
    starts: Int[Array, " examples+1"]  # Each example's first site.
    firsts: Int[Array, " blocks+1"]  # Each block's first example.
    block_sizes: Int[Array, " blocks"]  # What each block's examples are padded to.
    origins: Int[Array, " examples"]  # Where each example stood in the user's data.
    prepared: Any  # What the scorer has computed from the inputs.
    sizes: tuple[int, ...] = static()  # The distinct block sizes, ascending.
    one_site: bool = static()  # As in `Layout`.

    def __len__(self) -> int:
        return len(self.origins)

    @property
    def user_starts(self) -> Int[Array, " examples+1"]:
        """Each example's first site in the user's data."""
        lengths = jnp.zeros_like(self.starts).at[1 + self.origins].set(jnp.diff(self.starts))
        return lengths.cumsum()

    def block(self, number: Scalar, size: int) -> Block:
        """Returns a block, given the size of its examples."""
        first, stop = xla.take(self.firsts, number), xla.take(self.firsts, number + 1)
        start = xla.take(self.starts, first)
        return Block(number, first, stop, start, xla.take(self.starts, stop) - start, size)


def pack(
    x: HostMatrix, y: np.ndarray, lengths: np.ndarray, *, one_site: bool, shuffle: bool
) -> Dataset:
    """Lays checked examples out in blocks, which are random samples if `shuffle` is set."""
    origins = np.arange(len(lengths))
    if shuffle:
        origins = np.random.default_rng(0).permutation(origins)
        origins = origins[np.argsort(padded_sizes(lengths)[origins], kind="stable")]
        sites = _ranges((lengths.cumsum() - lengths)[origins], lengths[origins])
        x, y, lengths = x[sites], y[sites], lengths[origins]
    firsts = _blocks(lengths)
    block_sizes = np.maximum.reduceat(padded_sizes(lengths), firsts[:-1])
    spare = int(block_sizes.max()) - 1

    def indices(array: np.ndarray) -> Array:
        return jax.device_put(array.astype(np.int32))

    return Dataset(
        inputs=matrix_rows(x, blank=spare),
        outputs=indices(np.concatenate([y, np.zeros_like(y, shape=(spare, *y.shape[1:]))])),
        starts=indices(np.append(0, lengths.cumsum())),
        firsts=indices(firsts),
        block_sizes=indices(block_sizes),
        origins=indices(origins),
        prepared=None,
        sizes=tuple(np.unique(block_sizes).tolist()),
        one_site=one_site,
    )


def _ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Returns the ranges from each start, of each length, joined."""
    return np.repeat(starts - (lengths.cumsum() - lengths), lengths) + np.arange(lengths.sum())


def padded_sizes(lengths: np.ndarray) -> np.ndarray:
    """Returns how many sites to pad each example to.

    Each size is compiled on its own, so there are few: one for nine in ten examples, one for the
    others that fit in a block, then steps of 8 times. A long example costs the short ones nothing.
    """
    powers = 2 ** np.ceil(np.log2(np.maximum(lengths, 1))).astype(int)
    short = powers[powers <= BLOCK]
    sizes = {*(BLOCK * 8**steps for steps in range(1, 9)), short.max(initial=1)}
    if len(short) >= _WORTH_A_SIZE:
        sizes.add(np.quantile(short, 0.9, method="higher"))
    ladder = np.sort(np.minimum([*sizes], powers.max(initial=1)))
    return ladder[ladder.searchsorted(powers)]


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
