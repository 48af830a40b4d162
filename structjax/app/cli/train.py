"""Runs `structjax train`, which learns a model from labelled files."""

import argparse
import dataclasses
import sys
from typing import Any

from structjax.app.cli import cache, processes, shared
from structjax.app.cli.terminal import say
from structjax.app.io import files
from structjax.app.options import Options
from structjax.app.tasks import limits
from structjax.host import archive


def run(arguments: argparse.Namespace) -> None:
    """Reads the data, trains, and writes the model."""
    given = {field.name: getattr(arguments, field.name) for field in dataclasses.fields(Options)}
    options, reading = Options(**given).checked(), shared.reading(arguments)
    processes.check_flags(arguments)
    shared.check_distinct(arguments, "model", "checkpoint")
    archive.check_writable(arguments.model, "model")
    if options.checkpoint is not None:
        archive.check_writable(options.checkpoint, "checkpoint")
    examples = files.read(arguments.data, reading, say)
    with shared.naming(arguments.data):
        limits.check_examples(examples)

    cache.start()  # Only now, so that a bad file or flag is refused at once.
    processes.join(arguments)
    import jax

    from structjax.app.model import finishing, learning, model_file
    from structjax.app.model.fitting import Reporter
    from structjax.app.tasks.label_task import LabelTask, label_task
    from structjax.app.tasks.labelled import Labelled
    from structjax.host import devices

    if jax.process_count() > 1 and options.devices == 1:
        options = dataclasses.replace(options, devices=jax.device_count())
    mesh = devices.of_size(options.devices)

    with shared.naming(arguments.data):
        task: LabelTask | str = examples.task
        outputs: Any = examples.outputs
        if examples.task == "labels":
            task = label_task(examples.label_columns, outputs)
            outputs = task.matrix(outputs)
        elif examples.task == "sequence":
            outputs = shared.gold_tags(outputs, options)
        data = Labelled(examples.inputs, outputs, examples.weights)
        reporter = Reporter(say, say, sys.stderr.isatty())
        training = learning.begin(task, data, options, reporter, examples.schema)
    dev = None
    if arguments.dev:
        found = files.read(
            arguments.dev, reading, say, training.model.task.expected(examples.schema)
        )
        with shared.naming(arguments.dev):
            gold = shared.gold_outputs(training.model.task, found.outputs or (), options)
        dev = Labelled(found.inputs, gold)
    with shared.naming(arguments.data, options.checkpoint):
        model = finishing.trained(training, dev)
    if devices.leads(mesh):
        model_file.save(model, arguments.model)
        say(f"Wrote {arguments.model}: the model after epoch {model.facts['epoch']}.")
