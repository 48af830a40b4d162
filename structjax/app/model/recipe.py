"""Records the choices made for a model, and builds the matrices from them."""

import dataclasses
from typing import Any

import numpy as np

from structjax.app.model.embedded import Embedded
from structjax.app.options import Options
from structjax.app.protocols.featurizer import Sites
from structjax.app.protocols.task import Task
from structjax.app.tables.scaling import Scaling
from structjax.app.text.embeddings.encoder import Encoder
from structjax.app.text.windows import side_by_side
from structjax.core.matrices import is_matrix

FEATURES, EMBEDDINGS = "features", "embeddings"  # The views of a model with embeddings.
OF_KERNEL = ("kernel", "degree", "offset", "bandwidth", "budget", "landmarks")


@dataclasses.dataclass(frozen=True)
class Recipe:
    """How a model is trained and how it scores.

    Attributes:
      options: With nothing left to the data.
      scaling: Of the task's features.
      window: How many neighbours' rows stand on each side of a token's own.
      kernel_scale: Multiplies the kernel.
      embedded: The view of the embeddings, if there is one. All else is then of the other view.
      kernel_bias: Is added to an RBF kernel, which gives each column of the potentials a bias.
    """

    options: Options
    scaling: Scaling
    window: int
    kernel_scale: float
    embedded: Embedded | None = None
    kernel_bias: float = 0.0

    @property
    def encoder(self) -> Encoder | None:
        """That of the embeddings, if there are any."""
        return None if self.embedded is None else self.embedded.encoder

    @property
    def chosen(self) -> Options:
        """The options as users see them, in which the kernel is that of the embeddings."""
        if self.embedded is None:
            return self.options
        of_view = self.embedded.options
        return dataclasses.replace(
            self.options, **{name: getattr(of_view, name) for name in OF_KERNEL}
        )

    @property
    def width(self) -> int:
        """The number of columns in `matrix`."""
        return (2 * self.window + 1) * self.scaling.width

    def matrix(self, task: Task, sites: Sites, dtype: np.dtype | None = None) -> Any:
        """Returns the rows that the scorer sees, by default in JAX's type of float."""
        if dtype is None:
            from jax.numpy import result_type

            dtype = result_type(float)
        x = self.scaling.transform(sites.x, dtype) if is_matrix(sites.x) else sites.x
        x = side_by_side(x, sites.lengths, self.window) if self.window else x
        if self.embedded is None:
            return x
        from structjax.core.rows.views import ViewMatrices

        return ViewMatrices({EMBEDDINGS: self.embedded.matrix(task, sites, dtype), FEATURES: x})

    def continued(self, **changes: Any) -> "Recipe":
        """Returns the recipe for going on, with some options changed. Landmarks may then move."""

        def changed(options: Options) -> Options:
            budget = options.landmarks or options.budget
            return dataclasses.replace(options, **changes, budget=budget, landmarks=None)

        embedded = self.embedded and dataclasses.replace(
            self.embedded, options=changed(self.embedded.options)
        )
        return dataclasses.replace(self, options=changed(self.options), embedded=embedded)
