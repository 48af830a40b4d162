"""Defines the task of predicting a vector of labels, or one class, for each row of a table."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Hashable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

import structjax as sj
from structjax.app.data.examples import Notice
from structjax.app.io.cells import listing
from structjax.app.io.spellings import respelled
from structjax.app.limits import MAX_LABELS, check_count
from structjax.app.model.inspection import LISTED_WEIGHTS
from structjax.app.model.resuming import resumes_format_2
from structjax.app.options import Options
from structjax.app.protocols.costs import cost_of
from structjax.app.protocols.decisions import Decision, at_site, by_site
from structjax.app.protocols.labelled import Labelled
from structjax.app.protocols.metrics import Metrics
from structjax.app.protocols.scored import Scored
from structjax.app.protocols.search import Search
from structjax.app.protocols.task import Begun, Columns, Defaults, Extended, Task
from structjax.app.tables.featurizer import RowFeaturizer, row_features
from structjax.app.tables.named import NamedFeatures
from structjax.app.tables.table_features import TableFeatures
from structjax.app.tasks.labels import found_rules
from structjax.app.tasks.labels.hierarchy import Hierarchy
from structjax.app.tasks.labels.scores import label_metrics
from structjax.app.tasks.labels.search import ForestSearch, SetSearch
from structjax.core.inference.rules import Rules, checked_rules

if TYPE_CHECKING:
    from structjax.core.structures.label_vector import LabelVector
    from structjax.host.predict import Potentials

_ALL_PAIRS = 64  # Labels. Past that, only the most dependent pairs are kept.
_SUMMED_PAIRS = 14  # Labels. Past that, a CRF's sum over all outputs is too slow to have pairs.
_PAIRS_PER_LABEL = 4
_DEFAULTS = Defaults(linear_C=1.0, crf_C=10.0, table_rows=True)


@dataclasses.dataclass(frozen=True)
class LabelTask(Task):
    """Outputs are 0/1 matrices. Gold ones may have further columns, for labels never seen.

    Attributes:
      labels: Their names.
      exclusive: Runs of labels, as (first, stop), in each of which exactly one is on.
      nonempty: Whether the output with no label is ruled out.
      pairs: The pairs of labels that a kernel scores, or None for all. With none, labels are
        scored alone under any kernel.
      features: How inputs become a matrix, or its width if they are one.
      dtype: Of the matrices that the user gave, and gets back.
      hierarchy: Gives labels their ancestors, if the user or the file has declared one.
      implies: Pairs of a label and its parent, from the hierarchy or else as training showed them.
      sets: The only outputs, as the rows of a matrix. They keep all the other rules.
      one_path: Whether each row was given as one class of the hierarchy.
      has_empty_rows: Whether training rows broke `nonempty`, which then binds only predictions.
    """

    labels: tuple[Hashable, ...]
    exclusive: tuple[tuple[int, int], ...] = ()
    nonempty: bool = False
    pairs: tuple[tuple[int, int], ...] | None = None
    features: TableFeatures | NamedFeatures | int = 0
    dtype: str = "int64"
    hierarchy: Hierarchy | None = None
    implies: tuple[tuple[int, int], ...] = ()
    sets: np.ndarray | None = None
    one_path: bool = False
    has_empty_rows: bool = False

    name: ClassVar[str] = "labels"

    def __post_init__(self) -> None:
        check_count("labels", len(self.labels), MAX_LABELS)

    @classmethod
    def begin(cls, data: Labelled, label_set: Any, options: Options, notice: Notice) -> Begun:
        """Learns the features. `label_set` is a `LabelTask` that names the outputs' columns."""
        is_current = not resumes_format_2(options)  # Older runs go on as they began.
        featurizer = RowFeaturizer(row_features(data.inputs, options.ignore, notice, is_current))
        features, sites = featurizer.learn(data.inputs)
        y = label_set.encode(data.outputs, sites.lengths)
        if label_set.hierarchy and (lacking := label_set.hierarchy.lacking(label_set.labels)):
            notice(f"The hierarchy does not mention {listing(lacking)}: they get no parent.")
        nonempty, finds = options.nonempty, options.find_rules
        # A kernel that the user names keeps all outputs, as in the paper.
        is_telling = options.kernel == "auto" and len(y) >= found_rules.TELLING
        if nonempty == "auto":
            nonempty = is_telling and bool(y.any(axis=1).all())
        if finds == "auto":
            finds = is_telling and is_current
        nonempty = nonempty and not label_set.exclusive
        task = dataclasses.replace(label_set, features=features, nonempty=nonempty)
        task = found_rules.admitting(task, y)
        if finds and not (task.is_classes or task.one_path):
            task = found_rules.with_found_rules(task, y, with_empty_set=options.nonempty is False)
        if task.hierarchy or task.sets is not None:
            task = dataclasses.replace(task, pairs=())
        elif len(task.labels) > _ALL_PAIRS and not task.is_classes:
            task = dataclasses.replace(task, pairs=_dependent_pairs(y))
        announced = {
            "implications": len(task.implies),
            "label_sets": 0 if task.sets is None else len(task.sets),
        }
        settled = {"nonempty": nonempty, "find_rules": finds}
        return Begun(task, sites, settled, announced={a: b for a, b in announced.items() if b})

    def extended(self, data: Labelled, options: Options) -> Extended:
        """Adds the new features, and loosens the rules that the new rows break. The labels stay."""
        features, sites = self.featurizer.learn(data.inputs)
        y = self.encode(data.outputs, sites.lengths)
        if self.one_path:
            for row in np.flatnonzero(self.most_specific(y).sum(axis=1) != 1)[:1]:
                raise ValueError(f"row {row} must have one class, as the model's first rows had")
        nonempty = self.nonempty and (options.nonempty is True or bool(y.any(axis=1).all()))
        task = dataclasses.replace(self, features=features, nonempty=nonempty)
        task = dataclasses.replace(task, has_empty_rows=nonempty and self.has_empty_rows)
        return Extended(found_rules.admitting(task, y), sites, settled={"nonempty": nonempty})

    def within(self, hierarchy: Hierarchy | None) -> "LabelTask":
        """Returns the task in which each label implies its parent in a hierarchy."""
        if hierarchy is None:
            return self
        implies = hierarchy.implications(self.labels)
        children = {child for child, _ in implies}
        exclusive = tuple(run for run in self.exclusive if children.isdisjoint(range(*run)))
        return dataclasses.replace(self, hierarchy=hierarchy, implies=implies, exclusive=exclusive)

    @property
    def defaults(self) -> Defaults:  # type: ignore[override]
        """A step that moves no pairs may be longer."""
        is_tree = bool(self.hierarchy) and self.sets is None
        return _DEFAULTS._replace(has_pairs=self.pairs != (), ranks_labels=is_tree)

    @property
    def featurizer(self) -> RowFeaturizer:
        """Gives each row its features."""
        return RowFeaturizer(self.features)

    @property
    def is_classes(self) -> bool:
        """Whether exactly one of all labels is on."""
        return self.exclusive == ((0, len(self.labels)),)

    @functools.cached_property
    def rules(self) -> Rules:
        """Its groups, implications and `nonempty`, as the core states them."""
        groups = itertools.starmap(range, self.exclusive)
        return checked_rules(len(self.labels), groups, dict(self.implies), self.nonempty)

    def structure(self, options: Options) -> LabelVector:
        """Returns label vectors that keep the rules, with the products that the kernel scores."""
        from structjax.core.structures.one_label import one_label

        size, margin, cost = len(self.labels), options.margin, cost_of(options, self.labels)
        if self.is_classes:
            return one_label(size, cost=cost, margin=margin)
        if self.sets is not None:
            return sj.label_sets(self.sets, cost=cost, margin=margin)
        order = self._order(options)
        return sj.label_vector(
            size,
            order=order,
            pairs=self.pairs if order == 2 else None,
            exclusive=itertools.starmap(range, self.exclusive),
            implies=dict(self.implies),
            nonempty=self.nonempty and not self.has_empty_rows,
            cost=cost,
            margin=margin,
        )

    def search(self, options: Options, shared: np.ndarray) -> Search | None:
        """Returns the search among outputs whose labels are scored alone."""
        if self.sets is not None and not self.is_classes:
            return SetSearch(self.sets)
        is_alone = self.is_classes or self._order(options) == 1
        return ForestSearch(len(self.labels), self.rules) if is_alone else None

    def _order(self, options: Options) -> int:
        """Returns how many labels a part may join."""
        if self.pairs == () or (options.learner == "crf" and len(self.labels) > _SUMMED_PAIRS):
            return 1
        return {"linear": 1, "polynomial": options.degree}.get(options.kernel, 2)

    @property
    def columns(self) -> Columns:
        """The labels. It may abstain if some label is not one of a column of classes."""
        size, classes = len(self.labels), sum(stop - first for first, stop in self.exclusive)
        return Columns(self.labels, recall=np.ones(size), may_abstain=classes < size)

    def matrix(self, rows: Iterable[Iterable[Hashable]]) -> np.ndarray:
        """Returns the outputs that have these labels on, and their ancestors."""
        rows = respelled(rows, self.labels)
        if self.hierarchy:
            known, closed = set(self.labels), self.hierarchy.with_ancestors
            unseen = (closed(label for label in row if label not in known) for row in rows)
            rows = [a + b for a, b in zip(rows, respelled(unseen, self.labels), strict=True)]
        names = dict.fromkeys(itertools.chain(self.labels, *rows))
        columns = dict(zip(names, itertools.count()))
        y = np.zeros((len(rows), len(columns)), np.int32)
        for row, on in zip(y, rows, strict=True):
            row[[columns[label] for label in on]] = 1
        return self.with_ancestors(y)

    def with_ancestors(self, y: np.ndarray) -> np.ndarray:
        """Returns a 0/1 matrix in which the hierarchy's ancestors of each row's labels are on."""
        if not self.hierarchy:
            return y
        by_label = y.T.copy()
        for child, parent in reversed(self.rules.implies):
            by_label[parent] |= by_label[child]
        return np.ascontiguousarray(by_label.T)

    def most_specific(self, y: Any) -> np.ndarray:
        """Undoes `with_ancestors`."""
        y = np.array(y, bool)
        if self.hierarchy and self.implies:
            children, parents = np.transpose(self.implies)
            rows, pairs = y[:, children].nonzero()
            y[rows, parents[pairs]] = False
        return y

    def encode(self, outputs: np.ndarray, lengths: np.ndarray, *, as_mask: bool = False) -> Any:
        """Returns the matrix, if it has a row for each input and only known labels."""
        if len(outputs) != len(lengths):
            raise ValueError(f"there are {len(lengths)} inputs, but {len(outputs)} outputs")
        for row in np.flatnonzero(outputs[:, len(self.labels) :].any(axis=1))[:1]:
            raise ValueError(
                f"row {row} has a label that the model does not know: give all classes at the "
                "first call of partial_fit, or fit again"
            )
        return outputs[:, : len(self.labels)]

    def searchable(self, potentials: Potentials) -> Potentials:
        """Rules out the empty output where training could not."""
        if not self.has_empty_rows:
            return potentials
        structure = dataclasses.replace(potentials.structure, rules=self.rules)
        return dataclasses.replace(potentials, structure=structure)

    def decode(self, y: np.ndarray, lengths: np.ndarray, inputs: Any, notice: Notice) -> Any:
        """Returns the matrix."""
        return y

    def truth(self, outputs: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Returns the known labels' columns."""
        return outputs[:, : len(self.labels)]

    def confidences(self, scored: Scored, outputs: Any) -> list[np.ndarray]:
        """Returns each row's probability of every label, whether it was predicted or not."""
        return list(scored.probabilities())

    @property
    def metrics(self) -> Metrics:
        """The scores of `label_scores`."""
        return label_metrics(self.labels, is_ranked=bool(self.hierarchy))

    def decisions(self, scored: Scored, words: list[str], token: int | None) -> Iterator[Decision]:
        """Sets the class against its rival, or each label that is on and the nearest miss."""
        if self.is_classes:
            yield from by_site(scored, scored.best().argmax(axis=1))
            return
        on = scored.best()[0] > 0
        for label in np.flatnonzero(on).tolist():
            yield at_site(scored, 0, label, -1)
        if not on.all():
            marginals = scored.biased.marginals(scored.temperature)[0]
            yield at_site(scored, 0, -1, int(np.where(on, -1, marginals).argmax()))

    def inspected(self, model: Any) -> dict[str, Any]:
        """Lists the rules, and the strongest pairs of labels."""
        names, sets = self.labels, () if self.sets is None else self.sets
        rules = {
            "exactly_one_of": [{"labels": list(names[slice(*run)])} for run in self.exclusive],
            "implications": [{"label": names[a], "implies": names[b]} for a, b in self.implies],
            "label_sets": [{"labels": [*itertools.compress(names, on)]} for on in sets],
        }
        shown = {name: rows for name, rows in rules.items() if rows and not self.is_classes}
        return shown | {"label_pairs": self._strongest_pairs(model)}

    def _strongest_pairs(self, model: Any) -> list[dict[str, Any]]:
        """Returns the pairs whose mean potentials over the support rows are furthest from 0."""
        members, support = model.trainer.structure.monomials.members, model.learned.support
        if support is None or not support.shape[0] or model.learned.embedded:
            return []
        means = model.potentials(support[:: 1 + support.shape[0] // 512]).mean(axis=0)
        pairs = [column for column in np.argsort(-abs(means)) if len(members[column]) == 2]
        return [
            {"labels": [self.labels[i] for i in members[pair]], "weight": float(means[pair])}
            for pair in pairs[:LISTED_WEIGHTS]
        ]


def _dependent_pairs(y: np.ndarray) -> tuple[tuple[int, int], ...]:
    """Returns the pairs of labels whose counts stray most from independence."""
    values = y.astype(np.float32)
    expected = np.outer(values.sum(axis=0), values.mean(axis=0))
    strength = np.triu((values.T @ values - expected) ** 2 / (expected + 1), 1).ravel()
    best = np.argsort(-strength, kind="stable")[: _PAIRS_PER_LABEL * y.shape[1]]
    return tuple(sorted(divmod(place, y.shape[1]) for place in best[strength[best] > 0].tolist()))
