"""Defines the scikit-learn estimator for label vectors and for classes."""

import itertools
import warnings
from typing import Any

import numpy as np
import scipy
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
)

from structjax.app.data.examples import TEXT, Examples, Table
from structjax.app.data.sample_weights import scoring_weights
from structjax.app.estimators.base import Estimator
from structjax.app.io import spellings
from structjax.app.io.tables.label_columns import Gold, unlabelled
from structjax.app.model.model import Model
from structjax.app.protocols.labelled import Labelled
from structjax.app.tables import frames
from structjax.app.tasks.labels import label_frames as labels
from structjax.app.tasks.labels.declaring import declared, label_task
from structjax.app.tasks.labels.hierarchy import hierarchy_of
from structjax.app.tasks.labels.predictor import LabelPredictor
from structjax.app.tasks.labels.task import LabelTask
from structjax.core.inference.rules import check_binary


class LabelVectorClassifier(LabelPredictor, ClassifierMixin, Estimator):
    """Predicts correlated labels together, or one class, for each row.

    `X` is an array, a SciPy sparse matrix, a data frame, a list of dicts or a list of texts. `y` is
    a 0/1 matrix, a list of labels for each row, or one class for each row. With `labels=`, those
    columns of a data frame `X` are `y`. The options are those of `structjax train`, with
    `random_state` for its `seed`.

    Examples:
      >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [[0, 0], [1, 0], [1, 0], [0, 1]]
      >>> LabelVectorClassifier().fit(X, y).predict([[1.0, 0.9]]).tolist()
      [[0, 1]]
    """

    _task = "labels"

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Returns the share of rows whose labels are all right.

        Args:
          X: The rows.
          y: Their gold labels, unless `labels=` names them among the columns of `X`.
          sample_weight: How many times each row counts, of shape `[rows]`.
        """
        check_is_fitted(self)
        inputs, gold, _ = self._labelled(self.model_, X, y)
        predicted = self._score(inputs).best()
        check_consistent_length(gold, predicted)
        known, unseen = np.hsplit(gold, [predicted.shape[1]])
        right = (known == predicted).all(axis=1) & ~unseen.any(axis=1)
        return float(np.average(right, weights=scoring_weights(sample_weight, len(right))))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = True
        tags.input_tags.sparse = tags.classifier_tags.multi_label = True
        if self._seems_binary and isinstance(self._labels.labels[0], str):
            tags.estimator_type = None  # Scorers would keep one column of a classifier's two.
        return tags

    @staticmethod
    def _of_file(examples: Examples) -> tuple[Any, Any]:
        inputs = examples.inputs
        return _file_rows(inputs) if isinstance(inputs, Table) else inputs, _file_labels(examples)

    def _first_examples(self, X: Any, y: Any, classes: Any) -> tuple[LabelTask, Labelled]:
        inputs, y = self._without_labels(self._converted(X)), self._target(X, y)
        hierarchy = hierarchy_of(self._options().hierarchy)
        if gold := self._listed_labels(y, None):
            task = label_task(gold.columns, gold.rows, hierarchy)
            return task, Labelled(inputs, task.matrix(gold.rows))
        if (rows := labels.read_lists(y)) is not None:
            rows = spellings.merged(rows, warnings.warn)
            found = np.unique([*itertools.chain(*rows)] if classes is None else classes).tolist()
            task = label_task({"y": found}, rows, hierarchy)
            return task, Labelled(inputs, task.matrix(rows))
        names = tuple(map(str, y.columns)) if frames.is_frame(y) else None
        if (y := _checked_target(y)).ndim == 2:
            task = LabelTask(names or tuple(range(y.shape[1])), dtype=y.dtype.name)
            task = declared(task, hierarchy)
            return task, Labelled(inputs, task.with_ancestors(y.astype(np.int32)))
        found = np.unique(labels.read_classes(y) if classes is None else classes).tolist()
        task = LabelTask(tuple(found), exclusive=((0, len(found)),))
        if hierarchy:
            task = label_task({"y": found}, list(zip(found)), hierarchy)
        return task, Labelled(inputs, task.matrix(zip(y.tolist())))

    def _labelled(self, model: Model | None, X: Any, y: Any) -> Labelled:
        task: LabelTask = model.task  # type: ignore[assignment,union-attr]
        y = self._target(X, y)
        if gold := self._listed_labels(y, task):
            return Labelled(self._matching(task, X), task.matrix(gold.rows))
        if (rows := labels.read_lists(y)) is not None:
            return Labelled(self._matching(task, X), task.matrix(rows))
        if frames.is_frame(y) and {*map(str, y.columns)} == {*task.labels}:
            y = y[sorted(y.columns, key=lambda name: task.labels.index(str(name)))]
        if (y := _checked_target(y)).ndim == 1:
            if not (task.is_classes or task.one_path):
                raise ValueError(f"y must be a 0/1 matrix with {len(task.labels)} columns")
            y = task.matrix(zip(y.tolist()))
        elif y.shape[1] != len(task.labels):
            raise ValueError(f"y has {y.shape[1]} labels, but the model has {len(task.labels)}")
        return Labelled(self._matching(task, X), task.with_ancestors(y.astype(np.int32)))

    def _listed_labels(self, y: Any, task: LabelTask | None) -> Gold | None:
        """Reads the columns of `labels=` as a file's, unless they are classes or a 0/1 matrix."""
        if not self.labels or not (frames.is_frame(y) or hasattr(y, "to_frame")):
            return None
        frame = frames.frame_of(y if frames.is_frame(y) else y.to_frame())
        if task is None:
            is_plain = labels.are_binary(frame) or labels.are_classes(frame)
            return None if is_plain else labels.read_columns(frame)
        prefixes = tuple(f"{name}=" for name in frame.columns)
        has_tags = any(str(label).startswith(prefixes) for label in task.labels)
        is_plain = task.is_classes or task.one_path or (labels.are_binary(frame) and not has_tags)
        return None if is_plain else labels.read_columns(frame, task.labels)

    def _target(self, X: Any, y: Any) -> Any:
        if y is None and frames.is_frame(X) and self.labels:
            keys = {str(key): key for key in X.columns}
            chosen = [keys[name] for name in frames.named_columns(self.labels, keys, "labels")]
            return X[chosen] if len(chosen) > 1 else X[chosen[0]]
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        return y


