"""Keeps what training has learned as NumPy arrays without padding."""

import dataclasses

import numpy as np
import scipy

from structjax.app.protocols.task import Carry
from structjax.app.tables.scaling import plus_row
from structjax.core import shapes
from structjax.core.matrices import HostMatrix

_MOST_GROWTH = 4  # A column whose values have grown more says too little of how they will count.


@dataclasses.dataclass(frozen=True)
class Learned:
    """The weights that predict, and what is needed to go on averaging them.

    Attributes:
      weights: A row for each feature, or for each row of `support`.
      shared: The potentials that ignore the input.
      support: A kernel model's rows.
      seen: How many examples have been visited.
      ahead: By how much the last iterate's weights and shared potentials exceed these, which are
        then the mean. Only `partial_fit` keeps that. Otherwise training goes on from the mean.
      embedded: The same of the embeddings' view, if the model has one.
    """

    weights: np.ndarray
    shared: np.ndarray
    support: HostMatrix | None
    seen: int
    ahead: tuple[np.ndarray, np.ndarray] | None = None
    embedded: "Learned | None" = None

    @property
    def width(self) -> int:
        """How many features its rows have."""
        return len(self.weights) if self.support is None else self.support.shape[1]

    def finished(self) -> "Learned":
        """Returns the model without its last iterate."""
        embedded = self.embedded and self.embedded.finished()
        return dataclasses.replace(self, ahead=None, embedded=embedded)

    def carried(self, carry: Carry, width: int, blocks: int) -> "Learned":
        """Returns the same model with new outputs, and each of `blocks` of features widened."""

        def widened(rows: np.ndarray) -> np.ndarray:
            return np.concatenate([shapes.padded(a, width) for a in np.split(rows, blocks)])

        def pair(weights: np.ndarray, shared: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return carry(widened(weights) if self.support is None else weights, shared)

        support = self.support
        if isinstance(support, np.ndarray):
            support = widened(support.T).T
        elif support is not None:
            block, column = np.divmod(support.indices, support.shape[1] // blocks)
            entries = support.data, block * width + column, support.indptr
            support = scipy.sparse.csr_array(entries, (support.shape[0], blocks * width))
        embedded = self.embedded and self.embedded.carried(carry, self.embedded.width, 1)
        ahead = self.ahead and pair(*self.ahead)
        return Learned(*pair(self.weights, self.shared), support, self.seen, ahead, embedded)

    def rescaled(self, slopes: np.ndarray, offsets: np.ndarray, bias: float) -> "Learned":
        """Returns nearly the same model of rows that have become `rows * slopes + offsets`.

        A linear model's first feature is the constant `bias`, whose weight takes up the offsets.
        """

        def pair(weights: np.ndarray, shared: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            weights = weights / slopes.clip(1 / _MOST_GROWTH)[:, None].astype(weights.dtype)
            weights[0] -= offsets @ weights / bias
            return weights, shared

        if self.support is None:
            ahead = self.ahead and pair(*self.ahead)
            return Learned(*pair(self.weights, self.shared), None, self.seen, ahead, self.embedded)
        rows = self.support * slopes
        rows = rows + offsets if isinstance(rows, np.ndarray) else plus_row(rows.tocsr(), offsets)
        return dataclasses.replace(self, support=rows.astype(self.support.dtype))
