"""Trains a model on users' examples, or trains one further."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from structjax import archive, shapes
from structjax.data.examples import Table
from structjax.dataset import checked_weights
from structjax.encoders.frames import Frame
from structjax.models import calibration, defaults
from structjax.models.label_task import LabelTask
from structjax.models.learned import Learned
from structjax.models.model import Model
from structjax.models.options import SVMS, Options, ignored
from structjax.models.sequence_task import sequence_task, stray_tags
from structjax.models.task import Notice, Sites, Task, main_score
from structjax.models.tree_task import parsable, tree_task
from structjax.training import locality, loop
from structjax.training.fit import INEXACT
from structjax.training.sharding import meshes, placements
from structjax.training.state import State

_STEERING = (
    "learner",
    "C",
    "cost",
    "cost_scale",
    "miss_weight",
    "rival",
    "margin",
    "shuffle",
    "seed",
)


class Labelled(NamedTuple):
    """Inputs and outputs in the forms of their task."""

    inputs: Any
    outputs: Any
    weights: Any = None


class Reporter(NamedTuple):
    """Where training speaks."""

    notice: Notice  # Of something odd.
    say: Notice  # What was chosen, and how it goes.
    progress: bool | None = None  # As in `fit`.


def begin(
    task: LabelTask | str,
    data: Labelled,
    options: Options,
    reporter: Reporter,
    schema: Mapping[str, Any],
    classes: Any = None,
) -> "Job":
    """Learns the vocabularies, and makes every choice that `options` leave to the data."""
    chosen = options.checked()
    if chosen.checkpoint is not None:
        archive.check_writable(chosen.checkpoint)
    meshes.of_size(chosen.devices)  # Refuses too many before any work is done.
    data = _usable(data, task, reporter.notice)
    begun: Task
    if isinstance(task, LabelTask):
        begun = task.begun(data.inputs, data.outputs, chosen, reporter.notice)
        chosen = dataclasses.replace(chosen, nonempty=begun.nonempty)
        begun, sites = begun.extended(data.inputs, data.outputs)
    elif task == "tree":
        begun, sites = tree_task(data.inputs, data.outputs)
    else:
        begun, sites, window = sequence_task(data.inputs, data.outputs, chosen, classes)
        chosen = dataclasses.replace(chosen, window=window)
        if stray := stray_tags(begun, data.outputs):
            reporter.notice(stray)
    recipe = defaults.recipe(begun, sites, data.outputs, chosen)
    kernel = recipe.options.kernel
    if idle := ignored(options.checked(), kernel, begun.name):
        reporter.notice(
            f"Ignoring {', '.join(idle)}: of no use to the task {begun.name} with "
            f"kernel={kernel}, learner={chosen.learner} and cost={chosen.cost}."
        )
    nothing = Learned(np.zeros((0, 0)), np.zeros(0), None, 0)
    model = Model(begun, recipe, nothing, 1.0, 1, options.checked(), {}, schema)
    reporter.say(describe(model, sites))
    return Job(model, sites, data, reporter)


def check_online(options: Options) -> None:
    """Raises unless the learner can go on from a trained model."""
    if options.learner in SVMS:
        raise ValueError(
            "partial_fit needs an online learner, such as pa1: an SVM's multipliers belong to the "
            "data that it was fitted on"
        )


def further(model: Model, data: Labelled, given: Options, reporter: Reporter) -> "Job":
    """Returns the job of one pass over new examples. They may bring new features and tags.

    Of the options `given` now, those that only steer a step replace the model's.
    """
    check_online(given)
    data = _usable(data, model.task.name, reporter.notice)
    task, sites = model.task.extended(data.inputs, data.outputs)
    scaling = model.recipe.scaling.extended(sites.x)
    learned = model.learned.carried(
        lambda *arrays: task.carried(model.task, *arrays),
        scaling.width,
        2 * model.recipe.window + 1,
    )
    steering = {
        name: getattr(given, name) for name in _STEERING if getattr(given, name) is not None
    }
    options = dataclasses.replace(model.recipe.options, **steering, epochs=1, checkpoint=None)
    recipe = dataclasses.replace(model.recipe, options=options, scaling=scaling)
    return Job(
        dataclasses.replace(model, task=task, recipe=recipe, learned=learned, options=given),
        sites,
        data,
        reporter,
    )


@dataclasses.dataclass(frozen=True)
class Job:
    """A model that is ready to learn from some examples."""

    model: Model
    sites: Sites
    data: Labelled
    reporter: Reporter

    def run(self, dev: Labelled | None = None) -> Model:
        """Returns the trained model. With `dev`, that of the best epoch, calibrated on `dev`."""
        task, recipe, (_, lengths) = self.model.task, self.model.recipe, self.sites
        options, x = recipe.options, recipe.matrix(self.sites)
        trainer, y = recipe.trainer(task, x.shape[0]), task.encode(self.data.outputs, lengths)
        continued = self.model.learned.seen > 0
        if not trainer.structure.exact and not continued:
            self.reporter.notice(INEXACT.capitalize() + ".")
        row_size = 1 if isinstance(x, np.ndarray) else int(np.diff(x.indptr).max())
        model = dataclasses.replace(self.model, row_size=max(row_size, self.model.row_size))
        mesh = meshes.of_size(options.devices)
        packed = placements.pack(
            trainer,
            mesh,
            x,
            y,
            None if task.name == "labels" else lengths,
            shuffle=options.shuffle,
            sample_weight=self.data.weights,
        )
        numbers, is_sparse = None, not isinstance(x, np.ndarray)
        del x
        # A checkpoint, or a model that goes on, has its weights in the features' own order.
        if is_sparse and options.kernel == "linear" and not (continued or options.checkpoint):
            with meshes.home(mesh):
                packed, numbers = locality.renumbered(packed)

        def taken(state: State) -> Model:
            return dataclasses.replace(model, learned=Learned.of(trainer, state, numbers))

        judge = _Dev(dev, task.sites(dev.inputs), self.reporter) if dev else None
        hooks = loop.Hooks(
            checkpoint=options.checkpoint,
            job=json.dumps([options.average, options.dropout, judge and judge.digest]),
            progress=self.reporter.progress,
            say=self.reporter.say,
        )
        if judge:
            hooks = hooks._replace(score=lambda epoch, state: judge.score(epoch, taken(state)))
        elif not continued:
            hooks = hooks._replace(probe=lambda state, unseen: self._probe(taken(state), unseen))
        assert options.epochs is not None
        seed = options.seed if options.shuffle else None
        schedule = loop.Schedule(options.epochs, options.tol, seed, options.dropout or 0.0)
        with meshes.home(mesh):
            start = model.learned.state(trainer) if continued else None
        outcome = loop.run(trainer, packed, start, schedule, hooks, mesh)
        facts = {"examples": len(lengths) + model.facts.get("examples", 0), "epoch": outcome.epoch}
        if outcome.state.objective is not None:
            objective = jax.device_get(outcome.state.objective)
            facts |= {name: float(getattr(objective, name)) for name in ("primal", "dual", "gap")}
        trained = dataclasses.replace(taken(outcome.state), facts=facts)
        temperature = None
        if judge:
            temperature = judge.temperature(trained)
        elif outcome.probed:
            # The scores have grown since the first pass, and the temperature grows with them.
            later = trained.score(None, self._sites_of(np.array(outcome.probed["examples"])))
            temperature = outcome.probed["ratio"] * calibration.spread(later.potentials)
        if temperature is None and not continued:
            self.reporter.say("There are too few examples to calibrate the confidence on.")
        return dataclasses.replace(trained, temperature=temperature or model.temperature)

    def _probe(self, model: Model, unseen: np.ndarray) -> dict[str, Any] | None:
        """Fits a temperature, as a share of the potentials' spread, on examples not yet seen."""
        unseen = np.unique(unseen)
        sites = self._sites_of(unseen)
        scored = model.score(None, sites)
        truth = model.task.truth(_take(self.data.outputs, unseen), sites.lengths)
        if (temperature := calibration.temperature(scored, truth)) is None:
            return None
        ratio = temperature / calibration.spread(scored.potentials)
        return {"examples": unseen.tolist(), "ratio": ratio}

    def _sites_of(self, examples: np.ndarray) -> Sites:
        x, lengths = self.sites
        return Sites(x[shapes.sites_of(examples, lengths)], lengths[examples])


