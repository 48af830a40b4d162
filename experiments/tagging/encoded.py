"""Tagged sentences as the arrays that `fit` and `predict` take."""

from collections.abc import Sequence

import numpy as np

import structjax as sj
from experiments.corpora.conll import Tagged


class Encoded:
    """Sentences to train on and sentences to score, under the features and tags of the first.

    Attributes:
      tags: Their numbering.
      train: The inputs, tags and lengths.
      test: The inputs and lengths.
      gold: The test sentences' tags.
    """

    def __init__(
        self, train: Tagged, test: Tagged, templates: Sequence[str], *, scheme: str = "auto"
    ) -> None:
        features = sj.text_features(train.sentences, templates)
        self.tags, self.gold = sj.tag_set(train.tags, scheme=scheme), test.tags
        x, lengths = features.transform(train.sentences)
        self.train = x, self.tags.encode(train.tags), lengths
        self.test = features.transform(test.sentences)

    def named(self, predicted: np.ndarray) -> list[list[str]]:
        """Returns each test sentence's tags, given their numbers."""
        _, lengths = self.test
        return self.tags.decode(predicted, lengths)

    def span_f1(self, predicted: np.ndarray) -> float:
        """Scores the test sentences' tags, given their numbers."""
        return sj.sequence_scores(self.gold, self.named(predicted))["span_f1"]
