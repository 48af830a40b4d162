"""A tagger as python-crfsuite's users write one, with the reference features. It needs no JAX.

python -m experiments.baselines.crfsuite_command train|predict DATA MODEL
"""

import itertools
import sys
from collections.abc import Iterable, Iterator

import pycrfsuite


def _sentences(lines: Iterable[str]) -> Iterator[list[str]]:
    groups = itertools.groupby(map(str.strip, lines), bool)
    return (list(group) for filled, group in groups if filled)


def _shape(word: str) -> str:
    kinds = (
        "X" if c.isupper() else "x" if c.islower() else "d" if c.isdigit() else c for c in word
    )
    return "".join(kind for kind, _ in itertools.groupby(kinds))


def features(lines: list[str]) -> list[list[str]]:
    """Returns the names of each token's features. A line starts with its word."""
    words = [line.split(" ")[0] for line in lines]
    lower = ["<", "<", *map(str.lower, words), ">", ">"]
    shapes = ["<", "<", *map(_shape, words), ">", ">"]
    return [
        [
            "bias",
            *[f"w{offset}={lower[i + offset]}" for offset in range(5)],
            *[f"s{offset}={shapes[i + offset]}" for offset in range(5)],
            *[f"p{size}={lower[i + 2][:size]}" for size in range(1, 5)],
            *[f"e{size}={lower[i + 2][-size:]}" for size in range(1, 5)],
        ]
        for i in range(len(words))
    ]


def main(command: str, data: str, model: str) -> None:
    """Trains by PA for ten epochs, or prints the file with a column of predictions."""
    with open(data, encoding="utf-8") as file:
        if command == "train":
            trainer = pycrfsuite.Trainer("pa", {"max_iterations": 10}, verbose=False)
            for lines in _sentences(file):
                trainer.append(features(lines), [line.rsplit(" ", 1)[1] for line in lines])
            trainer.train(model)
            return
        tagger = pycrfsuite.Tagger()
        tagger.open(model)
        for lines in _sentences(file):
            print("".join(map("{} {}\n".format, lines, tagger.tag(features(lines)))))


if __name__ == "__main__":
    main(*sys.argv[1:])
