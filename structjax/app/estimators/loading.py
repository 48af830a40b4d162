"""Opens a model file, or an old pickle, as an estimator."""

import sys
import types
from collections.abc import Callable
from typing import Any

import joblib

from structjax.app.estimators.base import keywords
from structjax.app.estimators.dependencies import DependencyParser
from structjax.app.estimators.label_vectors import LabelVectorClassifier
from structjax.app.estimators.sequences import SequenceTagger
from structjax.app.estimators.spans import SpanRecognizer
from structjax.app.estimators.trees import TreeParser
from structjax.app.model import model_file
from structjax.host import archive

_ESTIMATORS = {
    "labels": LabelVectorClassifier,
    "sequence": SequenceTagger,
    "spans": SpanRecognizer,
    "tree": TreeParser,
    "dependency": DependencyParser,
}
_OLD_MODULES = {
    "data": "grammar span_features spans tags text_features",
    "encoders": "named scaling tables",
    "estimators": "label_vectors sequences trees",
    "models": "label_task learned model options recipe sequence_task tree_task",
}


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
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     LabelVectorClassifier().fit([[0.0], [1.0]], ["a", "b"]).save(f"{folder}/model.npz")
        ...     load(f"{folder}/model.npz").predict([[0.9]]).tolist()
        ['b']
    """
    model = model_file.load(path, kernel, embeddings, word_features)
    estimator = _ESTIMATORS[model.task.name](**keywords(model.options))
    estimator.model_ = model
    return estimator


def load_old_pickle(path: archive.Path) -> Any:
    """Opens what `pickle` or `joblib` wrote under structjax 0.1, such as a fitted pipeline.

    Those files name modules that are gone. Like any pickle, the file runs code, so it must be one
    that you trust. Pickle the result again, or `save` it.

    Args:
        path: The file.

    Examples:
        >>> import tempfile
        >>> with tempfile.NamedTemporaryFile() as file:
        ...     _ = joblib.dump(SequenceTagger(epochs=3), file.name)
        ...     load_old_pickle(file.name)
        SequenceTagger(epochs=3)
    """
    classes = model_file.CLASSES | {kind.__name__: kind for kind in _ESTIMATORS.values()}
    stand_in: Any = types.ModuleType("structjax.old")
    vars(stand_in).update(classes)
    old = [
        f"structjax.{folder}.{n}" for folder, names in _OLD_MODULES.items() for n in names.split()
    ]
    sys.modules.update(dict.fromkeys(old, stand_in))
    try:
        return joblib.load(path)
    finally:
        for name in old:
            del sys.modules[name]
