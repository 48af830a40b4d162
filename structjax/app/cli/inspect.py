"""Runs `structjax inspect`, which shows what a model has learned."""

import argparse
import json

from structjax.app.cli.terminal import print_table, printable
from structjax.app.model import inspection, model_file

_TITLES = {
    "trials": "What the search for options tried",
    "features": "The strongest features of each label",
    "exactly_one_of": "Each row has exactly one of",
    "implications": "The labels that imply another",
    "label_sets": "The only sets of labels that are predicted",
}


def run(arguments: argparse.Namespace) -> None:
    """Prints a model's labels, settings and strongest weights."""
    summary = inspection.summary(model_file.load(arguments.model))
    if arguments.json:
        print(json.dumps(summary, ensure_ascii=False))
        return
    for name, value in summary.items():
        words = name.replace("_", " ")
        if not (isinstance(value, list) and all(isinstance(row, dict) for row in value)):
            print(printable(f"{words}: {_text(value)}"))
        elif value:
            print(f"\n{_TITLES.get(name, f'The strongest {words}')}:")
            rows = [
                [_text(c) if isinstance(c, list | dict) else c for c in row.values()]
                for row in value
            ]
            print_table(list(value[0]), rows)


def _text(value: object) -> str:
    """Returns a JSON value as one short line."""
    if isinstance(value, dict):
        return ", ".join(f"{name}={_text(item)}" for name, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return f"{value:.4g}" if isinstance(value, float) else str(value)
