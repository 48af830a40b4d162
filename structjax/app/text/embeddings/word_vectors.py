"""Looks words up in a text file of word2vec or GloVe: a word and its numbers on each line."""

import codecs
import collections
import contextlib
import functools
import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from structjax.app.io import sources

_HEADER = re.compile(r"(\d+)\s+(\d+)")  # word2vec's counts of words and of numbers.
_NO_WORD = re.compile(r" +[-+]?\.?\d")  # A line whose word is white space starts with a number.
_BYTES = "latin-1"  # Reads each byte as one character.

Lines = dict[str, tuple[int, str]]


class _Index(NamedTuple):
    lines: Lines  # Each word's line number, and its numbers as text, since few are ever needed.
    width: int
    held: int  # Lines with a vector, whether they are of use or not.
    promised: int  # That count according to the header, or 0.

    def line_of(self, word: str) -> tuple[int, str] | None:
        return self.lines.get(word) or self.lines.get(word.lower())


def looked_up(path: str, revision: str, sequences: Iterable[Sequence[str]]) -> Iterator[np.ndarray]:
    """Yields each sequence's vectors. An unknown word gets that of its lower case, or zeros."""
    index = _indexed(path, revision)

    @functools.cache
    def vector_of(word: str) -> np.ndarray:
        if not (found := index.line_of(word)):
            return np.zeros(index.width, np.float32)
        with sources.Place(path, found[0]):
            vector = np.array(found[1].split(), np.float32)
            if vector.shape != (index.width,) or not np.isfinite(vector).all():
                raise ValueError(f"expected a word and {index.width} finite numbers")
        return vector

    return (np.array([*map(vector_of, words)]) for words in sequences)


def checked_coverage(path: str, revision: str, sequences: Iterable[Sequence[str]]) -> float:
    """Returns the share of tokens with a vector. Raises if no word has one, or the file is cut."""
    index = _indexed(path, revision)
    if index.held < index.promised:
        raise ValueError(
            f"{path} has {index.held:,} vectors, but its first line says {index.promised:,}: "
            "download it again, or if you cut it on purpose, remove that line"
        )
    counts = collections.Counter(itertools.chain.from_iterable(sequences))
    covered = [word for word in counts if index.line_of(word)]
    if set(words := true_words(counts)).isdisjoint(covered):
        raise ValueError(
            f"{path} has a vector for no word of the training data: it has words such as "
            f"{sources.shown(list(itertools.islice(index.lines, 3)))}, and the data have "
            f"{sources.shown(words[:3])}"
        )
    return sum(counts[word] for word in covered) / counts.total()


def true_words(tokens: Collection[str]) -> list[str]:
    """Leaves out punctuation, unless that is all. An encoder of any language covers it."""
    return [token for token in tokens if any(map(str.isalnum, token))] or list(tokens)


@functools.lru_cache(4)  # A server may switch among a few models.
def _indexed(path: str, revision: str) -> _Index:
    """Reads the file. `revision` only tells its contents from those that it had before."""
    lines: Lines = {}
    width = count = promised = 0
    with open(path, "rb") as file:
        is_utf16 = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    with sources.opened(path, None if is_utf16 else _BYTES) as source:
        if source.suffix == ".bin":
            raise ValueError(f"{path} is binary: embeddings takes word vectors as text")
        for place, text in source.lines():
            text = text.removeprefix(codecs.BOM_UTF8.decode(_BYTES)).replace("\t", " ")
            if not (line := text.strip(" ")):
                continue
            spaces = line.count(" ")
            if _NO_WORD.match(text) and (not width or spaces == width - 1):
                count += 1
            elif not width and (header := _HEADER.fullmatch(line)):
                promised, width = int(header[1]), int(header[2])
            elif 0 < (width := width or spaces) <= spaces:
                *word, numbers = line.split(" ", spaces - width + 1)  # GloVe has words with spaces.
                lines.setdefault(" ".join(word).strip(" "), (place.number, numbers))
                count += 1
            else:
                raise place.error(f"expected a word and {width or 'its'} numbers")
    if not lines:
        raise ValueError(f"{path} holds no word vectors")
    return _Index(lines if is_utf16 else _decoded(lines), width, count, promised)


def _decoded(lines: Lines) -> Lines:
    """Decodes words that were read as bytes, and skips those that are cut within a character.

    word2vec cuts long words at a number of bytes, so each word is decoded by itself. A file in
    which most words outside ASCII are no UTF-8 is taken to be in Windows-1252.
    """
    raw = {word.encode(_BYTES): lines.pop(word) for word in list(lines) if not word.isascii()}
    as_utf8 = _valid(raw, "utf-8")
    return lines | (as_utf8 if 2 * len(as_utf8) >= len(raw) else _valid(raw, "windows-1252"))


def _valid(raw: dict[bytes, tuple[int, str]], encoding: str) -> Lines:
    """Returns the lines by decoded word, without those that the encoding cannot read."""
    lines: Lines = {}
    for word, line in raw.items():
        with contextlib.suppress(UnicodeDecodeError):
            lines[word.decode(encoding)] = line
    return lines
