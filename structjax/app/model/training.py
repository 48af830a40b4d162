"""Runs the training loop for a model, and picks the best epoch."""

import dataclasses
import functools
import json
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh

from structjax.app.data.examples import Notice
from structjax.app.model import resuming
from structjax.app.model.calibration import MOST_FOR_FOLDS, Calibration
from structjax.app.model.model import Model
from structjax.app.model.states import learned_in, state_of
from structjax.app.model.trainers import trainer_of
from structjax.app.protocols.featurizer import Sites
from structjax.app.protocols.labelled import Labelled
from structjax.app.protocols.scored import Scored
from structjax.core.packing.dataset import Dataset
from structjax.core.rows.inputs import longest_row, matrix_arrays
from structjax.core.rows.pairs import Pairs
from structjax.core.training.state import State
from structjax.core.training.trainer import Trainer
from structjax.host import devices, job, locality, loop
from structjax.host.fit import INEXACT


class Reporter(NamedTuple):
    """The functions through which training speaks."""

    notice: Notice  # Warns of something unusual in the data.
    say: Notice  # Tells what was chosen, and how training goes.
    progress: bool | None = None  # As in `fit`.


class _Development(NamedTuple):
    """Development examples with their features, which are made once for all epochs."""

    data: Labelled
    sites: Sites

    @staticmethod
    def of(data: Labelled, model: Model, progress: bool | None) -> "_Development":
        """Makes the features, and keeps any embeddings in the cache on disk."""
        if model.task.defaults.cuts_examples:
            data = model.task.trainable(data, lambda _: None)
        return _Development(data, model.sites(data.inputs, progress, keep=lambda _: None))

    def scored(self, model: Model) -> Scored:
        """Returns a model's potentials, with no notices, which would repeat at each epoch."""
        return model.score(self.data.inputs, self.sites, lambda _: None)

    def truth(self, model: Model) -> np.ndarray:
        """Returns `Task.truth` of the outputs."""
        return model.task.truth(self.data.outputs, self.sites.lengths)


