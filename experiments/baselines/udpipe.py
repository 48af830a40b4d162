"""Trains and runs the parser of UDPipe 1 (Straka et al. 2016), with its defaults and gold tags."""

import pathlib
from typing import Any

from ufal import udpipe

ITERATIONS = 10  # Its default.


def train(data: pathlib.Path, dev: pathlib.Path, model: pathlib.Path, iterations: int) -> None:
    """Writes the model of the iteration that is best on `dev`."""
    error, options = udpipe.ProcessingError(), f"iterations={iterations}"
    parts = _sentences(data), _sentences(dev)
    found = udpipe.Trainer.train("morphodita_parsito", *parts, "none", "none", options, error)
    _check(error)
    model.write_bytes(found)


class Parser:
    """A trained model."""

    def __init__(self, model: pathlib.Path) -> None:
        self.model = udpipe.Model.load(str(model))

    def parse(self, data: pathlib.Path) -> str:
        """Returns a CoNLL-U file's text with predicted trees."""
        steps, error = (udpipe.Pipeline.NONE, udpipe.Pipeline.DEFAULT), udpipe.ProcessingError()
        pipeline = udpipe.Pipeline(self.model, "conllu", *steps, "conllu")
        found = pipeline.process(data.read_text("utf-8"), error)
        _check(error)
        return found


def _sentences(path: pathlib.Path) -> Any:
    reader, found = udpipe.InputFormat.newConlluInputFormat(), udpipe.Sentences()
    reader.setText(path.read_text("utf-8"))
    while reader.nextSentence(sentence := udpipe.Sentence(), error := udpipe.ProcessingError()):
        found.append(sentence)
    _check(error)
    return found


def _check(error: Any) -> None:
    if error.occurred():
        raise ValueError(f"UDPipe: {error.message}")
