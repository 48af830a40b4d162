"""Holds inputs with their potentials, and computes each kind of answer from those."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

from structjax.app.data.examples import Notice
from structjax.app.protocols.labelled import take
from structjax.app.protocols.search import NumPyPotentials
from structjax.app.protocols.task import Task
from structjax.core import shapes
from structjax.core.partial import Allowed

if TYPE_CHECKING:
    from structjax.host.predict import Potentials


@dataclasses.dataclass(frozen=True)
class Scored:
    """Inputs with their potentials, from which each kind of answer is computed."""

    task: Task
    potentials: Potentials | NumPyPotentials
    temperature: float
    inputs: Any
    notice: Notice
    bias: np.ndarray | None = None  # Added in searches. Probabilities stay calibrated without it.

    @property
    def lengths(self) -> np.ndarray:
        """How many sites each example has."""
        return self.potentials.lengths

    @property
    def biased(self) -> Potentials | NumPyPotentials:
        """The potentials that are searched."""
        if self.bias is None:
            return self.potentials
        sites = self.potentials.sites
        return dataclasses.replace(self.potentials, sites=sites + self.bias.astype(sites.dtype))

    def given(self, outputs: Any) -> "Scored":
        """Returns the same with only those outputs that agree with partly known ones."""
        mask = np.int32(self.task.encode(outputs, self.lengths, as_mask=True).mask)
        potentials = dataclasses.replace(self.potentials, allowed=mask)
        for site in np.flatnonzero(potentials.best() < 0)[:1]:
            sequence, _ = shapes.locate(site, self.lengths)
            raise ValueError(f"the model has no output with the known tags of sequence {sequence}")
        return dataclasses.replace(self, potentials=potentials)

    def best(self) -> Any:
        """Returns the best output of each input."""
        return self.task.decode(self.biased.best(), self.lengths, self.inputs, self.notice)

    def nbest(self, count: int) -> list[list[tuple[Any, float]]]:
        """Returns up to `count` pairs of an output and its score for each input, best first."""
        rankings = []
        for index, pairs in enumerate(self.biased.nbest(count)):
            one = np.array([index])
            given = self.lengths[one], take(self.inputs, one), self.notice
            rankings.append([(self.task.decode(y, *given)[0], score) for y, score in pairs])
        return rankings

    def probabilities(self) -> np.ndarray:
        """Returns each site's probability of each of the task's labels."""
        if not len(self.potentials.sites):
            return np.zeros((0, len(self.task.labels)))
        return self.task.probabilities(self.potentials.marginals(self.temperature), self.lengths)

    def confidences(self, outputs: Any) -> list[np.ndarray]:
        """Returns, for each input, the probability of each label, or of each part of its output."""
        return self.task.confidences(self, outputs)

    def compatibility(self, outputs: Any) -> np.ndarray:
        """Returns `F(x, y)` for each input and its output."""
        if isinstance(y := self.task.encode(outputs, self.lengths), Allowed):
            raise ValueError("compatibility needs outputs that are annotated in full")
        return self.potentials.compatibilities(y)
