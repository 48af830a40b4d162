"""Takes a training through the steps that its options ask for, before its epochs and after."""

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
    model = (tuning.tuned(training, dev) if options.tune else training).run(dev)
    return biases.tuned(model, dev, training.reporter.say) if options.tune_biases and dev else model
