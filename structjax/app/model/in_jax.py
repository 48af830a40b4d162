"""Does the part of a trained model's work that needs JAX. `Model` imports it on first use."""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from structjax.app.model.learned import Learned
from structjax.app.model.recipe import Recipe
from structjax.app.model.states import learned_in, scorer_of, state_of
from structjax.app.model.trainers import trainer_of
from structjax.app.protocols.task import Task
from structjax.core.matrices import HostMatrix
from structjax.core.packing.contexts import HostContexts
from structjax.core.parts import Layout
from structjax.core.protocols.scorer import Scorer
from structjax.core.training.trainer import Trainer
from structjax.host import devices
from structjax.host.fast_prediction import compress
from structjax.host.predict import Potentials, compile_site_potentials, site_potentials


@dataclasses.dataclass(frozen=True)
class JaxModel:
    """A model's trainer and scorer. The attributes are those of `Model`."""

    task: Task
    recipe: Recipe
    learned: Learned
    row_size: int

    @functools.cached_property
    def trainer(self) -> Trainer:
        """Its structure, scorer and learner."""
        return trainer_of(self.recipe, self.task)

    @functools.cached_property
    def layout(self) -> Layout:
        """That of its structure. It starts no device, so the process may still fork."""
        build = functools.partial(self.task.structure, self.recipe.options)
        return jax.eval_shape(build).layout

    def mesh(self, count: int) -> Mesh | None:
        """Returns this process's part of so many devices."""
        return devices.of_size(count, local=True)

    def site_potentials(self, x: HostMatrix, mesh: Mesh | None) -> np.ndarray:
        """Returns the potentials of rows that are already scaled."""
        return site_potentials(self._scorer, x, self.row_size, mesh)

    def compile_site_potentials(self, like: HostMatrix, mesh: Mesh | None) -> None:
        """Compiles `site_potentials` for all matrices with the columns of `like`."""
        compile_site_potentials(self._scorer, like, self.row_size, mesh)

    def potentials(
        self, sites: np.ndarray, lengths: np.ndarray, mesh: Mesh | None = None, context: Any = None
    ) -> Potentials:
        """Returns the sites' potentials with the structure that searches them."""
        structure, contexts = self.trainer.structure, HostContexts.of(context, lengths)
        shared = self.learned.shared
        return self.task.searchable(
            Potentials(structure, sites, shared, lengths, mesh, None, contexts)
        )

    def compressed(self, rows: int) -> Learned:
        """Returns nearly the same weights on at most `rows` support rows."""
        state = compress(self.trainer, state_of(self.learned, self.trainer), rows)
        return learned_in(self.trainer, state, self.learned.seen)

    @functools.cached_property
    def _scorer(self) -> Scorer:
        with devices.home(devices.for_scoring(None, self.learned.support)):
            return scorer_of(self.learned, self.trainer)
