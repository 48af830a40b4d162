"""Features of utterances and of pairs of them, from text, speaker and time only."""

import bisect
from collections.abc import Iterator

from experiments.corpora.mrda import Meeting, Utterance

PAUSES = (-2, -1, -0.5, 0, 0.25, 0.5, 1, 2, 4, 8)  # Bin edges in seconds.

_DURATIONS = (0.15, 0.25, 0.35, 0.5, 0.75, 1, 1.5, 2, 3, 5)
_LONGEST = 20  # Utterances with more words share one length feature.
_NEARBY = 10  # How many utterances to search for another turn.


def text_features(utterance: Utterance) -> Iterator[str]:
    """Yields the paper's: the length, n-grams up to 3, and the first two and last two words."""
    words = utterance.words
    yield f"length:{min(len(words), _LONGEST)}"
    for n in (1, 2, 3):
        for i in range(len(words) - n + 1):
            yield "gram:" + " ".join(words[i : i + n])
    for i in range(min(2, len(words))):
        yield f"head{i}:{words[i]}"
        yield f"tail{i}:{words[-1 - i]}"


def turn_features(meeting: Meeting, index: int) -> Iterator[str]:
    """Yields how an utterance sits among the turns around it, which the paper leaves out.

    They tell an agreeing "yeah" from one that is murmured while someone else talks on.
    """
    this = meeting[index]
    before = meeting[max(0, index - _NEARBY) : index][::-1]
    after = meeting[index + 1 : index + 1 + _NEARBY]
    other = next((u for u in before if u.speaker != this.speaker), None)
    own_last, own_next = (
        next((u for u in side if u.speaker == this.speaker), None) for side in (before, after)
    )
    resumed = next((u for u in after if other and u.speaker == other.speaker), None)

    def pause(first: Utterance | None, second: Utterance | None) -> int:
        return bisect.bisect(PAUSES, second.start - first.end) if first and second else -1

    facts = {
        "duration": bisect.bisect(_DURATIONS, this.end - this.start),
        "since other": pause(other, this),
        "since own": pause(own_last, this),
        "until own": pause(this, own_next),
        "other's pause": pause(other, resumed),
        "other's tail": other and other.words[-1:],
        "few words": min(len(this.words), 4),
    }
    for name, fact in facts.items():
        yield f"{name}:{fact}"
        yield f"{name}:{fact}:{this.words[:1]}"
