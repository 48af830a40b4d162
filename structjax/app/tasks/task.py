"""Defines what a model needs of its task: how users' inputs and outputs become arrays, and back.

A task has two halves. `Inputs` reads features, and `Task` adds the coding of labels. So a new task
on tokens or on rows reuses the first.
"""

import dataclasses
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from structjax.app.data.examples import Counts, Expected
from structjax.app.labels.errors import Parts
from structjax.app.options import Options
from structjax.app.tasks.decisions import Decision, by_site
from structjax.app.tasks.labelled import Labelled
from structjax.core.costs import Cost
from structjax.core.rows.inputs import HostMatrix
from structjax.host.predict import Potentials

Notice = Callable[[str], None]


class Sites(NamedTuple):
    """Inputs as unscaled features."""

    x: HostMatrix  # A row for each site.
    lengths: np.ndarray  # How many sites each example has.
    vectors: Any = None  # The embeddings of `Inputs.words`, if the model has any.


class Inputs:
    """The half of a task that turns inputs into features."""

    features: Any  # The vocabulary, or the width of inputs that are matrices already.

    pools_words: ClassVar[bool] = False  # Whether a sequence of `words` has one vector, their mean.
    bilinear_size: ClassVar[int] = 0  # If it has `bilinear`, the most numbers in a vector there.

    @property
    def vectors_per_site(self) -> int:
        """How many vectors `embedded` sets side by side."""
        return 1

    @property
    def kind(self) -> str:
        """Its kind of input, as in `Expected.inputs`."""
        return getattr(self.features, "kind", "numbered")

    def sites(self, inputs: Any) -> Sites:
        """Returns the features of inputs."""
        raise NotImplementedError

    def learned(self, inputs: Any) -> tuple[Any, Sites]:
        """Returns the vocabulary with the inputs' new features after the old, and their sites."""
        raise NotImplementedError

    def words(self, inputs: Any) -> list[list[str]]:
        """Returns the sequences of words for an encoder."""
        raise NotImplementedError

    def remembered(self, inputs: Any) -> dict[str, Any]:
        """Returns what readers are to know of the training inputs, as part of `Examples.schema`."""
        return {}

    def embedded(self, vectors: np.ndarray, lengths: np.ndarray) -> Any:
        """Returns a row for each site, given the vectors of `words` and `Sites.lengths`."""
        return vectors.reshape(-1, self.vectors_per_site * vectors.shape[1])

    def bilinear(self, vectors: np.ndarray, lengths: np.ndarray) -> Any:
        """Returns `embedded` as outer products, for a linear model."""
        raise NotImplementedError

    def feature_names(self, columns: Sequence[int]) -> list[str]:
        """Returns the names of some columns of `Sites.x`."""
        if self.kind == "numbered":
            return list(map("x[{}]".format, columns))
        return self.features.names_of(columns)


