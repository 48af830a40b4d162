"""Defines what a model needs of its task: how users' inputs and outputs become arrays, and back.

A task is a frozen dataclass of vocabularies. The model file stores its fields, and those of every
dataclass that their annotations name. Two jobs are objects of their own, which need no task: the
`Featurizer` makes rows of inputs, and the `Metrics` score outputs.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from structjax.app.data.examples import Notice
from structjax.app.options import Options
from structjax.app.protocols.decisions import Decision, by_site
from structjax.app.protocols.featurizer import Featurizer, Sites
from structjax.app.protocols.labelled import Labelled
from structjax.app.protocols.metrics import Metrics
from structjax.app.protocols.search import Search

if TYPE_CHECKING:
    from structjax.app.protocols.scored import Scored
    from structjax.host.predict import Potentials

Carry = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


class Defaults(NamedTuple):
    """The numbers from which `model/defaults.py` settles the options that users leave open.

    Attributes:
      diagonal: The mean of a normalised kernel's diagonal, which weighs the inputs against the
        shared potentials.
      linear_C: The C of a linear model whose diagonal is 1.
      crf_C: The same for a CRF.
      table_rows: Whether sites are rows of a table. Narrow ones are dense, and get a kernel.
      has_pairs: Whether a kernel scores the pairs of a row's labels, which shortens its steps.
      ranks_labels: Whether a row has several of many rare labels, so that their probabilities
        matter more than the best output.
      has_prefixes: Whether an output's first sites make an output too, so that calibration may cut
        long examples short.
      bilinear_size: If embeddings go through `Featurizer.bilinear`, the most numbers in a vector.
      cuts_examples: Whether `trainable` cuts examples up. Development data are then cut too.
    """

    diagonal: float = 1.0
    linear_C: float = 2.0
    crf_C: float = 200.0
    table_rows: bool = False
    has_pairs: bool = True
    ranks_labels: bool = False
    has_prefixes: bool = True
    bilinear_size: int = 0
    cuts_examples: bool = False


class Columns(NamedTuple):
    """What the first columns of a site's potentials stand for.

    Attributes:
      names: One for each column.
      aliases: Gives the names by which an option may mean a column, the most exact first.
      recall: How much of a `recall_bias` each column gets, if the task can have one.
      may_abstain: Whether outputs differ in how many labels they have, so that precision can buy
        recall.
    """

    names: Sequence[Hashable]
    aliases: Callable[[Any], list[Any]] = lambda name: [name]
    recall: np.ndarray | None = None
    may_abstain: bool = False


class Begun(NamedTuple):
    """A new task, with what it made of its training examples.

    Attributes:
      task: Has the vocabularies.
      sites: The examples' features.
      settled: The options that it chose, by name.
      schema: What readers are to remember of the inputs, as part of `Examples.schema`.
      announced: Further choices to tell the user of, by name.
    """

    task: "Task"
    sites: Sites
    settled: Mapping[str, Any] = {}
    schema: Mapping[str, Any] = {}
    announced: Mapping[str, Any] = {}


class Extended(NamedTuple):
    """A task that knows further examples.

    Attributes:
      task: Its new features come after the old ones.
      sites: The examples' features.
      carry: Moves the old task's weights and shared potentials to the new one's columns.
      settled: The choices of options that these examples have changed.
    """

    task: "Task"
    sites: Sites
    carry: Carry = lambda weights, shared: (weights, shared)
    settled: Mapping[str, Any] = {}


class Task:
    """One kind of problem. The members that raise `NotImplementedError` must be written.

    Packed outputs `y` have an item for each site, example after example, and `lengths` has the
    number of sites of each example.

    Attributes:
      name: Its key in `registry.TASKS`.
      labels: What it predicts, as users write it.
      defaults: Tune the options that users leave open.
    """

    name: ClassVar[str]
    labels: Any
    defaults: ClassVar[Defaults] = Defaults()

    # Learning the vocabularies.

    @classmethod
    def trainable(cls, data: Labelled, notice: Notice) -> Labelled:
        """Returns examples as they are to be learned: mended, cut up, or at weight zero to skip."""
        return data

    @classmethod
    def begin(cls, data: Labelled, label_set: Any, options: Options, notice: Notice) -> Begun:
        """Learns the vocabularies. `label_set` is what is known of the labels already, or None."""
        raise NotImplementedError

    def extended(self, data: Labelled, options: Options) -> Extended:
        """Adds the features and labels of further examples. By default, it adds none."""
        return Extended(self, self.featurizer.sites(data.inputs))

    # From inputs and outputs to arrays.

    @property
    def featurizer(self) -> Featurizer:
        """Turns inputs into rows."""
        raise NotImplementedError

    @property
    def columns(self) -> Columns:
        """The columns of the potentials. By default, there is one for each label."""
        return Columns(self.labels)

    def structure(self, options: Options) -> Any:
        """Returns the `Structure` of its outputs. `cost_of` makes the cost that options ask for."""
        raise NotImplementedError

    def encode(self, outputs: Any, lengths: np.ndarray, *, as_mask: bool = False) -> Any:
        """Returns outputs as packed integers, or as `Allowed` if they are only partly known.

        With `as_mask` it returns `Allowed` in any case. Only a task that takes the option `unknown`
        is asked for that.
        """
        raise NotImplementedError

    def truth(self, outputs: Any, lengths: np.ndarray) -> np.ndarray:
        """Returns the `probabilities` of a model that is right and sure, masked where unknown."""
        y = self.encode(outputs, lengths)
        return y[:, None] == np.arange(len(self.labels))

    # From potentials to answers.

    def searchable(self, potentials: Potentials) -> Potentials:
        """Returns the potentials to predict from, which may allow fewer outputs than training."""
        return potentials

    def search(self, options: Options, shared: np.ndarray) -> Search | None:
        """Returns the same search in NumPy, if there is one, given the shared potentials."""
        return None

    def decode(self, y: np.ndarray, lengths: np.ndarray, inputs: Any, notice: Notice) -> Any:
        """Undoes `encode`."""
        raise NotImplementedError

    def probabilities(self, marginals: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Returns each site's probability of each of `labels`, from the structure's marginals."""
        return marginals

    def confidences(self, scored: Scored, outputs: Any) -> list[np.ndarray]:
        """Returns, for each example, the probability of each part of its predicted output."""
        found = scored.probabilities()[self.truth(outputs, scored.lengths)]
        return np.split(found, scored.lengths.cumsum()[:-1])

    # For people to read.

    @property
    def metrics(self) -> Metrics:
        """Scores predictions. As a class attribute, it also serves `evaluate --predictions`."""
        raise NotImplementedError

    def decisions(self, scored: Scored, words: list[str], token: int | None) -> Iterator[Decision]:
        """Yields what `explain` lists about one input, or at least about one of its tokens."""
        return by_site(scored, scored.biased.best())

    def inspected(self, model: Any) -> dict[str, Any]:
        """Returns what `inspect` shows of its `Model` besides the usual, as plain JSON."""
        return {}
