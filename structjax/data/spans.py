"""Schemes in which tags mark spans, such as `B-PER I-PER O`."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from structjax.data.key_index import numbered
from structjax.data.token_columns import Column

OUTSIDE = "O"

# Each scheme's prefixes for a span's first, inner, last and only token.
PREFIXES = {"IOB1": "IIII", "IOB2": "BIIB", "IOBES": "BIES", "BILOU": "BILU"}

_TAG = re.compile(r"([BIESLU])(?:([-_])(.+))?", re.DOTALL)


class Span(NamedTuple):
    """Tokens from `start` up to `end`, which is not one of them."""

    start: int
    end: int
    label: str  # Empty if the tags are bare, as `B` and `I` are.


@dataclasses.dataclass(frozen=True)
class Scheme:
    """One of `PREFIXES`, and what stands between prefix and label."""

    name: str
    separator: str = "-"

    def write(self, spans: Iterable[Span], length: int) -> list[str]:
        """Returns the tags of `length` tokens that have these spans, in order."""
        tags, before = [OUTSIDE] * length, None
        first, inner, last, only = tuple(PREFIXES[self.name])
        for start, end, label in spans:
            prefixes = only if end - start == 1 else first + inner * (end - start - 2) + last
            if self.name == "IOB1" and before == (start, label):
                prefixes = "B" + prefixes[1:]
            tags[start:end] = (self.tag(prefix, label) for prefix in prefixes)
            before = end, label
        return tags

    @functools.lru_cache(4096)  # noqa: B019 (Schemes are few, and may live for ever.)
    def middle(self, triple: tuple[object, ...]) -> str:
        """Returns its tag for the middle one of three tokens, given their tags in any scheme."""
        return self.write(read_spans(triple), 3)[1]

    def tag(self, prefix: str, label: str) -> str:
        """Returns one tag."""
        return prefix + self.separator + label if label else prefix


@functools.lru_cache(maxsize=4096)
def split_tag(tag: object) -> tuple[str, str]:
    """Returns a tag's prefix and label. A tag that marks no span counts as outside."""
    match = _TAG.fullmatch(tag) if isinstance(tag, str) else None
    return (match[1], match[3] or "") if match else (OUTSIDE, "")


def read_spans(tags: Sequence[object]) -> list[Span]:
    """Returns the spans that tags of any scheme mark.

    As in the CoNLL scorer, a tag that cannot continue the span before it starts a new one.

    >>> read_spans(["B-PER", "I-PER", "I-LOC", "O"])
    [Span(start=0, end=2, label='PER'), Span(start=2, end=3, label='LOC')]
    """
    spans: list[Span] = []
    open_until = -1  # Where the last span may go on.
    for position, tag in enumerate(tags):
        if tag == OUTSIDE:  # Most are, and splitting them would triple the time.
            continue
        prefix, label = split_tag(tag)
        if position == open_until and prefix in "IEL" and label == spans[-1].label:
            spans[-1] = Span(spans[-1].start, position + 1, label)
        elif prefix != OUTSIDE:
            spans.append(Span(position, position + 1, label))
        open_until = position + 1 if prefix in "BI" else -1
    return spans


def marks_spans(tags: Iterable[object]) -> bool:
    """Returns whether some tags mark spans, and all others are outside."""
    inside = [split_tag(tag) for tag in set(tags) - {OUTSIDE}]
    prefixes = {prefix for prefix, _ in inside}
    fits = any(prefixes <= set(PREFIXES[name]) for name in ("IOBES", "BILOU"))
    return fits and (any(label for _, label in inside) or {"B", "I"} <= prefixes)


def triples(tags: Column, lengths: np.ndarray) -> Column:
    """Returns each token's tag between its neighbours', given the tags of all sequences.

    The three decide its tag in any other scheme, and a corpus has few that are distinct.

    >>> triples(Column.of(["B", "I", "B"]), np.array([2, 1])).cells()
    [('O', 'B', 'I'), ('B', 'I', 'O'), ('O', 'B', 'O')]
    """
    names, size = [*tags.words, OUTSIDE], len(tags.words) + 1
    line, edges = np.concatenate([[0], tags.numbers, [0]]).astype(int), lengths.cumsum()
    before, after = line[:-1].copy(), line[1:].copy()
    before[0] = before[edges] = after[edges] = size - 1
    keys = (before[:-1] * size + line[1:-1]) * size + after[1:]
    numbers, firsts = numbered(keys.view(np.uint64))
    found = ((key // size**2, key // size % size, key % size) for key in keys[firsts].tolist())
    return Column([(names[a], names[b], names[c]) for a, b, c in found], numbers)


def joined(sequences: Sequence[Sequence[Any]]) -> tuple[Column, np.ndarray]:
    """Returns the tags of all sequences, and the sequences' lengths."""
    lengths = np.fromiter(map(len, sequences), int, len(sequences))
    return Column.of(list(itertools.chain.from_iterable(sequences))), lengths


def detect_scheme(sequences: Sequence[Sequence[object]]) -> Scheme | None:
    """Returns the scheme that the tags are written in, or None if there is none."""
    tags, lengths = joined(sequences)
    prefixes = {split_tag(tag)[0] for tag in tags.words} - {OUTSIDE}
    separators = {str(tag)[1:2] for tag in tags.words} - {""}
    if not marks_spans(tags.words) or len(separators) > 1:
        return None
    distinct, numbers = triples(tags, lengths)
    counts = zip(distinct, np.bincount(numbers).tolist(), strict=True)
    in_spans = [(triple, count) for triple, count in counts if triple[1] != OUTSIDE]

    def fit(scheme: Scheme) -> int:
        """Returns how many tokens in spans have the tag that a scheme would give them."""
        return sum(count for own, count in in_spans if own[1] == scheme.middle(own))

    separator = min(separators, default="-")
    if prefixes <= {"B", "I"}:  # Real files stray from their scheme, so most spans decide.
        return max(Scheme("IOB2", separator), Scheme("IOB1", separator), key=fit)
    # Other schemes, such as IOE2, use some of the same letters in another way.
    scheme = Scheme("IOBES" if prefixes <= set("BIES") else "BILOU", separator)
    return scheme if fit(scheme) >= 0.95 * sum(count for _, count in in_spans) else None
