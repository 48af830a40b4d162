"""Numbers users' tags for a chain, and names the chain's answers as the user would."""

import dataclasses
import itertools
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from structjax.data import spans
from structjax.data.sequences import checked_sequences

# Tags that mark where a span ends let the model use the evidence for that. See docs/chains.md.
_TRAINING = spans.Scheme("IOBES")


@dataclasses.dataclass(frozen=True)
class TagSet:
    """See `tag_set`.

    Attributes:
      tags: The tags that the chain predicts, in the order of their numbers.
      scheme: How the user's tags mark spans, or None if they do not.
    """

    tags: tuple[Hashable, ...]
    scheme: spans.Scheme | None

    def __len__(self) -> int:
        return len(self.tags)

    @property
    def allowed(self) -> np.ndarray:
        """Which tags may follow which, start and end, for `chain(allowed=...)`."""
        if self.scheme is None:
            return np.ones((len(self) + 1,) * 2, bool)
        prefixes, labels = np.array([*map(spans.split_tag, (*self.tags, spans.OUTSIDE))]).T
        unfinished, continues = np.isin(prefixes, ("B", "I")), np.isin(prefixes, ("I", "E"))
        return np.where(unfinished[:, None], continues & (labels[:, None] == labels), ~continues)

    def encode(self, sequences: Sequence[Sequence[Hashable]], lengths: Any = None) -> np.ndarray:
        """Returns the numbers of all sequences' tags, joined.

        Args:
          sequences: A list of tags for each sequence.
          lengths: If given, how many tokens each sequence must have.
        """
        sequences = checked_sequences(sequences, "tags", lengths)
        numbers = {tag: number for number, tag in enumerate(self.tags)}
        encoded = []
        for index, sequence in enumerate(sequences):
            converted: Sequence[Hashable] = sequence
            if self.scheme is not None:
                converted = _TRAINING.write(spans.read_spans(sequence), len(sequence))
            for given, tag in zip(sequence, converted, strict=True):
                if tag not in numbers or (tag == spans.OUTSIDE != given):
                    raise ValueError(
                        f"sequence {index} has the tag {given!r}, which is not in the set"
                    )
                encoded.append(numbers[tag])
        return np.array(encoded, np.int32)

    def decode(self, numbers: Any, lengths: Any) -> list[list[Any]]:
        """Returns each sequence's tags, as the user writes them, from numbers that are joined."""
        numbers, ends = np.asarray(numbers), np.cumsum([0, *lengths], dtype=int)
        if numbers.shape != (ends[-1],) or not np.isin(numbers, range(len(self))).all():
            raise ValueError(f"numbers must be {ends[-1]} tags from 0 to {len(self) - 1}")
        tags = [self.tags[number] for number in numbers.tolist()]
        sequences = [tags[start:end] for start, end in itertools.pairwise(ends)]
        if self.scheme is None:
            return sequences
        return [self.scheme.write(spans.read_spans(s), len(s)) for s in sequences]


def tag_set(sequences: Sequence[Sequence[Hashable]], *, scheme: str = "auto") -> TagSet:
    """Returns the set of the tags in `sequences`.

    Tags that mark spans are learned as IOBES, with only valid sequences allowed, and are answered
    in the user's scheme. Any other tags are returned as given.

    Args:
      sequences: A list of tags for each sequence.
      scheme: "auto" to work it out, "none" for plain tags, or "IOB1", "IOB2", "IOBES" or "BILOU".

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
    found = _chosen_scheme(sequences, seen, scheme)
    if found is None:
        return TagSet(seen, None)
    labels = sorted({spans.split_tag(tag)[1] for tag in seen if tag != spans.OUTSIDE})
    # Where every token is in a span, as in word segmentation, none may be predicted outside.
    outside = [spans.OUTSIDE] * (spans.OUTSIDE in seen)
    return TagSet((*outside, *(_TRAINING.tag(p, label) for label in labels for p in "BIES")), found)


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
    prefixes = {"B", *spans.PREFIXES[name.upper()]}
    for tag in seen:
        if tag != spans.OUTSIDE and spans.split_tag(tag)[0] not in prefixes:
            raise ValueError(f"the tag {tag!r} does not fit the scheme {name}")
    return spans.Scheme(name.upper(), found.separator if found else "-")
