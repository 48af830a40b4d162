"""Defines the task of predicting a vector of labels, or one class, for each row of a table."""

import dataclasses
import itertools
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from structjax.app.data.examples import Counts, Expected, Table
from structjax.app.featurize import frames
from structjax.app.featurize.named import NamedFeatures
from structjax.app.featurize.tables import TableFeatures
from structjax.app.io.spellings import respelled
from structjax.app.labels import metrics
from structjax.app.labels.errors import Parts
from structjax.app.labels.spans import Span
from structjax.app.options import Options
from structjax.app.tasks.label_rules import LabelRules
from structjax.app.tasks.limits import MAX_LABELS, check_count
from structjax.app.tasks.task import Notice, Sites, Task
from structjax.core.costs import Cost
from structjax.core.rows.inputs import HostMatrix, checked_matrix
from structjax.core.structures.label_vector import LabelVector, label_vector
from structjax.core.structures.one_label import one_label

_ALL_PAIRS = 64  # Labels. Past that, only the most dependent pairs are kept.
_SUMMED_PAIRS = (
    14  # Labels. Past that, the sum over all outputs is too slow for a CRF to have pairs.
)
_PAIRS_PER_LABEL = 4
_TELLING = 100  # Rows. That so many all have a label is no accident.
_UNSEEN = "(not in training)"


