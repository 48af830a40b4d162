"""Takes a training through the steps that its options ask for, before its epochs and after."""

import dataclasses
from typing import Any

from structjax.app.featurize import own_features
from structjax.app.model import biases, tuning
from structjax.app.model.fitting import Training
from structjax.app.model.model import Model
from structjax.app.tasks.labelled import Labelled


def trained(training: Training, dev: Labelled | None) -> Model:
    """Returns the model that `train` writes and that `fit` keeps."""
    options = training.model.options
    training.model.bias(options.recall_bias)  # Refuses a wrong one before any work is done.
    if options.tune_biases:
        biases.check(training.model, dev)
    if kinds := own_features.unmatched(training.model.task.features):
        training.reporter.notice(
            f"The training data have no name of the gazetteer's types {', '.join(kinds[:5])}"
            f"{' and others' * (len(kinds) > 5)}, so the model learns nothing of them. A file "
            "needs a name on each line, and after a tab its type."
        )
    training = tuning.tuned(training, dev) if options.tune else training
    # A bias is in units of the temperature, which is fitted only after the best epoch is picked.
    model = dataclasses.replace(training, model=_with(training.model, recall_bias=0.0)).run(dev)
    # The file of `init` may be replaced by this very model, which a clone must not start from.
    model = _with(model, recall_bias=options.recall_bias, init=None)
    return biases.tuned(model, dev, training.reporter.say) if options.tune_biases and dev else model


def _with(model: Model, **changes: Any) -> Model:
    return dataclasses.replace(model, options=dataclasses.replace(model.options, **changes))
