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
    if entry.predictor is None or entry.estimator.partition(":")[0] in sys.modules:
        estimator = registry.estimator_class(model.task.name)(**keywords(model.options))
    else:
        estimator = _unfinished_class(entry)()
        vars(estimator).update(keywords(model.options), verbose=False)
    estimator.model_ = model
    return estimator


class _Unfinished:
    """Turns a predictor into its whole estimator as soon as more than answers is asked of it.

    The estimator's class derives from scikit-learn's, and importing that takes several times as
    long as loading a model and answering.
    """

    _estimator: str  # As in `registry.Entry`.

    def __getattr__(self, name: str) -> Any:
        return getattr(self._finished(), name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # `isinstance` asks for this.
        return pkgutil.resolve_name(self._estimator)

    def __copy__(self) -> Any:
        return self._finished().__copy__()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._finished().__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(self._finished())

    def __dir__(self) -> list[str]:
        return dir(self._finished())

    def _finished(self) -> Any:
        vars(object)["__class__"].__set__(self, self.__class__)
        return self


@functools.cache
def _unfinished_class(entry: registry.Entry) -> type:
    """Returns a class with the estimator's name, and so far only its predictor's methods."""
    bases = _Unfinished, pkgutil.resolve_name(str(entry.predictor))
    return type(entry.estimator.partition(":")[2], bases, {"_estimator": entry.estimator})
