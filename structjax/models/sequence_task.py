"""The task of predicting a tag for each token."""

import collections
import dataclasses
import itertools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from structjax import metrics
from structjax.costs import Cost
from structjax.data import spans, text_features
from structjax.data.examples import Counts, Expected
from structjax.data.sequences import checked_sequences
from structjax.data.tags import TagSet, tag_set
from structjax.data.template_choice import chosen_templates
from structjax.data.text_features import TextFeatures
from structjax.encoders.named import NamedFeatures
from structjax.encoders.sequences import checked_inputs, placed_tokens, stacked, token_kind
from structjax.formats.tokens import TOKENIZER
from structjax.models.limits import check_lengths
from structjax.models.options import Options
from structjax.models.task import Notice, Sites, plain
from structjax.structures.chain import Chain, chain

_WITH_ENDS = {1: 130, 2: 60}  # By order, the most IOBES tags. Past that, IOB2 is much quicker.


@dataclasses.dataclass(frozen=True)
class SequenceTask:
    """Inputs and outputs are lists with an item for each sequence.

    Attributes:
      tags: Numbers the tags.
      features: How tokens become rows of a matrix, or its width if they are rows.
      tokenizer: The name of the rules that split raw text.
    """

    tags: TagSet
    features: TextFeatures | NamedFeatures | int
    tokenizer: str

    name: ClassVar[str] = "sequence"

    @property
    def labels(self) -> Sequence[Hashable]:
        """The tags, as users write them."""
        return self.tags.written_tags

    @property
    def column_names(self) -> Sequence[Hashable]:
        """The tags as they are learned."""
        return self.tags.tags

    @property
    def kind(self) -> str:
        """Its kind of input."""
        return {TextFeatures: "columns", NamedFeatures: "named"}.get(
            type(self.features), "numbered"
        )

    def expected(self, schema: Mapping[str, Any]) -> Expected:
        """Returns what it expects of a file."""
        columns = self.features.token_columns if isinstance(self.features, TextFeatures) else 1
        return Expected(self.name, self.kind, list(map(str, self.labels)), columns, schema=schema)

    def sites(self, inputs: Any) -> Sites:
        """Returns the features of each token."""
        inputs, lengths = checked_tokens(inputs)
        if isinstance(self.features, TextFeatures):
            return Sites(*self.features.transform(inputs))
        if isinstance(self.features, NamedFeatures):
            return Sites(self.features.transform(*placed_tokens(inputs, lengths)), lengths)
        return Sites(stacked(inputs, lengths, self.features), lengths)

    def extended(self, inputs: Any, outputs: Any) -> tuple["SequenceTask", Sites]:
        """Returns the task that knows these examples too, and their features."""
        (inputs, lengths), task = checked_tokens(inputs), self
        tags = dict.fromkeys(itertools.chain.from_iterable(outputs))
        if tags.keys() - self.labels:
            task = dataclasses.replace(task, tags=self.tags.extended(map(plain, tags)))
        if isinstance(self.features, NamedFeatures):
            features, x = self.features.learn(*placed_tokens(inputs, lengths))
            return dataclasses.replace(task, features=features), Sites(x, lengths)
        if isinstance(self.features, TextFeatures):
            words, found = text_features.learn(self.features, inputs)
            x = found.matrix(np.int8)  # It is still to be scaled, and fresh memory is slow.
            return dataclasses.replace(task, features=words), Sites(x, lengths)
        return task, task.sites(inputs)

    def carried(
        self, old: "SequenceTask", weights: np.ndarray, shared: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns an `old` task's weights and transitions, with zeros for new tags."""
        if old.tags == self.tags:
            return weights, shared
        size, moved = len(self.tags), np.array([*map(self.tags.tags.index, old.tags.tags)])
        pairs, triples = np.split(shared, [(len(moved) + 1) ** 2])

        def spread(values: np.ndarray, shape: tuple[int, ...], *places: np.ndarray) -> np.ndarray:
            result = np.zeros(shape, values.dtype)
            result[np.ix_(*places)] = values.reshape(*map(len, places))
            return result

        tables = [spread(pairs, (size + 1,) * 2, *[np.append(moved, size)] * 2).ravel()]
        if len(triples):
            tables.append(spread(triples, (size,) * 3, *[moved] * 3).ravel())
        return spread(
            weights, (len(weights), size), np.arange(len(weights)), moved
        ), np.concatenate(tables)

    def structure(self, options: Options, cost: Cost) -> Chain:
        """Returns the chain that allows only valid sequences."""
        size, order, margin = len(self.tags), options.order, options.margin
        return chain(size, order=order, allowed=self.tags.allowed, cost=cost, margin=margin)

    def miss_weights(self, weights: float | np.ndarray) -> np.ndarray:
        """Returns a weight for each learned tag. One number weighs the tokens in spans."""
        if self.tags.scheme is None:
            return np.broadcast_to(weights, len(self.tags))
        if not np.ndim(weights):
            return np.where(np.array(self.tags.tags) == spans.OUTSIDE, 1, weights)
        sure = np.eye(len(self.tags))
        return self.tags.written_marginals(sure, np.ones(len(sure), int)) @ np.asarray(weights)

    def encode(self, outputs: Any, lengths: np.ndarray) -> np.ndarray:
        """Returns the numbers of all tags, joined."""
        return self.tags.encode(outputs, lengths)

    def decode(self, y: np.ndarray, lengths: np.ndarray, inputs: Any, notice: Notice) -> Any:
        """Returns `Tokens`, which serve as a list of tags for each sequence."""
        return self.tags.written(y, lengths)

    def probabilities(self, marginals: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Returns each token's probability of each of `labels`."""
        return self.tags.written_marginals(marginals, lengths)

    def truth(self, outputs: Any, lengths: np.ndarray) -> np.ndarray:
        """Returns which of `labels` each token has, if any."""
        number = dict(zip(self.labels, itertools.count()))
        tags = itertools.chain.from_iterable(checked_sequences(outputs, "tags", lengths))
        return np.array([number.get(tag, -1) for tag in tags])[:, None] == np.arange(len(number))

    def confidences(
        self, probabilities: np.ndarray, outputs: Any, lengths: np.ndarray
    ) -> list[np.ndarray]:
        """Returns the probability of each tag of each output."""
        return np.split(probabilities[self.truth(outputs, lengths)], lengths.cumsum()[:-1])

    def scores(self, gold: Any, predicted: Any) -> dict[str, float]:
        """Returns `sequence_scores`, with span F1 only if the tags mark spans."""
        scores = metrics.sequence_scores(gold, predicted)
        if self.tags.scheme is None and tuple(self.labels) != (spans.OUTSIDE,):
            scores.pop("span_f1", None)
        elif "span_f1" not in scores:  # A stray gold tag counts as outside any span.
            totals = np.sum([(0, 0, 0), *self.counts(gold, predicted).values()], axis=0)
            scores["span_f1"] = float(metrics.f1(*totals))
        return scores

    def counts(self, gold: Any, predicted: Any) -> dict[Any, Counts]:
        """Returns the counts of each type of span, or else of each tag."""

        def items(side: Any) -> set[tuple[Any, ...]]:
            if self.tags.scheme is None:
                return {(i, *token) for i, tags in enumerate(side) for token in enumerate(tags)}
            return {(i, *span) for i, tags in enumerate(side) for span in spans.read_spans(tags)}

        return counted(items(gold), items(predicted))

    def feature_name(self, column: int) -> str:
        """Returns a column's name, or its number from 0."""
        if isinstance(self.features, int):
            return f"x[{column}]"
        if isinstance(self.features, TextFeatures):
            return self.features.name(column)
        return self.features.names[column]


def counted(gold: set[tuple[Any, ...]], predicted: set[tuple[Any, ...]]) -> dict[Any, Counts]:
    """Returns the counts of each label, which is the last part of an item."""
    sides = [
        collections.Counter(item[-1] for item in s) for s in (gold & predicted, gold, predicted)
    ]
    labels = sorted(sides[1] | sides[2], key=str)
    return {label: Counts(*(side[label] for side in sides)) for label in labels}


def sequence_task(
    inputs: Any, outputs: Any, options: Options, classes: Any
) -> tuple[SequenceTask, Sites, int]:
    """Returns the task of these examples, their features, and the window of the templates."""
    inputs, lengths = checked_tokens(inputs)
    outputs = checked_sequences(outputs, "tags", lengths)
    tags = tag_set(outputs, scheme=options.scheme)
    if len(tags) > _WITH_ENDS[options.order]:
        tags = tag_set(outputs, scheme=options.scheme, ends=False)
    if classes is not None:
        tags = tags.extended(map(plain, classes))
    if tags.scheme is None:
        tags = TagSet(tuple(sorted(map(plain, tags.tags), key=lambda t: (str(type(t)), t))), None)
    chain(len(tags), order=options.order)  # Refuses too many tags before any long work.
    first, window = inputs[np.flatnonzero(lengths)[0]], options.window or 0
    features: TextFeatures | NamedFeatures | int
    if (kind := token_kind(inputs, first)) == "columns":
        chosen, window = chosen_templates(inputs, outputs, options.window)
        features = text_features.blank(chosen)
    else:
        features = NamedFeatures() if kind == "named" else np.shape(first)[1]
    return *SequenceTask(tags, features, TOKENIZER).extended(inputs, ()), window


def stray_tags(task: SequenceTask, outputs: Any) -> str | None:
    """Returns a notice if a few rare tags are all that keeps the others from marking spans."""
    if task.tags.scheme is not None:
        return None
    counts = collections.Counter(itertools.chain.from_iterable(outputs))
    odd = [t for t in counts if t != spans.OUTSIDE and spans.split_tag(t)[0] == spans.OUTSIDE]
    if not odd or sum(map(counts.__getitem__, odd)) > counts.total() / 20:
        return None
    index = next(i for i, tags in enumerate(outputs) if odd[0] in list(tags))
    message = f"The tags are not learned as spans, because of {odd[0]!r} in sequence {index}."
    return message if spans.marks_spans(counts.keys() - odd) else None


def checked_tokens(inputs: Any) -> tuple[Any, np.ndarray]:
    """Returns the sequences and their lengths, if none is too long."""
    inputs, lengths = checked_inputs(inputs)
    check_lengths(lengths)
    return inputs, lengths
