"""The estimator for parse trees."""

import sys
from typing import Any

from structjax.data.brackets import tree_scores
from structjax.data.trees import TRACE, Bracket, checked_tokens
from structjax.estimators.base import Estimator
from structjax.models.labelled import Labelled
from structjax.models.model import Model


class TreeParser(Estimator):
    """Predicts a constituency tree for each tagged sentence.

    `X` is a list of sentences, each a list of (word, tag) pairs. `y` holds bracketed strings or
    `nltk.Tree`s, and predictions are bracketed strings. The options are those of `structjax train`,
    with `random_state` for its `seed`.

    >>> X, y = [[("we", "PRP"), ("won", "VBD")]], ["(S (NP (PRP we)) (VP (VBD won)))"]
    >>> TreeParser().fit(X, y).predict([[("they", "PRP"), ("lost", "VBD")]])
    ['(S (NP (PRP they)) (VP (VBD lost)))']
    """

    _task = "tree"

    def predict_marginals(self, X: Any) -> list[dict[Bracket, float]]:
        """Returns, for each sentence, a dict from (label, start, end) to its probability."""
        scored = self._scored(X)
        task: Any = scored.task
        return task.bracket_probabilities(scored.probabilities(), scored.lengths)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Returns the labelled bracket F1."""
        gold = self._labelled(None, X, y).outputs
        return tree_scores(gold, self.predict(X), sample_weight)["bracket_f1"]

    def _inputs(self, X: Any) -> Any:
        """Leaves out the traces that `nltk.Tree.pos` lists, as the trees do."""
        sentences = checked_tokens(super()._inputs(X))
        return [[token for token in sentence if token[1] != TRACE] for sentence in sentences]

    def _labelled(self, model: Model | None, X: Any, y: Any) -> Labelled:
        data = super()._labelled(model, X, y)
        if isinstance(y, str):
            raise TypeError("y must be a list of trees, got one string")
        written = [
            t.pformat(margin=sys.maxsize) if hasattr(t, "pformat") else t for t in data.outputs
        ]
        return data._replace(outputs=written)
