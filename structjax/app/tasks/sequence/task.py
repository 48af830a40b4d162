"""Turns sequences and their tags into the arrays of a chain, and its answers back into tags."""

from __future__ import annotations

import collections
import dataclasses
import functools
import itertools
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

import structjax as sj
from structjax.app.data.examples import Notice
from structjax.app.data.sequences import checked_sequences, plain
from structjax.app.io.tokens.tokenizer import TOKENIZER
from structjax.app.model.inspection import LISTED_WEIGHTS
from structjax.app.model.resuming import resumes_format_1
from structjax.app.options import Options, checked_names
from structjax.app.outputs import spans
from structjax.app.protocols.costs import cost_of
from structjax.app.protocols.featurizer import Sites
from structjax.app.protocols.labelled import Labelled
from structjax.app.protocols.metrics import Metrics
from structjax.app.protocols.task import Begun, Columns, Defaults, Extended, Task
from structjax.app.tables.named import NamedFeatures
from structjax.app.tasks.sequence import unknown_tags
from structjax.app.tasks.sequence.scores import tag_metrics
from structjax.app.tasks.sequence.search import ChainSearch
from structjax.app.tasks.sequence.tags import TagSet, distinct_tags
from structjax.app.text.featurizer import TokenFeaturizer, token_features
from structjax.app.text.text_features import TextFeatures
from structjax.app.text.token_kinds import (
    checked_tokens,
)
from structjax.core.partial import Allowed

if TYPE_CHECKING:
    from structjax.core.structures.chain import Chain
    from structjax.host.predict import Potentials

_WITH_ENDS = {1: 130, 2: 60}  # By order, the most IOBES tags. Past that, IOB2 is much quicker.


_FIRST_SCHEMES = ("IOB1", "IOB2", "IOBES", "BILOU")


