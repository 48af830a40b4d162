"""Defines how a classifier answers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy

from structjax.app.data.examples import TEXT
from structjax.app.estimators.predictor import Predictor
from structjax.app.tables import frames
from structjax.app.tables.named import NamedFeatures
from structjax.app.tables.table_features import TableFeatures
from structjax.app.tasks.labels.task import LabelTask
from structjax.core.matrices import HostMatrix


class LabelPredictor(Predictor):
    """The half of `LabelVectorClassifier` that answers."""

    labels: Any

    def predict_marginals(self, X: Any) -> np.ndarray:
        """Returns the calibrated probability of each label or class, of shape `[rows, labels]`.

        Args:
          X: Rows of the kind that `fit` took.
        """
        found = self._scored(X).probabilities().astype(float).clip(1e-12, 1 - 1e-12)
        return found / found.sum(axis=1, keepdims=True) if self._labels.is_classes else found

    def predict_proba(self, X: Any) -> np.ndarray:
        """Returns `predict_marginals(X)`, under the name that scikit-learn's tools call."""
        return self.predict_marginals(X)

    @property
    def classes_(self) -> np.ndarray:
        """The classes, or the names or numbers of the labels."""
        self._check_fitted()
        classes = np.array(self._labels.labels)
        # scikit-learn takes two integers for the classes of a binary problem, but not two objects.
        return classes.astype(object) if self._seems_binary else classes

    @property
    def n_features_in_(self) -> int:
        """How many columns `X` has, if it is a matrix."""
        self._check_fitted()
        features = self._labels.features
        return features if isinstance(features, int) else len(self.feature_names_in_)

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The columns of a table that the model reads."""
        self._check_fitted()
        if not isinstance(table := self._labels.features, TableFeatures):
            raise AttributeError("only a model of a table has names for its columns")
        return np.array(table.columns or table.number_names + table.string_names, object)

    @property
    def _seems_binary(self) -> bool:
        """Whether it has so few labels that scikit-learn would take them for two classes."""
        is_fitted = hasattr(self, "model_")
        return is_fitted and len(self._labels.labels) <= 2 and not self._labels.is_classes

    @property
    def _labels(self) -> LabelTask:
        assert isinstance(self.model_.task, LabelTask)
        return self.model_.task

    def _inputs(self, X: Any) -> Any:
        return self._matching(self._labels, X)

    def _outputs(self, outputs: Any) -> np.ndarray:
        outputs = np.asarray(outputs)
        task = self._labels
        if task.is_classes:
            return self.classes_[outputs.argmax(axis=1)]
        if task.one_path:  # Without ancestors' names, classes that are numbers stay numbers.
            places = np.flatnonzero(task.most_specific(task.sets).any(axis=0))
            classes = np.array([task.labels[place] for place in places])
            return classes[task.most_specific(outputs)[:, places].argmax(axis=1)]
        return outputs.astype(task.dtype)

    def _matching(self, task: LabelTask, X: Any) -> Any:
        """Returns the inputs. Columns that are matched by position must be as many as before."""
        inputs, features = self._converted(X), task.features
        if isinstance(inputs, list) or isinstance(features, NamedFeatures):
            return inputs
        if isinstance(features, int):
            inputs, width = self._without_labels(inputs), features
        elif isinstance(inputs, frames.Frame) or not (width := len(features.number_names)):
            return inputs
        if inputs.shape[1] != width:
            raise ValueError(
                f"X has {inputs.shape[1]} features, but {type(self).__name__} is expecting "
                f"{width} features as input"
            )
        return inputs

    def _converted(self, X: Any) -> Any:
        if frames.is_frame(X):
            return frames.frame_of(X)
        if isinstance(X, list | tuple) and X and isinstance(X[0], Mapping):
            return list(X)
        is_flat = isinstance(X, list | tuple) or getattr(X, "ndim", 0) == 1
        if is_flat and any(isinstance(item, str) for item in X):
            return frames.Frame({TEXT: np.array(X, object)}, len(X))
        first = X[0] if isinstance(X, list | tuple) and X else X
        if isinstance(first, str | list | tuple) and any(isinstance(item, str) for item in first):
            raise ValueError("X must be a list of whole texts, a data frame or a numeric matrix")
        return _numbers(X, type(self).__name__)

    def _without_labels(self, inputs: Any) -> Any:
        if not isinstance(inputs, frames.Frame):
            return inputs
        return inputs.without(frames.named_columns(self.labels, inputs.columns))


def _numbers(X: Any, estimator: str) -> HostMatrix:
    """Returns a matrix. Only what is not plainly one is left to scikit-learn, and its errors."""
    # Lists and arrays are told apart first, since importing `scipy.sparse` takes a while.
    is_sparse = not isinstance(X, list | np.ndarray) and scipy.sparse.issparse(X)
    x = X if is_sparse else np.asarray(X)
    if x.ndim != 2 or 0 in x.shape or x.dtype.kind not in "biuf":
        from sklearn.utils.validation import check_array

        x = check_array(X, accept_sparse="csr", ensure_all_finite=False, estimator=estimator)
    return x if isinstance(x, np.ndarray) else scipy.sparse.csr_array(x)
