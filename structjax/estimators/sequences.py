"""The estimator for tag sequences."""

import itertools
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from structjax.data.sample_weights import scoring_weights
from structjax.data.sequences import checked_sequences
from structjax.estimators.base import Estimator
from structjax.formats import tokens
from structjax.models import inspection


class SequenceTagger(Estimator):
    """Predicts a tag for each token.

    `X` is a list of sequences. Each is a list of words, of tuples of a word and other columns, of
    feature dicts or of lists of feature names, or is a matrix with a row for each token. `y` has a
    list of strings or integers for each. The options are those of `structjax train`, with
    `random_state` for its `seed`.

    >>> X, y = [["Ana", "left", "Lima"], ["in", "Lima"]], [["B-PER", "O", "B-LOC"], ["O", "B-LOC"]]
    >>> SequenceTagger().fit(X, y).predict_spans(["Ana left"])
    [[{'start': 0, 'end': 3, 'label': 'PER', 'text': 'Ana'}]]
    """

    _task = "sequence"

    def predict_marginals(self, X: Any) -> list[list[dict[Hashable, float]]]:
        """Returns, for each token of each sequence, a dict from each tag to its probability."""
        scored = self._scored(X)
        rows = (
            dict(zip(self.classes_, row, strict=True)) for row in scored.probabilities().tolist()
        )
        return [list(itertools.islice(rows, length)) for length in scored.lengths]

    def predict_spans(self, texts: Iterable[str]) -> list[list[dict[str, Any]]]:
        """Returns the `start`, `end`, `label` and `text` of each span in each raw text."""
        check_is_fitted(self)
        if isinstance(texts, str):
            raise TypeError("texts must be a list of strings, got one string")
        task: Any = self.model_.task
        expected, has_spans = task.expected({}), task.tags.scheme is not None
        if (expected.inputs, expected.token_columns) != ("columns", 1) or not has_spans:
            raise ValueError("predict_spans needs a tagger of plain words whose tags mark spans")
        texts = list(texts)
        offsets = list(map(tokens.tokenize, texts))
        tags = self.predict(list(map(tokens.words, texts, offsets)))
        return list(map(tokens.text_spans, texts, offsets, tags))

    def predict_single(self, xseq: Any) -> list[Hashable]:
        """Returns the tags of one sequence."""
        return self.predict([xseq])[0]

    def predict_marginals_single(self, xseq: Any) -> list[dict[Hashable, float]]:
        """Returns the marginals of one sequence."""
        return self.predict_marginals([xseq])[0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Returns the share of tokens that get the right tag, weighted by their sequences."""
        predicted = self.predict(X)
        lengths = list(map(len, predicted))
        gold = checked_sequences(y, "tags", lengths)
        if not sum(lengths):
            raise ValueError("X has no token to score")
        weights = scoring_weights(sample_weight, len(lengths), repeats=lengths)
        pairs = zip(itertools.chain(*gold), itertools.chain(*predicted), strict=True)
        return float(np.average([a == b for a, b in pairs], weights=weights))

    @property
    def classes_(self) -> list[Hashable]:
        """The tags that it can predict."""
        check_is_fitted(self)
        return list(self.model_.task.labels)

    @property
    def transition_features_(self) -> dict[tuple[Hashable, Hashable], float]:
        """The weight of each pair of neighbouring tags. Spans are learned as IOBES."""
        check_is_fitted(self)
        return inspection.transitions(self.model_)

    @property
    def state_features_(self) -> dict[tuple[str, Hashable], float]:
        """A linear model's weight for each feature and tag, where it is not zero."""
        check_is_fitted(self)
        return inspection.feature_weights(self.model_)
