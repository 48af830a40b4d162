"""Describes every span of a sentence by the tokens at its two ends and by its width."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
import scipy

from structjax.app.data.key_index import by_frequency, finder
from structjax.app.outputs.trees import checked_tokens
from structjax.app.tasks.tree.grammar import TaggedSentences
from structjax.app.text.text_features import TextFeatures, indicators
from structjax.core import shapes
from structjax.core.inference import span_sites

_WIDTHS = np.array([1, 2, 3, 4, 5, 7, 10, 15, 20, 30])  # The widest span of each bin but the last.
_TOKEN_FEATURES = 2**26  # More than any treebank has.


def _tags(*offsets: int) -> str:
    """Returns the template that joins the tags at these offsets."""
    return "&".join(f"text[{offset},1]" for offset in offsets)


DEFAULT_TEMPLATES = (
    "| | width",
    *(f"{function}[{offset}] | |" for function in ("lower", "suffix2") for offset in (-1, 0)),
    *(f"| {function}[{offset}] |" for function in ("lower", "suffix2") for offset in (0, 1)),
    *(f"{_tags(*run)} | |" for run in ([-1], [0], [-2, -1], [-1, 0], [0, 1], [-1, 0, 1])),
    *(f"| {_tags(*run)} |" for run in ([0], [1], [-1, 0], [0, 1], [1, 2], [-1, 0, 1])),
    *(f"{_tags(first)} | {_tags(last)} |" for first in (-1, 0) for last in (0, 1)),
    f"{_tags(0)} | {_tags(0)} | width",
)


@dataclasses.dataclass(frozen=True, eq=False)
class SpanFeatures:
    """The features of some span templates. See `span_features`."""

    templates: tuple[str, ...]
    tokens: TextFeatures  # The token templates that they use.
    keys: np.ndarray  # For each feature, its template and that one's values, as one number.

    @property
    def num_features(self) -> int:
        """The number of columns that `transform` returns."""
        return len(self.keys)

    def transform(self, sentences: TaggedSentences) -> tuple[scipy.sparse.csr_array, np.ndarray]:
        """Returns the features of each span. Those that training did not see are left out.

        Args:
          sentences: Lists of (word, tag) pairs.

        Returns:
          A 0/1 matrix of shape `[spans, num_features]`, and how many spans each sentence has.
        """
        sentences = checked_tokens(sentences)
        find = finder(self.keys, [np.arange(self.num_features)])
        columns = np.vstack([find(keys[None]) for keys in self._keys(sentences)])
        x = indicators(columns, self.num_features)
        return x, span_sites.checked_spans(list(map(len, sentences)))

    def extended(self, sentences: TaggedSentences) -> SpanFeatures:
        """Returns these features, followed by the new ones that `sentences` have."""
        sentences = checked_tokens(sentences)
        wider = dataclasses.replace(self, tokens=self.tokens.extended(sentences))
        seen = np.concatenate(list(map(by_frequency, wider._keys(sentences))))
        new = seen[np.isin(seen, self.keys, assume_unique=True, invert=True)]
        return dataclasses.replace(wider, keys=np.append(self.keys, new))

    def name(self, feature: int) -> str:
        """Returns the name of a column of `transform`'s matrix, with "|" between its parts."""
        rest, template = divmod(int(self.keys[feature]), len(self.templates))
        ends, width = divmod(rest, 1 + len(_WIDTHS))
        first, last = (self.tokens.name(number - 1) for number in divmod(ends, _TOKEN_FEATURES))
        _, _, has_width = _parts(self.templates[template])
        least = np.append(0, _WIDTHS)[width] + 1
        parts = first, last, f"width from {least}" if has_width else ""
        return " | ".join("" if part == "bias" else part for part in parts).strip()

    def _keys(self, sentences: TaggedSentences) -> Iterator[np.ndarray]:
        """Yields, for each template, a key of its three parts' values at each span."""
        values = 1 + self.tokens.columns(sentences).astype(np.int64)  # 0 is an unknown feature.
        value = dict(zip(self.tokens.templates, values, strict=True))
        words = np.array([*map(len, sentences)], int)
        spans = span_sites.checked_spans(words)
        start, end = span_sites.bounds(shapes.ranges(np.zeros_like(spans), spans))
        offset, bins = (words.cumsum() - words).repeat(spans), _WIDTHS.searchsorted(end - start)
        for number, (first, last, width) in enumerate(map(_parts, self.templates)):
            ends = value[first][offset + start] * _TOKEN_FEATURES + value[last][offset + end - 1]
            keys = (ends * (1 + len(_WIDTHS)) + bins * width) * len(self.templates) + number
            yield keys.astype(np.uint64)


def _parts(template: str) -> tuple[str, str, bool]:
    """Returns a span template's parts for the first and last token, and whether it has a width."""
    parts = [part.strip() for part in str(template).split("|")]
    if len(parts) != 3 or parts[2] not in ("", "width"):
        raise ValueError(
            f"the span template {template!r} must be 'FIRST | LAST |' or 'FIRST | LAST | width', "
            "where FIRST and LAST are token templates or empty"
        )
    return parts[0] or "bias", parts[1] or "bias", bool(parts[2])


def span_features(
    sentences: TaggedSentences, templates: Sequence[str] = DEFAULT_TEMPLATES
) -> SpanFeatures:
    """Learns which features the templates find in the spans of the training sentences.

    A template joins three parts into one feature, with "|" between them: a template of
    `text_features` at the span's first token, one at its last token, and "width" for its binned
    number of words. Any may be empty. So `text[-1,1] | text[1,1] |` is the tags on either side.

    Args:
      sentences: Lists of (word, tag) pairs.
      templates: By default, words and tags at and around both ends. They assume no language.

    Returns:
      A `SpanFeatures`, whose `transform` gives a matrix of shape `[spans, features]`.

    Examples:
      >>> sentences = [[("we", "PRP"), ("won", "VBD")]]
      >>> x, lengths = span_features(sentences, ["lower[0] | |", "| | width"]).transform(sentences)
      >>> x.toarray().astype(int).tolist(), lengths.tolist()
      ([[1, 0, 1, 0], [1, 0, 0, 1], [0, 1, 1, 0]], [3])
    """
    if isinstance(templates, str) or not templates:
        raise ValueError(f"templates must be a list of one or more strings, got {templates!r}")
    used = dict.fromkeys(part for template in templates for part in _parts(template)[:2])
    blank = SpanFeatures(tuple(templates), TextFeatures(tuple(used)), np.zeros(0, np.uint64))
    if not (features := blank.extended(sentences)).num_features:
        raise ValueError("sentences has no token: there is nothing to train on")
    return features
