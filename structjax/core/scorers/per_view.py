"""Adds up the potentials of one scorer for each view of the input."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Scalar

from structjax.core.matrices import HostMatrix
from structjax.core.packing.dataset import Block, Dataset
from structjax.core.parts import Layout, Parts, Weights
from structjax.core.protocols.scorer import Scorer
from structjax.core.protocols.sweep import Sweep
from structjax.core.pytrees import pytree, under
from structjax.core.rows.protocol import Rows, named_view
from structjax.core.rows.views import ViewMatrices, Views


@pytree
class ViewScorer(Scorer):
    """A scorer for each view. See `view_scorer`."""

    parts: dict[str, Scorer]

    @property
    def width(self) -> int:
        """The number of columns in a row of potentials."""
        return next(iter(self.parts.values())).width

    @property
    def forgets(self) -> bool:
        """Whether any of the scorers does."""
        return any(part.forgets for part in self.parts.values())

    @property
    def kernels(self) -> Any:
        """Each scorer's kernels."""
        return {name: part.kernels for name, part in self.parts.items() if part.kernels} or ()

    def with_kernels(self, kernels: Any) -> Self:
        """Returns the same weights under other kernels."""
        return self._each(lambda name, part: part.with_kernels(dict(kernels).get(name, ())))

    def suited_to(self, data: Dataset) -> Self:
        """Lets every scorer pick what it needs from its view of the data."""
        return self._each(lambda name, part: part.suited_to(_view_data(data, name)))

    def init(self, layout: Layout, x: Rows, capacity: int) -> Self:
        """Returns the zero function of each view."""
        return self._each(lambda name, part: part.init(layout, _view(x, name), capacity))

    def potentials(self, x: Rows, length: Scalar) -> Any:
        """Returns the sum of the scorers' potentials."""
        return sum(part.potentials(_view(x, name), length) for name, part in self.parts.items())

    def respond(self, x: Rows, change: Parts, at: Array) -> Any:
        """Returns the sum of the scorers' responses."""
        return sum(part.respond(_view(x, name), change, at) for name, part in self.parts.items())

    def add(self, x: Rows, step: Weights, slot: Scalar | None) -> tuple[Self, Scalar | int]:
        """Adds a step to every scorer, or to none if one has no room."""
        added = {name: part.add(_view(x, name), step, slot) for name, part in self.parts.items()}
        dropped = sum(count for _, count in added.values())
        if not isinstance(dropped, int):
            step = jax.tree.map(lambda field: jnp.where(dropped == 0, field, 0), step)
            added = {name: p.add(_view(x, name), step, slot) for name, p in self.parts.items()}
        return self._each(lambda name, _: added[name][0]), dropped

    def prepare(self, data: Dataset, *, reuse: bool) -> Dataset:
        """Lets each scorer prepare its view."""
        views, prepared = dict(data.inputs.views), {}
        for name, part in self.parts.items():
            view_data = part.prepare(_view_data(data, name), reuse=reuse)
            views[name], prepared[name] = view_data.inputs, view_data.prepared
        return dataclasses.replace(data, inputs=Views(views), prepared=prepared)

    def open(self, data: Dataset) -> Sweep:
        """Returns the scorers' sweeps, as one."""
        sweeps = {name: part.open(_view_data(data, name)) for name, part in self.parts.items()}
        is_plain = all(type(sweep) is Sweep for sweep in sweeps.values())
        return Sweep(self) if is_plain else ViewSweep(sweeps)

    def on_host(self, x: HostMatrix) -> np.ndarray | None:
        """Returns the sum of the scorers' potentials, if all compute them on the host."""
        views = x.parts if isinstance(x, ViewMatrices) else {}
        by_view: list[Any] = [p.on_host(named_view(views, name)) for name, p in self.parts.items()]
        return None if any(each is None for each in by_view) else np.sum(by_view, axis=0)

    def resized(self, capacity: int, row_size: int) -> Self:
        """Resizes every scorer."""
        return self._each(lambda _, part: part.resized(capacity, row_size))

    def with_support(self, x: Rows) -> Self:
        """Gives each kernel scorer the rows of its view of `x` as support rows, at weight zero."""
        return self._each(lambda name, part: part.with_support(_view(x, name)))

    def squared_norm(self) -> Any:
        """Returns the sum of the scorers' squared norms."""
        return sum(part.squared_norm() for part in self.parts.values())

    def _each(self, function: Any) -> Self:
        """Returns the scorer with `function(name, part)` in place of each part."""
        return type(self)({name: function(name, part) for name, part in self.parts.items()})


