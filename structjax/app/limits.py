"""States how large an input or a set of labels may be. It needs no JAX, so it refuses at once."""

import numpy as np

MAX_TOKENS = 2**20  # In one sequence.
MAX_TAGS = 2047  # The most that `chain` takes.
MAX_LABELS = 4096
MAX_WIDTH = MAX_SPAN_LABELS = 256  # For spans that may nest.
MAX_CHART = 2**27  # A sequence's tokens, times the width, times the width or the labels.


def check_count(what: str, count: int, limit: int) -> None:
    """Raises if there are too many of something."""
    if count > limit:
        raise ValueError(f"there are {count:,} {what}, and the limit is {limit:,}")


def check_lengths(lengths: np.ndarray) -> None:
    """Raises, and names a sequence that is too long."""
    for index in (lengths > MAX_TOKENS).nonzero()[0][:1]:
        check_count(f"tokens in sequence {index}", lengths[index], MAX_TOKENS)
