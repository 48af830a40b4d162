"""Sets up a training that goes on from a saved model, as the option `init` asks."""

import dataclasses

from structjax.app.featurize import own_features
from structjax.app.model import learning, model_file
from structjax.app.model.fitting import Reporter, Training
from structjax.app.model.model import Model
from structjax.app.options import ONLINE_LEARNERS, Options
from structjax.app.tasks.labelled import Labelled

_OF_ONE_RUN = ("init", "checkpoint", "devices", "epochs", "tune", "tune_biases")
_FREE = (
    *("learner", "C", "cost", "cost_scale", "miss_weight", "rival", "margin", "shuffle", "seed"),
    *("unknown", "recall_bias", "tag_names", "labels", "ignore", "embeddings", "gazetteer"),
)
_LEAST_EPOCHS = 10  # A model of `partial_fit` has 1.


def opened(given: Options) -> Model:
    """Returns the model `given.init`, with the options that are given in place of its own."""
    kernel = given.kernel if callable(given.kernel) else None
    model = model_file.load(given.init, kernel, given.embeddings, given.word_features)
    if given.gazetteer:  # Its file may have moved or changed, so the names are compared.
        stored = getattr(model.task.features, "gazetteer", None)
        if own_features.gazetteer_of(given.gazetteer, ()) != stored:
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
    if not {options.learner, model.options.learner} <= {*ONLINE_LEARNERS}:
        raise ValueError(
            "init needs an online learner, such as pa1, now and in the saved model: an SVM or a "
            "CRF is the optimum for its data, so train it anew on all of them"
        )
    return dataclasses.replace(model, options=options)


def inherited(given: Options, held: Options) -> Options:
    """Returns the options given. With `init`, those left at their default are the ones held."""
    if given.init is None:
        return given
    changes = {name: own for name, own in vars(given).items() if own != getattr(Options, name)}
    changes.update(init=None, epochs=given.epochs)
    return dataclasses.replace(held, **changes)


def training(model: Model, data: Labelled, reporter: Reporter) -> Training:
    """Returns the training of the model that `opened` gave, on these examples."""
    options, epochs = model.options, model.recipe.options.epochs or 0
    epochs = options.epochs or max(epochs, _LEAST_EPOCHS)
    further = learning.further(model, data, options, reporter, epochs)
    recipe = further.model.recipe.continued(checkpoint=options.checkpoint)
    reporter.say(
        f"Going on from {options.init} for {epochs} epochs, on {len(data.outputs):,} examples."
    )
    return dataclasses.replace(further, model=dataclasses.replace(further.model, recipe=recipe))
