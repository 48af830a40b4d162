"""Spanish named entities, beside CRFsuite."""

import compileall
import pathlib
import tempfile
from collections.abc import Iterator
from typing import Any

import structjax as sj
from experiments.benchmarks import chains
from experiments.benchmarks.measuring import command, in_new_process
from experiments.benchmarks.peers.comparison import (
    Comparison,
    in_processes,
    in_turns,
    timed_by,
)
from experiments.corpora.conll import read_columns

_PEER = "experiments.baselines.crfsuite_command"
_COPIES = 8  # Of the training file: 2.1 million tokens.


def epoch(directory: pathlib.Path) -> Iterator[Comparison]:
    """One compiled linear epoch. Its cold time is that of all ten."""
    ours, theirs = in_turns(
        lambda: in_new_process(chains.fit_structjax, directory, "linear"),
        lambda: in_new_process(chains.fit_crfsuite, directory, "pa", 10),
    )
    ours["cold_epoch_seconds"] = ours["cold_seconds"]
    sides = (timed_by("epoch_seconds", side, "span_f1", 100) for side in (ours, theirs))
    yield Comparison("one linear epoch on Spanish, compiled", "CRFsuite's PA", *sides)


def degree_2(directory: pathlib.Path) -> Iterator[Comparison]:
    """Ten epochs in the hashed expansion."""
    ours = in_processes(chains.fit_structjax, directory, "hashed")
    theirs = in_new_process(chains.fit_crfsuite, directory, "lbfgs", 100)
    sides = (timed_by("seconds", side, "span_f1", 100) for side in (ours, theirs))
    yield Comparison("degree 2 on Spanish, expanded, ten epochs", "CRFsuite's L-BFGS", *sides)


def commands(directory: pathlib.Path) -> Iterator[Comparison]:
    """Whole processes, from a file to a model and from a file to a file."""
    train, dev = directory / "esp.train", directory / "esp.testa"
    compileall.compile_dir(sj.__path__[0], quiet=1)  # As pip leaves an installed package.
    with tempfile.TemporaryDirectory() as name:
        ours, theirs, long, output = (pathlib.Path(name, n) for n in ("a", "b", "long", "output"))
        long.write_bytes((train.read_bytes() + b"\n") * _COPIES)
        options = "--model", ours, "--kernel=linear", "--epochs=10"
        training = in_turns(
            lambda: command("structjax", "train", "--data", train, *options),
            lambda: command(_PEER, "train", train, theirs),
        )
        predicting = in_turns(
            lambda: command("structjax", "predict", "--data", long, "--model", ours),
            lambda: command(_PEER, "predict", long, theirs),
        )
        scores = (
            _span_f1(dev, output, "structjax", "predict", "--data", dev, "--model", ours),
            _span_f1(dev, output, _PEER, "predict", dev, theirs),
        )
        for work, found in (
            ("`train --kernel=linear --epochs=10`", training),
            ("`predict` on 2.1 million tokens", predicting),
        ):
            sides = (side | {"score": score} for side, score in zip(found, scores, strict=True))
            yield Comparison(f"{work}, whole process", "python-crfsuite", *sides)


def _span_f1(gold: pathlib.Path, output: pathlib.Path, *words: Any) -> float:
    command(*words, output=output)
    sentences = output.read_text("utf-8").strip().split("\n\n")  # Our reader skips predictions.
    predicted = [[line.split()[-1] for line in lines.split("\n")] for lines in sentences]
    return 100 * sj.sequence_scores(read_columns(gold, keep=1).tags, predicted)["span_f1"]
