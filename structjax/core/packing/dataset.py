"""Packs examples site after site, and cuts them into blocks."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Scalar

from structjax.core import shapes
from structjax.core._xla import xla
from structjax.core.matrices import HostMatrix
from structjax.core.packing.contexts import Contexts, HostContexts
from structjax.core.partial import Allowed
from structjax.core.parts import Layout
from structjax.core.pytrees import pytree, static
from structjax.core.rows.inputs import matrix_rows
from structjax.core.rows.protocol import Rows

BLOCK = 256  # Sites in a block of short examples.
_MOST_VISITS = 4  # To the average example in one epoch, however much they all weigh.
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
    weights: Float[Array, " examples"]
    prepared: Any  # What the scorer has computed from the inputs.
    sizes: tuple[int, ...] = static()  # The distinct block sizes, ascending.
    partial: bool = static(default=False)  # Whether the outputs are masks, as in `Allowed`.
    contexts: Contexts | None = None

    def __len__(self) -> int:
        return len(self.origins)

    @property
    def num_blocks(self) -> Scalar:
        """How many blocks are not empty. They come first."""
        return jnp.count_nonzero(jnp.diff(self.firsts))

    @property
    def user_starts(self) -> Int[Array, " examples+1"]:
        """Each example's first site in the user's data."""
        lengths = jnp.zeros_like(self.starts).at[1 + self.origins].set(jnp.diff(self.starts))
        return lengths.cumsum()

    @property
    def least_sizes(self) -> Int[Array, " examples"]:
        """How many sites each example needs: its length, or with a context its block's size."""
        lengths = jnp.diff(self.starts)
        if self.contexts is None:
            return lengths
        blocks = jnp.searchsorted(self.firsts, jnp.arange(len(self)), side="right") - 1
        return jnp.where(lengths > 0, xla.take(self.block_sizes, blocks), 0)

    @property
    def count(self) -> int:
        """How many examples are not padding, on the host."""
        return int(np.asarray(self.firsts)[-1])

    def user_sites(self) -> np.ndarray:
        """Returns where each site stood in the user's data, on the host."""
        origins, lengths = np.asarray(self.origins)[: self.count], np.zeros(self.count, int)
        lengths[origins] = np.diff(self.starts)[: self.count]
        return shapes.sites_of(origins, lengths)

    def gold(self, layout: Layout, start: Scalar, size: int, length: Scalar) -> Any:
        """Returns the gold output of the example whose first site is `start`."""
        gold = layout.output(xla.window(self.outputs, start, size), length)
        return Allowed(gold > 0, length) if self.partial else gold

    def context(self, example: Scalar, size: int) -> Any:
        """Returns the context of an example in a block of this size, or None if there are none."""
        return self.contexts and self.contexts.take(example, size)

    def block(self, number: Scalar, size: int) -> Block:
        """Returns a block, given the size of its examples."""
        first, stop = xla.take(self.firsts, number), xla.take(self.firsts, number + 1)
        start = xla.take(self.starts, first)
        return Block(number, first, stop, start, xla.take(self.starts, stop) - start, size)


def pack(
    x: HostMatrix,
    y: np.ndarray,
    lengths: np.ndarray,
    weights: np.ndarray,
    contexts: HostContexts | None,
    *,
    shuffle: bool,
    repeat: bool,
    rounded: bool,
) -> Dataset:
    """Lays checked examples out in blocks, which are random samples if `shuffle` is set.

    With `repeat`, an example that weighs more than 1 becomes several that do not. With `rounded`,
    the arrays end in empty sites, examples and blocks.
    """
    origins, sizes = np.arange(len(lengths)), padded_sizes(lengths, contexts)
    if repeat and weights.max() > 1:
        weights = weights / max(1, weights.mean() / _MOST_VISITS)
        origins, weights = origins.repeat(np.ceil(weights).astype(int)), weights / np.ceil(weights)
    if shuffle:
        origins = np.random.default_rng(0).permutation(origins)
        origins = origins[np.argsort(sizes[origins], kind="stable")]
    if not np.array_equal(origins, np.arange(len(lengths))):
        sites = shapes.sites_of(origins, lengths)
        x, y, lengths = x[sites], y[sites], lengths[origins]
    firsts = shapes.runs(lengths, BLOCK)
    block_sizes = np.maximum.reduceat(sizes[origins], firsts[:-1])
    example_sizes = block_sizes.repeat(np.diff(firsts))
    rows, examples, blocks = len(y) + int(block_sizes.max()) - 1, len(origins), len(block_sizes)
    if rounded:
        rows, examples = shapes.rounded(rows), shapes.rounded(examples)
        blocks = rows // BLOCK if (lengths == 1).all() else shapes.rounded(blocks, 4)

    def indices(array: np.ndarray, size: int, fill: int = 0) -> Array:
        return jax.device_put(shapes.padded(array.astype(np.int32), size, fill))

    return Dataset(
        inputs=matrix_rows(x, rows=rows),
        outputs=indices(y, rows),
        starts=indices(np.append(0, lengths.cumsum()), examples + 1, len(y)),
        firsts=indices(firsts, blocks + 1, len(origins)),
        block_sizes=indices(block_sizes, blocks, block_sizes.min()),
        origins=indices(np.append(origins, np.arange(len(origins), examples)), examples),
        weights=jax.device_put(
            shapes.padded(weights[origins].astype(jnp.result_type(float)), examples)
        ),
        prepared=None,
        sizes=tuple(np.unique(block_sizes).tolist()),
        contexts=contexts.packed(origins, example_sizes, examples) if contexts else None,
    )


def padded_sizes(lengths: np.ndarray, contexts: HostContexts | None = None) -> np.ndarray:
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
    usual = ladder[ladder.searchsorted(powers)]
    return contexts.padded_sizes(usual) if contexts else usual
