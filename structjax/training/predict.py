"""Predicts for a whole data set, from the host.

The data go to the device in pieces of one shape, so that data of any size share compiled code.
"""

import dataclasses
import functools
import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh
from jaxtyping import Array, Scalar

from structjax import loops, shapes, xla
from structjax.dataset import checked_lengths
from structjax.features.inputs import HostMatrix, Rows, check_width, checked_matrix, matrix_rows
from structjax.parts import Parts
from structjax.protocols import Scores, Structure
from structjax.scorers.linear import LinearScores
from structjax.training.sharding.stacks import each_piece
from structjax.training.state import State, check_complete
from structjax.training.trainer import Trainer

_LEAST_ROWS, _MOST_ROWS, _NUMBERS = 256, 2048, 2**19  # In a piece.
_MOST_TOKENS = 2**14  # A token takes so little time that the calls would take as long.
_SHORT = 128  # Examples are padded to this many sites, times a power of 8.
_POWERS_OF_8 = 8 ** np.arange(9)


@dataclasses.dataclass(frozen=True)
class Potentials:
    """The potentials of many examples, on the host."""

    sites: np.ndarray  # [sites, width], example after example.
    shared: np.ndarray
    lengths: np.ndarray  # [examples]


def predict(
    trainer: Trainer, state: State, x: Any, lengths: Any = None, *, mesh: Mesh | None = None
) -> np.ndarray:
    """Returns the best outputs for checked inputs, with a row for each row of `x`.

    Args:
      trainer: The trainer of `state`.
      state: A trained state.
      x: An array, a SciPy sparse matrix or a `Sparse`, with a row for each site.
      lengths: For sequences, how many consecutive rows each has.
      mesh: Devices to shard the examples over. Each gets a copy of the model.
    """
    check_complete(state)
    matrix, one_site = checked_matrix(x), trainer.structure.layout.one_site
    lengths = checked_lengths(lengths, matrix.shape[0], one_site=one_site)
    scores, shared = trainer.predictor(state)
    potentials = Potentials(site_potentials(scores, matrix, mesh=mesh), np.asarray(shared), lengths)
    outputs = best_outputs(trainer.structure, potentials, mesh)
    for site in [] if one_site else np.flatnonzero(outputs < 0)[:1]:
        sequence, _ = shapes.locate(site, lengths)
        raise ValueError(
            f"sequence {sequence} has {lengths[sequence]} tokens, which no allowed output has"
        )
    return outputs


def site_potentials(
    scores: Scores, x: HostMatrix, row_size: int = 1, mesh: Mesh | None = None
) -> np.ndarray:
    """Returns a row of potentials for each row of a checked matrix.

    Sparse matrices whose rows have up to `row_size` entries share their compiled code.
    """
    if type(scores) is LinearScores and not isinstance(x, np.ndarray):
        # SciPy multiplies these in less time than it takes to pad them for the device.
        check_width(x.shape[1], len(weights := np.asarray(scores.weights.current)))
        potentials = x @ weights
    else:
        potentials = _in_pieces(scores, x, row_size, mesh)
    if not np.isfinite(potentials).all():
        bad = np.flatnonzero(~np.isfinite(potentials).all(axis=1))[0]
        raise FloatingPointError(
            f"the scores of x[{bad}] overflowed: normalize or scale it as the training inputs were"
        )
    return potentials


def _in_pieces(scores: Scores, x: HostMatrix, row_size: int, mesh: Mesh | None) -> np.ndarray:
    size, rows = x.shape[0], _piece(max(scores.width, x.shape[1] * isinstance(x, np.ndarray)))
    if not isinstance(x, np.ndarray):
        row_size = int(np.diff(x.indptr).max(initial=row_size))

    def piece(first: int) -> tuple[Rows, int]:
        some = x if size <= rows else x[first : first + rows]
        return matrix_rows(some, rows=rows, row_size=row_size), some.shape[0]

    pieces = map(piece, range(0, max(size, 1), rows))
    return np.concatenate(list(each_piece(_potentials, scores, pieces, mesh)))[:size]


def _potentials(scores: Scores, x: Rows, count: Scalar) -> Array:
    return scores.potentials(x, count)


def best_outputs(
    structure: Structure, potentials: Potentials, mesh: Mesh | None = None
) -> np.ndarray:
    """Returns the best output of each example, packed as the sites are."""
    lengths, width = potentials.lengths, potentials.sites.shape[1]
    sizes = padded_lengths(structure, lengths, _SHORT)
    starts, outputs = lengths.cumsum() - lengths, None
    most = _MOST_ROWS if structure.layout.one_site else _MOST_TOKENS
    for size in sorted(set(sizes.tolist())) or [1]:
        alike, rows = np.flatnonzero(sizes == size), _piece(width, most) + 2 * size
        firsts = shapes.runs(lengths[alike], rows - size).tolist()
        groups = [alike[first:stop] for first, stop in itertools.pairwise(firsts)] or [alike]
        sites = [shapes.ranges(starts[examples], lengths[examples]) for examples in groups]
        pieces = map(functools.partial(_padded, potentials, rows, size), groups, sites)
        found = each_piece(_best, structure, pieces, mesh, size=size)
        for own, best in zip(sites, map(np.asarray, found), strict=True):
            if outputs is None:
                outputs = np.empty((len(potentials.sites), *best.shape[1:]), best.dtype)
            outputs[own] = best[: len(own)]
    assert outputs is not None
    return outputs


def padded_lengths(structure: Structure, lengths: np.ndarray, least: int) -> np.ndarray:
    """Returns how many sites to pad each example to: `least` times a power of 8."""
    if structure.layout.one_site:
        return lengths
    ladder = least * _POWERS_OF_8
    return ladder[ladder.searchsorted(lengths)]


def _piece(width: int, most: int = _MOST_ROWS) -> int:
    rows = 2 ** (_NUMBERS // width).bit_length() // 2
    return xla.block_size(min(max(_LEAST_ROWS, rows), most))


def _padded(
    potentials: Potentials, rows: int, size: int, examples: np.ndarray, sites: np.ndarray
) -> tuple[Any, ...]:
    """Returns some examples as `_best` takes them."""
    # Only what `_best` reads is cleared: clearing all would take longer than a sentence does.
    padded = shapes.aligned(np.empty, (rows, potentials.sites.shape[1]), potentials.sites.dtype)
    potentials.sites.take(sites, axis=0, out=padded[: len(sites)], mode="clip")
    padded[len(sites) :][:size] = 0
    starts = np.zeros(rows + 1, np.int32)
    starts[1 : 1 + len(examples)] = potentials.lengths[examples].cumsum()
    return padded, starts, potentials.shared, len(examples)


def _best(
    structure: Structure,
    sites: Any,
    starts: Any,
    shared: Any,
    count: Any,
    size: int,
) -> Array:
    """Returns the packed outputs of the `count` examples whose first sites are `starts`."""

    def best(example: Scalar) -> Array:
        start = xla.take(starts, example)
        length = xla.take(starts, example + 1) - start
        rows = jnp.where((jnp.arange(size) < length)[:, None], xla.window(sites, start, size), 0)
        output = structure.best(Parts(rows, shared, length))
        return output[None] if structure.layout.one_site else output

    def fill(example: Scalar, outputs: Array) -> Array:
        # The next example overwrites this one's padding.
        start = xla.take(starts, example)
        return lax.dynamic_update_slice_in_dim(
            outputs, best(example), start, 0, allow_negative_indices=False
        )

    like = jax.eval_shape(best, count)
    return loops.loop(count, fill, jnp.zeros((len(sites), *like.shape[1:]), like.dtype))
