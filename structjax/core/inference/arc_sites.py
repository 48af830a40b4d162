"""Numbers the arcs of a sentence, which are the sites of a dependency tree.

Words are numbered from 0, and the root is its own head. The arcs among the first `n` words are the
first `n * n`, so an arc's number does not depend on the sentence's length, and padding comes last.
"""

from typing import Any

import numpy as np

from structjax.core import shapes


def site(head: Any, dependent: Any) -> Any:
    """Returns the number of an arc, or of each in NumPy or JAX arrays."""
    later = (head + dependent + abs(head - dependent)) // 2
    return later * later + later + head - dependent


def ends(sites: Any) -> tuple[np.ndarray, np.ndarray]:
    """Returns the head and the dependent of the arcs with these numbers.

    >>> ends([0, 1, 2, 3])
    (array([0, 0, 1, 1]), array([0, 1, 1, 0]))
    """
    later = num_words(sites)
    lead = sites - site(later, later)
    return later + lead.clip(max=0), later - lead.clip(min=0)


def num_words(sites: Any) -> np.ndarray:
    """Returns the length of the longest sentence whose arcs fit in `sites`."""
    return np.sqrt(sites).astype(int)


def token_ends(words: Any) -> tuple[np.ndarray, np.ndarray]:
    """Returns `ends` for all arcs of sentences this long, as places among all their words."""
    words = np.asarray(words, int)
    sites = shapes.ranges(np.zeros_like(words), words**2)
    first = (words.cumsum() - words).astype(np.int32).repeat(words**2)
    heads, dependents = np.array(ends(np.arange(words.max(initial=0) ** 2)), np.int32)
    return first + heads[sites], first + dependents[sites]
