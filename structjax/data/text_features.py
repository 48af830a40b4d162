"""The features that templates find in sentences, each with its column."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from structjax.data import templates as template_language
from structjax.data.key_index import MIXER, KeyIndex, distinct
from structjax.data.template_plan import Plan
from structjax.data.templates import Functions
from structjax.data.token_columns import Sentences, Tokens

_MOST_GUESSES = 2**22


@dataclasses.dataclass(frozen=True)
class TextFeatures:
    """See `text_features`."""

    templates: tuple[str, ...]
    functions: Functions
    values: dict[tuple[str, int], dict[str, int]]  # Numbers the results of a function on a column.
    keys: (
        np.ndarray
    )  # For each feature, the numbers of its terms' values as digits in base `MIXER`.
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
        tokens, plan = Tokens(sentences), self._plan
        table = plan.word_table(tokens)
        # A template of one term is looked up once for each word, and not for each token.
        of_word = self._index.find(
            table[:, plan.readings[0, plan.single]] + plan.salts[plan.single]
        )
        columns = np.empty(tokens.count * len(self.templates), np.int32)
        pointers = np.zeros(tokens.count + 1, np.int64 if len(columns) >= 2**31 else np.int32)
        for first, rows in plan.rows_around(tokens):
            found = np.empty((len(self.templates), rows.shape[1]), np.int32)
            words = rows[plan.places[0, plan.single]] * len(plan.single)
            found[plan.single] = of_word.take(words + np.arange(len(plan.single))[:, None])
            keys = plan.keys(table, rows, plan.joint) + plan.salts[plan.joint, None]
            found[plan.joint] = self._index.find(keys)
            known = found >= 0
            ends = pointers[first] + known.sum(axis=0).cumsum()
            pointers[first + 1 : first + 1 + len(ends)] = ends
            columns[pointers[first] : ends[-1]] = found.T[known.T]
        entries = np.ones(pointers[-1], np.float32), columns[: pointers[-1]], pointers
        return scipy.sparse.csr_array(entries, (tokens.count, self.num_features)), tokens.lengths

    def extended(self, sentences: Sentences) -> "TextFeatures":
        """Returns these features, followed by the new ones that `sentences` have."""
        return self._extended(Tokens(sentences))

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

    @functools.cached_property
    def _plan(self) -> Plan:
        return Plan(self.templates, self.functions, self.values)

    @functools.cached_property
    def _index(self) -> KeyIndex:
        return KeyIndex(self.keys + self._plan.salts[self.owners])

    def _extended(self, tokens: Tokens) -> "TextFeatures":
        values = {reading: dict(known) for reading, known in self.values.items()}
        plan = Plan(self.templates, self.functions, values)
        table = plan.word_table(tokens, learn=True)
        rows = np.hstack([rows for _, rows in plan.rows_around(tokens)])
        keys, owners = [self.keys], [self.owners]
        for number in range(len(self.templates)):
            found = distinct(plan.keys(table, rows, np.array([number]))[0])
            keys.append(found[self._index.find(found + plan.salts[number : number + 1]) < 0])
            owners.append(np.full(len(keys[-1]), number, np.int32))
        return TextFeatures(
            self.templates, self.functions, values, np.concatenate(keys), np.concatenate(owners)
        )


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
    tokens = Tokens(sentences)
    if not tokens.count:
        raise ValueError("sentences has no token: there is nothing to train on")
    if templates is None:
        templates = template_language.default_templates(columns=tokens.width)
    if isinstance(templates, str) or not templates:
        raise ValueError(f"templates must be a list of one or more strings, got {templates!r}")
    nothing = np.zeros(0, np.uint64), np.zeros(0, np.int32)
    return TextFeatures(tuple(templates), dict(functions or {}), {}, *nothing)._extended(tokens)
