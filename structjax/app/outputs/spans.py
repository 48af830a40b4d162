"""Reads and writes the spans that tags mark, as `B-PER I-PER O` does, in any usual scheme."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from structjax.app.data.key_index import numbered
from structjax.app.data.token_columns import Column

OUTSIDE = "O"

# Each scheme's prefixes for a span's first, inner, last and only token.
# Where tags fit two schemes equally well, the earlier is chosen.
PREFIXES = {
    "IOB2": "BIIB",
    "IOB1": "IIII",
    "IOBES": "BIES",
    "BILOU": "BILU",
    "BMES": "BMES",
    "BMEWO": "BMEW",
    "BIOE": "BIEB",
    "IOE2": "IIEE",
}

_TAG = re.compile(r"([BIMELSUW])(?:([-_])(.+))?", re.DOTALL)
_STACKED = re.compile(r"[|#+,;/&](?=[BIMELSUW][-_])|[|#](?=O\b)")
_SPAN_LIKE = re.compile(r"[BI][-_].+|.+[-_][BI]", re.IGNORECASE)
_LOWER_CASE = re.compile(r"[bimelsuw][-_].+")
_MISTYPED_OUTSIDE = ("o", "0")
_SHORT = 128  # Python goes over so many tags in less time than NumPy's calls take.
_LEAST_OUTSIDE = 0.1  # Among parts of speech, a tag O is rarer than this.


class Span(NamedTuple):
    """Tokens from `start` up to `end`, which is not one of them."""

    start: int
    end: int
    label: str  # Empty if the tags are bare, as `B` and `I` are.


@dataclasses.dataclass(frozen=True)
class Scheme:
    """A way to mark spans: its name, and what stands between prefix and label.

    The name is one of `PREFIXES`, or "IO". That scheme has no prefixes: a run of one tag is a span.
    """

    name: str
    separator: str = "-"

    @property
    def prefixes(self) -> str:
        """Its distinct prefixes. IOB1 needs its `B` only between two spans that touch."""
        return "".join(dict.fromkeys("B" * (self.name == "IOB1") + PREFIXES[self.name]))

    def read(self, tags: Sequence[Any]) -> list[Span]:
        """Returns the spans that tags mark.

        >>> IO.read(["person", "person", "O"])
        [Span(start=0, end=2, label='person')]
        """
        if self == IO:
            marked = (OUTSIDE, "B-", "I-")
            tags = [t if t is None or str(t)[:2] in marked else f"I-{t}" for t in tags]
        return read_spans(tags)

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


IO = Scheme("IO")


@functools.lru_cache(maxsize=4096)
def split_tag(tag: object) -> tuple[str, str]:
    """Returns a tag's prefix and label. A tag that marks no span counts as outside."""
    match = _TAG.fullmatch(tag) if isinstance(tag, str) else None
    return (match[1], match[3] or "") if match else (OUTSIDE, "")


def unstacked(tag: str) -> list[str]:
    """Returns the tags that one cell holds.

    >>> unstacked("B-ORG|B-LOC"), unstacked("B-C#")
    (['B-ORG', 'B-LOC'], ['B-C#'])
    """
    return _STACKED.split(tag)


def first_stacked(tags: Iterable[object]) -> str | None:
    """Returns a cell that holds several tags of spans, if there is one."""
    stacks = (tag for tag in tags if isinstance(tag, str) and _STACKED.search(tag))
    return next((t for t in stacks if marks_spans(unstacked(t))), None)


def is_span_like(tag: object) -> bool:
    """Returns whether a tag is like `B-PER`, `b-per` or `PER-B`."""
    return bool(_SPAN_LIKE.fullmatch(str(tag)))


def usual_spellings(tags: Iterable[Any]) -> dict[Any, str]:
    """Returns how to spell the tags that, among tags of spans, can only be mistyped.

    >>> usual_spellings(["B-PER", "i-PER", "o"])
    {'i-PER': 'I-PER', 'o': 'O'}
    """
    strings = [tag for tag in tags if isinstance(tag, str)]
    usual = {}
    if any(map(is_span_like, strings)):
        usual = {tag: tag[0].upper() + tag[1:] for tag in strings if _LOWER_CASE.fullmatch(tag)}
    return usual | {tag: OUTSIDE for tag in strings if tag in _MISTYPED_OUTSIDE}


