"""`structjax evaluate`."""

import argparse
import json
from typing import Any

import numpy as np

from structjax import metrics
from structjax.cli import shared
from structjax.cli.terminal import print_table, say
from structjax.formats import files
from structjax.models import model_file


def run(arguments: argparse.Namespace) -> None:
    """Prints the model's scores on files with gold outputs."""
    shared.start_jax()
    model = model_file.load(arguments.model)
    task, expected = model.task, model.task.expected(model.schema)
    outputs: list[Any] = []
    predicted: Any = []
    for batch in files.stream(arguments.data, shared.reading(arguments), say, expected, gold=True):
        with shared.naming(arguments.data):
            predicted.extend(
                model.score(batch.examples.inputs, notice=say, devices=arguments.devices).best()
            )
        outputs.extend(batch.examples.outputs or ())
    gold = shared.gold_outputs(task, outputs)
    predicted = np.array(predicted) if task.name == "labels" else predicted
    with shared.naming(arguments.data):
        scores = task.scores(gold, predicted)
    if arguments.json:
        print(json.dumps(scores))
        return
    rows = [
        (
            str(label),
            hits / max(found, 1),
            hits / max(true, 1),
            float(metrics.f1(hits, true, found)),
            true,
        )
        for label, (hits, true, found) in task.counts(gold, predicted).items()
    ]
    print_table(["label", "precision", "recall", "F1", "gold"], rows)
    print()
    print_table(list(scores), [list(scores.values())])
