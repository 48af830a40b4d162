"""What a model needs to know of its task: how users' inputs and outputs become arrays, and back."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from structjax.costs import Cost
from structjax.data.examples import Counts, Expected
from structjax.features.inputs import HostMatrix
from structjax.models.options import Options
from structjax.protocols import Ranked

Notice = Callable[[str], None]


class Sites(NamedTuple):
    """Inputs as unscaled features."""

    x: HostMatrix  # A row for each site.
    lengths: np.ndarray  # How many sites each example has.


class Task(Protocol):
    """The vocabularies of a model's inputs and outputs."""

    name: ClassVar[str]

    @property
    def labels(self) -> Sequence[Hashable]:
        """What it predicts, as users write it."""

    @property
    def column_names(self) -> Sequence[Hashable]:
        """What the first columns of a site's potentials stand for."""

    @property
    def kind(self) -> str:
        """Its kind of input, as in `Expected.inputs`."""

    def expected(self, schema: Mapping[str, Any]) -> Expected:
        """Returns what it expects of a file."""

    def sites(self, inputs: Any) -> Sites:
        """Returns the features of inputs."""

    def extended(self, inputs: Any, outputs: Any) -> tuple[Self, Sites]:
        """Returns the task that knows these examples too, and their features.

        New features follow the old ones.
        """

    def carried(
        self, old: Self, weights: np.ndarray, shared: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns an `old` task's weights and shared potentials in this one's layout."""

    def structure(self, options: Options, cost: Cost) -> Ranked:
        """Returns the structure of its outputs."""

    def miss_weights(self, weights: float | np.ndarray) -> np.ndarray:
        """Returns a weight for each of a site's columns, given one in all or for each label."""

    def encode(self, outputs: Any, lengths: np.ndarray) -> np.ndarray:
        """Returns outputs as packed integers."""

    def decode(self, y: np.ndarray, lengths: np.ndarray, inputs: Any, notice: Notice) -> Any:
        """Undoes `encode`."""

    def probabilities(self, marginals: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Returns each site's probability of each of `labels`, from the structure's marginals."""

    def truth(self, outputs: Any, lengths: np.ndarray) -> np.ndarray:
        """Returns the `probabilities` of a model that is right and sure."""

    def confidences(
        self, probabilities: np.ndarray, outputs: Any, lengths: np.ndarray
    ) -> list[np.ndarray]:
        """Returns each example's confidences, as in `Predictions`."""

    def scores(self, gold: Any, predicted: Any) -> dict[str, float]:
        """Returns the usual scores of the task."""

    def counts(self, gold: Any, predicted: Any) -> dict[Any, Counts]:
        """Returns each label's counts."""

    def feature_name(self, column: int) -> str:
        """Returns the name of a column of `Sites.x`."""


def main_score(scores: Mapping[str, float]) -> tuple[str, float]:
    """Returns the name and value of the score that picks the best epoch."""
    names = ("micro_f1", "span_f1", "token_accuracy", "bracket_f1")
    return next((name, scores[name]) for name in names if name in scores)


def plain(value: Any) -> Any:
    """Returns a NumPy scalar as the Python value, which a model file can hold."""
    return value.item() if isinstance(value, np.generic) else value
