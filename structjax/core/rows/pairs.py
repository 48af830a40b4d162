"""Holds sites that are pairs of tokens, such as spans and arcs, and makes their rows on demand."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Scalar

from structjax.core import shapes
from structjax.core._xla import loops, xla
from structjax.core.parts import changed_sites
from structjax.core.pytrees import pytree, static
from structjax.core.rows.protocol import Matrices, Rows

_CHUNK = 32  # Rows that are computed at a time, where only the changed sites are needed.
_LARGE_CHUNK = 1024  # The same, where all sites are.
LEAST_TOKENS = 1024  # Tokens are padded to this many at least, so that batches share a program.


@pytree
class Pairs(Rows):
    """Rows `join(tokens[left], tokens[right])`. See `token_pairs`.

    With NumPy arrays it serves as a `HostMatrix`, and with JAX arrays as `Rows`. No row is stored:
    `take` computes the ones that are asked for.
    """

    tokens: Any  # Arrays with a row for each token.
    left: Int[Array, " rows"]  # -1 at padding.
    right: Int[Array, " rows"]
    join: Any = static()  # Its third argument says which pairs are real, rather than padding.
    num_features: int = static()
    first: Array | None = None

    def __len__(self) -> int:
        return len(self.left)

    def __getitem__(self, rows: Any) -> "Pairs":
        return dataclasses.replace(self, left=self.left[rows], right=self.right[rows])

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the matrix that this stands for."""
        return len(self), self.num_features

    @property
    def prototype(self) -> Rows:
        """One row as `take` makes it, with shapes in place of its arrays."""
        return jax.eval_shape(Pairs.take, self, np.zeros(1, np.int32))

    @property
    def row_size(self) -> int:
        """The most numbers that one row holds."""
        return self.prototype.row_size

    @property
    def tile(self) -> int:
        """How many rows to call `dot_with` on at a time."""
        return self.prototype.tile

    @property
    def squared_norms(self) -> Float[Array, " rows"]:
        """The squared length of each row."""

        def norms(at: Array) -> Array:
            return self.take(at).squared_norms[:, None]

        return loops.map_rows(norms, len(self), len(self), chunk=_LARGE_CHUNK)[:, 0]

    def take(self, index: Int[Array, " taken"]) -> Rows:
        """Computes the rows at `index`."""
        return self.join(*self._token_rows(index))

    def matmul_at(self, index: Int[Array, " taken"], matrix: Array) -> Float[Array, "taken width"]:
        """Returns `self.take(index).matmul(matrix)`, in less time."""
        return self.join.matmul(*self._token_rows(index), matrix)

    def window(self, start: Array, size: int) -> "Pairs":
        """Returns `size` pairs from `start` on, which must all exist."""
        left, right = xla.window(self.left, start, size), xla.window(self.right, start, size)
        return dataclasses.replace(self, left=left, right=right, first=start)

    def add_outer(self, matrix: Matrices, change: Matrices) -> Matrices:
        """Returns `matrix + self.T @ change`. Time follows the rows that change."""
        sites, count = changed_sites(jax.tree.leaves(change)[0])

        def add(number: Scalar, matrix: Matrices) -> Matrices:
            chunk = _Chunk(sites, count, number)
            return self.take(chunk.sites).add_outer(matrix, jax.tree.map(chunk.rows_of, change))

        return loops.loop(_num_chunks(count), add, matrix, most=_num_chunks(len(self)))

    def gram_times(self, change: Array, at: Array) -> Float[Array, "rows width"]:
        """Returns `self @ self.T @ change`, in the rows where `at` is not all zero."""
        sources, source_count = changed_sites(change)
        targets, target_count = changed_sites(at)
        source_chunks, target_chunks = _num_chunks(source_count), _num_chunks(target_count)

        def add(number: Scalar, result: Array) -> Array:
            """Adds what one chunk of changed rows does to one chunk of wanted rows."""
            source = _Chunk(sources, source_count, number % source_chunks)
            target = _Chunk(targets, target_count, number // source_chunks)
            given, wanted = source.rows_of(change), target.rows_of(jnp.ones_like(at))
            rows, zeros = self.take(jnp.append(source.sites, target.sites)), jnp.zeros_like(given)
            moved = rows.gram_times(jnp.vstack([given, zeros]), jnp.vstack([zeros, wanted]))
            return result.at[target.sites].add(moved[_CHUNK:] * wanted)

        steps = xla.batch_max(source_chunks * target_chunks)
        return loops.loop(steps, add, jnp.zeros_like(change), most=_num_chunks(len(self)) ** 2)

    def transposed_times(self, change: Array, start: Any = None) -> Float[Array, "features width"]:
        """Returns `start + self.T @ change`, for a change that touches most cells."""

        def add(number: Scalar, total: Array) -> Array:
            sites = number * _LARGE_CHUNK + jnp.arange(_LARGE_CHUNK)
            changes = jnp.where((sites < len(self))[:, None], xla.take(change, sites), 0)
            return self.take(sites).transposed_times(changes, total)

        start = jnp.zeros((self.num_features, change.shape[1])) if start is None else start
        return loops.loop(-(-len(self) // _LARGE_CHUNK), add, start)

    def blank(self, size: int, row_size: int = 1) -> Rows:
        """Returns `size` empty rows with room for rows like these."""
        return self.take(jnp.zeros(1, jnp.int32)).blank(size, row_size)

    def to_host(self, index: int | np.ndarray) -> "Pairs":
        """Returns the pairs at `index`, or that many of the first, on the host."""
        return jax.tree.map(np.asarray, self)[index if np.ndim(index) else slice(index)]

    def padded(self, rows: int) -> "Pairs":
        """Returns, on the host, the pairs padded to `rows`, with only the tokens that they use."""
        # Only the range of tokens in use is read, so a small slice of a corpus takes little time.
        ends = np.stack([self.left, self.right])
        first = ends.min(initial=ends.max(initial=0), where=ends >= 0)
        ends = np.maximum(ends - first, -1)
        is_used = np.zeros(ends.max(initial=0) + 2, bool)  # Padding, at -1, marks the last.
        is_used[ends[0]] = is_used[ends[1]] = True
        used = first + np.flatnonzero(is_used[:-1])
        numbers = np.append(is_used[:-1].cumsum() - 1, -1).astype(np.int32)
        tokens = jax.tree.map(
            lambda t: shapes.padded(t[used], shapes.rounded(len(used), LEAST_TOKENS)), self.tokens
        )
        left, right = (shapes.padded(numbers[at], rows, -1) for at in ends)
        return Pairs(tokens, left, right, self.join, self.num_features)  # type: ignore[arg-type]

    def _token_rows(self, index: Array) -> tuple[Any, Any, Array]:
        """Returns the left and the right tokens of some pairs, and which pairs are real."""
        left, right = xla.take(self.left, index), xla.take(self.right, index)
        ends = [jax.tree.map(lambda t, at=at: xla.take(t, at), self.tokens) for at in (left, right)]
        return ends[0], ends[1], left >= 0


class _Chunk:
    """One chunk, by its `number`, of the first `count` of some `sites`."""

    def __init__(self, sites: Array, count: Scalar, number: Scalar) -> None:
        places = number * _CHUNK + jnp.arange(_CHUNK)
        self.sites, self.is_real = xla.take(sites, places), places < count

    def rows_of(self, matrix: Array) -> Float[Array, "chunk width"]:
        """Returns the rows of `matrix` at the chunk's sites, and zeros past the last site."""
        return jnp.where(self.is_real[:, None], xla.take(matrix, self.sites), 0)


def _num_chunks(count: Any) -> Any:
    return -(-count // _CHUNK)
