"""Texts on their way through a tagger and out as JSON, whether they came raw or annotated."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from structjax.data.examples import Predictions
from structjax.data.spans import Span, marks_spans
from structjax.formats import tokens
from structjax.formats.reader import Request


class Document(NamedTuple):
    """A text and its tokens."""

    text: str
    offsets: tokens.Offsets

    @property
    def words(self) -> list[str]:
        """The tokens' texts."""
        return tokens.words(self.text, self.offsets)


def tokenized(text: str, request: Request) -> Document:
    """Returns the text split as the model's training texts were."""
    if (name := request.schema.get("tokenizer", tokens.TOKENIZER)) != tokens.TOKENIZER:
        raise ValueError(f"the model needs the tokenizer {name!r}, which this version lacks")
    return Document(text, tokens.tokenize(text))


def predicted_fields(
    documents: Sequence[Document | None], predictions: Predictions, labels: Sequence[str]
) -> list[dict[str, Any]]:
    """Returns what to add to each record. One that came as tokens has None for its document.

    A text gets `spans`, and also `tokens` if the labels are of a kind that marks no spans.
    """
    spanning = marks_spans(labels)

    def fields(document: Document | None, tags: Any, sure: Any = None) -> dict[str, Any]:
        if document is None:
            rounded = {} if sure is None else {"confidence": [round(float(p), 4) for p in sure]}
            return {"tags": list(tags), **rounded}
        if spanning:
            return {"spans": tokens.text_spans(*document, tags, sure)}
        each = (Span(position, position + 1, tag) for position, tag in enumerate(tags))
        return {"spans": [], "tokens": [tokens.describe_span(*document, s, sure) for s in each]}

    added = []
    for example, document in enumerate(documents):
        sure = None if predictions.confidence is None else predictions.confidence[example]
        added.append(fields(document, predictions.best[example], sure))
        if predictions.nbest is not None:
            added[-1]["nbest"] = [
                {**fields(document, tags), "score": float(score)}
                for tags, score in predictions.nbest[example]
            ]
    return added


def as_json(record: object) -> str:
    """Returns one line of JSON that UTF-8 can encode, even if a text has half a surrogate pair."""
    return json.dumps(record, ensure_ascii=False).encode(errors="backslashreplace").decode()
