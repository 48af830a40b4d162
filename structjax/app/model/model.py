"""Holds a trained model, which takes users' inputs and answers in users' terms."""

import dataclasses
import functools
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from jax.sharding import Mesh

from structjax.app.featurize.text_features import TextFeatures
from structjax.app.model.embedded import with_vectors
from structjax.app.model.learned import Learned
from structjax.app.model.recipe import Recipe
from structjax.app.options import Options
from structjax.app.tasks.sequence_task import checked_tokens
from structjax.app.tasks.task import Notice, Sites, Task
from structjax.core.protocols import Scorer
from structjax.core.rows.inputs import HostMatrix
from structjax.core.trainer import Trainer
from structjax.host.devices import of_size
from structjax.host.predict import Potentials, site_potentials
from structjax.host.shrinking import compress


@dataclasses.dataclass(frozen=True)
class Model:
    """All that prediction needs.

    Attributes:
        task: The vocabularies of inputs and outputs.
        recipe: The scaling, the kernel and the other choices.
        learned: The weights.
        temperature: Divides the scores to make probabilities.
        row_size: The most features that a training row had.
        options: As the user gave them.
        facts: About the training run, to report. They are empty before it.
        schema: As in `Examples`.
    """

    task: Task
    recipe: Recipe
    learned: Learned
    temperature: float
    row_size: int
    options: Options
    facts: Mapping[str, Any]
    schema: Mapping[str, Any]

    @functools.cached_property
    def trainer(self) -> Trainer:
        """Its structure, scorer and learner."""
        return self.recipe.trainer(self.task)

    @functools.cached_property
    def feature_weights(self) -> dict[tuple[str, Any], float]:
        """A linear model's weights that are not zero, by feature and label."""
        if self.learned.support is not None:
            raise AttributeError("only a linear model has a weight for each feature")
        used = np.flatnonzero(self.learned.weights.any(axis=1))
        weights, names = self.learned.weights[used], np.array(self.feature_names(used), object)
        rows, columns = weights.nonzero()
        labels = map(self.task.column_names.__getitem__, columns.tolist())
        keys = zip(names[rows], labels, strict=True)
        return dict(zip(keys, weights[rows, columns].tolist(), strict=True))

    def feature_names(self, columns: np.ndarray) -> list[str]:
        """Returns the names of some columns of the rows that the scorer sees."""
        window, (blocks, columns) = (
            self.recipe.window,
            np.divmod(columns, self.recipe.scaling.width),
        )
        sources = list(map(self.recipe.scaling.source, columns.tolist()))
        found = iter(self.task.feature_names([source for source in sources if source is not None]))
        names = ["bias" if source is None else next(found) for source in sources]
        return list(map("{} at {:+d}".format, names, blocks - window)) if window else names

    def compressed(self, rows: int) -> "Model":
        """Returns nearly the same kernel model on at most `rows` support rows."""
        state = compress(self.trainer, self.learned.state(self.trainer), rows)
        return dataclasses.replace(self, learned=Learned.of(self.trainer, state, self.learned.seen))

    def with_embeddings(self, source: Any) -> "Model":
        """Returns the model that finds its encoder at `source`, or raises if that is another."""
        if (embedded := self.recipe.embedded) is None:
            raise ValueError("the model was trained without embeddings, so it takes none")
        source = Options(embeddings=source).checked().embeddings
        recipe = dataclasses.replace(
            self.recipe,
            options=dataclasses.replace(self.recipe.options, embeddings=source),
            embedded=dataclasses.replace(embedded, encoder=embedded.encoder.moved(source)),
        )
        options = dataclasses.replace(self.options, embeddings=source)
        return dataclasses.replace(self, recipe=recipe, options=options)

    def sites(self, inputs: Any, progress: bool | None = None) -> Sites:
        """Returns the features of inputs, and their embeddings if the model has any."""
        sites = self.task.sites(inputs)
        return with_vectors(self.task, sites, inputs, self.recipe.encoder, progress)

    def score(
        self,
        inputs: Any,
        sites: Sites | None = None,
        notice: Notice = warnings.warn,
        devices: int | None = None,
    ) -> "Scored":
        """Returns the potentials of inputs, from which all answers follow."""
        mesh = of_size(self.options.devices if devices is None else devices, local=True)
        if sites is None and self._of_words is not None:
            sentences, lengths = checked_tokens(inputs)
            rows = self._of_words(sentences)
            rows *= self.recipe.scaling.factor
        else:
            sites = sites or self.sites(inputs)
            rows = self.potentials(self.recipe.matrix(self.task, sites), mesh)
            lengths = sites.lengths
        return self.scored(rows, lengths, inputs, notice, mesh)

    def potentials(self, x: HostMatrix, mesh: Mesh | None = None) -> np.ndarray:
        """Returns the potentials of rows that are already scaled."""
        return site_potentials(self._scores, x, self.row_size, mesh)

    def scored(
        self, rows: Any, lengths: Any, inputs: Any = None, notice: Any = None, mesh: Any = None
    ) -> "Scored":
        """Returns what `score` does, given the potentials of the sites."""
        potentials = Potentials(self._searched, rows, self.learned.shared, lengths, mesh)
        return Scored(self.task, potentials, self.temperature, inputs, notice)

    @functools.cached_property
    def _searched(self) -> Any:
        return self.task.searched(self.trainer.structure)

    @functools.cached_property
    def _scores(self) -> Scorer:
        return self.learned.scores(self.trainer)

    @functools.cached_property
    def _of_words(self) -> Callable[[Any], np.ndarray] | None:
        """Adds up a linear tagger's weights word by word, in half the time of building a matrix."""
        is_linear = self.learned.support is None and self.learned.embedded is None
        if is_linear and isinstance(self.task.features, TextFeatures):
            return self.task.features.multiplier(self.learned.weights)
        return None


@dataclasses.dataclass(frozen=True)
class Scored:
    """Inputs with their potentials, from which each kind of answer is computed."""

    task: Task
    potentials: Potentials
    temperature: float
    inputs: Any
    notice: Notice

    @property
    def lengths(self) -> np.ndarray:
        """How many sites each example has."""
        return self.potentials.lengths

    def best(self) -> Any:
        """Returns the best output of each input."""
        return self.task.best(self.potentials, self.temperature, self.inputs, self.notice)

    def nbest(self, count: int) -> list[list[tuple[Any, float]]]:
        """Returns up to `count` pairs of an output and its score for each input, best first."""
        return self.task.nbest(self.potentials, self.temperature, self.inputs, self.notice, count)

    def probabilities(self) -> np.ndarray:
        """Returns each site's probability of each of the task's labels."""
        if not len(self.potentials.sites):
            return np.zeros((0, len(self.task.labels)))
        return self.task.probabilities(self.potentials.marginals(self.temperature), self.lengths)

    def confidences(self, outputs: Any) -> list[np.ndarray]:
        """Returns, for each input, the probability of each label, or of each part of its output."""
        return self.task.confidences_of(self, outputs)

    def compatibility(self, outputs: Any) -> np.ndarray:
        """Returns `F(x, y)` for each input and its output."""
        return self.potentials.compatibilities(self.task.encode(outputs, self.lengths))
