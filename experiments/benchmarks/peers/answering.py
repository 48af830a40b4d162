"""How soon a tagger of names answers in a new process, and how evenly, beside CRFsuite."""

import compileall
import json
import pathlib
import tempfile
from collections.abc import Iterator
from typing import NamedTuple

import structjax as sj
from experiments.benchmarks.measuring import command
from experiments.benchmarks.peers.comparison import Found, in_turns
from experiments.corpora.conll import read_columns

HEADERS = ["trained on", "first answer, s", "peak MB", "median, ms", "speed", "slowest token"]

_ASKED = 300  # Sentences, after the first.


class Answering(NamedTuple):
    """One row under `HEADERS`."""

    work: str
    ours: Found
    theirs: Found

    @property
    def cells(self) -> list[str]:
        """Pairs are ours and the peer's."""

        def both(key: str, scale: float, digits: str) -> str:
            return " / ".join(format(scale * s[key], digits) for s in (self.ours, self.theirs))

        return [
            self.work,
            both("seconds", 1, ".2f"),
            both("peak_gb", 1000, ".0f"),
            both("median", 1000, ".3f"),
            f"{self.theirs['median'] / self.ours['median']:.2f}x",
            both("slowest", 1, ".1f"),
        ]


def answering(directory: pathlib.Path) -> Iterator[Answering]:
    """Trains both sides on the Spanish corpus's words, and asks them about `esp.testa`."""
    compileall.compile_dir(sj.__path__[0], quiet=1)  # As pip leaves an installed package.
    corpus, dev = read_columns(directory / "esp.train", keep=2), directory / "esp.testa"
    with tempfile.TemporaryDirectory() as name:
        train, ours, theirs = (pathlib.Path(name, file) for file in ("train", "a", "b"))
        for count in (200, len(corpus.tags)):
            with train.open("w", encoding="utf-8") as file:
                for tokens, tags in zip(corpus.sentences[:count], corpus.tags, strict=False):
                    file.writelines(f"{t[0]} {tag}\n" for t, tag in zip(tokens, tags, strict=True))
                    file.write("\n")
            command("structjax", "train", "--data", train, "--model", ours)
            command("experiments.baselines.crfsuite_command", "train", train, theirs)
            found = in_turns(
                lambda: _asked("structjax", dev, ours), lambda: _asked("crfsuite", dev, theirs), 9
            )
            yield Answering(f"{count:,} sentences", *found)


def _asked(side: str, data: pathlib.Path, model: pathlib.Path) -> Found:
    """Times a process that answers once, and the later answers of another."""
    program = "experiments.benchmarks.peers.one_by_one", side, data, model
    return command(*program, 0) | json.loads(command(*program, _ASKED)["message"])