@dataclasses.dataclass(frozen=True)
class _Dev:
    """Development data."""

    data: Labelled
    sites: Sites
    reporter: Reporter

    @property
    def digest(self) -> str:
        return repr((self.sites.x.shape, float(abs(self.sites.x).sum())))

    def score(self, epoch: int, model: Model) -> float:
        predicted = model.score(self.data.inputs, self.sites, lambda _: None).best()
        name, value = main_score(model.task.scores(self.data.outputs, predicted))
        self.reporter.say(f"Epoch {epoch}: {name} {value:.4f} on the development data.")
        return value

    def temperature(self, model: Model) -> float | None:
        truth = model.task.truth(self.data.outputs, self.sites.lengths)
        return calibration.temperature(model.score(self.data.inputs, self.sites), truth)


def describe(model: Model, sites: Sites) -> str:
    """Returns the choices made, in two lines."""
    task, options, scaling = model.task, model.recipe.options, model.recipe.scaling
    data = [f"task {task.name}", f"{len(sites.lengths):,} examples", f"{len(task.labels)} labels"]
    data.append(f"{scaling.size:,} {'dense' if scaling.dense else 'sparse'} features")
    shown = [
        "kernel",
        *{"rbf": ["bandwidth"], "polynomial": ["degree", "offset"]}.get(options.kernel, []),
    ]
    shown += ["normalize", "learner", "C", "epochs", "window", "budget"]
    values = {name: value for name in shown if (value := getattr(options, name)) is not None}
    if options.nonempty is True:
        values["nonempty"] = True
    if options.dropout:
        values["dropout"] = options.dropout
    if task.name == "sequence":
        values["scheme"] = getattr(task.tags.scheme, "name", "none")  # type: ignore[attr-defined]
    chosen = (f"{n}={v:.3g}" if isinstance(v, float) else f"{n}={v}" for n, v in values.items())
    return f"Found {', '.join(data)}.\nTraining with {', '.join(chosen)}."


def _usable(data: Labelled, task: LabelTask | str, notice: Notice) -> Labelled:
    """Checks the weights, and leaves out examples that have none, or are too long to parse."""
    if not (count := len(data.outputs)):
        raise ValueError("there are no examples to train on")
    inputs = data.inputs
    size = inputs.shape[0] if hasattr(inputs, "shape") else len(inputs)
    if size != count and not isinstance(inputs, str):
        raise ValueError(f"there are {size} inputs, but {count} outputs")
    weights = checked_weights(data.weights, count, or_zero=True)
    if not len(kept := np.flatnonzero(weights * (task != "tree" or parsable(inputs, notice)))):
        raise ValueError("every sample_weight is zero: there is nothing to train on")
    if len(kept) == count:
        return data
    return Labelled(_take(inputs, kept), _take(data.outputs, kept), weights[kept])


def _take(items: Any, index: np.ndarray) -> Any:
    if isinstance(items, Frame):
        return Frame({name: cells[index] for name, cells in items.columns.items()}, len(index))
    if isinstance(items, Table):
        strings = {name: _take(cells, index) for name, cells in items.strings.items()}
        return Table(len(index), items.numbers[index], items.number_names, strings)
    return [items[i] for i in index] if isinstance(items, Sequence) else items[index]
