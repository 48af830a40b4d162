"""Sets up the training of a new model on users' examples, or of an old one on more."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from structjax.app import registry
from structjax.app.data.examples import Notice
from structjax.app.model import defaults, model_file, resuming
from structjax.app.model.embedded import for_texts, report_coverage, with_vectors
from structjax.app.model.learned import Learned
from structjax.app.model.model import Model
from structjax.app.model.training import Reporter, Training
from structjax.app.options import ONLINE_LEARNERS, Options, ignored
from structjax.app.protocols.featurizer import Sites
from structjax.app.protocols.labelled import Labelled, take
from structjax.app.protocols.task import Task
from structjax.app.tables import rescaling
from structjax.app.text import user_features
from structjax.app.text.embeddings.encoder import Encoder
from structjax.core.matrices import checked_weights
from structjax.host import archive, devices, forking

_STEERING = "learner C cost cost_scale miss_weight rival margin shuffle seed devices"
_DESCRIBED = "normalize learner C epochs window budget landmarks embedding_layer"
# With `init`, these options are never the saved model's, and the free ones may differ from its.
_OF_ONE_RUN = ("init", "checkpoint", "devices", "epochs", "tune", "tune_biases")
_FREE = (
    *("learner", "C", "cost", "cost_scale", "miss_weight", "rival", "margin", "shuffle", "seed"),
    *("unknown", "recall_bias", "tag_names", "labels", "ignore", "embeddings", "gazetteer"),
)
_LEAST_EPOCHS = 10  # A model of `partial_fit` has 1.


def begin(
    name: str,
    data: Labelled,
    options: Options,
    reporter: Reporter,
    schema: Mapping[str, Any],
    label_set: Any = None,
) -> Training:
    """Learns the vocabularies, and makes every choice that `options` leave to the data.

    Args:
      name: The task's.
      data: The examples.
      options: From `Options.checked`.
      reporter: Where to speak.
      schema: As in `Examples`.
      label_set: As in `Task.begin`.
    """
    if options.checkpoint is not None:
        archive.check_writable(options.checkpoint)
    forking.check_jax_is_usable()
    devices.of_size(options.devices)  # Refuses too many before any work is done.
    kind = registry.task_class(name)
    data = _usable(data, kind, reporter.notice)
    begun = kind.begin(data, label_set, options, reporter.notice)
    task, chosen = begun.task, dataclasses.replace(options, **begun.settled)
    encoder = None
    if chosen.embeddings is not None:
        encoder = Encoder.of(chosen.embeddings, chosen.embedding_layer)
        encoder = encoder.marked(words := task.featurizer.words(data.inputs))
        is_open = chosen.embedding_layer is None and not resuming.resumes_format_2(options)
        if task.featurizer.pools_words and is_open:
            encoder = for_texts(encoder, reporter.notice)
        report_coverage(encoder, words, reporter.say, reporter.notice)
        chosen = dataclasses.replace(chosen, embedding_layer=encoder.layer)
    sites = with_vectors(task, begun.sites, data.inputs, encoder, reporter.progress, reporter.say)
    recipe = defaults.recipe(task, sites, data.outputs, chosen, encoder)
    if chosen.epochs == 1 and task.featurizer.kind != "columns":  # `partial_fit` may bring more.
        recipe = dataclasses.replace(recipe, scaling=rescaling.remembering(recipe.scaling, sites.x))
    kernel = recipe.chosen.kernel
    if idle := ignored(options, kernel, name):
        reporter.notice(
            f"Ignoring {', '.join(idle)}: of no use to the task {name} with "
            f"kernel={kernel}, learner={chosen.learner} and cost={chosen.cost}."
        )
    nothing = Learned(np.zeros((0, 0)), np.zeros(0), None, 0)
    model = Model(task, recipe, nothing, 1.0, 1, options, {}, {**schema, **begun.schema})
    reporter.say(_describe(model, sites, begun.announced))
    return Training.of(model, sites, data, reporter, label_set)


def check_online(options: Options) -> None:
    """Raises unless the learner can go on from a trained model."""
    if options.learner not in ONLINE_LEARNERS:
        raise ValueError(
            "partial_fit needs an online learner, such as pa1: an SVM or a CRF is the optimum for "
            "the data that it was fitted on"
        )


def further(
    model: Model, data: Labelled, given: Options, reporter: Reporter, epochs: int = 1
) -> Training:
    """Returns the training for some passes over new examples, with any new features and tags.

    Of the options `given` now, those that only steer a step replace the model's, unless they
    are left to the data.
    """
    learner = model.recipe.options.learner if given.learner == "auto" else given.learner
    check_online(dataclasses.replace(given, learner=learner))
    data = _usable(data, type(model.task), reporter.notice)
    extended = model.task.extended(data, dataclasses.replace(given, epochs=epochs))
    task, sites, carry, settled = extended
    encoder = model.recipe.encoder
    sites = with_vectors(task, sites, data.inputs, encoder, reporter.progress, reporter.say)
    recipe, change = defaults.adapted(task, sites, model.recipe)
    scaling, blocks = recipe.scaling, 2 * recipe.window + 1
    learned = model.learned.carried(carry, scaling.width, blocks)
    if change is not None:
        slopes, offsets = np.tile(change, blocks)
        learned = learned.rescaled(slopes, offsets, scaling.bias)
    steering = {name: getattr(given, name) for name in _STEERING.split()}
    steering = {name: value for name, value in steering.items() if value is not None}
    steering["learner"] = learner
    recipe = recipe.continued(**steering, **settled, epochs=epochs, checkpoint=None)
    model = dataclasses.replace(model, task=task, recipe=recipe, learned=learned, options=given)
    return Training.of(model, sites, data, reporter)


def open_saved(given: Options) -> Model:
    """Returns the model `given.init`, with the options that are given in place of its own."""
    kernel = given.kernel if callable(given.kernel) else None
    model = model_file.load(given.init, kernel, given.embeddings, given.word_features)
    if given.gazetteer:  # Its file may have moved or changed, so the names are compared.
        stored = getattr(model.task.featurizer.features, "gazetteer", None)
        if user_features.gazetteer_of(given.gazetteer, ()) != stored:
            raise ValueError(
                f"{given.init} has settled gazetteer, and these names differ: leave it out, or "
                "train without init"
            )
    changes = {name: getattr(given, name) for name in _OF_ONE_RUN}
    for name, value in vars(given).items():
        if name in changes or value in (getattr(Options, name), getattr(model.options, name)):
            continue
        if name in _FREE:
            changes[name] = value
        elif value != getattr(model.recipe.chosen, name):
            raise ValueError(
                f"{given.init} has settled {name}: leave it out, or train without init"
            )
    options = dataclasses.replace(model.options, **changes)
    if not {options.learner, model.recipe.options.learner} <= {*ONLINE_LEARNERS}:
        raise ValueError(
            "init needs an online learner, such as pa1, now and in the saved model: an SVM or a "
            "CRF is the optimum for its data, so train it anew on all of them"
        )
    return dataclasses.replace(model, options=options)


def inherited(given: Options, held: Options) -> Options:
    """Returns the options given. With `init`, those left at their default are the ones held."""
    if given.init is None:
        return given
    changes = {
        name: value for name, value in vars(given).items() if value != getattr(Options, name)
    }
    changes.update(init=None, epochs=given.epochs)
    return dataclasses.replace(held, **changes)


def from_saved(model: Model, data: Labelled, reporter: Reporter) -> Training:
    """Returns the training of the model that `open_saved` gave, on these examples."""
    options, epochs = model.options, model.recipe.options.epochs or 0
    epochs = options.epochs or max(epochs, _LEAST_EPOCHS)
    training = further(model, data, options, reporter, epochs)
    recipe = training.model.recipe.continued(checkpoint=options.checkpoint)
    reporter.say(
        f"Going on from {options.init} for {epochs} epochs, on {len(data.outputs):,} examples."
    )
    return dataclasses.replace(training, model=dataclasses.replace(training.model, recipe=recipe))


def _describe(model: Model, sites: Sites, announced: Mapping[str, Any]) -> str:
    """Returns the choices made, in two lines."""
    task, options, scaling = model.task, model.recipe.chosen, model.recipe.scaling
    data = [f"task {task.name}", f"{len(sites.lengths):,} examples", f"{len(task.labels)} labels"]
    data.append(f"{scaling.size:,} {'dense' if scaling.dense else 'sparse'} features")
    of_kernel = {"rbf": ["bandwidth"], "polynomial": ["degree", "offset"]}.get(options.kernel, [])
    shown = ["kernel", *of_kernel, *_DESCRIBED.split()]
    values = {name: value for name in shown if (value := getattr(options, name)) is not None}
    if options.nonempty is True:
        values["nonempty"] = True
    if options.dropout:
        values["dropout"] = options.dropout
    if (encoder := model.recipe.encoder) and encoder.modules:
        values["pooling"] = "+".join(encoder.modules.poolings)
    if model.options.miss_weight is None and np.ndim(weights := options.miss_weight):
        values["miss_weight"] = f"{min(weights):.3g} to {max(weights):.3g}"
    values |= announced
    chosen = (f"{n}={v:.3g}" if isinstance(v, float) else f"{n}={v}" for n, v in values.items())
    return f"Found {', '.join(data)}.\nTraining with {', '.join(chosen)}."


def _usable(data: Labelled, task: type[Task], notice: Notice) -> Labelled:
    """Returns the examples as the task learns them, without those whose weight is zero."""
    if not (count := len(data.outputs)):
        raise ValueError("there are no examples to train on")
    inputs = data.inputs
    size = inputs.shape[0] if hasattr(inputs, "shape") else len(inputs)
    if size != count and not isinstance(inputs, str):
        raise ValueError(f"there are {size} inputs, but {count} outputs")
    data = task.trainable(data, notice)
    weights = checked_weights(data.weights, len(data.outputs), or_zero=True)
    if not len(kept := np.flatnonzero(weights)):
        raise ValueError("every sample_weight is zero: there is nothing to train on")
    if len(kept) == len(weights):
        return data
    return Labelled(take(data.inputs, kept), take(data.outputs, kept), weights[kept])
