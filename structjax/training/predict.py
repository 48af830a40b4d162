"""Predicts for a whole data set, from the host."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from structjax.dataset import checked_lengths
from structjax.features.inputs import checked_matrix, matrix_rows
from structjax.parts import Parts
from structjax.protocols import Structure
from structjax.training.trainer import State, Trainer, check_complete


def predict(trainer: Trainer, state: State, x: Any, lengths: Any = None) -> np.ndarray:
    """Returns the best outputs for checked inputs, with a row for each row of `x`.

    Args:
      trainer: The trainer of `state`.
      state: A trained state.
      x: An array, a SciPy sparse matrix or a `Sparse`, with a row for each site.
      lengths: How many consecutive rows each example has, where it may have several.
    """
    check_complete(state)
    matrix = checked_matrix(x)
    size = matrix.shape[0]
    checked_lengths(lengths, size, one_site=trainer.structure.layout.one_site)
    rows = matrix_rows(matrix, blank=int(size == 0))
    potentials = trainer.potentials_of_rows(state, rows, jnp.asarray(size))
    if (bad := np.flatnonzero(~np.isfinite(potentials.sites).all(axis=1))).size:
        raise FloatingPointError(
            f"the scores of x[{bad[0]}] overflowed: scale it as the training inputs were scaled"
        )
    return np.asarray(_best_of_each(trainer.structure, potentials))[:size]


@jax.jit
def _best_of_each(structure: Structure, potentials: Parts) -> Array:
    def best(row: Array) -> Array:
        return structure.best(Parts(row[None], potentials.shared, jnp.asarray(1)))

    return lax.map(best, potentials.sites)