@dataclasses.dataclass(frozen=True)
class Training:
    """A model that is ready to learn from some examples.

    Attributes:
        model: As it is before.
        data: The examples.
        reporter: Where to speak.
        trainer: The model's, for data of this size.
        packed: The examples as the trainer takes them.
        numbers: The features' numbers in `packed`, if they are not their own.
        unscaled: The features before scaling, if rows get unit length and folds may need them.
        label_set: What `Task.begin` was given, so that tuning can begin again.
        context: As in `Sites`.
        mesh: Where `packed` is, and training runs.
    """

    model: Model
    data: Labelled
    reporter: Reporter
    trainer: Trainer
    packed: Dataset
    numbers: np.ndarray | None
    unscaled: Sites | None
    label_set: Any
    context: Any
    mesh: Mesh | None

    @staticmethod
    def of(
        model: Model, sites: Sites, data: Labelled, reporter: Reporter, label_set: Any = None
    ) -> "Training":
        """Packs the examples."""
        task, recipe, options = model.task, model.recipe, model.recipe.options
        trainer = trainer_of(recipe, task, sites.x.shape[0])
        x, y, numbers = recipe.matrix(task, sites), task.encode(data.outputs, sites.lengths), None
        mesh = devices.for_training(devices.of_size(options.devices), trainer.scorer, x)
        lengths = None if trainer.structure.layout.one_site else sites.lengths
        packing = {"shuffle": options.shuffle, "sample_weight": data.weights}
        packed = loop.pack(trainer, mesh, x, y, lengths, context=sites.context, **packing)
        row_size = max(model.row_size, longest_row(x))
        model = dataclasses.replace(model, row_size=row_size)
        # A checkpoint, or a model that goes on, has its weights in the features' own order.
        is_new = not model.facts and options.checkpoint is None
        if is_new and options.kernel == "linear" and hasattr(x, "indptr"):
            with devices.home(mesh):
                packed, numbers = locality.renumbered(packed)
        is_small = not model.facts and len(sites.lengths) <= MOST_FOR_FOLDS
        unscaled = sites if is_small and recipe.scaling.unit_rows else None
        return Training(
            model,
            data,
            reporter,
            trainer,
            packed,
            numbers,
            unscaled,
            label_set,
            sites.context,
            mesh,
        )

    def run(self, dev: Labelled | None = None, *, calibrate: bool = True) -> Model:
        """Returns the trained model. With `dev`, that of the best epoch, calibrated on `dev`."""
        model, options, reporter = self.model, self.model.recipe.options, self.reporter
        if not self.trainer.structure.exact and not model.facts:
            reporter.notice(INEXACT.capitalize() + ".")
        held_out = _Development.of(dev, model, reporter.progress) if dev else None
        calibration = Calibration.of(self, has_dev=bool(dev), is_wanted=calibrate)
        needs_probe = calibration.is_wanted and not (dev or calibration.folds)

        plain, seen_at_start = self._loop()
        state, epoch, probed = dataclasses.replace(
            plain,
            checkpoint=options.checkpoint,
            job=self._description(held_out),
            score=functools.partial(self._score_epoch, held_out) if held_out else None,
            probe=calibration.probe if needs_probe else None,
            progress=reporter.progress,
            say=reporter.say,
        ).run()
        seen = model.learned.seen + int(state.seen) - seen_at_start
        # A single pass keeps its last iterate, for the next batch to go on from.
        trained = self.model_at(state, seen, ahead=options.epochs == 1)

        on_dev = None
        if held_out:
            on_dev = held_out.scored(trained), held_out.truth(trained)
            plain.epochs = epoch  # Any folds stop where the best epoch was.
        temperature, is_calibrated = calibration.temperature(state, plain, on_dev, probed)
        if not is_calibrated and not model.facts:
            reporter.say("There are too few examples to calibrate the confidence on.")
        facts = self._facts(state, epoch, is_calibrated)
        return dataclasses.replace(trained, temperature=temperature, facts=facts)

    def model_at(self, state: State, seen: int = 0, *, ahead: bool = False) -> Model:
        """Returns the model with the weights of a state. The rest is as in `learned_in`."""
        learned = learned_in(self.trainer, state, seen, self.numbers, ahead=ahead)
        return dataclasses.replace(self.model, learned=learned)

    def _loop(self) -> tuple[loop.Loop, int]:
        """Returns the training loop without hooks, and the `seen` count that it starts from."""
        model, options = self.model, self.model.recipe.options
        with devices.home(self.mesh):
            count = len(self.data.outputs)
            start = state_of(model.learned, self.trainer, count) if model.facts else None
        plain = loop.Loop(
            self.trainer,
            self.packed,
            start,
            epochs=options.epochs or 1,
            tol=options.tol,
            seed=options.seed if options.shuffle else None,
            mesh=self.mesh,
            dropout=options.dropout or 0.0,
            earlier=model.learned.seen,
            progress=False,
        )
        return plain, int(start.seen) if start else 0

    def _score_epoch(self, dev: _Development, epoch: int, state: State) -> float:
        """Returns the main score on the development data, and tells the user."""
        metrics, scored = self.model.task.metrics, dev.scored(self.model_at(state))
        if metrics.of_probabilities and self.model.recipe.options.learner == "crf":
            # With many unlikely labels, F1 would favour an early step that predicts too many.
            scores = metrics.of_probabilities(dev.data.outputs, scored.probabilities())
            name = next(iter(scores))
        else:
            scores = metrics.scores(dev.data.outputs, scored.best())
            name = metrics.main_key(scores)
        self.reporter.say(f"Epoch {epoch}: {name} {scores[name]:.4f} on the development data.")
        return scores[name]

    def _facts(self, state: State, epoch: int, is_calibrated: bool) -> dict[str, Any]:
        """Returns `Model.facts` after this run."""
        examples = len(self.data.outputs) + self.model.facts.get("examples", 0)
        facts: dict[str, Any] = {"examples": examples, "epoch": epoch, "calibrated": is_calibrated}
        if (objective := jax.device_get(state.objective)) is not None:
            facts |= {name: float(getattr(objective, name)) for name in ("primal", "dual", "gap")}
        return facts

    def _description(self, dev: _Development | None) -> dict[str, str]:
        """Returns what tells this run's checkpoint from others, besides the trainer and data."""
        options, size = self.model.recipe.options, None
        if dev and not isinstance(dev.sites.x, Pairs):
            size = repr((dev.sites.x.shape, float(abs(dev.sites.x).sum())))
        described = {"options": json.dumps([options.average, options.dropout, size])}
        if not resuming.resumes_format_1(options):
            described[resuming.CLIPPING_MARK] = "on"
        if not resuming.resumes_format_2(options):
            described[resuming.TEXT_MARK] = "on"
        if not resuming.resumes_format_3(options):
            described[resuming.GROWTH_MARK] = "on"
        if dev:
            arrays, lengths = matrix_arrays(dev.sites.x), dev.sites.lengths
            described["development outputs"] = job.fingerprint(np.ma.getdata(dev.truth(self.model)))
            described["development inputs"] = job.fingerprint(arrays, lengths)
        return described
