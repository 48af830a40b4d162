"""Opens a model file as an estimator."""

from collections.abc import Callable
from typing import Any

from structjax import archive
from structjax.estimators.base import keywords
from structjax.estimators.label_vectors import LabelVectorClassifier
from structjax.estimators.sequences import SequenceTagger
from structjax.estimators.trees import TreeParser
from structjax.models import model_file

_ESTIMATORS = {"labels": LabelVectorClassifier, "sequence": SequenceTagger, "tree": TreeParser}


def load(path: archive.Path, *, kernel: Callable[..., Any] | None = None) -> Any:
    """Returns the fitted estimator that `save` or `structjax train` wrote. It runs no code.

    Args:
      path: The model file.
      kernel: The function that the model was trained with, if its kernel was one.
    """
    model = model_file.load(path, kernel)
    estimator = _ESTIMATORS[model.task.name](**keywords(model.options))
    estimator.model_ = model
    return estimator
