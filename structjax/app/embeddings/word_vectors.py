"""Looks words up in a text file of word2vec or GloVe: a word and its numbers on each line."""

import functools
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from structjax.app.io import sources

_HEADER = re.compile(r"\d+\s+(\d+)")  # word2vec's counts of words and of numbers.


def looked_up(path: str, revision: str, sequences: Iterable[Sequence[str]]) -> Iterator[np.ndarray]:
    """Yields each sequence's vectors. An unknown word gets that of its lower case, or zeros."""
    lines, width = _indexed(path, revision)

    @functools.cache
    def vector_of(word: str) -> np.ndarray:
        if not (found := lines.get(word) or lines.get(word.lower())):
            return np.zeros(width, np.float32)
        with sources.Place(path, found[0]):
            vector = np.array(found[1].split(), np.float32)
            if vector.shape != (width,) or not np.isfinite(vector).all():
                raise ValueError(f"expected a word and {width} finite numbers")
        return vector

    return (np.array([*map(vector_of, words)]) for words in sequences)


@functools.lru_cache(1)
def _indexed(path: str, revision: str) -> tuple[dict[str, tuple[int, str]], int]:
    """Returns each word's line and its numbers as text, since few are ever needed."""
    lines: dict[str, tuple[int, str]] = {}
    width = 0
    with sources.opened(path) as source:
        if source.suffix == ".bin":
            raise ValueError(f"{path} is binary: embeddings takes word vectors as text")
        for place, line in source.lines():
            if not (line := line.replace("\t", " ").strip(" ")):
                continue
            if not width and (header := _HEADER.fullmatch(line)):
                width = int(header[1])
                continue
            width = width or line.count(" ")
            if not 0 < width <= (spaces := line.count(" ")):
                raise place.error(f"expected a word and {width or 'its'} numbers")
            *word, numbers = line.split(" ", spaces - width + 1)  # GloVe has words with spaces.
            lines.setdefault(" ".join(word).strip(" "), (place.number, numbers))
    if not lines:
        raise ValueError(f"{path} holds no word vectors")
    return lines, width