@dataclasses.dataclass(frozen=True)
class SequenceTask(Task):
    """Inputs and outputs are lists with an item for each sequence.

    Attributes:
      tags: Numbers the tags.
      features: How tokens become rows of a matrix, or its width if they are rows.
      tokenizer: The name of the rules that split raw text.
      classes: The only tags that it predicts, or None for all that its scheme has.
    """

    tags: TagSet
    features: TextFeatures | NamedFeatures | int
    tokenizer: str
    classes: tuple[Hashable, ...] | None = None

    name: ClassVar[str] = "sequence"
    defaults: ClassVar[Defaults] = Defaults(diagonal=4.0, linear_C=0.6)

    @classmethod
    def begin(cls, data: Labelled, label_set: Any, options: Options, notice: Notice) -> Begun:
        """Learns the tags and the features. `label_set` lists tags that the examples may lack."""
        if resumes_format_1(options):  # That knew few schemes, and learned other tags as they are.
            scheme = spans.detect_scheme(data.outputs)
            if scheme and scheme.name not in _FIRST_SCHEMES:
                options = dataclasses.replace(options, scheme="none")
        task, sites, window = sequence_task(data.inputs, data.outputs, options, label_set)
        if stray := stray_tags(task, data.outputs):
            notice(stray)
        return Begun(
            task,
            sites,
            settled={"window": window, "scheme": options.scheme},
            schema=task.featurizer.tokenizer_schema(data.inputs),
            announced={"scheme": getattr(task.tags.scheme, "name", "none")},
        )

    def extended(self, data: Labelled, options: Options) -> Extended:
        """Adds the new features and tags."""
        task, sites = self._with_examples(data.inputs, data.outputs)
        return Extended(task, sites, functools.partial(task.carried, self))

    def _with_examples(self, inputs: Any, outputs: Any) -> tuple["SequenceTask", Sites]:
        features, sites = self.featurizer.learn(inputs)
        return dataclasses.replace(self.with_labels(outputs), features=features), sites

    @property
    def featurizer(self) -> TokenFeaturizer:
        """Gives each token a row."""
        return TokenFeaturizer(self.features)

    @functools.cached_property
    def labels(self) -> Sequence[Hashable]:
        """The tags that it predicts, as users write them."""
        return tuple(itertools.compress(self.tags.written_tags, self._is_class))

    @functools.cached_property
    def _is_class(self) -> np.ndarray:
        """Whether each tag of the tag set is one of the user's classes."""
        classes = set(self.tags.written_tags if self.classes is None else self.classes)
        return np.array([tag in classes for tag in self.tags.written_tags])

    @property
    def columns(self) -> Columns:
        """The tags as they are learned. A recall bias is for all but O.

        Those that go on with a span get half. With none, a bias would cut names up, and with all
        it would lengthen them.
        """
        tags = self.tags.tags
        goes_on = np.isin([spans.split_tag(tag)[0] for tag in tags], ("I", "E"))
        is_inside = [tag != spans.OUTSIDE for tag in tags]
        recall = np.where(goes_on & bool(self.tags.recoded), 0.5, is_inside)
        may_abstain = self.tags.scheme is not None or spans.OUTSIDE in tags
        return Columns(tags, self._aliases, recall, may_abstain)

    def with_labels(self, outputs: Any) -> "SequenceTask":
        """Returns the task that knows the tags of these outputs too."""
        outputs = self.tags.respelled(checked_sequences(outputs, "tags"))
        classes = [*self.labels, *map(plain, distinct_tags(unknown_tags.known(outputs)))]
        tags = self.tags.extended(classes)
        if scheme := tags.recoded:
            # A gold tag that strays from the scheme is learned as the tag that should stand there.
            triples = spans.triples(*spans.joined(outputs)).words
            classes += [scheme.middle(triple) for triple in triples if triple[1] is not None]
            if spans.OUTSIDE not in classes:  # Spans of one token let it tag any length.
                classes += [scheme.middle((None, tag, None)) for tag in classes]
        return dataclasses.replace(self, tags=tags, classes=tuple(dict.fromkeys(classes)))

    def carried(self, old: Any, weights: np.ndarray, shared: np.ndarray) -> tuple[Any, Any]:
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

    def structure(self, options: Options) -> Chain:
        """Returns the chain that allows only valid sequences."""
        size, order, margin = len(self.tags), options.order, options.margin
        cost = cost_of(options, self.labels, self._aliases, self._miss_weights)
        return sj.chain(size, order=order, allowed=self.tags.allowed, cost=cost, margin=margin)

    def searchable(self, potentials: Potentials) -> Potentials:
        """Allows only the tags that training saw."""
        structure = dataclasses.replace(potentials.structure, allowed=self._seen_moves)
        return dataclasses.replace(potentials, structure=structure)

    def search(self, options: Options, shared: np.ndarray) -> ChainSearch:
        """Returns Viterbi and forward-backward."""
        return ChainSearch(self._seen_moves, options.order, shared)

    @functools.cached_property
    def _seen_moves(self) -> np.ndarray:
        """The mask of allowed transitions, under which only tags seen in training come out."""
        return self.tags.allowed_with(self.labels)

    def _aliases(self, label: Any) -> list[Any]:
        """Returns the names by which an option may mean a tag: itself, and its type of span."""
        return [label, spans.split_tag(label)[1]] if self.tags.scheme else [label]

    def _miss_weights(self, weights: float | np.ndarray) -> np.ndarray:
        """Returns a weight for each learned tag. One number weighs the tokens in spans."""
        if self.tags.recoded is None:
            return np.broadcast_to(weights, len(self.tags))
        if not np.ndim(weights):
            return np.where(np.array(self.tags.tags) == spans.OUTSIDE, 1, weights)
        sure = np.eye(len(self.tags))
        written = np.ones(len(self._is_class))
        written[self._is_class] = weights
        return self.tags.written_marginals(sure, np.ones(len(sure), int)) @ written

    def encode(self, outputs: Any, lengths: np.ndarray, *, as_mask: bool = False) -> Any:
        """Returns the numbers of all tags, or where None stands for any tag, their mask."""
        outputs = checked_sequences(outputs, "tags", lengths)
        if as_mask or unknown_tags.has_any(outputs):
            return Allowed(unknown_tags.allowed(self.tags, outputs))
        return self.tags.encode(outputs, lengths)

    def decode(self, y: np.ndarray, lengths: np.ndarray, inputs: Any, notice: Notice) -> Any:
        """Returns `Tokens`, which serve as a list of tags for each sequence."""
        return self.tags.written(y, lengths)

    def probabilities(self, marginals: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Returns each token's probability of each of `labels`."""
        written = self.tags.written_marginals(marginals, lengths)[:, self._is_class]
        return written if self._is_class.all() else written / written.sum(axis=1, keepdims=True)

    def truth(self, outputs: Any, lengths: np.ndarray) -> np.ndarray:
        """Returns which of `labels` each token has, if any."""
        number = dict(zip(self.labels, itertools.count()))
        outputs = self.tags.respelled(checked_sequences(outputs, "tags", lengths))
        tags = itertools.chain.from_iterable(outputs)
        truth = np.array([number.get(tag, -1) for tag in tags])[:, None] == np.arange(len(number))
        if not unknown_tags.has_any(outputs):
            return truth
        is_unknown = np.array([tag is None for tags in outputs for tag in tags])
        return np.ma.array(truth, mask=is_unknown[:, None].repeat(len(number), axis=1))

    @property
    def metrics(self) -> Metrics:
        """Token accuracy, and span F1 if the tags mark spans."""
        return tag_metrics(self.tags, self.labels)

    def inspected(self, model: Any) -> dict[str, Any]:
        """Lists the strongest transitions."""
        moves = self.transitions(model.learned.shared).items()
        strongest = sorted(moves, key=lambda move: -abs(move[1]))[:LISTED_WEIGHTS]
        return {"transitions": [{"from": a, "to": b, "weight": w} for (a, b), w in strongest]}

    def transitions(self, shared: np.ndarray) -> dict[tuple[Any, Any], float]:
        """Returns the weight of each allowed move from one learned tag to the next."""
        tags = self.tags
        table = shared[: (len(tags) + 1) ** 2].reshape(len(tags) + 1, -1)
        moves = np.argwhere(tags.allowed[:-1, :-1] & (table[:-1, :-1] != 0))
        return {(tags.tags[a], tags.tags[b]): float(table[a, b]) for a, b in moves}


def sequence_task(
    inputs: Any, outputs: Any, options: Options, classes: Any
) -> tuple[SequenceTask, Sites, int]:
    """Returns the task of these examples, their features, and the window of the templates."""
    inputs, lengths = checked_tokens(inputs)
    outputs = checked_sequences(outputs, "tags", lengths)
    tags = unknown_tags.known_tag_set(outputs, scheme=options.scheme)
    if options.scheme != "none" and (stack := spans.first_stacked(tags.written_tags)):
        raise ValueError(
            f"{stack!r} holds several tags, and a tagger gives a token one: learn nested spans "
            "with the task spans, or give the scheme none to take it as one tag"
        )
    if len(tags) > _WITH_ENDS[options.order]:
        tags = unknown_tags.known_tag_set(outputs, scheme=options.scheme, ends=False)
    classes = () if classes is None else tuple(map(plain, distinct_tags([classes])))
    tags = tags.extended(classes)
    if tags.recoded is None:
        ordered = sorted(map(plain, tags.tags), key=lambda tag: (str(type(tag)), tag))
        tags = TagSet(tuple(ordered), tags.scheme)
    sj.chain(len(tags), order=options.order)  # Refuses too many tags before any long work.
    labels = {spans.split_tag(tag)[1] or str(tag) for tag in tags.tags}
    features, window = token_features(inputs, outputs, labels, options)
    return *SequenceTask(tags, features, TOKENIZER, classes)._with_examples(inputs, outputs), window


def stray_tags(task: SequenceTask, outputs: Any) -> str | None:
    """Returns a notice if tags are mistyped, or look like those of spans but mark none."""
    if task.tags.scheme and (usual := spans.usual_spellings(set().union(*outputs))):
        return f"Reading {', '.join(f'{tag!r} as {usual[tag]!r}' for tag in sorted(usual)[:5])}."
    if unknown_tags.has_any(outputs):
        outputs = unknown_tags.known(outputs)
        if (
            task.tags.scheme
            and task.tags.scheme.name in ("IOB1", "IOB2")
            and "O" not in task.labels
        ):
            return "No token is tagged O, so every token will be put in a span: tag some as O."
    if task.tags.scheme is not None or spans.detect_scheme(outputs):
        return None
    counts = collections.Counter(itertools.chain.from_iterable(outputs))
    odd = [t for t in counts if t != spans.OUTSIDE and spans.split_tag(t)[0] == spans.OUTSIDE]
    # Without labels, letters such as B and I may well be plain tags among other letters.
    are_letters = all(str(tag).isalpha() for tag in odd) and spans.OUTSIDE not in counts
    is_likely = not are_letters and spans.marks_spans(counts.keys() - odd)
    if not is_likely and not any(map(spans.is_span_like, counts)):
        return None
    start = "The tags are not learned as spans, because"
    if not odd:
        return f"{start} they follow none of the schemes {', '.join(spans.PREFIXES)}."
    index = next(i for i, tags in enumerate(outputs) if odd[0] in list(tags))
    return (
        f"{start} of {plain(odd[0])!r} in sequence {index}, which is neither O nor like B-PER. If "
        "it means that a token is not annotated, give it as the option unknown."
    )


def named_tags(outputs: Any, tag_names: Any) -> Any:
    """Returns lists of tags with each whole number replaced by its name, if there are names."""
    if tag_names is None:
        return outputs
    names, outputs = checked_names(tag_names), checked_sequences(outputs, "tags")
    known = {str(number): name for number, name in enumerate(names)}
    for tag in distinct_tags(unknown_tags.known(outputs)):
        if str(tag) not in known and str(tag).lstrip("-").isdecimal():
            index = next(i for i, tags in enumerate(outputs) if tag in list(tags))
            raise ValueError(
                f"sequence {index} has the tag {tag}, but tag_names covers 0 to {len(names) - 1}"
            )
    return [[known.get(str(tag), tag) for tag in tags] for tags in outputs]
