"""Runs `structjax evaluate`, which scores a model on labelled files."""

import argparse
import json
from typing import Any

from structjax.app.cli import cache, shared
from structjax.app.cli.terminal import print_table, say
from structjax.app.data.examples import Counts
from structjax.app.io import files
from structjax.app.labels import metrics
from structjax.app.model import model_file


def run(arguments: argparse.Namespace) -> None:
    """Prints the model's scores on files with gold outputs."""
    cache.start()
    model = model_file.load(arguments.model, embeddings=arguments.embeddings)
    task, expected = model.task, model.task.expected(model.schema)
    outputs: list[Any] = []
    predicted: list[Any] = []
    for batch in files.stream(arguments.data, shared.reading(arguments), say, expected, gold=True):
        with shared.naming(arguments.data):
            scored = model.score(batch.examples.inputs, notice=say, devices=arguments.devices)
            predicted.extend(scored.best())
        outputs.extend(batch.examples.outputs or ())
    with shared.naming(arguments.data):
        gold = shared.gold_outputs(task, outputs, arguments.tag_names or model.options.tag_names)
        scores = task.scores(gold, predicted)
    if arguments.json:
        print(json.dumps(scores))
        return
    rows = [_row(label, own) for label, own in task.counts(gold, predicted).items() if any(own)]
    print_table(["label", "precision", "recall", "F1", "gold"], rows)
    print()
    print_table(list(scores), [list(scores.values())])


def _row(label: Any, counts: Counts) -> tuple[str, float, float, float, int]:
    precision, recall = counts.hits / max(counts.predicted, 1), counts.hits / max(counts.gold, 1)
    return str(label), precision, recall, float(metrics.f1(*counts)), counts.gold
