"""Tells what users' sequences are made of, and joins those that are matrices."""

import itertools
from collections.abc import Mapping, Sized
from typing import Any

import numpy as np
import scipy

from structjax.app.data.sequences import checked_sequences
from structjax.app.data.token_columns import Tokens
from structjax.app.limits import check_lengths
from structjax.app.tables.named import Place
from structjax.core import shapes
from structjax.core.matrices import HostMatrix, checked_floats


def checked_inputs(inputs: Any) -> tuple[Any, np.ndarray]:
    """Returns the sequences as a list, and their lengths."""
    if isinstance(inputs, Tokens):
        return inputs, inputs.lengths
    is_table = getattr(inputs, "ndim", 1) == 2 and not _holds_tokens(inputs)
    if is_table or isinstance(inputs, str):
        raise TypeError(
            "X must be a list of sequences, each with an item for each token, got "
            + ("a flat table" if is_table else "a string")
        )
    inputs = list(map(_indexable, checked_sequences(inputs, "X")))
    return inputs, np.array([s.shape[0] if hasattr(s, "shape") else len(s) for s in inputs], int)


def _indexable(sequence: Any) -> Any:
    """Returns a data frame as an array, and a `pycrfsuite.ItemSequence` as its list of dicts."""
    if hasattr(sequence, "columns"):
        return np.asarray(sequence)
    return sequence.items() if type(sequence).__name__ == "ItemSequence" else sequence


def _holds_tokens(array: Any) -> bool:
    return isinstance(array, np.ndarray) and array.dtype.kind in "OU"


def token_kind(inputs: list[Any], first: Any) -> str:
    """Returns "columns", "named" or "numbered", given the first sequence that is not empty."""
    if isinstance(inputs, Tokens):
        return "columns"
    if scipy.sparse.issparse(first):
        return "numbered"
    if isinstance(token := next(iter(first)), str):
        return "columns"
    if not isinstance(token, Sized):
        raise TypeError(
            f"each sequence must be a list of tokens or a matrix, but one starts with {token!r}. "
            "For one number a token, give each sequence the shape [tokens, 1]"
        )
    if isinstance(token, Mapping | set | frozenset) or not len(token):
        return "named"
    if not isinstance(next(iter(token)), str):  # type: ignore[call-overload]
        return "numbered"
    # Tuples of one length are a word and its other columns. Lists are names of features.
    is_tuple = isinstance(token, tuple)
    return "columns" if is_tuple and len({*map(len, itertools.chain(*inputs))}) == 1 else "named"


def placed_tokens(inputs: list[Any], lengths: np.ndarray) -> tuple[Any, Place]:
    """Returns all tokens, and the function that names the place of each."""

    def place(site: int) -> str:
        return "sequence {}, token {}".format(*shapes.locate(site, lengths))

    return itertools.chain.from_iterable(inputs), place


def stacked(inputs: list[Any], lengths: np.ndarray, width: int) -> HostMatrix:
    """Returns the rows of all sequences. Sparse ones may have any width, as files give them."""
    matrices = []
    for index in np.flatnonzero(lengths):
        try:
            matrices.append(checked_floats(inputs[index]))
            if isinstance(matrices[-1], np.ndarray) and matrices[-1].shape[1] != width:
                raise ValueError(f"x has {matrices[-1].shape[1]} features, not {width}")
        except ValueError as error:
            raise ValueError(f"sequence {index}: {error}") from None
    if all(isinstance(matrix, np.ndarray) for matrix in matrices):
        return np.concatenate(matrices) if matrices else scipy.sparse.csr_array((0, width))
    width = max(matrix.shape[1] for matrix in matrices)
    rows = map(scipy.sparse.csr_array, matrices)
    widened = [
        scipy.sparse.csr_array((m.data, m.indices, m.indptr), (m.shape[0], width)) for m in rows
    ]
    return scipy.sparse.vstack(widened, "csr")


def checked_tokens(inputs: Any) -> tuple[Any, np.ndarray]:
    """Returns the sequences and their lengths, if none is too long."""
    inputs, lengths = checked_inputs(inputs)
    check_lengths(lengths)
    return inputs, lengths
