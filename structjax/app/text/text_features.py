"""Gives each feature that templates find in the training sentences a column of a matrix."""

from __future__ import annotations

import collections
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy

from structjax.app.data.key_index import MIXER, by_frequency, finder, small_finder
from structjax.app.data.sequences import checked_sequences
from structjax.app.data.token_columns import Sentences, cells_of, narrowed
from structjax.app.text.gazetteer import Gazetteer
from structjax.app.text.template_keys import (
    LISTED,
    SPECIAL_VALUES,
    TermRows,
    Text,
    Values,
    key_maker,
    text_reader,
)
from structjax.app.text.templates import BIAS, Functions, Term, default_templates, parse

GAZETTEER = "gazetteer"  # In templates, the function that gives a token's place in a listed name.

_MOST_GUESSES = 2**22
_KEYS_AT_ONCE, _NUMBERS_AT_ONCE = 2**14, 2**18  # So many stay in the processor's cache.


@dataclasses.dataclass(frozen=True)
class TextFeatures:
    """The features of some templates. See `text_features`."""

    templates: tuple[str, ...]
    functions: Functions = dataclasses.field(default_factory=dict)
    values: Values = dataclasses.field(default_factory=dict)
    # For each feature, its key and the number of its template.
    keys: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, np.uint64))
    owners: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, np.int32))
    gazetteer: Gazetteer | None = None
    # If training left out columns, which it used. Templates count only those.
    used: tuple[bool, ...] = ()

    kind = "columns"

    @property
    def num_features(self) -> int:
        """The number of columns that `transform` returns."""
        return len(self.keys)

    @property
    def token_columns(self) -> int:
        """How many columns a token must have."""
        return 1 + max([0, *(column for _, column in self.values)])

    def transform(self, sentences: Sentences) -> tuple[scipy.sparse.csr_array, np.ndarray]:
        """Returns the features of each token. Those that training did not see are left out.

        Args:
          sentences: Lists of tokens, as `text_features` takes them.

        Returns:
          A 0/1 matrix of shape `[tokens, num_features]`, and the length of each sentence.
        """
        text = self._read(sentences)
        return indicators(self._columns(text), self.num_features), text.lengths

    def columns(self, sentences: Sentences) -> np.ndarray:
        """Returns each template's feature at each token, or -1, as `[templates, tokens]`."""
        return self._columns(self._read(sentences))

    def extended(self, sentences: Sentences) -> TextFeatures:
        """Returns these features, followed by the new ones that `sentences` have."""
        return self._extended(sentences)[0]

    def learn(self, sentences: Sentences) -> tuple[TextFeatures, scipy.sparse.csr_array]:
        """Returns `extended(sentences)` and their matrix of bytes, and reads them only once."""
        features, text = self._extended(sentences)
        return features, indicators(features._columns(text), features.num_features, np.int8)

    def name(self, feature: int) -> str:
        """Returns the name of a column of `transform`'s matrix, as in "lower[-1]=the"."""
        return self.names_of([feature])[0]

    def names_of(self, features: Any) -> list[str]:
        """Returns the name of each of some features."""
        features = np.asarray(features, int)
        names, owners = np.empty(len(features), object), self.owners[features]
        for template in np.unique(owners):
            is_of_template = owners == template
            names[is_of_template] = self._named(template, self.keys[features[is_of_template]])
        return names.tolist()

    def multiplier(self, weights: np.ndarray) -> Callable[[Sentences], np.ndarray]:
        """Returns a quick way to compute `transform(sentences)[0] @ weights`.

        It builds no matrix, and adds up what a word says at each place once for all its tokens.
        """
        # Most features never get a weight. Without them, more of the tables fit the cache.
        used = np.flatnonzero((weights[: self.num_features] != 0).any(axis=1))
        kept = dataclasses.replace(self, keys=self.keys[used], owners=self.owners[used])
        rows = np.vstack([weights[used], np.zeros_like(weights[:1])])  # The last is feature -1.
        times = kept._adder(rows)
        return lambda sentences: times(kept._read(sentences))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles without the caches."""
        return type(self), tuple(getattr(self, field.name) for field in dataclasses.fields(self))

    @functools.cached_property
    def _terms(self) -> list[tuple[Term, ...]]:
        """The terms of each template."""

        def placed(term: Term) -> Term:
            is_listed = self.gazetteer is not None and term.function == GAZETTEER
            return Term("text", term.offset, LISTED) if is_listed else term

        return [tuple(map(placed, parse(template))) for template in self.templates]

    @functools.cached_property
    def _rows(self) -> TermRows:
        return TermRows(itertools.chain(*self._terms))

    @functools.cached_property
    def _read(self) -> Callable[[Sentences], Text]:
        return self._reader(self.values, learn=False)

    def _reader(self, values: Values, *, learn: bool) -> Callable[[Sentences], Text]:
        """Returns the function that numbers sentences' words. With `learn`, `values` grows."""
        read = text_reader(self._rows, self.functions, values, self.gazetteer, learn=learn)
        return lambda sentences: read(narrowed(sentences, self.used))

    @functools.cached_property
    def _owned(self) -> list[np.ndarray]:
        """The numbers of the features that each template gives."""
        sizes = np.bincount(self.owners, minlength=len(self.templates))
        return np.split(self.owners.argsort(kind="stable"), sizes.cumsum()[:-1])

    @functools.cached_property
    def _by_word(self) -> Callable[[Text], np.ndarray]:
        """Gives the feature that each template of one term has for each distinct word."""
        singles = list(itertools.chain(*self._groups[0].values()))
        if not singles:
            return lambda text: text.values[:0]
        find = small_finder(self.keys, [self._owned[t] for t in singles])
        readings = np.array([self._rows(*self._terms[t])[0] for t in singles])
        return lambda text: find(text.values.take(readings, axis=0))

    @functools.cached_property
    def _by_token(self) -> Callable[[Text, slice], np.ndarray]:
        """Gives the feature that each template of several terms has at some tokens."""
        joint = self._groups[1]
        find = finder(self.keys, [self._owned[t] for t in joint])
        keys = key_maker([self._terms[t] for t in joint], self._rows)
        return lambda text, tokens: find(keys(text, tokens))

    def _columns(self, text: Text) -> np.ndarray:
        """Returns the feature numbers, as `[templates, tokens]`, of sentences that are read."""
        (singles, joint), by_word = self._groups, iter(self._by_word(text))
        columns = np.empty((len(self.templates), text.words.shape[1]), np.int32)
        for place, group in singles.items():
            for template in group:
                columns[template] = next(by_word).take(text.words[place])
        for some in _slices(columns.shape[1], _KEYS_AT_ONCE // len(joint)) if joint else ():
            columns[joint, some] = self._by_token(text, some)
        return columns

    def _extended(self, sentences: Sentences) -> tuple[TextFeatures, Text]:
        """Returns the vocabulary with the sentences' new features, and the sentences as read."""
        values = {reading: dict(known) for reading, known in self.values.items()}
        text, new = self._reader(values, learn=True)(sentences), []
        counts = [np.bincount(words, minlength=text.values.shape[1]) for words in text.words]
        for terms, old in zip(self._terms, self._owned, strict=True):
            if len(terms) > 1:
                keys = by_frequency(key_maker([terms], self._rows)(text, slice(None))[0])
            else:
                reading, place = self._rows(*terms)
                keys = by_frequency(text.values[reading], counts[place])
            new.append(keys[np.isin(keys, self.keys[old], assume_unique=True, invert=True)])
        owners = np.arange(len(new), dtype=np.int32).repeat(list(map(len, new)))
        keys, owners = np.concatenate([self.keys, *new]), np.append(self.owners, owners)
        return dataclasses.replace(self, values=values, keys=keys, owners=owners), text

    @functools.cached_property
    def _groups(self) -> tuple[dict[int, list[int]], list[int]]:
        """The templates of one term, by the row of words that they read, and those of several.

        Their order is that in which weights are added up, so it settles ties between tags.
        """
        singles: dict[int, list[int]] = collections.defaultdict(list)
        joint: dict[tuple[Term, ...], list[int]] = collections.defaultdict(list)
        for number, terms in enumerate(self._terms):
            shifted = tuple(term._replace(offset=term.offset - terms[0].offset) for term in terms)
            (joint[shifted] if len(terms) > 1 else singles[self._rows(*terms)[1]]).append(number)
        by_place = {p: sorted(singles[p], key=self._terms.__getitem__) for p in sorted(singles)}
        return by_place, list(itertools.chain(*joint.values()))

    def _adder(self, weights: np.ndarray) -> Callable[[Text], np.ndarray]:
        """Returns the function that computes `transform`'s matrix times the weights."""
        (singles, joint), width = self._groups, weights.shape[1]
        bounds = itertools.pairwise([0, *itertools.accumulate(map(len, singles.values()))])
        groups, places = [slice(*ends) for ends in bounds], np.array([*singles], int)
        firsts = np.arange(len(places))[:, None]
        step = _NUMBERS_AT_ONCE // len(self.templates) // width

        def times(text: Text) -> np.ndarray:
            features, size = self._by_word(text), text.values.shape[1]
            by_word = np.empty((len(groups), size, width), weights.dtype)
            for some in _slices(size, step):
                rows = weights.take(features[:, some], axis=0)
                for group, sums in zip(groups, by_word[:, some], strict=True):
                    np.add.reduce(rows[group], out=sums)
            by_word = by_word.reshape(-1, width)
            products = np.empty((text.words.shape[1], width), weights.dtype)
            for some in _slices(len(products), 4 * step):
                rows = by_word.take(text.words[places, some] + firsts * size, axis=0)
                sums = np.add.reduce(rows, out=products[some])
                if joint:
                    sums += np.add.reduce(weights.take(self._by_token(text, some), axis=0))
            return products

        return times

    def _named(self, template: int, keys: np.ndarray) -> Any:
        """Names a template's features by trying all values of its terms but the last."""
        name, terms = self.templates[template], self._terms[template]
        choices = [[*SPECIAL_VALUES, *self.values.get(term.reading, ())] for term in terms]
        if terms == (BIAS,) or math.prod(map(len, choices[:-1])) > _MOST_GUESSES:
            return name
        leading: np.ndarray = np.zeros(1, np.uint64)
        for values in choices[:-1]:
            leading = np.add.outer(leading, np.arange(len(values), dtype=np.uint64)).ravel() * MIXER
        order = leading.argsort()
        guesses = order[leading[order].searchsorted(keys, "right") - 1]
        *digits, _ = np.unravel_index(guesses, [*map(len, choices[:-1]), 1])
        digits.append(keys - leading[guesses])
        parts = (
            np.array(values, object)[digit] for values, digit in zip(choices, digits, strict=True)
        )
        return [f"{name}={'|'.join(part)}" for part in zip(*parts, strict=True)]


def _slices(size: int, step: int) -> list[slice]:
    """Returns the slices that cover `size` items, about `step` at a time."""
    return [slice(first, first + step + 1) for first in range(0, size, step + 1)]


def indicators(columns: np.ndarray, width: int, dtype: type = np.float32) -> scipy.sparse.csr_array:
    """Returns a 0/1 matrix, given each template's column in each row, where -1 stands for none."""
    blocks = np.array_split(columns, 1 + columns.size // _NUMBERS_AT_ONCE, axis=1)
    indices = np.concatenate([block.T.ravel() for block in blocks])
    sizes = (columns >= 0).sum(axis=0, dtype=np.int32)
    pointers = np.append(0, sizes.cumsum())
    indices = indices if len(indices) == pointers[-1] else indices[indices >= 0]
    pointers = pointers.astype(scipy.sparse.get_index_dtype(maxval=pointers[-1]))
    ones: np.ndarray = np.ones(len(indices), dtype)
    return scipy.sparse.csr_array((ones, indices, pointers), (columns.shape[1], width))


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
      functions: More functions of a word, by their names in the templates. A regular expression
        stands for the function that tells whether a whole word matches it.

    Returns:
      A `TextFeatures`, whose `transform` gives a matrix of shape `[tokens, features]`.

    Examples:
      >>> features = text_features([["Ana", "came"]], ["shape[0]", "lower[-1] & suffix1[0]"])
      >>> x, lengths = features.transform([["Eva", "came"]])
      >>> x.toarray().astype(int).tolist(), lengths.tolist()
      ([[1, 0, 1, 0], [0, 1, 0, 0]], [2])
    """
    sentences = checked_sequences(sentences, "sentences")
    if not any(map(len, sentences)):
        raise ValueError("sentences has no token: there is nothing to train on")
    if templates is None:
        widths = map(len, map(cells_of, itertools.chain.from_iterable(sentences)))
        templates = default_templates(columns=max(widths))
    if isinstance(templates, str) or not templates:
        raise ValueError(f"templates must be a list of one or more strings, got {templates!r}")
    return TextFeatures(tuple(templates), dict(functions or {})).extended(sentences)
