"""Gives each span of a sentence a row."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from structjax.app.data.examples import Expected
from structjax.app.outputs import trees
from structjax.app.protocols.featurizer import SAMPLE_WORD, Featurizer, Sites
from structjax.core import shapes
from structjax.core.inference import span_sites
from structjax.core.rows.token_pairs import token_pairs


class SpanFeaturizer(Featurizer):
    """Its features are `SpanFeatures`, and its inputs are lists of (word, tag) pairs."""

    kind = "columns"

    def sites(self, inputs: Any) -> Sites:
        """Returns the features of each span. A sentence past the limit has no spans."""
        return Sites(*self.features.transform(within_limit(inputs)))

    def sample(self, length: int) -> Any:
        """Returns one sentence of like tokens."""
        return [[(SAMPLE_WORD, SAMPLE_WORD)] * min(length, span_sites.MAX_WORDS)]

    def feature_names(self, columns: Sequence[int]) -> list[str]:
        """Returns the names of some span features."""
        return list(map(self.features.name, columns))

    def site_bounds(self, sites: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns the ends of the spans."""
        return span_sites.bounds(np.arange(sites))

    def words(self, inputs: Any) -> list[list[str]]:
        """Returns the words of the sentences that are parsed."""
        return [[word for word, _ in sentence] for sentence in within_limit(inputs)]

    def embedded(self, vectors: np.ndarray, lengths: np.ndarray) -> Any:
        """Returns the vectors of each span's first and last word."""
        words = np.array([*map(span_sites.num_words, lengths.tolist())], int)
        start, end = span_sites.bounds(shapes.ranges(np.zeros_like(lengths), lengths))
        offset = (words.cumsum() - words).repeat(lengths)
        return token_pairs(vectors, offset + start, offset + end - 1)

    def with_columns(self, expected: Expected) -> Expected:
        """Asks for a word and its tag."""
        return dataclasses.replace(expected, token_columns=2)


def within_limit(sentences: Any) -> list[Any]:
    """Returns the sentences, with an empty one in place of each that is too long to parse."""
    return [s if len(s) <= span_sites.MAX_WORDS else () for s in trees.checked_tokens(sentences)]
