"""Finds examples that a model has not seen, on which to calibrate its confidence.

They are the development data, if there are enough. Otherwise a small training set is calibrated by
cross-validation. A large one, for which that would be slow, is probed: late in the first pass, a
temperature is fitted to the examples that are still to come, as a share of their potentials'
spread. At the end it grows as they have.
"""

import contextlib
import dataclasses
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
import scipy

from structjax.app.model import temperatures
from structjax.app.model.model import Model
from structjax.app.model.states import learned_in
from structjax.app.model.temperatures import HeldOut
from structjax.app.options import ONLINE_LEARNERS
from structjax.app.protocols.labelled import take
from structjax.core import shapes
from structjax.core.training.state import State
from structjax.host import devices, loop

if TYPE_CHECKING:
    from structjax.app.model.training import Training

_SAMPLE = 256  # Training examples on which the expected number of labels is checked.
_OUTWEIGHS = 4  # A model that goes on with so many times its earlier examples is calibrated again.
_SETTLED = 256  # So is one that learns in batches, until it has had so many examples.
_FOLDS, _LEAST_EXAMPLES = 5, 10
MOST_FOR_FOLDS = 3000  # Examples, times the folds that are trained. Past this, a probe will do.
_FEW_EXAMPLES, _FEW_TOKENS = 500, 15_000  # Up to these, one fold is trained whatever it costs.
_ENOUGH, _ENOUGH_FOR_LABEL = 1000, 64  # With more examples than both, an online run is probed.
_FOLDS_WORK, _WORK_OF_SITE = 7.5e8, 500  # In alternatives weighed. The first is a second or two.
_SLOWER = 4  # An SVM's or a CRF's pass takes as long as so many of an online learner.
_WORK_OF_WEIGHT = 15  # Each step of a CRF also goes over all weights.


