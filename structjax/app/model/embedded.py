"""Chooses how a model sees its embeddings: their scaling, their weight and their kernel."""

import dataclasses
from typing import Any

import numpy as np

from structjax.app.data.examples import Notice
from structjax.app.options import Options
from structjax.app.protocols.featurizer import Sites
from structjax.app.protocols.task import Task
from structjax.app.text.embeddings.encoder import Encoder, Words

_SAMPLE = 20_000  # Vectors from which scales are estimated.
_LEAST_SPREAD = 0.1  # Of the usual column's. A column that hardly varied must not be blown up.
_BANDWIDTH = 1.2  # As a share of the rows' spread.
_LOW_COVERAGE = 0.5  # Of the training tokens.


@dataclasses.dataclass(frozen=True)
class Embedded:
    """The view of a model's input that holds `(vectors - means) * scales`.

    Attributes:
        encoder: Gives the vectors.
        means: Of the training vectors.
        scales: Give each column a like variance, and a site's row the length that `kernel` needs.
        options: The model's, with this view's kernel and its settings.
        kernel_scale: Multiplies the kernel.
        basis: For `Featurizer.bilinear`, the principal components that the vectors are cut down to.
    """

    encoder: Encoder
    means: np.ndarray
    scales: np.ndarray
    options: Options
    kernel_scale: float
    basis: np.ndarray | None = None

    @staticmethod
    def of(
        task: Task, sites: Sites, encoder: Encoder, options: Options, weight: float
    ) -> "Embedded":
        """Returns the view of these training sites whose kernel has the mean diagonal `weight`."""
        sample = sites.vectors[:: 1 + len(sites.vectors) // _SAMPLE].astype(float)
        if not sites.vectors.any():
            raise ValueError("embeddings gave only zeros for the words of the training data")
        spreads = sample.std(axis=0)
        scales = 1 / spreads.clip(_LEAST_SPREAD * spreads.mean() or 1)
        size = float(np.square(spreads * scales).sum()) * _vectors_per_site(task) or 1.0
        if (is_linear := options.kernel == "linear") and task.defaults.bilinear_size:
            means = sample.mean(axis=0)
            basis = (
                _components((sample - means) * scales, task.defaults.bilinear_size) * weight**0.25
            )
            return Embedded(encoder, means, scales, options, weight, basis)
        scales *= ((weight if is_linear else 1) / size) ** 0.5
        if options.kernel == "polynomial":
            weight /= (1 + options.offset) ** options.degree
        if options.kernel == "rbf":
            options = dataclasses.replace(
                options, bandwidth=options.bandwidth or _BANDWIDTH / 2**0.5
            )
        return Embedded(encoder, sample.mean(axis=0), scales, options, weight)

    def width(self, task: Task) -> int:
        """Returns the number of columns in `matrix`."""
        return self._rows(task, np.zeros((0, len(self.means))), np.zeros(0, int)).shape[1]

    def matrix(self, task: Task, sites: Sites, dtype: np.dtype) -> Any:
        """Returns the rows that the scorer sees."""
        vectors = sites.vectors
        if not len(vectors):
            vectors = np.zeros((0, len(self.means)))
        if vectors.shape[1] != len(self.means):
            raise ValueError(
                f"embeddings gave {vectors.shape[1]} numbers for a word, and the model has "
                f"{len(self.means)}"
            )
        scaled = np.subtract(vectors, self.means, dtype=dtype)
        scaled *= self.scales.astype(dtype)
        return self._rows(task, scaled, sites.lengths)

    def _rows(self, task: Task, vectors: np.ndarray, lengths: np.ndarray) -> Any:
        if self.basis is None:
            return task.featurizer.embedded(vectors, lengths)
        return task.featurizer.bilinear(vectors @ self.basis, lengths)


def _vectors_per_site(task: Task) -> int:
    """Returns how many vectors stand side by side in a site's row."""
    return task.featurizer.embedded(np.zeros((0, 1)), np.zeros(0, int)).shape[1]


def _components(centred: np.ndarray, count: int) -> np.ndarray:
    """Returns the first principal components, scaled to give the rows a mean square length of 1."""
    variances, basis = np.linalg.eigh(centred.T @ centred / len(centred))
    return (basis[:, -count:] / (variances[-count:].sum() or 1) ** 0.5).astype(np.float32)


def with_vectors(
    task: Task,
    sites: Sites,
    inputs: Any,
    encoder: Encoder | None,
    progress: bool | None,
    keep: Notice | None = None,
) -> Sites:
    """Returns the sites of some inputs with the encoder's vectors, if there is an encoder.

    Only training gives `keep`, which writes the vectors to the cache and is told where that is.
    """
    if encoder is None:
        return sites
    featurizer = task.featurizer
    if encoder.modules is not None:
        texts = featurizer.texts(inputs)
        return sites._replace(vectors=encoder.of_texts(texts, progress, keep=keep))
    vectors = encoder(featurizer.words(inputs), progress, pooled=featurizer.pools_words, keep=keep)
    return sites._replace(vectors=vectors)


def with_zero_vectors(task: Task, inputs: Any, width: int) -> Sites:
    """Returns the sites of some inputs, with zeros in place of an encoder's vectors."""
    zeros = Encoder("function", lambda sequences: [np.zeros((len(s), width)) for s in sequences])
    return with_vectors(task, task.featurizer.sites(inputs), inputs, zeros, False)


def for_texts(encoder: Encoder, notice: Notice) -> Encoder:
    """Returns `encoder.for_texts()`, or the encoder itself if its files cannot be fetched."""
    try:
        return encoder.for_texts()
    except ConnectionError as error:
        notice(
            f"{error}. So a text is the mean of its words' vectors, as with embedding_layer="
            f"{encoder.layer}. A sentence encoder does far better after: "
            f"hf download {encoder.source}"
        )
        return encoder


def report_coverage(encoder: Encoder, words: Words, say: Notice, notice: Notice) -> None:
    """Tells how many training tokens an encoder covers, and raises if it is none."""
    if encoder.kind == "function":
        return
    share = encoder.checked_coverage(words)
    if encoder.kind == "file":
        tell = notice if share < _LOW_COVERAGE else say
        tell(f"The word vectors cover {share:.1%} of the training tokens.")
    elif share < _LOW_COVERAGE:
        notice(f"The encoder's tokenizer knows only {share:.1%} of the training tokens.")
