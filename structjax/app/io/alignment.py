"""Turns the spans that people marked in texts into spans of tokens, or into IOB2 tags."""

import bisect
import collections
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from structjax.app.io.documents import Document
from structjax.app.io.reader import Notice, quiet
from structjax.app.io.sources import Place
from structjax.app.labels import nested
from structjax.app.labels.spans import Scheme, Span


class Mark(NamedTuple):
    """A span of characters, with the text that the tool says it covers, if it says so."""

    start: int
    end: int
    label: str
    quoted: str

    def misquotes(self, text: str) -> bool:
        """Returns whether its offsets give another text than the one that it quotes."""
        unescaped = self.quoted.replace("\\n", "\n")  # As Label Studio quotes a line break.
        quotes = self.quoted.strip(), unescaped.strip()
        return bool(self.quoted) and text[self.start : self.end].strip() not in quotes


class Marked(NamedTuple):
    """A document, its marks, and where they were read."""

    place: Place
    document: Document
    marks: list[Mark]


def have_nesting(texts: Sequence[Marked]) -> bool:
    """Returns whether a mark lies within another, both by its characters and by its tokens."""
    likely = [text for text in texts if nested.nest(Span(*mark[:3]) for mark in text.marks)]
    return any(map(nested.nest, _aligned(likely, quiet, flat=False)))


def outputs_of(texts: Sequence[Marked], notice: Notice, is_nested: bool) -> list[list[Any]]:
    """Returns the spans of each text's sequences if they may nest, and otherwise their tags."""
    return _as_spans(texts, notice) if is_nested else _as_tags(texts, notice)


def _as_tags(texts: Sequence[Marked], notice: Notice) -> list[list[list[str]]]:
    """Returns the tags of each text's sequences, and tells of marks that tags cannot express."""
    found = []
    for text, spans in zip(texts, _aligned(texts, notice, flat=True), strict=True):
        tags = Scheme("IOB2").write(spans, len(text.document.offsets))
        found.append([tags[run] for run in text.document.sequences])
    return found


def _as_spans(texts: Sequence[Marked], notice: Notice) -> list[list[list[Span]]]:
    """Returns the spans of each text's sequences. One that runs over several is cut."""

    def within(spans: list[Span], run: range) -> list[Span]:
        moved = ((max(a - run.start, 0), min(b - run.start, len(run)), x) for a, b, x in spans)
        return nested.ordered(Span(*span) for span in moved if span[0] < span[1])

    return [
        [within(spans, range(len(text.document.offsets))[run]) for run in text.document.sequences]
        for text, spans in zip(texts, _aligned(texts, notice, flat=False), strict=True)
    ]


def on_smallest_tokens(texts: Sequence[Marked]) -> list[Marked]:
    """Returns each text as one sequence, cut wherever any model might cut it."""
    return [text._replace(document=Document.of(text.document.text, None)) for text in texts]


def as_marks(texts: Sequence[Marked], outputs: Sequence[Any], is_nested: bool) -> list[Marked]:
    """Returns the texts with the marks that the outputs of all their sequences stand for."""
    rest, found = iter(outputs), []
    for text in texts:
        document = text.document
        each = [(run, next(rest)) for run in document.sequences]
        if is_nested:
            spans = [span for own in each for span in document.placed(*own)]
        else:
            spans = document.spans([tag for _, tags in each for tag in tags])
        marks = [Mark(s["start"], s["end"], str(s["label"]), s["text"]) for s in spans]
        found.append(text._replace(marks=marks))
    return found


def _aligned(texts: Sequence[Marked], notice: Notice, *, flat: bool) -> list[list[Span]]:
    """Returns each text's spans of tokens, and tells of what is wrong with the marks.

    Offsets count code points unless UTF-16 units fit a text better. Where both fit equally, the
    other texts decide.
    """
    readings = [(text, _from_utf16(text)) for text in texts]
    gains = [_misfits(text) - _misfits(other) for text, other in readings]
    aligned, troubles, usual = [], collections.defaultdict(list), sum(gains)
    for (text, other), gain in zip(readings, gains, strict=True):
        in_utf16 = other != text and (gain or usual) > 0
        spans, found = _align(other if in_utf16 else text, flat)
        for trouble in ["offsets count UTF-16 units"] * in_utf16 + found:
            troubles[trouble].append(text.place)
        aligned.append(nested.ordered(spans))
    for trouble, places in troubles.items():
        notice(f"{places[0]}: {trouble} ({len(places)} in all).")
    return aligned


def _align(text: Marked, flat: bool) -> tuple[list[Span], list[str]]:
    """Returns the marks as spans of tokens, which are apart if `flat`, and what is wrong."""
    content, offsets, *_ = text.document
    starts, ends = [start for start, _ in offsets], [end for _, end in offsets]
    spans, troubles, taken = [], [], bytearray(len(offsets))
    for mark in sorted(dict.fromkeys(text.marks), key=lambda mark: mark.start - mark.end):
        if not 0 <= mark.start <= mark.end <= len(content):
            raise text.place.error(
                f"the span from {mark.start} to {mark.end} does not lie in the text, "
                f"which has {len(content)} characters"
            )
        if mark.misquotes(content):
            troubles.append("a span's offsets do not give the text that it quotes, and are used")
        first, last = bisect.bisect_right(ends, mark.start), bisect.bisect_left(starts, mark.end)
        if first >= last or mark.start == mark.end:
            troubles.append("a span covers no token, and is left out")
        elif flat and any(taken[first:last]):
            troubles.append("spans overlap, and the longer is kept")
        else:
            if starts[first] < mark.start or ends[last - 1] > mark.end:
                troubles.append("a span cuts a token, and is widened to all of it")
            taken[first:last] = b"\1" * (last - first)
            spans.append(Span(first, last, mark.label))
    return spans, troubles


def _misfits(text: Marked) -> int:
    """Counts the offsets that miss a token's edge. A mark that is plainly wrong counts thrice."""
    content, offsets, *_ = text.document
    starts, ends = {start for start, _ in offsets}, {end for _, end in offsets}
    missed = sum((mark.start not in starts) + (mark.end not in ends) for mark in text.marks)
    return missed + 3 * sum(m.end > len(content) or m.misquotes(content) for m in text.marks)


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