@dataclasses.dataclass(frozen=True)
class Calibration:
    """The plan by which one training run finds its temperature.

    Attributes:
      training: The run.
      before: The temperature that the model has from earlier runs, if they calibrated it.
      is_wanted: Whether this run is to find one.
      folds: The examples to hold out in turn, if cross-validation is quick.
    """

    training: "Training"
    before: float | None
    is_wanted: bool
    folds: list[np.ndarray]

    @staticmethod
    def of(training: "Training", *, has_dev: bool, is_wanted: bool) -> "Calibration":
        """Plans it. A model that goes on keeps its temperature, unless that rests on few data."""
        model, outputs = training.model, training.data.outputs
        was_calibrated = model.facts.get("calibrated", model.temperature != 1)
        earlier, is_batch = model.facts.get("examples", 0), model.recipe.options.epochs == 1
        is_early = len(outputs) >= _OUTWEIGHS * earlier or (is_batch and earlier < _SETTLED)
        is_wanted &= has_dev or not was_calibrated or is_early
        sites = int(np.asarray(training.packed.starts)[-1])
        folds = _folds(model, outputs, sites) if is_wanted else []
        return Calibration(
            training, model.temperature if was_calibrated else None, is_wanted, folds
        )

    def temperature(
        self, state: State, run: loop.Loop, dev: HeldOut | None, probed: Any
    ) -> tuple[float, bool]:
        """Returns the trained model's temperature, and whether any data stand behind it.

        Args:
          state: As it was trained.
          run: The loop that repeats the training, for the folds.
          dev: The trained model's potentials on the development data, if there are any.
          probed: What the function from `probe` returned, if it was called.
        """
        model, count = self.training.model, len(self.training.data.outputs)
        fitted = temperatures.fitted(dev) if dev else None
        if self.is_wanted and fitted is None:
            fitted = self._probed(state, probed) or self._cross_validated(run)
            if fitted and self.before:  # Their geometric mean, weighted by the examples.
                earlier = model.facts.get("examples", 0)
                fitted *= (self.before / fitted) ** (earlier / (earlier + count))
        fitted = fitted or self.before

        rows = None  # For a label vector, some training rows check the result.
        if self.is_wanted and model.trainer.structure.layout.one_site:
            rows = self._scored(state, np.random.default_rng(0).permutation(count)[:_SAMPLE])
        if fitted is None and model.recipe.options.learner == "crf":
            fitted = temperatures.of_crf(*rows) if rows else 1.0
        temperature = fitted or model.temperature
        return temperatures.capped(*rows, temperature) if rows else temperature, fitted is not None

    def _cross_validated(self, run: loop.Loop) -> float | None:
        """Repeats a run without each fold, and returns the temperature that suits those examples.

        They stay in the data at weight zero, so that the run's compiled code serves again.
        """
        held_out = []
        for fold in self.folds:
            weights = np.where(
                np.isin(self.training.packed.origins, fold), 0, self.training.packed.weights
            )
            with devices.home(run.mesh):
                data = dataclasses.replace(self.training.packed, weights=jax.device_put(weights))
            # The main run has already warned if an SVM does not converge.
            quiet = warnings.catch_warnings(action="ignore", category=UserWarning)
            with quiet, contextlib.suppress(loop.NotSeparableError):
                held_out.append(self._as_unseen(dataclasses.replace(run, data=data).run()[0], fold))
        return temperatures.fitted(*held_out, least_sites=1)

    def _as_unseen(self, state: State, fold: np.ndarray) -> HeldOut:
        """Scores a fold's examples, without the features that no other example has.

        That matters where rows get unit length, since a new text's known words then count for more.
        """
        if self.training.unscaled is None:
            return self._scored(state, fold)
        model, lengths = self.training.model_at(state), self.training.unscaled.lengths[fold]
        x = scipy.sparse.csr_array(self.training.unscaled.x, copy=True)
        sites = shapes.sites_of(fold, self.training.unscaled.lengths)
        others = np.delete(np.arange(x.shape[0]), sites)
        x.data[~np.isin(x.indices, x[others].indices)] = 0
        x.eliminate_zeros()
        rows = model.recipe.matrix(model.task, self.training.unscaled._replace(x=x))[sites]
        truth = model.task.truth(take(self.training.data.outputs, fold), lengths)
        return model.scored(model.potentials(rows), lengths), truth

    def probe(self, state: State, unseen: np.ndarray) -> Callable[[], Any]:
        """Returns a function that fits unseen examples' temperature, as a share of their spread."""
        scored, truth = self._scored(state, examples := np.unique(unseen))

        def fitted() -> dict[str, Any] | None:
            if (temperature := temperatures.fitted((scored, truth))) is None:
                return None
            ratio = temperature / temperatures.spread(scored.potentials.sites)
            return {"examples": examples.tolist(), "ratio": ratio}

        return fitted

    def _probed(self, state: State, probed: Any) -> float | None:
        """Returns the trained model's temperature, given the result of `probe` if there is one."""
        if not probed:
            return None
        later, _ = self._scored(state, np.array(probed["examples"]))
        return probed["ratio"] * temperatures.spread(later.potentials.sites)

    def _scored(self, state: State, examples: np.ndarray) -> HeldOut:
        """Returns the potentials of some training examples, and their gold labels as 0/1."""
        # A heavy example is packed several times, and its first copy will do.
        places = np.unique(self.training.packed.origins, return_index=True)[1][examples]
        lengths = np.diff(self.training.packed.starts).astype(int)
        x = self.training.packed.inputs.to_host(shapes.sites_of(places, lengths))
        model = dataclasses.replace(
            self.training.model, learned=learned_in(self.training.trainer, state)
        )
        truth = model.task.truth(take(self.training.data.outputs, examples), lengths[places])
        context = None if self.training.context is None else take(self.training.context, examples)
        return model.scored(model.potentials(x), lengths[places], context=context), truth


def _folds(model: Model, outputs: Any, sites: int) -> list[np.ndarray]:
    """Returns the examples to hold out in each fold, for as many folds as are quick to train."""
    if (count := len(outputs)) < _LEAST_EXAMPLES:
        return []
    options = model.recipe.chosen
    is_enough = count > max(_ENOUGH, _ENOUGH_FOR_LABEL * len(model.task.labels))
    if is_enough and options.learner in ONLINE_LEARNERS:
        return []
    kernel_values = 0 if options.kernel == "linear" else sites
    each_site = (
        _WORK_OF_SITE + temperatures.choices_per_site(model.trainer.structure) + kernel_values
    )
    passes = (options.epochs or 1) * (1 if options.learner in ONLINE_LEARNERS else _SLOWER)
    weights = model.recipe.width * len(model.task.columns.names) if options.learner == "crf" else 0
    affordable = int(_FOLDS_WORK / (passes * (sites * each_site + weights * _WORK_OF_WEIGHT)))
    # A tree has a site for each pair of tokens.
    tokens = sites if model.task.defaults.has_prefixes else (sites * count) ** 0.5
    is_small = count <= _FEW_EXAMPLES and tokens <= _FEW_TOKENS
    trained = min(_FOLDS, MOST_FOR_FOLDS // count, max(affordable, is_small))
    order = np.random.default_rng(0).permutation(count)
    if model.trainer.structure.layout.one_site:  # Every fold then gets its share of each class.
        truth = model.task.truth(outputs, np.ones(count, int))
        order = order[truth[order].argmax(axis=1).argsort(kind="stable")]
    return [order[first::_FOLDS] for first in range(trained)]
