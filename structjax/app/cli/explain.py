"""Runs `structjax explain`, which lists the reasons for one prediction."""

import argparse
import json
from typing import Any

import numpy as np

from structjax.app.cli import shared
from structjax.app.cli.terminal import print_table, printable, say
from structjax.app.data.examples import Expected
from structjax.app.io import files
from structjax.app.model import explanation
from structjax.app.protocols.labelled import take


def run(arguments: argparse.Namespace) -> None:
    """Prints each decision about one example, with what speaks for it and against it."""
    model = shared.opened_model(arguments.model, arguments)
    expected, training = model.expected, None
    inputs = _example(arguments, expected)
    if arguments.train:
        training = files.read(arguments.train, shared.reading(arguments), say, expected).inputs
    elif model.learned.support is not None:
        say("To see a kernel's support rows as examples, name the training files with --train.")
    with shared.naming(arguments.data):
        bias = shared.overridden(model.options, arguments).recall_bias
        scored = model.score(inputs, None, say, arguments.devices, bias)
        decisions = explanation.explained(model, scored, arguments.token, training)
    if arguments.json:
        print(json.dumps(decisions, ensure_ascii=False))
        return
    for decision in decisions:
        label, rival = (
            "no label" if decision[key] is None else decision[key] for key in ("label", "rival")
        )
        print(printable(f"{decision['text']}: {label} leads {rival} by {decision['lead']:.4f}"))
        print_table(["weight", "reason"], map(_row, decision["reasons"]))
        print()


def _example(arguments: argparse.Namespace, expected: Expected) -> Any:
    """Returns the batch of only the example that the flags name."""
    before, reading = 0, shared.reading(arguments)
    for batch in files.stream(arguments.data, reading, say, expected, gold=False):
        inputs = batch.examples.inputs
        size = inputs.shape[0] if hasattr(inputs, "shape") else len(inputs)
        if 0 <= arguments.example - before < size:
            return take(inputs, np.array([arguments.example - before]))
        before += size
    raise ValueError(
        f"--example counts from 0, and the data have {before}, got {arguments.example}"
    )


def _row(reason: dict[str, Any]) -> tuple[float, str]:
    """Returns a reason's weight and its text, as a row of the printed table."""
    kind, name = next(iter(reason.items()))
    text = name if kind == "feature" else f"{kind.replace('_', ' ')} {name}: {reason['text']}"
    return reason["weight"], text
