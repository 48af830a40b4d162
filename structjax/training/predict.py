"""Predicts for a whole data set, from the host."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Scalar

from structjax import loops, xla
from structjax.dataset import checked_lengths, padded_sizes
from structjax.features.inputs import checked_matrix, matrix_rows
from structjax.parts import Parts
from structjax.protocols import Structure
from structjax.training.state import State, check_complete
from structjax.training.trainer import Trainer


def predict(trainer: Trainer, state: State, x: Any, lengths: Any = None) -> np.ndarray:
    """Returns the best outputs for checked inputs, with a row for each row of `x`.

    Args:
      trainer: The trainer of `state`.
      state: A trained state.
      x: An array, a SciPy sparse matrix or a `Sparse`, with a row for each site.
      lengths: For sequences, how many consecutive rows each has.
    """
    check_complete(state)
    matrix = checked_matrix(x)
    size = matrix.shape[0]
    lengths = checked_lengths(lengths, size, one_site=trainer.structure.layout.one_site)
    rows = matrix_rows(matrix, blank=int(size == 0))
    potentials = trainer.potentials_of_rows(state, rows, jnp.asarray(size))
    if (bad := np.flatnonzero(~np.isfinite(potentials.sites).all(axis=1))).size:
        raise FloatingPointError(
            f"the scores of x[{bad[0]}] overflowed: scale it as the training inputs were scaled"
        )
    if trainer.structure.layout.one_site:
        return np.asarray(_best_of_each(trainer.structure, potentials))[:size]
    outputs, sizes = jnp.zeros(len(rows), jnp.int32), padded_sizes(lengths)
    spans = np.column_stack([lengths.cumsum() - lengths, lengths])
    for padded in np.unique(sizes).tolist():
        outputs = _fill_best(trainer.structure, potentials, outputs, spans[sizes == padded], padded)
    tags = np.asarray(outputs)[:size]
    for site in np.flatnonzero(tags < 0)[:1]:
        sequence = lengths.cumsum().searchsorted(site, "right")
        raise ValueError(
            f"sequence {sequence} has {lengths[sequence]} tokens, which no allowed output has"
        )
    return tags


@jax.jit
def _best_of_each(structure: Structure, potentials: Parts) -> Array:
    def best(row: Array) -> Array:
        return structure.best(Parts(row[None], potentials.shared, jnp.asarray(1)))

    return lax.map(best, potentials.sites)


@functools.partial(loops.host_jit, static_argnames="size")
def _fill_best(
    structure: Structure, potentials: Parts, outputs: Array, spans: Array, size: int
) -> Array:
    """Writes the best output of each example, given by its first site and its length."""

    def fill(i: Scalar, outputs: Array) -> Array:
        start, length = xla.take(spans, i)
        sites, own = start + jnp.arange(size), jnp.arange(size) < length
        rows = jnp.where(own[:, None], xla.take(potentials.sites, sites), 0)
        best = structure.best(Parts(rows, potentials.shared, length))
        return outputs.at[jnp.where(own, sites, len(outputs))].set(best, mode="drop")

    return loops.loop(len(spans), fill, outputs)
