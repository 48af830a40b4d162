"""Declares a search in NumPy, by which a task gives its usual answers without JAX.

Such a search compiles nothing, starts at once, and works in a forked process.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from structjax.host.predict import Potentials


class Search:
    """The best outputs and the marginals of one model's structure.

    Its methods take the potentials of all sites, and how many sites each example has.

    Attributes:
      width: The number of columns in a site's potentials.
      shared_size: The number of shared potentials.
    """

    width: int
    shared_size: int = 0

    def best(self, sites: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Returns the best outputs, with an item for each site."""
        raise NotImplementedError

    def marginals(self, sites: np.ndarray, lengths: np.ndarray, temperature: float) -> np.ndarray:
        """Returns the probability of each column at each site, under `exp(F / temperature)`."""
        raise NotImplementedError


@dataclasses.dataclass(frozen=True)
class NumPyPotentials:
    """Serves as `Potentials`. It asks JAX only for what its `Search` cannot answer."""

    search: Search
    for_jax: Callable[[np.ndarray, np.ndarray], Potentials]  # Of `sites` and `lengths`.
    sites: np.ndarray
    lengths: np.ndarray
    allowed: Any = None  # Which columns each site may have.
    contexts: Any = None  # Its structures take none.

    def best(self) -> np.ndarray:
        """Returns the best output of each example."""
        return self.search.best(self._masked, self.lengths)

    def marginals(self, temperature: float) -> np.ndarray:
        """Returns the probabilities of each site's columns, under `exp(F / T)`."""
        return self.search.marginals(self._masked, self.lengths, temperature)

    def nbest(self, count: int) -> list[list[tuple[np.ndarray, float]]]:
        """Returns up to `count` pairs of an output and its score for each example."""
        return self._in_jax.nbest(count)

    def compatibilities(self, y: np.ndarray) -> np.ndarray:
        """Returns `F(x, y)` for each example."""
        return self._in_jax.compatibilities(y)

    def padded_lengths(self) -> np.ndarray:
        """Returns how many sites JAX would pad each example to."""
        return self._in_jax.padded_lengths()

    @property
    def structure(self) -> Any:
        """That of the outputs."""
        return self._in_jax.structure

    @property
    def _in_jax(self) -> Potentials:
        return dataclasses.replace(self.for_jax(self.sites, self.lengths), allowed=self.allowed)

    @property
    def _masked(self) -> np.ndarray:
        return self.sites if self.allowed is None else np.where(self.allowed, self.sites, -np.inf)
