"""CRFsuite (Okazaki 2007) on the very feature matrix that the library gets."""

import itertools
import pathlib
import tempfile
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pycrfsuite
import scipy.sparse


class Crfsuite:
    """A first-order chain over 0/1 features, trained by one of CRFsuite's algorithms."""

    def __init__(
        self,
        x: scipy.sparse.csr_array,
        y: np.ndarray,
        lengths: np.ndarray,
        algorithm: str,
        options: dict[str, Any],
    ) -> None:
        trainer = pycrfsuite.Trainer(algorithm, options, verbose=False)
        for items, tags in zip(
            _sequences(x, lengths), np.split(y, lengths.cumsum()[:-1]), strict=True
        ):
            trainer.append(items, list(map(str, tags)))
        with tempfile.TemporaryDirectory() as folder:
            path = pathlib.Path(folder, "model")
            began = time.perf_counter()
            trainer.train(str(path))
            self.train_seconds = time.perf_counter() - began  # Without handing the features over.
            self._model = path.read_bytes()
        self.epoch_seconds = [iteration["time"] for iteration in trainer.logparser.iterations]
        self.losses = [iteration["loss"] for iteration in trainer.logparser.iterations]

    def predict(self, x: scipy.sparse.csr_array, lengths: np.ndarray) -> np.ndarray:
        """Returns the tags of all sequences, joined."""
        tagger = pycrfsuite.Tagger()
        with tagger.open_inmemory(self._model):
            return np.array(
                [tag for items in _sequences(x, lengths) for tag in tagger.tag(items)], int
            )


def _sequences(x: scipy.sparse.csr_array, lengths: np.ndarray) -> Iterator[list[list[str]]]:
    rows = (list(map(str, x.indices[a:b].tolist())) for a, b in itertools.pairwise(x.indptr))
    return (list(itertools.islice(rows, length)) for length in lengths)
