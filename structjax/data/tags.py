"""Numbers users' tags for a chain, and names the chain's answers as the user would."""

import dataclasses
import functools
import itertools
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from structjax.data import spans
from structjax.data.sequences import checked_sequences
from structjax.data.token_columns import Column, Tokens

# Tags that mark where a span ends let the model use the evidence for that. See docs/chains.md.
_WITH_ENDS, _WITHOUT_ENDS = spans.Scheme("IOBES"), spans.Scheme("IOB2")


@dataclasses.dataclass(frozen=True)
class TagSet:
    """See `tag_set`.

    Attributes:
      tags: The tags that the chain predicts, in the order of their numbers.
      scheme: How the user's tags mark spans, or None if they do not.
      learned_as: How `tags` mark them.
    """

    tags: tuple[Hashable, ...]
    scheme: spans.Scheme | None
    learned_as: spans.Scheme = _WITH_ENDS

    def __len__(self) -> int:
        return len(self.tags)

    @property
    def allowed(self) -> np.ndarray:
        """Which tags may follow which, start and end, for `chain(allowed=...)`."""
        if self.scheme is None:
            return np.ones((len(self) + 1,) * 2, bool)
        prefixes, labels = np.array([*map(spans.split_tag, (*self.tags, spans.OUTSIDE))]).T
        unfinished, continues = np.isin(prefixes, ("B", "I")), np.isin(prefixes, ("I", "E"))
        if self.learned_as == _WITHOUT_ENDS:
            return ~continues | (unfinished[:, None] & (labels[:, None] == labels))
        return np.where(unfinished[:, None], continues & (labels[:, None] == labels), ~continues)

    def extended(self, tags: Iterable[Hashable]) -> "TagSet":
        """Returns the set that has these tags too, in the same scheme."""
        seen = tuple(dict.fromkeys([*self.written_tags, *tags]))
        if self.tags == (spans.OUTSIDE,) and spans.marks_spans(seen):  # No span had come yet.
            prefixes = {spans.split_tag(tag)[0] for tag in seen}
            name = (
                "IOBES" if prefixes & {"E", "S"} else "BILOU" if prefixes & {"L", "U"} else "IOB2"
            )
            return _span_tags(seen, spans.Scheme(name, str(seen[1])[1:2] or "-"), self.learned_as)
        if self.scheme is None:
            return TagSet(seen, None)
        _check_fit(seen, self.scheme.name)
        return _span_tags(seen, self.scheme, self.learned_as)

    def encode(self, sequences: Sequence[Sequence[Hashable]], lengths: Any = None) -> np.ndarray:
        """Returns the numbers of all sequences' tags, joined.

        Args:
          sequences: A list of tags for each sequence.
          lengths: If given, how many tokens each sequence must have.
        """
        sequences = checked_sequences(sequences, "tags", lengths)
        numbers = {tag: number for number, tag in enumerate(self.tags)}

        def number(triple: tuple[Hashable, ...]) -> int:
            given = triple[1]
            tag = given if self.scheme is None else self.learned_as.middle(triple)
            if tag not in numbers or (tag == spans.OUTSIDE != given):
                index = next(i for i, sequence in enumerate(sequences) if given in list(sequence))
                raise ValueError(f"sequence {index} has the tag {given!r}, which is not in the set")
            return numbers[tag]

        distinct, which = spans.triples(*spans.joined(sequences))
        return np.fromiter(map(number, distinct), np.int32).take(which)

    def decode(self, numbers: Any, lengths: Any) -> list[list[Any]]:
        """Returns each sequence's tags, as the user writes them, from numbers that are joined."""
        return list(self.written(numbers, lengths))

    def written(self, numbers: Any, lengths: Any) -> Tokens:
        """As `decode`, but makes no list for each sequence."""
        numbers, lengths = np.asarray(numbers), np.array([*lengths], int).ravel()
        if numbers.shape != (lengths.sum(),) or not ((numbers >= 0) & (numbers < len(self))).all():
            raise ValueError(f"numbers must be {lengths.sum()} tags from 0 to {len(self) - 1}")
        tags = Column(list(self.tags), numbers.astype(int, copy=False))
        if self.scheme is not None:
            distinct, which = spans.triples(tags, lengths)
            tags = Column(list(map(self.scheme.middle, distinct)), which)
        return Tokens(lengths, {0: tags})

    @functools.cached_property
    def written_tags(self) -> tuple[Hashable, ...]:
        """The tags that `decode` can return."""
        if self.scheme is None:
            return self.tags
        prefixes = dict.fromkeys("B" + spans.PREFIXES[self.scheme.name])
        inside = [self.scheme.tag(prefix, label) for label in self._labels for prefix in prefixes]
        return (*[spans.OUTSIDE] * (spans.OUTSIDE in self.tags), *inside)

    def written_marginals(self, marginals: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Returns the probabilities of `written_tags`, from those of `tags` at each token.

        Where a written tag also depends on a neighbour, the two tokens count as independent.
        """
        if self.scheme is None:
            return marginals
        outside, size = int(spans.OUTSIDE in self.tags), len(marginals)
        by_label = marginals[:, outside:].reshape(size, len(self._labels), -1).transpose(2, 0, 1)
        is_first = np.isin(np.arange(size), lengths.cumsum() - lengths)[:, None]
        if self.learned_as == _WITH_ENDS:
            first, inner, last, only = by_label
        else:
            goes_on = np.roll(by_label[1] * ~is_first, -1, axis=0) / np.maximum(
                by_label.sum(0), 1e-9
            )
            first, inner = by_label * goes_on.clip(0, 1)
            only, last = by_label[0] - first, by_label[1] - inner
        written = dict.fromkeys("B" + spans.PREFIXES[self.scheme.name], np.zeros_like(first))
        for prefix, share in zip(
            spans.PREFIXES[self.scheme.name], (first, inner, last, only), strict=True
        ):
            written[prefix] = written[prefix] + share
        if self.scheme.name == "IOB1":
            written["B"] = (first + only) * np.roll(last + only, 1, axis=0) * ~is_first
            written["I"] = written["I"] - written["B"]
        inside = np.stack(list(written.values()), axis=2).reshape(size, -1)
        return np.hstack([marginals[:, :outside], inside]).clip(0, 1)

    @functools.cached_property
    def _labels(self) -> list[str]:
        return list(dict.fromkeys(spans.split_tag(t)[1] for t in self.tags if t != spans.OUTSIDE))


def tag_set(
    sequences: Sequence[Sequence[Hashable]], *, scheme: str = "auto", ends: bool = True
) -> TagSet:
    """Returns the set of the tags in `sequences`.

    Tags that mark spans are learned as IOBES, with only valid sequences allowed, and are answered
    in the user's scheme. Any other tags are returned as given.

    Args:
      sequences: A list of tags for each sequence.
      scheme: "auto" to work it out, "none" for plain tags, or "IOB1", "IOB2", "IOBES" or "BILOU".
      ends: False learns spans as IOB2 instead, which has half as many tags.

    >>> tags = tag_set([["B-PER", "I-PER", "O"]])
    >>> tags.tags
    ('O', 'B-PER', 'I-PER', 'E-PER', 'S-PER')
    >>> tags.decode([4, 1, 3], lengths=[3])
    [['B-PER', 'B-PER', 'I-PER']]
    """
    sequences = checked_sequences(sequences, "tags")
    seen = tuple(dict.fromkeys(itertools.chain.from_iterable(sequences)))
    if not seen:
        raise ValueError("tags has no sequence with a token: there is nothing to train on")
    for odd in (tag for tag in seen if tag is None or tag != tag):
        index = next(
            i for i, tags in enumerate(sequences) if any(t is None or t != t for t in tags)
        )
        raise ValueError(f"sequence {index} has {odd} where a tag is due")
    found = _chosen_scheme(sequences, seen, scheme)
    if found is None:
        return TagSet(seen, None)
    return _span_tags(seen, found, _WITH_ENDS if ends else _WITHOUT_ENDS)


def _span_tags(seen: Sequence[Hashable], found: spans.Scheme, learned_as: spans.Scheme) -> TagSet:
    labels = sorted({spans.split_tag(tag)[1] for tag in seen if tag != spans.OUTSIDE})
    # Where every token is in a span, as in word segmentation, none may be predicted outside.
    outside = [spans.OUTSIDE] * (spans.OUTSIDE in seen)
    prefixes = dict.fromkeys(spans.PREFIXES[learned_as.name])
    inside = (learned_as.tag(prefix, label) for label in labels for prefix in prefixes)
    return TagSet((*outside, *inside), found, learned_as)


def _chosen_scheme(
    sequences: Sequence[Sequence[Hashable]], seen: Sequence[Hashable], name: str
) -> spans.Scheme | None:
    if name == "none":
        return None
    found = spans.detect_scheme(sequences)
    if name == "auto":
        return found
    if name.upper() not in spans.PREFIXES:
        raise ValueError(
            f"scheme must be auto, none or one of {', '.join(spans.PREFIXES)}, got {name!r}"
        )
    _check_fit(seen, name)
    return spans.Scheme(name.upper(), found.separator if found else "-")


def _check_fit(seen: Sequence[Hashable], name: str) -> None:
    prefixes = {"B", *spans.PREFIXES[name.upper()]}
    for tag in seen:
        if tag != spans.OUTSIDE and spans.split_tag(tag)[0] not in prefixes:
            raise ValueError(f"the tag {tag!r} does not fit the scheme {name}")
