"""The features that templates find in sentences, each with its column."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import scipy

from structjax import threads
from structjax.data import templates as template_language
from structjax.data.feature_index import FeatureIndex, Found
from structjax.data.key_index import MIXER, by_frequency, counted, places
from structjax.data.sequences import checked_sequences
from structjax.data.template_plan import Pattern, Plan, Text
from structjax.data.templates import Functions
from structjax.data.token_columns import Sentences, Tokens, most_columns

_MOST_GUESSES = 2**22


@dataclasses.dataclass(frozen=True)
class TextFeatures:
    """See `text_features`."""

    templates: tuple[str, ...]
    functions: Functions
    values: dict[tuple[str, int], dict[str, int]]  # Numbers the results of a function on a column.
    keys: np.ndarray  # For each feature, its terms' values as digits in base `MIXER`.
    owners: np.ndarray  # For each feature, its template.

    @property
    def num_features(self) -> int:
        """The number of columns that `transform` returns."""
        return len(self.keys)

    @property
    def token_columns(self) -> int:
        """How many columns a token must have."""
        return 1 + max((column for _, column in self.values), default=0)

    def transform(self, sentences: Sentences) -> tuple[scipy.sparse.csr_array, np.ndarray]:
        """Returns a 0/1 matrix with a row for each token, and the length of each sentence.

        Features that the training sentences did not have are left out.
        """
        found = self._find(sentences)
        return found.matrix(), found.lengths

    def extended(self, sentences: Sentences) -> "TextFeatures":
        """Returns these features, followed by the new ones that `sentences` have."""
        return _extended(self, sentences)[0]

    def name(self, feature: int) -> str:
        """Returns a feature as "template=values", by trying which values give its key."""
        template = self.templates[self.owners[feature]]
        terms = template_language.parse(template)
        choices = [["?", "<start>", "<end>", *self.values[t.function, t.column]] for t in terms]
        if not terms or math.prod(map(len, choices[:-1])) > _MOST_GUESSES:
            return template
        leading: np.ndarray = np.zeros(1, np.uint64)
        for strings in choices[:-1]:
            leading = (
                (leading[:, None] + np.arange(len(strings), dtype=np.uint64)) * MIXER
            ).ravel()
        guess = (last := self.keys[feature] - leading).argmin()
        numbers = [*np.unravel_index(guess, [*map(len, choices[:-1]), 1])[:-1], last[guess]]
        return template + "=" + "|".join(c[n] for c, n in zip(choices, numbers, strict=True))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles without the caches."""
        return type(self), (self.templates, self.functions, self.values, self.keys, self.owners)

    def _find(self, sentences: Sentences) -> Found:
        return self._index.find(self._plan.read(Tokens.of(sentences, self._plan.columns)))

    @functools.cached_property
    def _plan(self) -> Plan:
        return Plan(self.templates, self.functions, self.values)

    @functools.cached_property
    def _index(self) -> FeatureIndex:
        return FeatureIndex(self._plan, self.keys, self.owners)


def blank(templates: Sequence[str], functions: Functions | None = None) -> TextFeatures:
    """Returns templates that have found no feature yet."""
    nothing = np.zeros(0, np.uint64), np.zeros(0, np.int32)
    return TextFeatures(tuple(templates), dict(functions or {}), {}, *nothing)


def multiplier(features: TextFeatures, weights: np.ndarray) -> Callable[[Sentences], np.ndarray]:
    """Returns `sentences -> features.transform(sentences)[0] @ weights`, in a third of the time."""
    # Most features never get a weight. Without them, the tables are nearer to fitting the cache.
    used = np.flatnonzero((weights[: features.num_features] != 0).any(axis=1))
    features = dataclasses.replace(features, keys=features.keys[used], owners=features.owners[used])
    rows = np.zeros((len(used) + 1, weights.shape[1]), weights.dtype)  # The last is for the rest.
    weights.take(used, axis=0, out=rows[:-1], mode="clip")
    return lambda sentences: features._find(sentences).times(rows)


def learn(features: TextFeatures, sentences: Sentences) -> tuple[TextFeatures, Found]:
    """Returns `features.extended(sentences)` and what those find, from one reading."""
    features, text = _extended(features, sentences)
    return features, features._index.find(text)


def _extended(features: TextFeatures, sentences: Sentences) -> tuple[TextFeatures, Text]:
    values = {reading: dict(known) for reading, known in features.values.items()}
    plan = Plan(features.templates, features.functions, values)
    text = plan.read(Tokens.of(sentences, plan.columns), learn=True)
    keys, owners = [features.keys], [features.owners]
    for template, found in sorted(_keys(plan, text), key=lambda pair: pair[0]):
        old = features.keys[features.owners == template]
        keys.append(found[places(old, found) < 0] if len(old) else found)
        owners.append(np.full(len(keys[-1]), template, np.int32))
    more = {"values": values, "keys": np.concatenate(keys), "owners": np.concatenate(owners)}
    return dataclasses.replace(features, **more), text  # type: ignore[arg-type]


def _keys(plan: Plan, text: Text) -> Iterator[tuple[int, np.ndarray]]:
    """Yields each template with its distinct keys."""
    words = [np.bincount(rows, minlength=text.table.shape[1]) for rows in plan.words(text)]
    singles = zip(plan.singles, plan.single_places, plan.single_readings, strict=True)
    for template, place, reading in singles:
        counts = np.bincount(text.table[reading].view(np.int64), words[place])
        yield template, by_frequency(np.arange(len(counts), dtype=np.uint64), counts)

    def joint(pattern: Pattern) -> list[np.ndarray]:
        keys = plan.keys(text, pattern)
        return [by_frequency(*counted(keys.take(text.tokens + shift))) for shift in pattern.shifts]

    for pattern, found in zip(plan.patterns, threads.each(joint, plan.patterns), strict=True):
        yield from zip(pattern.templates, found, strict=True)


def text_features(
    sentences: Sentences,
    templates: Sequence[str] | None = None,
    *,
    functions: Functions | None = None,
) -> TextFeatures:
    """Learns which features the templates find in the training sentences.

    A template is "bias", or terms joined by "&" into one feature. The term `f[offset]` is the
    function `f` of the word at that offset from the token, and `f[offset,column]` takes another
    column. The functions are `text`, `lower`, `shape`, `prefixN` and `suffixN`.

    Args:
      sentences: Lists of tokens. A token is a word, or a tuple of a word and other columns.
      templates: By default, `default_templates` for the tokens' number of columns.
      functions: More functions from a string to a string, by their names in the templates.

    >>> features = text_features([["Ana", "came"]], ["shape[0]", "lower[-1] & suffix1[0]"])
    >>> x, lengths = features.transform([["Eva", "came"]])
    >>> x.toarray().astype(int).tolist(), lengths.tolist()
    ([[1, 0, 1, 0], [0, 1, 0, 0]], [2])
    """
    sentences = checked_sequences(sentences, "sentences")
    if not any(map(len, sentences)):
        raise ValueError("sentences has no token: there is nothing to train on")
    if templates is None:
        templates = template_language.default_templates(columns=most_columns(sentences))
    if isinstance(templates, str) or not templates:
        raise ValueError(f"templates must be a list of one or more strings, got {templates!r}")
    return blank(templates, functions).extended(sentences)
