"""Declares how inputs become rows of features. Tasks with like inputs share a featurizer.

A site is a place at which the model looks at an input, such as a token, a span or a table's row.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from structjax.app.data.examples import Expected
from structjax.core.matrices import HostMatrix

SAMPLE_WORD = "warmup"

Multiplier = Callable[[Any], tuple[np.ndarray, np.ndarray]]  # Inputs to potentials and lengths.


class Sites(NamedTuple):
    """Inputs as unscaled features."""

    x: HostMatrix  # A row for each site.
    lengths: np.ndarray  # How many sites each example has.
    vectors: Any = None  # The embeddings of `Featurizer.words`, if the model has any.
    context: Any = None  # Each example's, as in `Structure.at`, if the structure takes one.


@dataclasses.dataclass(frozen=True)
class Featurizer:
    """Gives each site of an input a row. A subclass must write `sites`, and nothing else.

    Attributes:
      features: The vocabulary, or the width of inputs that are matrices already.
      pools_words: Whether a sequence of `words` has one vector, as a whole text.
    """

    features: Any

    pools_words: ClassVar[bool] = False

    @property
    def kind(self) -> str:
        """Its kind of input, as in `Expected.inputs`."""
        return getattr(self.features, "kind", "numbered")

    def sites(self, inputs: Any) -> Sites:
        """Returns the features of inputs. Those that are not in the vocabulary are left out."""
        raise NotImplementedError

    def sample(self, length: int) -> Any:
        """Returns inputs for `warm_up`: one made-up example of `length` tokens, up to any limit."""
        raise NotImplementedError(f"warm_up needs {type(self).__name__}.sample")

    def multiplier(self, weights: np.ndarray) -> Multiplier | None:
        """Returns a quicker way to compute `sites(inputs).x @ weights`, if there is one."""
        return None

    def feature_names(self, columns: Sequence[int]) -> list[str]:
        """Returns the names of some columns of `Sites.x`."""
        if self.kind == "numbered":
            return list(map("x[{}]".format, columns))
        return self.features.names_of(columns)

    def site_bounds(self, sites: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns the first token of each site of one example, and the token after its last."""
        return np.arange(sites), np.arange(sites) + 1

    def with_columns(self, expected: Expected) -> Expected:
        """Returns `expected` with the columns that a file must have for these features."""
        return expected

    def words(self, inputs: Any) -> list[list[str]]:
        """Returns the sequences of words that an encoder is to embed."""
        raise ValueError("embeddings need words, and these inputs have none")

    def texts(self, inputs: Any) -> list[str]:
        """Returns the text of each sequence of `words`, for a sentence encoder."""
        return list(map(" ".join, self.words(inputs)))

    def embedded(self, vectors: np.ndarray, lengths: np.ndarray) -> Any:
        """Returns a row for each site, given the vectors of `words` and `Sites.lengths`."""
        return vectors

    def bilinear(self, vectors: np.ndarray, lengths: np.ndarray) -> Any:
        """Returns `embedded` as outer products. It is needed only with `Defaults.bilinear_size`."""
        raise NotImplementedError
