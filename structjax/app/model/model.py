"""Holds a trained model, which takes users' inputs and answers in users' terms.

A linear model whose task has a `Search` answers in NumPy, so nothing that this module imports may
import JAX.
"""

from __future__ import annotations

import dataclasses
import functools
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from structjax.app import registry
from structjax.app.data.examples import Expected, Notice
from structjax.app.model.embedded import with_vectors, with_zero_vectors
from structjax.app.model.learned import Learned
from structjax.app.model.recipe import Recipe
from structjax.app.options import Options, checked_bias
from structjax.app.protocols.costs import in_order
from structjax.app.protocols.featurizer import Multiplier, Sites
from structjax.app.protocols.file_form import FileForm
from structjax.app.protocols.scored import Scored
from structjax.app.protocols.search import NumPyPotentials, Search
from structjax.app.protocols.task import Task
from structjax.app.text.text_features import TextFeatures
from structjax.core import shapes
from structjax.core.matrices import HostMatrix, checked_scores, is_matrix
from structjax.host import forking

if TYPE_CHECKING:
    from jax.sharding import Mesh

    from structjax.app.model.in_jax import JaxModel
    from structjax.core.training.trainer import Trainer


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
        biases: In log odds, what searches add for each label, if that was tuned.
        trials: What the search for its options tried, if there was one.
    """

    task: Task
    recipe: Recipe
    learned: Learned
    temperature: float
    row_size: int
    options: Options
    facts: Mapping[str, Any]
    schema: Mapping[str, Any]
    biases: np.ndarray | None = None
    trials: tuple[Mapping[str, Any], ...] = ()

    @property
    def trainer(self) -> Trainer:
        """Its structure, scorer and learner."""
        return self._in_jax.trainer

    @property
    def sizes(self) -> tuple[int, int]:
        """How many potentials a site has, and how many are shared."""
        if (search := self._search) is not None:
            return search.width, search.shared_size
        return self._jax_model.layout.width, self._jax_model.layout.shared

    @property
    def file_form(self) -> FileForm:
        """How files spell its outputs."""
        return registry.file_form(self.task.name)

    @property
    def expected(self) -> Expected:
        """What it expects of a file."""
        return self.file_form.expected(self.task, self.schema)

    @functools.cached_property
    def feature_weights(self) -> dict[tuple[str, Any], float]:
        """A linear model's weights that are not zero, by feature and label."""
        if self.learned.support is not None:
            raise AttributeError("only a linear model has a weight for each feature")
        used = np.flatnonzero(self.learned.weights.any(axis=1))
        weights, names = self.learned.weights[used], np.array(self.feature_names(used), object)
        rows, columns = weights.nonzero()
        labels = map(self.task.columns.names.__getitem__, columns.tolist())
        keys = zip(names[rows], labels, strict=True)
        return dict(zip(keys, weights[rows, columns].tolist(), strict=True))

    def feature_names(self, columns: np.ndarray) -> list[str]:
        """Returns the names of some columns of the rows that the scorer sees."""
        window = self.recipe.window
        blocks, columns = np.divmod(columns, self.recipe.scaling.width)
        sources = list(map(self.recipe.scaling.source, columns.tolist()))
        named = [source for source in sources if source is not None]
        task_names = iter(self.task.featurizer.feature_names(named))
        names = ["bias" if source is None else next(task_names) for source in sources]
        return list(map("{} at {:+d}".format, names, blocks - window)) if window else names

    def compressed(self, rows: int) -> Model:
        """Returns nearly the same kernel model on at most `rows` support rows."""
        return dataclasses.replace(self, learned=self._in_jax.compressed(rows))

    def with_embeddings(self, source: Any) -> Model:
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

    def with_word_features(self, given: Any) -> Model:
        """Returns the model with its functions of words, which its file could not hold."""
        stored, given = self.options.word_features or {}, given or {}
        needed = sorted(name for name, value in stored.items() if not isinstance(value, str))
        if needed != sorted(name for name, value in given.items() if callable(value)):
            raise ValueError(
                f"the model was trained with the functions {', '.join(needed)}, which a file "
                "cannot hold: open it in Python with structjax.load(path, word_features=...)"
                if needed
                else "the model was trained with no functions as word_features, so it takes none"
            )
        if not needed:
            return self
        functions = {**stored, **{name: given[name] for name in needed}}
        task: Any = self.task
        for field in dataclasses.fields(task):
            if isinstance(features := getattr(task, field.name), TextFeatures):
                features = dataclasses.replace(features, functions=functions)
                task = dataclasses.replace(task, **{field.name: features})
        chosen = dataclasses.replace(self.recipe.options, word_features=functions)
        return dataclasses.replace(
            self,
            task=task,
            recipe=dataclasses.replace(self.recipe, options=chosen),
            options=dataclasses.replace(self.options, word_features=functions),
        )

    def sites(self, inputs: Any, progress: bool | None = None, keep: Notice | None = None) -> Sites:
        """Returns the features of inputs, and any embeddings. `keep` is as in `with_vectors`."""
        sites = self.task.featurizer.sites(inputs)
        return with_vectors(self.task, sites, inputs, self.recipe.encoder, progress, keep)

    def score(
        self,
        inputs: Any,
        sites: Sites | None = None,
        notice: Notice = warnings.warn,
        devices: int | None = None,
        recall_bias: Any = None,
    ) -> Scored:
        """Returns the potentials of inputs, from which all answers follow."""
        recall_bias = self.options.recall_bias if recall_bias is None else recall_bias
        bias = self.bias(recall_bias, self.biases)
        mesh = self._mesh(devices)
        if self._search is None or not self._is_linear:
            forking.check_jax_is_usable()  # Before a featurizer or an encoder can hang.
        if sites is None and self._multiplier is not None:
            (rows, lengths), context = self._multiplier(inputs), None
            rows *= self.recipe.scaling.factor
        else:
            sites = sites or self.sites(inputs)
            dtype = self.learned.weights.dtype if self._is_linear else None
            rows = self.potentials(self.recipe.matrix(self.task, sites, dtype), mesh)
            lengths, context = sites.lengths, sites.context
        scored = self.scored(rows, lengths, inputs, notice, mesh, context)
        return scored if bias is None else dataclasses.replace(scored, bias=bias)

    def warm_up(self, longest: int, devices: int | None = None) -> None:
        """Does ahead of time all that the first answers for up to `longest` tokens would do."""
        featurizer, mesh = self.task.featurizer, self._mesh(devices)
        inputs, sites = featurizer.sample(1), None
        if (embedded := self.recipe.embedded) and embedded.encoder.kind == "function":
            # A user's function need not know made-up words.
            sites = with_zero_vectors(self.task, inputs, len(embedded.means))
        scored = self.score(inputs, sites, lambda message: None, devices)
        scored.confidences(scored.best())
        if not self._is_linear:
            x = self.recipe.matrix(self.task, sites or self.sites(inputs))
            self._in_jax.compile_site_potentials(x, mesh)
        if not isinstance(scored.potentials, NumPyPotentials):
            scored.potentials.compile(featurizer.sites(featurizer.sample(longest)).lengths[0])

    def bias(self, recall_bias: Any, tuned: np.ndarray | None = None) -> np.ndarray | None:
        """Returns what a search adds to each site's potentials, given biases in log odds."""
        if not (given := checked_bias(recall_bias)) and tuned is None:
            return None
        columns = self.task.columns
        if columns.recall is None or not (columns.may_abstain or isinstance(given, dict)):
            advice = "" if columns.recall is None else ": in Python, give it a dict by label"
            raise ValueError(
                "recall_bias has nothing to move, since all of this model's outputs have as many "
                f"labels{advice}"
            )
        if isinstance(given, dict):
            given = in_order("recall_bias", given, map(columns.aliases, columns.names), 0)
        odds = columns.recall * np.asarray(given) + (0 if tuned is None else tuned)
        return shapes.padded(odds * self.temperature, self.sizes[0])

    def potentials(self, x: HostMatrix, mesh: Mesh | None = None) -> np.ndarray:
        """Returns the potentials of rows that are already scaled."""
        if not (self._is_linear and is_matrix(x)):
            return self._in_jax.site_potentials(x, mesh)
        with np.errstate(over="ignore", invalid="ignore"):
            return checked_scores(x @ self.learned.weights)

    def scored(
        self,
        rows: Any,
        lengths: Any,
        inputs: Any = None,
        notice: Any = None,
        mesh: Any = None,
        context: Any = None,
    ) -> Scored:
        """Returns what `score` does, given the potentials of the sites."""
        potentials: Any
        if self._search is None or mesh is not None:
            potentials = self._in_jax.potentials(rows, lengths, mesh, context)
        else:
            potentials = NumPyPotentials(self._search, self._for_jax, rows, lengths)
        return Scored(self.task, potentials, self.temperature, inputs, notice)

    def _mesh(self, devices: int | None) -> Mesh | None:
        devices = self.options.devices if devices is None else devices
        return None if devices == 1 else self._in_jax.mesh(devices)

    def _for_jax(self, sites: np.ndarray, lengths: np.ndarray) -> Any:
        return self._in_jax.potentials(sites, lengths)

    @property
    def _is_linear(self) -> bool:
        return self.learned.support is None and self.learned.embedded is None

    @functools.cached_property
    def _search(self) -> Search | None:
        return self.task.search(self.recipe.options, self.learned.shared)

    @property
    def _in_jax(self) -> JaxModel:
        forking.check_jax_is_usable()
        return self._jax_model

    @functools.cached_property
    def _jax_model(self) -> JaxModel:
        from structjax.app.model.in_jax import JaxModel

        return JaxModel(self.task, self.recipe, self.learned, self.row_size)

    @functools.cached_property
    def _multiplier(self) -> Multiplier | None:
        """A linear model's shortcut from inputs to potentials, if its featurizer has one."""
        return self.task.featurizer.multiplier(self.learned.weights) if self._is_linear else None
