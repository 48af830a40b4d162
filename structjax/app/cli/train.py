"""Runs `structjax train`, which learns a model from labelled files."""

import argparse
import dataclasses
import sys

from structjax.app import registry
from structjax.app.cli import overwriting, processes, shared
from structjax.app.cli.terminal import say
from structjax.app.io import files
from structjax.app.options import Options
from structjax.host import archive


def run(arguments: argparse.Namespace) -> None:
    """Reads the data, trains, and writes the model."""
    given = {field.name: getattr(arguments, field.name) for field in dataclasses.fields(Options)}
    options, reading = Options(**given).checked(), shared.reading(arguments)
    processes.check_flags(arguments)
    overwriting.check(arguments)
    archive.check_writable(arguments.model, "model")
    if options.checkpoint is not None:
        archive.check_writable(options.checkpoint, "checkpoint")
    if options.init is None:
        examples = files.read(arguments.data, reading, say)
        with shared.naming(arguments.data):
            registry.check_examples(examples, options)

    processes.join(arguments)
    import jax  # Only now, so that a bad file or flag is refused at once.

    from structjax.app.model import model_file, preparing, tuning
    from structjax.app.model.model import Model
    from structjax.app.model.training import Reporter
    from structjax.app.protocols.labelled import Labelled
    from structjax.host import devices

    if jax.process_count() > 1 and options.devices == 1:
        options = dataclasses.replace(options, devices=jax.device_count())
    mesh = devices.of_size(options.devices)

    def labelled(paths: list[str], model: Model) -> Labelled:
        """Reads files as those of the model were read."""
        of_files = files.read(paths, reading, say, model.expected)
        with shared.naming(paths):
            gold = model.file_form.gold(model.task, of_files.outputs or (), model.options)
        return Labelled(of_files.inputs, gold, of_files.weights)

    reporter = Reporter(say, say, sys.stderr.isatty())
    if options.init is not None:
        start = preparing.open_saved(options)
        shared.check_model(start, options.init, arguments)
        data = labelled(arguments.data, start)
        with shared.naming(arguments.data):
            training = preparing.from_saved(start, data, reporter)
    else:
        with shared.naming(arguments.data):
            task, schema = examples.task, examples.schema
            outputs, label_set = registry.file_form(task).for_training(examples, options)
            data = Labelled(examples.inputs, outputs, examples.weights)
            training = preparing.begin(task, data, options, reporter, schema, label_set)
    dev = labelled(arguments.dev, training.model) if arguments.dev else None
    with shared.naming(arguments.data, options.checkpoint):
        model = tuning.train_and_tune(training, dev)
    if devices.leads(mesh):
        model_file.save(model, arguments.model)
        say(f"Wrote {arguments.model}: the model after epoch {model.facts['epoch']}.")
