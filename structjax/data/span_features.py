"""Features of every span of a sentence, from the tokens at its two ends and from its width."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
import scipy

from structjax import shapes
from structjax.data import span_sites
from structjax.data.grammar import TaggedSentences
from structjax.data.key_index import by_frequency, counted, places
from structjax.data.text_features import TextFeatures, text_features
from structjax.data.trees import checked_tokens

_WIDTHS = np.array([1, 2, 3, 4, 5, 7, 10, 15, 20, 30])  # The widest span of each bin but the last.
_TOKEN_FEATURES = 2**26  # More than any treebank has.


def _tags(*offsets: int) -> str:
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
    """See `span_features`."""

    templates: tuple[str, ...]
    tokens: TextFeatures  # The token templates that they use.
    keys: np.ndarray  # For each feature, its template and that one's values, as one number.

    @property
    def num_features(self) -> int:
        """The number of columns that `transform` returns."""
        return len(self.keys)

    def transform(self, sentences: TaggedSentences) -> tuple[scipy.sparse.csr_array, np.ndarray]:
        """Returns a 0/1 matrix with a row for each span, and how many spans each sentence has.

        Features that the training sentences did not have are left out.
        """
        sentences = checked_tokens(sentences)
        lengths = span_sites.checked_spans(list(map(len, sentences)))
        columns = places(self.keys, np.column_stack(list(self._keys(sentences))))
        known = columns >= 0
        pointers = np.append(0, known.sum(axis=1).cumsum())
        entries = np.ones(pointers[-1], np.float32), columns[known], pointers
        return scipy.sparse.csr_array(entries, (len(columns), self.num_features)), lengths

    def extended(self, sentences: TaggedSentences) -> "SpanFeatures":
        """Returns these features, followed by the new ones that `sentences` have."""
        sentences = checked_tokens(sentences)
        tokens = self.tokens.extended(sentences)
        return dataclasses.replace(self, tokens=tokens)._with_keys(sentences)

    def name(self, feature: int) -> str:
        """Returns a feature as its parts' names, with "|" between them."""
        rest, template = divmod(int(self.keys[feature]), len(self.templates))
        ends, width = divmod(rest, 1 + len(_WIDTHS))
        first, last = (self.tokens.name(number - 1) for number in divmod(ends, _TOKEN_FEATURES))
        _, _, has_width = _parts(self.templates[template])
        least = np.append(0, _WIDTHS)[width] + 1
        parts = first, last, f"width from {least}" if has_width else ""
        return " | ".join("" if part == "bias" else part for part in parts).strip()

    def _with_keys(self, sentences: TaggedSentences) -> "SpanFeatures":
        found = np.concatenate([by_frequency(*counted(keys)) for keys in self._keys(sentences)])
        new = found[places(self.keys, found) < 0]
        return dataclasses.replace(self, keys=np.append(self.keys, new))

    def _keys(self, sentences: TaggedSentences) -> Iterator[np.ndarray]:
        """Yields, for each template, a key of its three parts' values at each span."""
        x, words = self.tokens.transform(sentences)
        # The column of `x` that each token template has at each token, from 1, or 0 for none.
        values = np.zeros((len(self.tokens.templates), x.shape[0]), np.int64)
        rows, columns = x.tocoo().coords
        values[self.tokens.owners[columns], rows] = 1 + columns
        value = dict(zip(self.tokens.templates, values, strict=True))

        spans = span_sites.checked_spans(words)
        start, end = span_sites.bounds(shapes.ranges(np.zeros_like(spans), spans))
        offset, bins = (words.cumsum() - words).repeat(spans), _WIDTHS.searchsorted(end - start)
        for number, (first, last, width) in enumerate(map(_parts, self.templates)):
            ends = value[first][offset + start] * _TOKEN_FEATURES + value[last][offset + end - 1]
            keys = (ends * (1 + len(_WIDTHS)) + bins * width) * len(self.templates) + number
            yield keys.astype(np.uint64)


def _parts(template: str) -> tuple[str, str, bool]:
    parts = [part.strip() for part in template.split("|")]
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

    >>> sentence = [("we", "PRP"), ("won", "VBD")]
    >>> x, lengths = span_features([sentence], ["lower[0] | |", "| | width"]).transform([sentence])
    >>> x.toarray().astype(int).tolist(), lengths.tolist()
    ([[1, 0, 1, 0], [1, 0, 0, 1], [0, 1, 1, 0]], [3])
    """
    if isinstance(templates, str) or not templates:
        raise ValueError(f"templates must be a list of one or more strings, got {templates!r}")
    sentences = checked_tokens(sentences)
    used = dict.fromkeys(part for template in templates for part in _parts(template)[:2])
    tokens, no_keys = text_features(sentences, list(used)), np.zeros(0, np.uint64)
    return SpanFeatures(tuple(templates), tokens, no_keys)._with_keys(sentences)
