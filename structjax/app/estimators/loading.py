"""Opens a model file as an estimator."""

import functools
import pkgutil
import sys
from collections.abc import Callable
from typing import Any

from structjax.app import registry
from structjax.app.estimators.predictor import keywords
from structjax.app.model import model_file
from structjax.host import archive


def load(
    path: archive.Path,
    *,
    kernel: Callable[..., Any] | None = None,
    embeddings: Any = None,
    word_features: Any = None,
) -> Any:
    """Returns the fitted estimator that `save` or `structjax train` wrote. It runs no code.

    Args:
        path: The model file.
        kernel: The function that the model was trained with, if its kernel was one.
        embeddings: The function that gave its embeddings, or where its encoder has moved to.
        word_features: The dict that it was trained with, if that held functions.

    Examples:
        >>> import tempfile
        >>> from structjax import LabelVectorClassifier
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     LabelVectorClassifier().fit([[0.0], [1.0]], ["a", "b"]).save(f"{folder}/model.npz")
        ...     load(f"{folder}/model.npz").predict([[0.9]]).tolist()
        ['b']
    """
    model = model_file.load(path, kernel, embeddings, word_features)
    entry = registry.TASKS[model.task.name]
    estimator: Any
    if entry.predictor is None or entry.estimator.partition(":")[0] in sys.modules:
        estimator = registry.estimator_class(model.task.name)(**keywords(model.options))
    else:
        estimator = object.__new__(_unfinished_class(entry))
        vars(estimator).update(keywords(model.options), verbose=False)
    estimator.model_ = model
    return estimator


class _Unfinished:
    """Turns a predictor into its whole estimator as soon as more than answers is asked of it.

    The estimator's class derives from scikit-learn's, and importing that takes several times as
    long as loading a model and answering.
    """

    def __new__(cls, **options: Any) -> Any:  # As in `type(model)(**model.get_params())`.
        return object.__new__(cls).__class__(**options)

    def __getattr__(self, name: str) -> Any:
        return getattr(_finished(self), name)

    def __copy__(self) -> Any:
        return _finished(self).__copy__()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _finished(self).__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(_finished(self))

    def __dir__(self) -> list[str]:
        return dir(_finished(self))


def _finished(predictor: Any) -> Any:
    """Gives a predictor its estimator's class, unless another thread has just done so."""
    set_class = vars(object)["__class__"].__set__  # Assignment would meet the property below.
    set_class(predictor, predictor.__class__)
    return predictor


@functools.cache
def _unfinished_class(entry: registry.Entry) -> type:
    """Returns a class with the estimator's name, and so far only its predictor's methods."""
    bases = _Unfinished, pkgutil.resolve_name(str(entry.predictor))
    whole = property(lambda self: pkgutil.resolve_name(entry.estimator))  # For `isinstance`.
    return type(entry.estimator.partition(":")[2], bases, {"__class__": whole})
