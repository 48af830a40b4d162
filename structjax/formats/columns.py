"""Column files, as of the CoNLL shared tasks: a token a line, with its tag last.

Corpora are large, so no Python code runs for each token: `str` and NumPy work on many sentences.
"""

import collections
import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from structjax import shapes
from structjax.data.examples import Examples, Predictions
from structjax.data.token_columns import Column, Tokens
from structjax.formats import answers, cells
from structjax.formats.reader import Batch, Reader, Request, split_names
from structjax.formats.sources import Place, Source

HEADER = re.compile(r"(word|token)s?([ \t]+\w+)*[ \t]+(tag|label|ner|pos|ner_tag)s?", re.IGNORECASE)

_NO_TOKEN = re.compile(r"^ *(?:-DOCSTART-(?![^ \t\n])|# \w+(?: id)? = ).*", re.MULTILINE)
_QUOTED_CELL = re.compile(r'(?<![^\t\n])"((?:[^"\t\n]|"")++)"(?=[\t\n])')
_BLANK_LINE = re.compile(r"\n[ \t]*\n")


class _Run(NamedTuple):
    """Whole sentences of one file."""

    text: bytes  # As it is written back.
    is_token: np.ndarray  # [lines]
    separator: str
    lengths: np.ndarray  # [sentences]
    clean: bytes
    bounds: np.ndarray | None  # [2, columns, tokens]: starts and stops in `clean`. Any tag is last.


class _Layout(NamedTuple):
    """What the columns of a file are for."""

    width: int
    features: list[int]
    tag: int


class Columns(Reader[_Run]):
    """Predictions are new last columns."""

    names = ("columns", "conll", "iob", "bio")

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._num_features = request.expected.token_columns if request.expected else None
        self._in_sentence = False
        if request.reading.ignore is None:
            self._ignored = list(request.schema.get("ignored_columns", ()))
        elif all(map(str.isdecimal, names := split_names(request.reading.ignore))):
            self._ignored = list(map(int, names))
        else:
            raise ValueError("for a column file, --ignore takes the columns' numbers, from 1")
        if request.reading.labels:
            raise ValueError("a column file's tag is its last column; --ignore any that follow it")

    @staticmethod
    def recognizes(source: Source, request: Request) -> bool:
        """Takes what no other format does."""
        return True

    def pieces(self, source: Source) -> Iterator[tuple[int, _Run]]:
        """Yields runs of sentences."""
        separator, layout = self._separator(source), None
        quoted = separator == "\t" and _is_quoted(source.filled_head)
        if self._in_sentence:
            yield 0, _Run(b"\n", np.zeros(1, bool), separator, np.zeros(0, int), b"", None)
        first = 1  # The number of a run's first line.
        for text in _whole_sentences(source):
            clean = _QUOTED_CELL.sub(lambda m: m[1].replace('""', '"'), text) if quoted else text
            clean = _cleaned(clean, separator, at_start=first == 1)
            grid = cells.Grid.of(clean.encode(), separator)
            kept = grid.text if clean == text else _stripped(text).encode()
            self._in_sentence = bool(grid.is_token[-1])
            lines, bounds = np.flatnonzero(grid.is_token), None
            if lines.size:
                layout = layout or self._layout(grid.row(lines[0]), source.at(first + lines[0]))
                widths = np.diff(grid.firsts)
                if (odd := lines[widths[lines] != layout.width]).size:
                    cause = f"expected {layout.width} columns, found {widths[odd[0]]}"
                    raise source.at(first + odd[0]).error(cause)
                bounds = grid.bounds(lines, layout.features + [layout.tag] * self.request.gold)
            edges = np.flatnonzero(np.diff(grid.is_token, prepend=False, append=False))
            lengths = edges[1::2] - edges[::2]
            yield len(lines), _Run(kept, grid.is_token, separator, lengths, grid.text, bounds)
            first += len(grid.is_token)

    def batch(self, pieces: list[_Run]) -> Batch:
        """Joins runs of sentences."""
        text, lengths = bytearray(), np.concatenate([run.lengths for run in pieces])
        bounds = []
        for run in pieces:
            if run.bounds is not None:
                bounds.append(len(text) + run.bounds)
                text += run.clean
        columns = list(map(functools.partial(cells.column, bytes(text)), *np.dstack(bounds)))
        tags = shapes.cut(columns.pop().cells(), lengths) if self.request.gold else None
        schema = {"separator": pieces[0].separator, "ignored_columns": self._ignored}
        examples = Examples(
            self.task, Tokens(lengths, dict(enumerate(columns))), tags, schema=schema
        )
        return Batch(examples, functools.partial(self._written, pieces))

    def _separator(self, source: Source) -> str:
        head = [line.strip(" \t") for line in source.filled_head if not _NO_TOKEN.match(line)]
        if 2 * sum("\t" in line for line in head) > len(head):
            return "\t"
        # One column has no tabs to show, though its words may have spaces in them.
        spaces = collections.Counter(" " in line for line in head)
        untagged = spaces[False] > spaces[True] and not any("\t" in line for line in head)
        return self.request.schema.get("separator", " ") if untagged else " "

    def _layout(self, row: list[str], place: Place) -> _Layout:
        kept = [column for column in range(len(row)) if column + 1 not in self._ignored]
        count = self._num_features = self._num_features or max(1, len(kept) - 1)
        if len(kept) == count and self.request.gold:
            raise place.error(f"expected {count + 1} columns, found {count}: there is no gold tag")
        if len(kept) not in (count, count + 1):
            advice = "" if self.request.gold else "; if this is raw text, give --format=text"
            raise place.error(
                f"expected {count} column{'s' * (count > 1)} before the tag, "
                f"found {len(kept)} in all{advice}"
            )
        if len(kept) == count > 1 and row[kept[-1]] in self.request.known_labels:
            self.request.notice(
                f"{place}: the last column looks like a tag, but is read as a feature, "
                f"since the model takes {count} of them."
            )
        return _Layout(len(row), kept[:count], kept[-1])

    def _written(self, runs: list[_Run], predictions: Predictions) -> str:
        separators = {run.separator for run in runs}
        endings = {own: answers.line_endings(predictions, own) for own in separators}
        parts, start = [], 0
        for run in runs:
            words, numbers = endings[run.separator]
            is_end = np.frombuffer(run.text, np.uint8) == cells.LINE_FEED
            ends = np.flatnonzero(is_end)[run.is_token]
            added = Column(words, numbers[start : start + len(ends)])
            parts.append(cells.inserted(run.text, ends, added))
            start += len(ends)
        return "".join(parts)