@pytree
class ViewSweep(Sweep):
    """Holds a sweep for each view in `scores`. It is used if any view needs a special sweep."""

    shares = "nothing"
    is_saved_whole = False

    def ready(self, data: Dataset, resumed: bool = False) -> "ViewSweep":
        """Fills the caches of every sweep."""
        return ViewSweep(
            {n: sweep.ready(_view_data(data, n), resumed) for n, sweep in self.scores.items()}
        )

    def bare(self) -> "ViewSweep":
        """Returns every sweep without its caches."""
        return ViewSweep({name: sweep.bare() for name, sweep in self.scores.items()})

    def enter(self, data: Dataset, block: Block) -> tuple["ViewSweep", ViewScorer]:
        """Enters the block in every sweep."""
        both = {
            name: sweep.enter(_view_data(data, name), block) for name, sweep in self.scores.items()
        }
        sweeps, scorers = ({name: pair[i] for name, pair in both.items()} for i in (0, 1))
        return ViewSweep(sweeps), ViewScorer(scorers)

    def leave(self, data: Dataset, block: Block, scores: ViewScorer) -> "ViewSweep":
        """Leaves the block in every sweep."""
        sweeps = self.scores.items()
        return ViewSweep(
            {n: sweep.leave(_view_data(data, n), block, scores.parts[n]) for n, sweep in sweeps}
        )

    def close(self, data: Dataset) -> ViewScorer:
        """Closes every sweep."""
        return ViewScorer(
            {name: sweep.close(_view_data(data, name)) for name, sweep in self.scores.items()}
        )

    def model(self, data: Dataset) -> ViewScorer:
        """Returns every sweep's model."""
        return ViewScorer(
            {name: sweep.model(_view_data(data, name)) for name, sweep in self.scores.items()}
        )

    def saved(self, sites: np.ndarray) -> Mapping[str, Any]:
        """Returns every sweep's arrays, under its view's name."""
        return {"views": {name: sweep.saved(sites) for name, sweep in self.scores.items()}}

    def restored(self, arrays: Mapping[str, Any], sites: np.ndarray) -> "ViewSweep":
        """Undoes `saved`."""
        sweeps = self.scores.items()
        return ViewSweep(
            {n: sweep.restored(under(f"views.{n}", arrays), sites) for n, sweep in sweeps}
        )


def _view(x: Rows, name: str) -> Rows:
    return named_view(x.views, name)


def _view_data(data: Dataset, name: str) -> Dataset:
    """Returns the data set with one view as its inputs, and what was prepared for that view."""
    prepared = data.prepared.get(name) if isinstance(data.prepared, dict) else None
    return dataclasses.replace(data, inputs=_view(data.inputs, name), prepared=prepared)


def view_scorer(scorers: Mapping[str, Scorer]) -> ViewScorer:
    r"""Returns the scorer of an input that is a dict of views, with a scorer for each.

    .. math:: \mathrm{potentials}(x) = \sum_v \mathrm{potentials}_v(x_v)

    It learns what a sum of kernels would. But a linear view keeps its weights, and only a kernel's
    view keeps support rows.

    Args:
        scorers: By the name of its view.

    Examples:
        >>> import structjax as sj
        >>> scorer = view_scorer({"words": sj.linear_scorer(), "image": sj.kernel_scorer(sj.rbf())})
        >>> trainer = sj.trainer(sj.label_vector(1), scorer, sj.pa1())
        >>> state = trainer.init({"words": jnp.zeros(5), "image": jnp.zeros(2)})
        >>> state.scores.parts["words"].weights.current.shape
        (5, 1)
    """
    if not scorers or not all(isinstance(scorer, Scorer) for scorer in scorers.values()):
        raise TypeError(f"scorers must be a dict from views' names to scorers, got {scorers!r}")
    return ViewScorer(dict(scorers))
