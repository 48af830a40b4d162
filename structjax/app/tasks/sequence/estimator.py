"""Defines the estimator for tag sequences."""

import itertools
from collections.abc import Hashable
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from structjax.app.data.sample_weights import scoring_weights
from structjax.app.data.sequences import checked_sequences
from structjax.app.estimators.base import Estimator
from structjax.app.model.model import Model
from structjax.app.model.training import Training
from structjax.app.options import Options
from structjax.app.protocols.labelled import Labelled
from structjax.app.tasks.sequence import unknown_tags
from structjax.app.tasks.sequence.predictor import TagPredictor
from structjax.app.tasks.sequence.scores import sequence_scores
from structjax.app.tasks.sequence.task import named_tags


class SequenceTagger(TagPredictor, Estimator):
    """Predicts a tag for each token.

    `X` is a list of sequences. Each is a list of words, of tuples of a word and other columns, of
    feature dicts or of lists of feature names, a `pycrfsuite.ItemSequence`, or a matrix of shape
    `[tokens, features]`. `y` has a list of strings or integers for each, with None for a token that
    is not annotated. The options are those of `structjax train`, with `random_state` for `seed`.

    Examples:
      >>> X = [["Ana", "left", "Lima"], ["in", "Lima"]]
      >>> y = [["B-PER", "O", "B-LOC"], ["O", "B-LOC"]]
      >>> SequenceTagger().fit(X, y).predict_spans(["Ana left"])
      [[{'start': 0, 'end': 3, 'label': 'PER', 'text': 'Ana'}]]

    References:
      Altun, Tsochantaridis and Hofmann (2003), Hidden Markov Support Vector Machines.
    """

    _task = "sequence"

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Returns the share of the annotated tokens that get the right tag.

        Args:
          X: The sequences.
          y: Their gold tags.
          sample_weight: How many times each sequence's tokens count, of shape `[sequences]`.
        """
        predicted = self.predict(X)
        gold = checked_sequences(self._gold(y), "tags", list(map(len, predicted)))
        task: Any = self.model_.task
        gold = [*task.tags.respelled(gold)]
        if not sum(lengths := list(map(len, unknown_tags.known(gold)))):
            raise ValueError("X has no token to score")
        weights = scoring_weights(sample_weight, len(lengths), repeats=lengths)
        pairs = zip(itertools.chain(*gold), itertools.chain(*predicted), strict=True)
        return float(np.average([a == b for a, b in pairs if a is not None], weights=weights))

    @property
    def transition_features_(self) -> dict[tuple[Hashable, Hashable], float]:
        """The weight of each pair of neighbouring tags. Spans are learned as IOBES."""
        check_is_fitted(self)
        task: Any = self.model_.task
        return task.transitions(self.model_.learned.shared)

    @property
    def state_features_(self) -> dict[tuple[str, Hashable], float]:
        """A linear model's weight for each feature and tag, where it is not zero."""
        check_is_fitted(self)
        return self.model_.feature_weights

    def _labelled(self, model: Model | None, X: Any, y: Any) -> Labelled:
        data = super()._labelled(model, X, y)
        gold = self._gold(data.outputs)
        if model is not None:  # One that comes from `init` may have these options of its own.
            gold = unknown_tags.marked(gold, model.options.unknown)
            gold = named_tags(gold, None if self._setting("tag_names") else model.options.tag_names)
        return data._replace(outputs=gold)

    def _begin(self, X: Any, y: Any, weights: Any, classes: Any, options: Options) -> Training:
        classes = None if classes is None else self._gold([classes])[0]
        return super()._begin(X, y, weights, classes, options)


def span_scorer(estimator: Any, X: Any, y: Any) -> float:
    """Returns a fitted estimator's span F1. Give it to scikit-learn's tools as `scoring=`.

    Args:
      estimator: One that predicts spans or their tags, or a pipeline that ends in a tagger.
      X: The sequences.
      y: Their gold outputs.
    """
    is_ours = isinstance(estimator, Estimator)
    scores = estimator.evaluate(X, y) if is_ours else sequence_scores(y, estimator.predict(X))
    if "span_f1" not in scores:
        raise ValueError("span_scorer needs spans, or tags that mark them, such as B-PER and O")
    return scores["span_f1"]
