"""Gives each pair of a head and a dependent a row."""

import dataclasses
from typing import Any

import numpy as np

from structjax.app.data.examples import Expected
from structjax.app.data.token_columns import Tokens
from structjax.app.outputs.dependencies import MAX_WORDS
from structjax.app.protocols.featurizer import SAMPLE_WORD, Featurizer, Sites
from structjax.app.tasks.dependency.arc_features import outer_product
from structjax.app.tasks.dependency.word_readings import WordReader
from structjax.core.inference import arc_sites
from structjax.core.rows.token_pairs import token_pairs


@dataclasses.dataclass(frozen=True)
class ArcFeaturizer(Featurizer):
    """Its features are `ArcFeatures`, of what `reader` makes of the tokens."""

    reader: WordReader

    kind = "columns"

    def sites(self, inputs: Any) -> Sites:
        """Returns the features of each pair of words. A sentence past the limit has none."""
        words = self.reader(within_limit(inputs))
        return Sites(self.features.pairs(words, self.reader.ranks), words.lengths**2)

    def sample(self, length: int) -> Any:
        """Returns one sentence of like tokens."""
        return [[(SAMPLE_WORD,) * self.reader.columns] * min(length, MAX_WORDS)]

    def site_bounds(self, sites: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns the tokens from one end of each arc to the other."""
        ends = arc_sites.ends(np.arange(sites))
        return np.minimum(*ends), np.maximum(*ends) + 1

    def words(self, inputs: Any) -> list[list[str]]:
        """Returns the words of the sentences that are parsed."""
        return list(Tokens.of(within_limit(inputs), [0]))

    def embedded(self, vectors: np.ndarray, lengths: np.ndarray) -> Any:
        """Returns the vectors of each pair, side by side."""
        return token_pairs(vectors, *arc_sites.token_ends(arc_sites.num_words(lengths)))

    def bilinear(self, vectors: np.ndarray, lengths: np.ndarray) -> Any:
        """Returns the outer product of each pair's vectors."""
        ends = arc_sites.token_ends(arc_sites.num_words(lengths))
        return token_pairs((vectors, np.arange(len(vectors), dtype=np.int32)), *ends, outer_product)

    def with_columns(self, expected: Expected) -> Expected:
        """Asks for as many columns as training had."""
        return dataclasses.replace(expected, token_columns=self.reader.columns)


def within_limit(sentences: Any) -> list[Any]:
    """Returns the sentences, with an empty one in place of each that is too long to parse."""
    return [sentence if len(sentence) <= MAX_WORDS else [] for sentence in sentences]
