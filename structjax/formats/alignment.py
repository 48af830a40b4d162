"""Turns the spans that people marked in texts into IOB2 tags for the texts' tokens."""

import bisect
import collections
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from structjax.data.spans import Scheme, Span
from structjax.formats.documents import Document
from structjax.formats.sources import Place


class Mark(NamedTuple):
    """A span of characters, with the text that the tool says it covers."""

    start: int
    end: int
    label: str
    quoted: str | None


class Marked(NamedTuple):
    """A document, its marks, and where they were read."""

    place: Place
    document: Document
    marks: list[Mark]


def aligned_tags(texts: Sequence[Marked], notice: Callable[[str], None]) -> list[list[str]]:
    """Returns each text's tags, and tells of the marks that tags cannot express.

    Offsets count code points unless UTF-16 units fit a text better. Where both fit equally, the
    other texts decide.
    """
    in_utf16 = list(map(_from_utf16, texts))
    gains = [
        0 if other is text else _misfits(text) - _misfits(other)
        for text, other in zip(texts, in_utf16, strict=True)
    ]
    usual = sum(gains)
    tags, troubles = [], collections.defaultdict(list)
    for text, other, gain in zip(texts, in_utf16, gains, strict=True):
        if other is not text and (gain or usual) > 0:
            text = other
            troubles["offsets count UTF-16 units"].append(text.place)
        spans, found = _align(text)
        for trouble in found:
            troubles[trouble].append(text.place)
        tags.append(Scheme("IOB2").write(sorted(spans), len(text.document.offsets)))
    for trouble, places in troubles.items():
        notice(f"{places[0]}: {trouble} ({len(places)} in all).")
    return tags


def _align(text: Marked) -> tuple[list[Span], list[str]]:
    """Returns the marks as spans of tokens, longest first, and what is wrong with any."""
    content, offsets = text.document
    starts, ends = [start for start, _ in offsets], [end for _, end in offsets]
    spans, troubles, taken = [], [], bytearray(len(offsets))
    for mark in sorted(dict.fromkeys(text.marks), key=lambda mark: mark.start - mark.end):
        if not 0 <= mark.start <= mark.end <= len(content):
            raise text.place.error(
                f"the span from {mark.start} to {mark.end} does not lie in the text, "
                f"which has {len(content)} characters"
            )
        if _misquotes(content, mark):
            troubles.append(
                "a span's offsets do not give the text that it quotes; the offsets are used"
            )
        first, last = bisect.bisect_right(ends, mark.start), bisect.bisect_left(starts, mark.end)
        if first >= last or mark.start == mark.end:
            troubles.append("a span covers no token, and is left out")
        elif any(taken[first:last]):
            troubles.append("spans overlap, and the longer is kept")
        else:
            if starts[first] < mark.start or ends[last - 1] > mark.end:
                troubles.append("a span cuts a token, and is widened to all of it")
            taken[first:last] = b"\1" * (last - first)
            spans.append(Span(first, last, mark.label))
    return spans, troubles


def _misquotes(content: str, mark: Mark) -> bool:
    if mark.quoted is None:
        return False
    unescaped = mark.quoted.replace("\\n", "\n")  # As Label Studio quotes a line break.
    return content[mark.start : mark.end].strip() not in (mark.quoted.strip(), unescaped.strip())


def _misfits(text: Marked) -> int:
    content, offsets = text.document
    starts, ends = {start for start, _ in offsets}, {end for _, end in offsets}
    return sum(
        (mark.start not in starts)
        + (mark.end not in ends)
        + 3 * (mark.end > len(content) or _misquotes(content, mark))
        for mark in text.marks
    )


def _from_utf16(text: Marked) -> Marked:
    """Returns the text with its offsets taken as UTF-16 units, or itself if they cannot be."""
    content = text.document.text
    if max(content, default="") <= "\uffff":
        return text
    units = itertools.accumulate((1 + (character > "\uffff") for character in content), initial=0)
    point = {unit: position for position, unit in enumerate(units)}
    if not all(mark.start in point and mark.end in point for mark in text.marks):
        return text
    marks = [mark._replace(start=point[mark.start], end=point[mark.end]) for mark in text.marks]
    return text._replace(marks=marks)
