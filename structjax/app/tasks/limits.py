"""Checks that inputs are not too large for a model. It needs no JAX, so it refuses at once."""

import itertools
from collections.abc import Iterable

import numpy as np

from structjax.app.data.examples import Examples
from structjax.app.labels import dependencies
from structjax.core.inference import span_sites

MAX_TOKENS = 2**20  # In one sequence.
MAX_TAGS = 2047  # The most that `chain` takes.
MAX_LABELS = 4096


def check_examples(examples: Examples) -> None:
    """Raises if a file's training examples are past a limit."""
    if examples.task == "labels":
        check_count("labels", sum(map(len, examples.label_columns.values())), MAX_LABELS)
    elif examples.task == "tree":
        parsable(map(len, examples.inputs))
    elif examples.task == "dependency":
        attachable(map(len, examples.inputs))
    else:
        tags = examples.outputs or ()
        check_lengths(np.array([*map(len, tags)]))
        check_count("tags", len(set(itertools.chain.from_iterable(tags))), MAX_TAGS)


def check_count(what: str, count: int, limit: int) -> None:
    """Raises if there are too many of something."""
    if count > limit:
        raise ValueError(f"there are {count:,} {what}, and the limit is {limit:,}")


def check_lengths(lengths: np.ndarray) -> None:
    """Raises, and names a sequence that is too long."""
    for index in np.flatnonzero(lengths > MAX_TOKENS)[:1]:
        check_count(f"tokens in sequence {index}", lengths[index], MAX_TOKENS)


def parsable(lengths: Iterable[int]) -> np.ndarray:
    """Returns which sentences are short enough to parse, or raises if half or more are not."""
    words = np.array([*lengths])
    short = words <= span_sites.MAX_WORDS
    if 2 * short.sum() <= len(words):
        span_sites.checked_spans(words)
    return short


def attachable(lengths: Iterable[int]) -> np.ndarray:
    """Returns the same for dependency trees."""
    short = (words := np.array([*lengths])) <= dependencies.MAX_WORDS
    if 2 * short.sum() <= len(words):
        raise ValueError(f"sentence {short.argmin()} {dependencies.too_long(words[~short][0])}")
    return short
