"""Gives each token of a sequence a row, whether tokens are words, dicts of features or rows."""

import dataclasses
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import scipy

from structjax.app.data.examples import Expected
from structjax.app.data.token_columns import Tokens, narrowed
from structjax.app.io.tokens.tokenizer_rules import TokenizerRules
from structjax.app.options import Options
from structjax.app.protocols.featurizer import SAMPLE_WORD, Featurizer, Multiplier, Sites
from structjax.app.tables.named import NamedFeatures
from structjax.app.text import used_columns, user_features
from structjax.app.text.template_choice import chosen_templates
from structjax.app.text.text_features import TextFeatures
from structjax.app.text.token_kinds import checked_tokens, placed_tokens, stacked, token_kind
from structjax.core import shapes


@dataclasses.dataclass(frozen=True)
class TokenFeaturizer(Featurizer):
    """The featurizer of tasks whose sites are tokens.

    Attributes:
      check: Raises if a sequence is too long for the task, given the lengths.
    """

    check: Callable[[np.ndarray], None] = lambda lengths: None

    def sites(self, inputs: Any) -> Sites:
        """Returns the features of each token."""
        inputs, lengths = self._checked(inputs)
        if self.kind == "columns":
            return Sites(*self.features.transform(inputs))
        if self.kind == "named":
            return Sites(self.features.transform(*placed_tokens(inputs, lengths)), lengths)
        return Sites(stacked(inputs, lengths, self.features), lengths)

    def learn(self, inputs: Any) -> tuple[Any, Sites]:
        """Returns the vocabulary with the inputs' new features, and their sites."""
        inputs, lengths = self._checked(inputs)
        if self.kind == "numbered":
            return self.features, self.sites(inputs)
        tokens = placed_tokens(inputs, lengths) if self.kind == "named" else [inputs]
        features, x = self.features.learn(*tokens)
        return features, Sites(x, lengths)

    def sample(self, length: int) -> Any:
        """Returns one sequence of like tokens."""
        if self.kind == "numbered":
            return [scipy.sparse.csr_array((length, self.features))]
        if self.kind == "named":
            return [[{SAMPLE_WORD: 1.0}] * length]
        columns = len(self.features.used) or self.features.token_columns
        return [[(SAMPLE_WORD,) * columns] * length]

    def multiplier(self, weights: np.ndarray) -> Multiplier | None:
        """Adds up the weights word by word, in half the time of building a matrix."""
        if self.kind != "columns":
            return None
        multiply = self.features.multiplier(weights)

        def potentials(inputs: Any) -> tuple[np.ndarray, np.ndarray]:
            sentences, lengths = self._checked(inputs)
            return multiply(sentences), lengths

        return potentials

    def with_columns(self, expected: Expected) -> Expected:
        """Adds how many columns a token has, and which of the training file's those were."""
        if self.kind != "columns":
            return expected
        schema = dict(expected.schema)
        if self.features.used:
            schema["used_columns"] = self.features.used
        columns = self.features.token_columns
        return dataclasses.replace(expected, token_columns=columns, schema=schema)

    def words(self, inputs: Any) -> list[list[str]]:
        """Returns each sequence's words."""
        if self.kind != "columns":
            raise ValueError("embeddings need tokens that are words, or tuples that start with one")
        tokens = self._word_column(inputs)
        return shapes.cut(tokens.columns[0].cells(), tokens.lengths)

    def tokenizer_schema(self, inputs: Any) -> dict[str, Any]:
        """Returns how the training words were cut, so that raw text can be cut alike."""
        if self.kind != "columns" or self.features.token_columns > 1:
            return {}
        tokens = self._word_column(inputs)
        return {"habits": TokenizerRules.of(tokens.columns[0], tokens.lengths)._asdict()}

    def _checked(self, inputs: Any) -> tuple[Any, np.ndarray]:
        inputs, lengths = checked_tokens(inputs)
        self.check(lengths)
        return inputs, lengths

    def _word_column(self, inputs: Any) -> Tokens:
        return Tokens.of(narrowed(checked_tokens(inputs)[0], self.features.used), [0])


def token_features(
    inputs: Any, tags: Any, labels: Collection[str], options: Options
) -> tuple[TextFeatures | NamedFeatures | int, int]:
    """Chooses the features of training tokens, with no vocabulary yet, and the window.

    Args:
      inputs: The sequences.
      tags: A tag for each token, by which the templates are chosen.
      labels: The tags or the types of span, which a gazetteer's types may be.
      options: May add templates, or set the window.
    """
    inputs, lengths = checked_tokens(inputs)
    first = inputs[np.flatnonzero(lengths)[0]]
    if (kind := token_kind(inputs, first)) != "columns":
        user_features.check_unused(options)
        return NamedFeatures() if kind == "named" else np.shape(first)[1], options.window or 0
    used = used_columns.chosen(inputs, tags, options)
    templates, window = chosen_templates(narrowed(inputs, used), tags, options.window)
    features = user_features.combined(templates, options, labels)
    return dataclasses.replace(features, used=used), window
