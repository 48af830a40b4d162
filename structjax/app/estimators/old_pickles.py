"""Opens pickles that name modules of an earlier release."""

import difflib
import pathlib
import re
from typing import Any
from unittest import mock

import joblib
from joblib.numpy_pickle import NumpyUnpickler

import structjax
from structjax.app.model import model_file
from structjax.host import archive

_RENAMED = {**model_file.RENAMED, "Own": "OptimizerState"}


def load_old_pickle(path: archive.Path) -> Any:
    """Opens what `pickle` or `joblib` wrote under an earlier structjax, such as a `State`.

    Such a file may name modules that have moved, so each of our classes is found by its own name.
    Like any pickle, the file runs code, so it must be one that you trust. Pickle the result again,
    or `save` it.

    Args:
        path: The file.

    Examples:
        >>> import tempfile
        >>> from structjax import SequenceTagger
        >>> with tempfile.NamedTemporaryFile() as file:
        ...     _ = joblib.dump(SequenceTagger(epochs=3), file.name)
        ...     load_old_pickle(file.name)
        SequenceTagger(epochs=3)
    """

    def find_class(unpickler: Any, module: str, name: str) -> Any:
        if module.startswith("structjax."):
            module, name = _moved(module, _RENAMED.get(name, name))
        return usual(unpickler, module, name)

    usual = NumpyUnpickler.find_class  # joblib takes no unpickler of ours.
    with mock.patch.object(NumpyUnpickler, "find_class", find_class):
        return joblib.load(path)


def _moved(module: str, name: str) -> tuple[str, str]:
    """Returns the module that defines a name today. Of several, it is the most like the old one."""
    package = pathlib.Path(structjax.__file__).parent
    definition = re.compile(rf"^(class|def) {re.escape(name.partition('.')[0])}\b", re.MULTILINE)
    modules = [
        ".".join(file.relative_to(package.parent).with_suffix("").parts)
        for file in package.rglob("*.py")
        if definition.search(file.read_text("utf-8"))
    ]
    return next(iter(difflib.get_close_matches(module, modules, 1, cutoff=0)), module), name