def respelled(sequences: Sequence[Sequence[Any]]) -> Sequence[Sequence[Any]]:
    """Returns the sequences with their `usual_spellings`."""
    if not (usual := usual_spellings(set().union(*sequences))):
        return sequences
    return [[usual.get(tag, tag) for tag in tags] for tags in sequences]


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
        if position == open_until and prefix in "IMEL" and label == spans[-1].label:
            spans[-1] = Span(spans[-1].start, position + 1, label)
        elif prefix != OUTSIDE:
            spans.append(Span(position, position + 1, label))
        open_until = position + 1 if prefix in "BIM" else -1
    return spans


def schemes_for(tags: Iterable[object]) -> list[Scheme]:
    """Returns the schemes that have all of these tags."""
    inside = [tag for tag in set(tags) if tag != OUTSIDE]
    prefixes = {split_tag(tag)[0] for tag in inside}
    separators = {str(tag)[1:2] for tag in inside} - {""} or {"-"}
    schemes = [Scheme(name, *separators) for name in PREFIXES if len(separators) == 1]
    return [scheme for scheme in schemes if prefixes <= set(scheme.prefixes)]


def marks_spans(tags: Iterable[object]) -> bool:
    """Returns whether some tags mark spans, and all others are outside."""
    inside = [split_tag(tag) for tag in set(tags) - {OUTSIDE}]
    prefixes = {prefix for prefix, _ in inside}
    # A letter or two without a label, such as `S` and `M`, are more likely plain tags.
    is_clear = any(label for _, label in inside) or set("BI") <= prefixes or set("BME") <= prefixes
    return is_clear and any(prefixes <= set(known) for known in PREFIXES.values())


def triples(tags: Column, lengths: np.ndarray) -> Column:
    """Returns each token's tag between its neighbours', given the tags of all sequences.

    The three decide its tag in any other scheme, and a corpus has few that are distinct.

    >>> triples(Column.of(["B", "I", "B"]), np.array([2, 1])).cells()
    [('O', 'B', 'I'), ('B', 'I', 'O'), ('O', 'B', 'O')]
    """
    if len(lengths) == 1 and len(tags.numbers) < _SHORT:
        cells = [OUTSIDE, *map(tags.words.__getitem__, tags.numbers.tolist()), OUTSIDE]
        return Column.of([*zip(cells, cells[1:], cells[2:], strict=False)])
    names, size = np.fromiter([*tags.words, OUTSIDE], object), len(tags.words) + 1
    line, edges = np.concatenate([[0], tags.numbers, [0]]).astype(int), lengths.cumsum()
    before, after = line[:-1].copy(), line[1:].copy()
    before[0] = before[edges] = after[edges] = size - 1
    keys = (before[:-1] * size + line[1:-1]) * size + after[1:]
    numbers, firsts = numbered(keys.view(np.uint64))
    sides = (names[side] for side in np.unravel_index(keys[firsts], (size,) * 3))
    return Column(list(zip(*sides, strict=True)), numbers)


def joined(sequences: Sequence[Sequence[Any]]) -> tuple[Column, np.ndarray]:
    """Returns the tags of all sequences, and the sequences' lengths."""
    lengths = np.fromiter(map(len, sequences), int, len(sequences))
    return Column.of(list(itertools.chain.from_iterable(sequences))), lengths


def detect_scheme(sequences: Sequence[Sequence[object]]) -> Scheme | None:
    """Returns the scheme that the tags are written in, or None if there is none."""
    tags, lengths = joined(respelled(sequences))
    if not marks_spans(tags.words) or not (schemes := schemes_for(tags.words)):
        return IO if _are_runs(tags) else None
    distinct, numbers = triples(tags, lengths)
    counts = np.bincount(numbers) * [trigram[1] != OUTSIDE for trigram in distinct]

    def fit(scheme: Scheme) -> float:
        """Returns the share of the tokens in spans that have the tag that a scheme gives them."""
        return np.average(
            [trigram[1] == scheme.middle(trigram) for trigram in distinct], weights=counts
        )

    if schemes[0].name == "IOB2":  # Real files stray from these two, so most spans decide.
        return max(schemes[:2], key=fit)
    best = max(schemes, key=fit)  # Unknown schemes use some of the same letters in another way.
    return best if fit(best) >= 0.95 else None


def _are_runs(tags: Column) -> bool:
    """Returns whether many tags are O and all others are names, as in the scheme IO."""
    names = [tag for tag in tags.words if tag != OUTSIDE]
    if marks_spans(names) or not names or OUTSIDE not in tags.words:
        return False
    # A single letter is one of an alphabet or of a set of short tags, which may well have an O.
    if not all(isinstance(name, str) and len(name) > 1 for name in names):
        return False
    if any(name.isdecimal() or is_span_like(name) for name in names):
        return False
    return bool(np.mean(tags.numbers == tags.words.index(OUTSIDE)) >= _LEAST_OUTSIDE)