@dataclasses.dataclass(frozen=True)
class LabelTask(Task):
    """Outputs are 0/1 matrices. Gold ones may have further columns, for labels never seen.

    Attributes:
      labels: Their names.
      exclusive: Runs of labels, as (first, stop), in each of which exactly one is on.
      nonempty: Whether the output with no label is ruled out.
      pairs: The pairs of labels that a kernel scores, or None for all.
      features: How inputs become a matrix, or its width if they are one.
      dtype: Of the matrices that the user gave, and gets back.
    """

    labels: tuple[Hashable, ...]
    exclusive: tuple[tuple[int, int], ...] = ()
    nonempty: bool = False
    pairs: tuple[tuple[int, int], ...] | None = None
    features: TableFeatures | NamedFeatures | int = 0
    dtype: str = "int64"

    name: ClassVar[str] = "labels"
    pools_words: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_count("labels", len(self.labels), MAX_LABELS)

    def begun(self, inputs: Any, y: np.ndarray, options: Options, notice: Notice) -> "LabelTask":
        """Returns the task for this kind of input, with no vocabulary yet."""
        features: TableFeatures | NamedFeatures | int
        if isinstance(inputs, list) and frames.are_records(inputs):
            inputs = frames.frame_of_records(inputs, list(map(str, inputs[0])))
        if isinstance(inputs, frames.Frame):
            features = frames.new_features(inputs, options.ignore, notice)
        elif isinstance(inputs, Table):
            features = TableFeatures.of(inputs, notice)
        else:
            features = NamedFeatures() if isinstance(inputs, list) else inputs.shape[-1]
        too_many = len(self.labels) > _ALL_PAIRS and not self.is_classes
        pairs = _dependent_pairs(y) if too_many else None
        nonempty = options.nonempty
        if nonempty == "auto":  # A kernel that the user names keeps all outputs, as in the paper.
            nonempty = options.kernel == "auto" and len(y) >= _TELLING and bool(y.any(axis=1).all())
        return dataclasses.replace(
            self, features=features, pairs=pairs, nonempty=nonempty and not self.exclusive
        )

    @property
    def is_classes(self) -> bool:
        """Whether exactly one of all labels is on."""
        return self.exclusive == ((0, len(self.labels)),)

    @property
    def rules(self) -> LabelRules:
        """Those that its structure does not keep by itself."""
        return LabelRules() if self.is_classes else LabelRules(self.exclusive, self.nonempty)

    def expected(self, schema: Mapping[str, Any]) -> Expected:
        """Returns what it expects of a file."""
        labels = list(map(str, self.labels))
        expected = Expected(self.name, self.kind, labels, schema=schema, one_class=self.is_classes)
        if not isinstance(table := self.features, TableFeatures):
            return expected
        strings = table.string_names
        return dataclasses.replace(expected, number_names=table.number_names, string_names=strings)

    def sites(self, inputs: Any) -> Sites:
        """Returns the features of a matrix, a table, a data frame's columns or a list of dicts."""
        if isinstance(self.features, TableFeatures):
            return _one_each(self.features.transform(_as_table(self.features, inputs)))
        if isinstance(self.features, NamedFeatures):
            return _one_each(self.features.transform(_dicts(inputs)))
        if isinstance(inputs, list):
            raise TypeError("the model was trained on a matrix, so it takes no dicts")
        if isinstance(inputs, frames.Frame):
            inputs = np.column_stack(list(inputs.columns.values()))
        return _one_each(inputs)

    def learned(self, inputs: Any) -> tuple[Any, Sites]:
        """Returns the vocabulary with the inputs' new features, and their sites."""
        features: Any = self.features
        if self.kind == "numbered":
            return features, self.sites(inputs)
        rows = _as_table(features, inputs) if self.kind == "table" else _dicts(inputs)
        features, x = features.learn(rows)
        return features, _one_each(x)

    @property
    def vectors_per_site(self) -> int:
        """One for each column of text."""
        return len(getattr(self.features, "texts", ()))

    def words(self, inputs: Any) -> list[list[str]]:
        """Returns the words of each cell of text, row after row."""
        if not isinstance(self.features, TableFeatures) or not self.features.texts:
            raise ValueError("embeddings need a column of text, and these inputs have none")
        return self.features.words(_as_table(self.features, inputs))

    def structure(self, options: Options, cost: Cost) -> LabelVector:
        """Returns label vectors with the products of labels that the kernel scores."""
        size, margin = len(self.labels), options.margin
        if self.is_classes:
            return one_label(size, cost=cost, margin=margin)
        order = {"linear": 1, "polynomial": options.degree}.get(options.kernel, 2)
        if options.learner == "crf" and size > _SUMMED_PAIRS:
            order = 1
        pairs = self.pairs if order == 2 else None
        return label_vector(size, order=order, pairs=pairs, cost=cost, margin=margin)

    def site_bounds(self, tokens: int, sites: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns the row, as one token."""
        return np.zeros(1, int), np.ones(1, int)

    @property
    def may_abstain(self) -> bool:
        """Whether some label is not one of a column of classes."""
        return sum(stop - first for first, stop in self.exclusive) < len(self.labels)

    def recall_counts(self) -> np.ndarray:
        """Returns 1 for each label."""
        return np.ones(len(self.labels))

    def matrix(self, rows: Iterable[Iterable[Hashable]]) -> np.ndarray:
        """Returns the outputs that have these labels on."""
        rows = respelled(rows, self.labels)
        names = dict.fromkeys(itertools.chain(self.labels, *rows))
        columns = dict(zip(names, itertools.count()))
        y = np.zeros((len(rows), len(columns)), np.int32)
        for row, on in zip(y, rows, strict=True):
            row[[columns[label] for label in on]] = 1
        return y

    def encode(self, outputs: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Returns the matrix, if it has a row for each input and only known labels."""
        if len(outputs) != len(lengths):
            raise ValueError(f"there are {len(lengths)} inputs, but {len(outputs)} outputs")
        for row in np.flatnonzero(outputs[:, len(self.labels) :].any(axis=1))[:1]:
            raise ValueError(
                f"row {row} has a label that the model does not know: give all classes at the "
                "first call of partial_fit, or fit again"
            )
        return outputs[:, : len(self.labels)]

    def best(self, potentials: Any, temperature: float, inputs: Any, notice: Notice) -> np.ndarray:
        """Returns the best outputs that keep the rules."""
        return self.rules.best(potentials, temperature)

    def nbest(
        self, potentials: Any, temperature: float, inputs: Any, notice: Any, count: int
    ) -> Any:
        """Returns the `count` best outputs that keep the rules."""
        return self.rules.nbest(potentials, temperature, count)

    def probabilities(self, marginals: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Returns the marginals, rescaled to the rules."""
        return self.rules.probabilities(marginals)

    def truth(self, outputs: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Returns the known labels' columns."""
        return outputs[:, : len(self.labels)]

    def scores(self, gold: np.ndarray, predicted: Any) -> dict[str, float]:
        """Returns `label_scores`."""
        return metrics.label_scores(gold, _widened(predicted, gold))

    def counts(self, gold: np.ndarray, predicted: Any) -> dict[Any, Counts]:
        """Returns each label's counts."""
        predicted = _widened(predicted, gold)
        totals = np.array([gold * predicted, gold, predicted]).sum(axis=1).T
        counts = dict(zip(self.labels, map(Counts._make, totals.tolist()), strict=False))
        if len(unseen := totals[len(self.labels) :]):
            counts[_UNSEEN] = Counts._make(unseen.sum(axis=0).tolist())
        return counts

    def example_counts(self, gold: np.ndarray, predicted: Any) -> np.ndarray:
        """Returns each row's counts."""
        predicted = _widened(predicted, gold)
        return np.array([gold * predicted, gold, predicted]).sum(axis=2).T

    def parts(self, gold: Any, predicted: Any) -> list[Parts]:
        """Returns the labels that are on, as spans over one token."""
        names = [*map(str, self.labels), *[_UNSEEN] * len(gold[0])]

        def on(row: np.ndarray) -> list[Span]:
            return [Span(0, 1, names[label]) for label in np.flatnonzero(row)]

        return list(zip(map(on, gold), map(on, predicted), strict=True))


def label_task(
    columns: Mapping[str, Sequence[Hashable]], rows: Sequence[Sequence[Hashable]]
) -> LabelTask:
    """Returns the task of a file's label columns, each with its labels, given each row's."""
    task = LabelTask(tuple(itertools.chain.from_iterable(columns.values())))
    if not task.labels:
        raise ValueError("no row has a label: there is nothing to train on")
    y, ends = task.matrix(rows), itertools.accumulate(map(len, columns.values()), initial=0)
    runs = [
        (first, stop)
        for first, stop in itertools.pairwise(ends)
        if stop - first > 1 and (y[:, first:stop].sum(axis=1) == 1).all()
    ]
    return dataclasses.replace(task, exclusive=tuple(runs))


def _as_table(features: TableFeatures, inputs: Any) -> Table:
    if isinstance(inputs, list):
        names = features.number_names + features.string_names
        inputs = frames.frame_of_records(_dicts(inputs), names)
    if isinstance(inputs, frames.Frame):
        return frames.table_like(inputs, features)
    if isinstance(inputs, Table):
        return inputs
    if features.string_names or inputs.shape[1] != len(features.number_names):
        raise ValueError("the model was trained on named columns: give a data frame")
    return Table(inputs.shape[0], checked_matrix(inputs, raw=True), features.number_names, {})


def _one_each(x: HostMatrix) -> Sites:
    x = checked_matrix(x, raw=True)
    return Sites(x, np.ones(x.shape[0], int))


def _dicts(inputs: Any) -> list[Any]:
    if not isinstance(inputs, list) or not all(isinstance(row, Mapping) for row in inputs):
        raise TypeError("the model was trained on dicts or on a table: give a list of dicts")
    return inputs


def _widened(predicted: Any, gold: np.ndarray) -> np.ndarray:
    """Returns a matrix, or a list of its rows, with zeros for the labels that only gold has."""
    predicted = np.asarray(predicted)
    return np.pad(predicted, ((0, 0), (0, gold.shape[1] - predicted.shape[1])))


def _dependent_pairs(y: np.ndarray) -> tuple[tuple[int, int], ...]:
    """Returns the pairs of labels whose counts stray most from independence."""
    values = y.astype(np.float32)
    expected = np.outer(values.sum(axis=0), values.mean(axis=0))
    strength = np.triu((values.T @ values - expected) ** 2 / (expected + 1), 1).ravel()
    best = np.argsort(-strength, kind="stable")[: _PAIRS_PER_LABEL * y.shape[1]]
    return tuple(sorted(divmod(place, y.shape[1]) for place in best[strength[best] > 0].tolist()))
