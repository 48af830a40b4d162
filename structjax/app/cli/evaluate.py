"""Runs `structjax evaluate`, which scores a model, or its predictions, on labelled files."""

import argparse
import json
from typing import Any

from structjax.app import registry
from structjax.app.cli import output, overwriting, shared
from structjax.app.cli.terminal import print_table, say
from structjax.app.data.examples import Examples
from structjax.app.io import files, predictions
from structjax.app.model import judging, report
from structjax.app.model.judging import Judged
from structjax.app.options import Options


def run(arguments: argparse.Namespace) -> None:
    """Prints the scores of one model, and with a second the difference between them."""
    paths = arguments.model or arguments.predictions
    if len(paths) > 2:
        raise ValueError(f"evaluate compares two models at most, got {len(paths)}")
    overwriting.check(arguments)
    if arguments.report:
        report.check_replaceable(arguments.report)
        output.check_name(arguments.report, "html")
    if arguments.model:
        judged, *others = (_of_model(path, arguments) for path in paths)
    else:
        judged, *others = _of_files(paths, arguments)
    with shared.naming(arguments.data or paths):
        summary = judged.summary(*others)
    if arguments.report:
        title = " on ".join(filter(None, [paths[0], ", ".join(arguments.data or ())]))
        report.write(arguments.report, judged, summary, title)
        say(f"Wrote {arguments.report}.")
    if arguments.json:
        print(json.dumps(summary))
    else:
        _print(summary, paths)


def _of_model(path: str, arguments: argparse.Namespace) -> Judged:
    """Runs a model on the labelled files, a batch at a time."""
    model = shared.opened_model(path, arguments)
    task, expected, file_form = model.task, model.expected, model.file_form
    options, metrics = shared.overridden(model.options, arguments), task.metrics
    outputs: list[Any] = []
    predicted: list[Any] = []
    probabilities: list[Any] = []
    shown, reliability = [], 0
    for batch in files.stream(arguments.data, shared.reading(arguments), say, expected, gold=True):
        inputs, known = batch.examples.inputs, batch.examples.outputs or ()
        with shared.naming(arguments.data):
            scored = model.score(inputs, None, say, arguments.devices, options.recall_bias)
            examples, best = batch.reader.compared(batch.examples, scored.best())
            if metrics.of_probabilities:
                probabilities.extend(scored.probabilities())
            if arguments.report:
                shown += judging.shown(examples.inputs, len(best))
                reliability += judging.reliability(scored, file_form.gold(task, known, options))
        outputs.extend(examples.outputs or ())
        predicted.extend(best)
    with shared.naming(arguments.data):
        gold = file_form.gold(task, outputs, options)
    return Judged(metrics, gold, predicted, shown, reliability, probabilities)


def _of_files(paths: list[str], arguments: argparse.Namespace) -> list[Judged]:
    """Reads one or two files of predictions, which must have the same gold outputs."""
    if "recall_bias" in arguments:
        raise ValueError("--recall_bias needs --model, since predictions are made already")
    reading = shared.reading(arguments)
    contents = [predictions.read(path, arguments.data, reading, say) for path in paths]
    if contents[0][0].outputs != contents[-1][0].outputs:
        raise ValueError(
            f"{' and '.join(paths)} have other gold labels, but must have the same examples in "
            "the same order"
        )
    return [_of_file(path, *sides, arguments) for path, sides in zip(paths, contents, strict=True)]


def _of_file(
    path: str, examples: Examples, predicted: Any, arguments: argparse.Namespace
) -> Judged:
    """Returns one file's predictions and gold outputs, ready to be scored."""
    file_form, options = registry.file_form(examples.task), shared.overridden(Options(), arguments)
    with shared.naming([path]):
        metrics, gold, predicted = file_form.without_model(examples, predicted, options)
    return Judged(metrics, gold, predicted, judging.shown(examples.inputs, len(predicted)))


def _print(summary: dict[str, Any], paths: list[str]) -> None:
    """Prints `Judged.summary` as tables."""
    rows = [[label, *rates.values()] for label, rates in summary["labels"].items()]
    print_table(["label", "precision", "recall", "F1", "gold"], rows)
    overall = {name: value for name, value in summary.items() if not isinstance(value, dict)}
    for table in filter(None, [overall, summary.get("errors")]):
        print()
        print_table(list(table), [list(table.values())])
    print()
    rows = [[name, *ends] for name, ends in summary["intervals"].items()]
    print_table(["95% interval", "from", "to"], rows)
    if comparison := summary.get("comparison"):
        name = next(iter(comparison))
        test = [comparison["difference"], *comparison["interval"], comparison["p_value"]]
        print()
        print_table(["model", name], zip(paths, [summary[name], comparison[name]], strict=True))
        print()
        print_table(["difference", "from", "to", "p-value"], [test])