class Task(Inputs):
    """The vocabularies of a model's inputs and outputs. A subclass is a frozen dataclass."""

    name: ClassVar[str]
    # The mean of a normalised kernel's diagonal, which weighs the inputs against the shared parts.
    diagonal: ClassVar[float] = 1.0
    linear_C: ClassVar[float] = 2.0  # The default C of a linear model whose diagonal is 1.
    has_prefixes: ClassVar[bool] = True  # Whether an output's first sites make an output too.
    labels: Any  # What it predicts, as users write it.

    @property
    def column_names(self) -> Sequence[Hashable]:
        """What the first columns of a site's potentials stand for."""
        return self.labels

    def expected(self, schema: Mapping[str, Any]) -> Expected:
        """Returns what it expects of a file."""
        raise NotImplementedError

    def extended(self, inputs: Any, outputs: Any) -> tuple[Self, Sites]:
        """Returns the task that knows these examples too, and their features."""
        features, sites = self.learned(inputs)
        task: Any = self.with_labels(outputs)
        return dataclasses.replace(task, features=features), sites

    def continued(self, data: Labelled, options: Options) -> tuple[Any, Sites]:
        """Returns `extended`. A task that keeps a model of its own also trains that here."""
        return self.extended(data.inputs, data.outputs)

    def with_labels(self, outputs: Any) -> Self:
        """Returns the task that knows the labels of these outputs too, if it takes new ones."""
        return self

    def carried(self, old: Any, weights: np.ndarray, shared: np.ndarray) -> tuple[Any, Any]:
        """Returns an `old` task's weights and shared potentials in this one's layout."""
        return weights, shared

    def structure(self, options: Options, cost: Cost) -> Any:
        """Returns the structure of its outputs."""
        raise NotImplementedError

    def searched(self, structure: Any) -> Any:
        """Returns the structure for prediction, which may allow fewer outputs than training's."""
        return structure

    def check_searchable(self, lengths: np.ndarray) -> None:
        """Raises if an example with so many sites is past a limit of the search."""

    def miss_weights(self, weights: Any) -> np.ndarray:
        """Returns a weight for each of a site's columns, given one in all or for each label."""
        return np.broadcast_to(weights, len(self.labels))

    def recall_counts(self) -> np.ndarray | None:
        """Returns how much of a `recall_bias` each of `column_names` gets, if it can have one."""
        return None

    @property
    def may_abstain(self) -> bool:
        """Whether outputs differ in how many labels they have, so that precision can buy recall."""
        return self.recall_counts() is not None

    def label_names(self, label: Any) -> list[Any]:
        """Returns the names by which an option may mean a label, the most exact first."""
        return [label]

    def encode(self, outputs: Any, lengths: np.ndarray) -> np.ndarray:
        """Returns outputs as packed integers."""
        raise NotImplementedError

    def allowed(self, outputs: Any, lengths: np.ndarray) -> np.ndarray:
        """Returns the mask, as in `Allowed`, of outputs that are only partly known."""
        raise ValueError(f"outputs cannot be partly known in the task {self.name}")

    def decode(self, y: np.ndarray, lengths: np.ndarray, inputs: Any, notice: Notice) -> Any:
        """Undoes `encode`."""
        return y

    def best(self, potentials: Potentials, temperature: float, inputs: Any, notice: Notice) -> Any:
        """Returns the best output of each input."""
        return self.decode(potentials.best(), potentials.lengths, inputs, notice)

    def nbest(
        self, potentials: Potentials, temperature: float, inputs: Any, notice: Notice, count: int
    ) -> list[list[tuple[Any, float]]]:
        """Returns up to `count` pairs of an output and its score for each input, best first."""
        return [
            [(self.decode(y, np.array([len(y)]), [own], notice)[0], score) for y, score in pairs]
            for own, pairs in zip(inputs, potentials.nbest(count), strict=True)
        ]

    def probabilities(self, marginals: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Returns each site's probability of each of `labels`, from the structure's marginals."""
        return marginals

    def truth(self, outputs: Any, lengths: np.ndarray) -> np.ndarray:
        """Returns the `probabilities` of a model that is right and sure."""
        raise NotImplementedError

    def confidences(
        self, probabilities: np.ndarray, outputs: Any, lengths: np.ndarray
    ) -> list[Any]:
        """Returns each example's confidences, as in `Predictions`."""
        return list(probabilities)

    def confidences_of(self, scored: Any, outputs: Any) -> list[Any]:
        """Returns `confidences` for a `Scored`. A task that needs the inputs replaces this."""
        return self.confidences(scored.probabilities(), outputs, scored.lengths)

    def scores(self, gold: Any, predicted: Any) -> dict[str, float]:
        """Returns the usual scores of the task."""
        raise NotImplementedError

    def counts(self, gold: Any, predicted: Any) -> dict[Any, Counts]:
        """Returns each label's counts."""
        raise NotImplementedError

    def example_counts(self, gold: Any, predicted: Any) -> np.ndarray:
        """Returns each example's `counts`, summed over the labels, of shape `[examples, 3]`."""
        each = (self.counts([a], [b]).values() for a, b in zip(gold, predicted, strict=True))
        return np.array([[*map(sum, zip((0, 0, 0), *own, strict=True))] for own in each])

    def parts(self, gold: Any, predicted: Any) -> list[Parts]:
        """Returns each example's labelled parts, on both sides."""
        raise NotImplementedError

    def shown_parts(self, gold: Any, predicted: Any) -> Parts:
        """Returns the `parts` of one example, with all that makes one of them right or wrong."""
        return self.parts([gold], [predicted])[0]

    def known_sites(self, outputs: Any, lengths: np.ndarray) -> np.ndarray:
        """Returns the sites at which the gold outputs are known, as booleans."""
        return np.ones(lengths.sum(), bool)

    def site_bounds(self, tokens: int, sites: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns the first token of each site of one example, and the token after its last."""
        return np.arange(sites), np.arange(sites) + 1

    def decisions(self, scored: Any, words: list[str], token: int | None) -> Iterator[Decision]:
        """Yields the decisions about one scored input, or at least those about one token."""
        return by_site(scored, len(words))


def main_score(scores: Mapping[str, float]) -> tuple[str, float]:
    """Returns the name and value of the score that picks the best epoch."""
    names = ("micro_f1", "span_f1", "token_accuracy", "bracket_f1", "las")
    return next((name, scores[name]) for name in names if name in scores)


def plain(value: Any) -> Any:
    """Returns a NumPy scalar as the Python value, which a model file can hold."""
    return value.item() if isinstance(value, np.generic) else value