def _stripped(text: str) -> str:
    return "\n".join([line.rstrip(" \t") for line in text.split("\n")])


def _is_quoted(head: list[str]) -> bool:
    """Returns whether a spreadsheet has put quotation marks around cells."""
    text = "\n".join([*head, ""])
    return ('""""' in text or '"\n' in text) and '"' not in _QUOTED_CELL.sub("", text)


def _whole_sentences(source: Source) -> Iterator[str]:
    """Yields runs of lines that end with a sentence."""
    held: list[str] = []
    for _, text in source.chunks():
        # The last break is usually near the end, which saves searching the rest.
        breaks = _BLANK_LINE.finditer(text, max(0, text.rfind("\n\n")))
        if end := max((match.end() for match in breaks), default=0):
            yield "".join([*held, text[:end]])
            held = []
        held.append(text[end:])
    if run := "".join(held):
        yield run


def _cleaned(text: str, separator: str, *, at_start: bool) -> str:
    """Returns the lines with one separator between cells, and emptied if they hold no token."""
    if "-DOCSTART-" in text or ("#" in text and " = " in text):
        text = _NO_TOKEN.sub("", text)
    if separator == " ":
        text = text.replace("\t", " ")
        if _has_stray_space(text):
            text = re.sub("  +", " ", text) if "  " in text else text
            text = text.replace(" \n", "\n").replace("\n ", "\n").removeprefix(" ")
    elif _has_stray_space(text):
        # A cell of only spaces is kept, since a space is a token where tokens are characters.
        text = "\n".join(
            "\t".join(cell.strip(" ") or cell for cell in line.rstrip(" \t").split("\t"))
            for line in text.split("\n")
        )
    if at_start and HEADER.fullmatch(header := text.partition("\n")[0]):
        return text.removeprefix(header)
    return text


def _has_stray_space(text: str) -> bool:
    """Returns whether a space or tab is next to another, or at an end of its line."""
    codes = np.frombuffer(b"\n" + text.encode(), np.uint8)  # `str` finds pairs far more slowly.
    is_space, is_break = (codes == ord(" ")) | (codes == ord("\t")), codes == cells.LINE_FEED
    is_blank = is_space | is_break
    return bool((is_space[1:] & is_blank[:-1]).any() or (is_space[:-1] & is_break[1:]).any())
