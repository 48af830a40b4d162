"""Gives each row of a matrix, a table, a data frame or a list of dicts its features."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy

from structjax.app.data.examples import Expected, Notice, Table
from structjax.app.protocols.featurizer import SAMPLE_WORD, Featurizer, Sites
from structjax.app.tables import frames
from structjax.app.tables.named import NamedFeatures
from structjax.app.tables.table_features import TableFeatures
from structjax.core.matrices import HostMatrix, checked_floats


class RowFeaturizer(Featurizer):
    """The featurizer of tasks whose sites are rows. Each cell of text has one embedding."""

    pools_words = True

    def sites(self, inputs: Any) -> Sites:
        """Returns the features of a matrix, a table, a data frame's columns or a list of dicts."""
        if isinstance(self.features, TableFeatures):
            return _one_each(self.features.transform(_as_table(self.features, inputs)))
        if isinstance(self.features, NamedFeatures):
            return _one_each(self.features.transform(_dicts(inputs)))
        if isinstance(inputs, list):
            raise TypeError("the model was trained on a matrix, so it takes no dicts")
        if isinstance(inputs, frames.Frame):
            inputs = np.column_stack(list(inputs.columns.values()))
        return _one_each(inputs)

    def learn(self, inputs: Any) -> tuple[Any, Sites]:
        """Returns the vocabulary with the inputs' new features, and their sites."""
        features: Any = self.features
        if self.kind == "numbered":
            return features, self.sites(inputs)
        rows = _as_table(features, inputs) if self.kind == "table" else _dicts(inputs)
        features, x = features.learn(rows)
        return features, _one_each(x)

    def sample(self, length: int) -> Any:
        """Returns one row."""
        if isinstance(table := self.features, TableFeatures):
            return sample_table(table, 1)
        if isinstance(self.features, NamedFeatures):
            return [{SAMPLE_WORD: 1.0}]
        return scipy.sparse.csr_array((1, self.features))

    def words(self, inputs: Any) -> list[list[str]]:
        """Returns the words of each cell of text, row after row."""
        if not isinstance(self.features, TableFeatures) or not self.features.texts:
            raise ValueError("embeddings need a column of text, and these inputs have none")
        return self.features.words(_as_table(self.features, inputs))

    def texts(self, inputs: Any) -> list[str]:
        """Returns each cell of text as it was written, row after row."""
        return self.features.cells_of_text(_as_table(self.features, inputs))

    def embedded(self, vectors: np.ndarray, lengths: np.ndarray) -> Any:
        """Returns the vectors of each row's texts, side by side."""
        return vectors.reshape(-1, len(self.features.texts) * vectors.shape[1])

    def with_columns(self, expected: Expected) -> Expected:
        """Adds the names of a table's columns."""
        if not isinstance(table := self.features, TableFeatures):
            return expected
        strings = table.string_names
        return dataclasses.replace(expected, number_names=table.number_names, string_names=strings)


def row_features(
    inputs: Any, ignore: Any, notice: Notice, counts_words: bool = True
) -> TableFeatures | NamedFeatures | int:
    """Chooses the features of training rows, with no vocabulary yet.

    `ignore` is the option, and `counts_words` is as in `TableFeatures`.
    """
    if isinstance(inputs, list) and frames.are_records(inputs):
        inputs = frames.frame_of_records(inputs, list(map(str, inputs[0])))
    if isinstance(inputs, frames.Frame):
        features = frames.new_features(inputs, ignore, notice)
    elif isinstance(inputs, Table):
        features = TableFeatures.of(inputs, notice)
    else:
        return NamedFeatures() if isinstance(inputs, list) else inputs.shape[-1]
    return dataclasses.replace(features, counts_words=counts_words)


def sample_table(features: TableFeatures, size: int) -> Table:
    """Returns made-up rows, whose numbers are 0 and whose categories and dates are missing."""
    numbers = np.zeros((size, len(features.number_names)))
    strings = {
        name: [SAMPLE_WORD if name in features.texts else None] * size
        for name in features.string_names
    }
    return Table(size, numbers, features.number_names, strings)


def _as_table(features: TableFeatures, inputs: Any) -> Table:
    """Returns inputs of any form as a table with the columns that `features` know."""
    if isinstance(inputs, list):
        names = features.number_names + features.string_names
        inputs = frames.frame_of_records(_dicts(inputs), names)
    if isinstance(inputs, frames.Frame):
        return frames.table_like(inputs, features)
    if isinstance(inputs, Table):
        return inputs
    if features.string_names or inputs.shape[1] != len(features.number_names):
        raise ValueError("the model was trained on named columns: give a data frame")
    return Table(inputs.shape[0], checked_floats(inputs), features.number_names, {})


def _one_each(x: HostMatrix) -> Sites:
    """Returns a matrix as examples of one site each."""
    x = checked_floats(x)
    return Sites(x, np.ones(x.shape[0], int))


def _dicts(inputs: Any) -> list[Any]:
    if not isinstance(inputs, list) or not all(isinstance(row, Mapping) for row in inputs):
        raise TypeError("the model was trained on dicts or on a table: give a list of dicts")
    return inputs