def _checked_target(y: Any) -> np.ndarray:
    """Returns a 0/1 matrix, or a vector of classes."""
    given = y  # Among strings, NumPy would make a NaN one too.
    y = y.toarray() if scipy.sparse.issparse(y) else np.asarray(y)
    if y.ndim == 2 and (y.shape[1] > 1 or np.isin(y, (0, 1)).all()):
        check_binary(y)
        return y.astype(int) if y.dtype == object else y
    y = column_or_1d(y, warn=True)
    if y.dtype.kind in "OU":
        for row, cell in enumerate(np.array(given, object).flat):
            if labels.is_blank(cell):
                raise ValueError(f"row {row}: {unlabelled('y')}")
    check_classification_targets(check_array(y, ensure_2d=False, dtype=None, input_name="y"))
    return y


def _file_rows(table: Table) -> Any:
    """Returns a table as a matrix, a list of texts or a list of dicts, whichever can hold it."""
    numbers: Any = table.numbers
    is_sparse = scipy.sparse.issparse(numbers)
    if not table.strings and not np.isnan(numbers.data if is_sparse else numbers).any():
        return numbers
    if list(table.strings) == [TEXT] and not table.number_names:
        return [text or "" for text in table.strings[TEXT]]
    columns = (numbers.toarray() if is_sparse else numbers).T.tolist()
    names, rows = [*table.number_names, *table.strings], [*columns, *table.strings.values()]
    return [dict(zip(names, row, strict=True)) for row in zip(*rows, strict=True)]


def _file_labels(examples: Examples) -> Any:
    """Returns a file's labels as `y`. Tags stay names, since other files may have other tags."""
    rows = examples.outputs or ()
    task = label_task(examples.label_columns, rows)
    if task.is_classes:
        return np.array([label for (label,) in rows])
    if all(list(labels) == [name] for name, labels in examples.label_columns.items()):
        return task.matrix(rows)
    return list(map(set, rows))
