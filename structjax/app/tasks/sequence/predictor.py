"""Defines how a tagger answers."""

import itertools
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from structjax.app.data.sequences import checked_sequences
from structjax.app.estimators.predictor import Predictor
from structjax.app.io.tokens.documents import Document, checked_texts
from structjax.app.protocols.scored import Scored
from structjax.app.tasks.sequence import unknown_tags
from structjax.app.tasks.sequence.tags import distinct_tags
from structjax.app.tasks.sequence.task import named_tags
from structjax.core import shapes


class TagPredictor(Predictor):
    """The half of `SequenceTagger` that answers."""

    def predict(self, X: Any, *, known: Any = None) -> list[list[Hashable]]:
        """Returns the best tags of each sequence.

        Args:
          X: Sequences of the kind that `fit` took.
          known: For each sequence, the tags that its tokens must get, or None where they are free.
        """
        return self._outputs(self._given(X, known).best())

    def predict_marginals(self, X: Any, *, known: Any = None) -> list[list[dict[Hashable, float]]]:
        """Returns, for each token of each sequence, a dict from each tag to its probability.

        Args:
          X: The sequences.
          known: As in `predict`.
        """
        scored = self._given(X, known)
        rows = (
            dict(zip(self.classes_, row, strict=True)) for row in scored.probabilities().tolist()
        )
        return [list(itertools.islice(rows, length)) for length in scored.lengths]

    def predict_spans(
        self, texts: Iterable[str], *, confidence: bool = False
    ) -> list[list[dict[str, Any]]]:
        """Returns the `start`, `end`, `label` and `text` of each span in each raw text.

        Args:
          texts: Strings, which are cut into tokens and sentences as the training data were.
          confidence: Whether each span also gets the probability of its least sure tag.
        """
        self._check_fitted()
        texts = checked_texts(texts)
        task: Any = self.model_.task
        expected, has_spans = self.model_.expected, task.tags.scheme is not None
        if (expected.inputs, expected.token_columns) != ("columns", 1) or not has_spans:
            raise ValueError("predict_spans needs a tagger of plain words whose tags mark spans")
        documents = [Document.of(text, expected) for text in texts]
        scored = self._scored([words for document in documents for words in document.inputs])
        best = scored.best()
        sizes = np.array([len(document.offsets) for document in documents], int)
        tags = shapes.cut([*itertools.chain(*best)], sizes)
        sure = (
            shapes.cut([*itertools.chain(*scored.confidences(best))], sizes) if confidence else ()
        )
        return [Document.spans(*parts) for parts in itertools.zip_longest(documents, tags, sure)]

    def predict_single(self, xseq: Any) -> list[Hashable]:
        """Returns the tags of one sequence."""
        return self.predict([xseq])[0]

    def predict_marginals_single(self, xseq: Any) -> list[dict[Hashable, float]]:
        """Returns the marginals of one sequence."""
        return self.predict_marginals([xseq])[0]

    @property
    def classes_(self) -> list[Hashable]:
        """The tags that it can predict, which are those that it was trained on."""
        self._check_fitted()
        return list(self.model_.task.labels)

    def _gold(self, y: Any) -> Any:
        """Returns checked tags, with None for unknown ones and names for numbered ones."""
        y = unknown_tags.marked(checked_sequences(y, "tags"), self._setting("unknown"))
        distinct_tags(y, or_none=True)  # It names a token that has no tag.
        return named_tags(y, self._setting("tag_names"))

    def _given(self, X: Any, known: Any) -> Scored:
        """Returns the potentials of `X`, under which any `known` tags must be kept."""
        scored = self._scored(X)
        return scored if known is None else scored.given(self._gold(known))
