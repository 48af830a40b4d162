"""Runs the training loop for a model, picks the best epoch and calibrates the confidence.

Without development data, the confidence is calibrated on training examples that the model has not
yet seen. Late in the first pass, a temperature is fitted as a share of the potentials' spread. At
the end it grows as those examples' potentials have.
"""

import dataclasses
import json
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from structjax.app.model import calibration, defaults
from structjax.app.model.learned import Learned
from structjax.app.model.model import Model, Scored
from structjax.app.tasks.labelled import Labelled, take
from structjax.app.tasks.task import Notice, Sites, Task, main_score
from structjax.core import shapes
from structjax.core.dataset import Dataset
from structjax.core.partial import Allowed
from structjax.core.rows.inputs import longest_row, matrix_arrays
from structjax.core.rows.pairs import Pairs
from structjax.core.state import State
from structjax.core.trainer import Trainer
from structjax.host import devices, job, locality, loop
from structjax.host.fit import INEXACT

_SAMPLE = 256  # Training examples on which the expected number of labels is checked.


class Reporter(NamedTuple):
    """The functions through which training speaks."""

    notice: Notice  # Warns of something unusual in the data.
    say: Notice  # Tells what was chosen, and how training goes.
    progress: bool | None = None  # As in `fit`.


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
    """

    model: Model
    data: Labelled
    reporter: Reporter
    trainer: Trainer
    packed: Dataset
    numbers: np.ndarray | None

    @staticmethod
    def of(model: Model, sites: Sites, data: Labelled, reporter: Reporter) -> "Training":
        """Packs the examples."""
        task, recipe, options = model.task, model.recipe, model.recipe.options
        trainer, mesh = recipe.trainer(task, sites.x.shape[0]), devices.of_size(options.devices)
        x, y, numbers = recipe.matrix(task, sites), _gold(task, data.outputs, sites.lengths), None
        if isinstance(y, Allowed) and trainer.remembers:
            raise ValueError("an SVM needs every tag: with unknown ones, use pa1 or crf")
        lengths = None if trainer.structure.layout.one_site else sites.lengths
        packed = loop.pack(
            trainer, mesh, x, y, lengths, shuffle=options.shuffle, sample_weight=data.weights
        )
        schema = model.schema if model.facts else {**model.schema, **task.remembered(data.inputs)}
        row_size = max(model.row_size, longest_row(x))
        model = dataclasses.replace(model, row_size=row_size, schema=schema)
        # A checkpoint, or a model that goes on, has its weights in the features' own order.
        is_new = not model.facts and options.checkpoint is None
        if is_new and options.kernel == "linear" and hasattr(x, "indptr"):
            with devices.home(mesh):
                packed, numbers = locality.renumbered(packed)
        return Training(model, data, reporter, trainer, packed, numbers)

    def run(self, dev: Labelled | None = None, *, calibrate: bool = True) -> Model:
        """Returns the trained model. With `dev`, that of the best epoch, calibrated on `dev`."""
        model, trainer, options = self.model, self.trainer, self.model.recipe.options
        if not trainer.structure.exact and not model.facts:
            self.reporter.notice(INEXACT.capitalize() + ".")
        dev_sites = dev and model.sites(dev.inputs, self.reporter.progress)
        is_calibrated = not dev and model.facts.get("calibrated", model.temperature != 1)
        is_calibrated |= not calibrate

        def on_dev(model: Model) -> Scored:
            return model.score(dev.inputs, dev_sites, lambda _: None)  # type: ignore[union-attr]

        def score(epoch: int, state: State) -> float:
            predicted = on_dev(self._taken(state)).best()
            name, value = main_score(model.task.scores(dev.outputs, predicted))  # type: ignore[union-attr]
            self.reporter.say(f"Epoch {epoch}: {name} {value:.4f} on the development data.")
            return value

        with devices.home(mesh := devices.of_size(options.devices)):
            start = model.learned.state(trainer, len(self.data.outputs)) if model.facts else None
        state, epoch, probed = loop.Loop(
            trainer,
            self.packed,
            start,
            epochs=options.epochs or 1,
            tol=options.tol,
            seed=options.seed if options.shuffle else None,
            mesh=mesh,
            dropout=options.dropout or 0.0,
            earlier=model.learned.seen,
            checkpoint=options.checkpoint,
            job=self._description(dev, dev_sites),
            score=score if dev else None,
            probe=None if dev or is_calibrated else self._probe,
            progress=self.reporter.progress,
            say=self.reporter.say,
        ).run()

        seen = model.learned.seen + int(state.seen) - (int(start.seen) if start else 0)
        # A single pass keeps its last iterate, for the next batch to go on from.
        trained, temperature = self._taken(state, seen, options.epochs == 1), None
        if is_calibrated:
            temperature = model.temperature
        elif dev and dev_sites:
            temperature = calibration.temperature(
                on_dev(trained), _truth(model.task, dev.outputs, dev_sites.lengths)
            )
        elif options.learner == "crf":  # Its scores are logarithms of probabilities already.
            temperature = 1.0
        elif probed:
            later, _ = self._scored(state, np.array(probed["examples"]))
            temperature = probed["ratio"] * calibration.spread(later.potentials)
        examples = len(self.data.outputs) + model.facts.get("examples", 0)
        facts = {"examples": examples, "epoch": epoch, "calibrated": temperature is not None}
        if (objective := jax.device_get(state.objective)) is not None:
            facts |= {name: float(getattr(objective, name)) for name in ("primal", "dual", "gap")}
        if temperature is None and not model.facts:
            self.reporter.say("There are too few examples to calibrate the confidence on.")
        if model.task.name == "labels" and not is_calibrated:
            sample = np.random.default_rng(0).permutation(len(self.data.outputs))[:_SAMPLE]
            temperature = calibration.capped(*self._scored(state, sample), temperature or 1.0)
        return dataclasses.replace(trained, temperature=temperature or 1.0, facts=facts)

    def _taken(self, state: State, seen: int = 0, ahead: bool = False) -> Model:
        learned = Learned.of(self.trainer, state, seen, self.numbers, ahead=ahead)
        return dataclasses.replace(self.model, learned=learned)

    def _description(self, dev: Labelled | None, sites: Sites | None) -> dict[str, str]:
        """Returns what tells this run's checkpoint from others, besides the trainer and data."""
        options = self.model.recipe.options
        size = None
        if sites and not isinstance(sites.x, Pairs):
            size = repr((sites.x.shape, float(abs(sites.x).sum())))
        described = {"options": json.dumps([options.average, options.dropout, size])}
        if not defaults.resumes_without_fences(options):
            described["fences"] = "on"
        if dev and sites:
            described["development outputs"] = job.fingerprint(
                self.model.task.truth(dev.outputs, sites.lengths)
            )
            described["development inputs"] = job.fingerprint(matrix_arrays(sites.x), sites.lengths)
        return described

    def _probe(self, state: State, unseen: np.ndarray) -> Callable[[], Any]:
        """Returns the task of fitting some examples' temperature, as a share of their spread."""
        scored, truth = self._scored(state, examples := np.unique(unseen))

        def fitted() -> dict[str, Any] | None:
            if (temperature := calibration.temperature(scored, truth)) is None:
                return None
            ratio = temperature / calibration.spread(scored.potentials)
            return {"examples": examples.tolist(), "ratio": ratio}

        return fitted

    def _scored(self, state: State, examples: np.ndarray) -> tuple[Scored, np.ndarray]:
        """Returns the potentials of some training examples, and their `Task.truth`."""
        # A heavy example is packed several times, and its first copy will do.
        places = np.unique(self.packed.origins, return_index=True)[1][examples]
        lengths = np.diff(self.packed.starts).astype(int)
        x = self.packed.inputs.to_host(shapes.sites_of(places, lengths))
        model = dataclasses.replace(self.model, learned=Learned.of(self.trainer, state))
        truth = _truth(model.task, take(self.data.outputs, examples), lengths[places])
        return model.scored(model.potentials(x), lengths[places]), truth


def _gold(task: Task, outputs: Any, lengths: np.ndarray) -> Any:
    """Returns outputs as the trainer takes them."""
    if task.known_sites(outputs, lengths).all():
        return task.encode(outputs, lengths)
    return Allowed(task.allowed(outputs, lengths))


def _truth(task: Task, outputs: Any, lengths: np.ndarray) -> np.ndarray:
    """Returns `Task.truth`, masked at the sites where it is unknown."""
    truth, known = task.truth(outputs, lengths), task.known_sites(outputs, lengths)
    return truth if known.all() else np.ma.array(truth, mask=~known[:, None] | (truth & False))
