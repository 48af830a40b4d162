"""Turns conversations and their links and labels into arrays, and the answers back."""

import dataclasses
import functools
import itertools
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from structjax.app.data.examples import Notice
from structjax.app.model.inspection import LISTED_WEIGHTS
from structjax.app.options import ONLINE_LEARNERS, SVMS, Options
from structjax.app.protocols.costs import cost_of
from structjax.app.protocols.decisions import Decision
from structjax.app.protocols.labelled import Labelled
from structjax.app.protocols.scored import Scored
from structjax.app.protocols.task import Begun, Columns, Defaults, Extended, Task
from structjax.app.tasks.conversation.checks import classes_of, has_links
from structjax.app.tasks.conversation.featurizer import ConversationFeaturizer
from structjax.app.tasks.conversation.link_features import LinkFeatures
from structjax.app.tasks.conversation.roles import Roles
from structjax.app.tasks.conversation.scores import METRICS
from structjax.app.tasks.conversation.transcripts import Annotation, Stretch, Turn, utterances
from structjax.app.tasks.conversation.utterance_features import UtteranceFeatures
from structjax.core import shapes
from structjax.core.matrices import checked_weights
from structjax.core.partial import Allowed
from structjax.core.structures.chain import chain
from structjax.core.structures.conversation import conversation

_STRETCH = 16  # Utterances in a training example. An online learner takes one step for each.
_EXACT_SITES, _MANY_SITES = 20_000, 250_000  # Past the first, landmarks stand in for the kernel.
_LANDMARKS, _FEWER_LANDMARKS, _FEWER_EPOCHS = 1024, 512, 5
_BANDWIDTH, _LINEAR_C = 1.0, 0.2  # For the rows of links, whose variance is 1.


@dataclasses.dataclass(frozen=True)
class ConversationTask(Task):
    """Inputs are `Stretch`es of one transcript, and outputs are their `Annotation`s.

    Attributes:
      roles: What the table's columns are for.
      utterances: The features of single utterances.
      links: Those of their candidates, or None if it predicts no links.
      classes: The sets of labels that training had. An utterance gets one of them.
      takes_one_link: Whether training picks one of several gold links, as an SVM needs.
    """

    roles: Roles
    utterances: UtteranceFeatures
    links: LinkFeatures | None
    classes: tuple[tuple[Hashable, ...], ...]
    takes_one_link: bool = False

    name: ClassVar[str] = "conversation"
    defaults: ClassVar[Defaults] = Defaults(
        diagonal=4.0, linear_C=0.6, table_rows=True, has_prefixes=False, cuts_examples=True
    )
    metrics = METRICS

    @classmethod
    def trainable(cls, data: Labelled, notice: Notice) -> Labelled:
        """Cuts the annotated runs of utterances into short stretches. The rest is their context."""
        weights = checked_weights(data.weights, len(data.outputs), or_zero=True)
        # Without labels, nothing ties one utterance's link to another's.
        has_labels = any(turn.labels is not None for each in data.outputs for turn in each.turns)
        cuts = [list(_stretches(each, _STRETCH if has_labels else 1)) for each in data.outputs]
        if not (outputs := list(itertools.chain.from_iterable(cuts))):
            raise ValueError("no utterance is annotated")
        return Labelled(
            [each.stretch for each in outputs], outputs, weights.repeat([*map(len, cuts)])
        )

    @classmethod
    def begin(cls, data: Labelled, label_set: Any, options: Options, notice: Notice) -> Begun:
        """Learns the vocabulary, and if there are links how far they reach and which are likely."""
        transcript, rows = data.inputs[0].transcript, utterances(data.inputs)
        roles, classes = transcript.roles, tuple(classes_of(data.outputs))
        if classes == ((),):
            roles = dataclasses.replace(roles, labels=())
        columns = UtteranceFeatures.of(transcript, notice)
        if not has_links(data.outputs):
            if roles.links:
                notice(f"No row of {roles.links!r} has a link, so only labels are learned.")
            columns, x = columns.learn(transcript, rows)
            task = cls(dataclasses.replace(roles, links=None), columns, None, classes)
            return Begun(task, task.featurizer.of_rows(data.inputs, x))
        columns, links, candidates = LinkFeatures.fitted(
            columns, transcript, rows, _turns(data.outputs)
        )
        task = cls(roles, columns, links, classes, options.learner in SVMS)
        sites = task.featurizer.of_candidates(data.inputs, candidates)
        announced = {"reach": links.reach, "candidates": links.shortlist}
        return Begun(task, sites, _settled(options, sites.x.shape[0]), announced=announced)

    def extended(self, data: Labelled, options: Options) -> Extended:
        """Adds new words and categories, unless it predicts links, whose features are settled."""
        if self.links is not None:
            return super().extended(data, options)
        columns, x = self.utterances.learn(data.inputs[0].transcript, utterances(data.inputs))
        task = dataclasses.replace(self, utterances=columns)
        return Extended(task, task.featurizer.of_rows(data.inputs, x))

    @functools.cached_property
    def labels(self) -> tuple[Hashable, ...]:
        """The labels that make up its classes."""
        return tuple(sorted({label for labels in self.classes for label in labels}, key=str))

    @functools.cached_property
    def featurizer(self) -> ConversationFeaturizer:
        """Turns stretches into rows."""
        features = self.links or self.utterances.table
        return ConversationFeaturizer(features, self.roles, self.utterances, self.links)

    @property
    def columns(self) -> Columns:
        """The columns of `sj.conversation`, or of a chain if there are no links."""
        names, sizes = self._class_names, np.array([*map(len, self.classes)], float)
        aliases = dict(zip(names, map(list, self.classes), strict=True))
        if self.links is not None and len(names) == 1:
            return Columns(["link"])
        if self.links is not None:
            names = [*(f"link of {name}" for name in names), *names, "link"]
            sizes = np.pad(sizes, (len(sizes), 1))
        may_abstain = len(set(map(len, self.classes))) > 1
        return Columns(names, lambda name: [name, *aliases.get(name, ())], sizes, may_abstain)

    def structure(self, options: Options) -> Any:
        """Returns the labels and links of a conversation, or a chain of the labels alone."""

        def by_class(weights: Any) -> np.ndarray:
            """Returns the largest weight of each class's labels, or 1 for a class of none."""
            each = np.broadcast_to(weights, len(self.labels))
            return np.where(
                self._members.any(axis=1), (self._members * each).max(axis=1, initial=0), 1
            )

        cost, size = cost_of(options, self.labels, by_column=by_class), len(self.classes)
        if self.links is None:
            return chain(size, cost=cost, margin=options.margin)
        return conversation(size, self.links.shortlist, cost=cost, margin=options.margin)

    def encode(self, outputs: Any, lengths: np.ndarray, *, as_mask: bool = False) -> Any:
        """Returns each utterance's class at the site of its link, or the mask of what it may be."""
        links, classes, exists = self._gold(outputs)
        for row in np.flatnonzero(~classes.any(axis=1))[:1]:
            raise ValueError(
                f"the model does not know the labels {list(_turns(outputs)[row].labels or ())}: "
                "it keeps those of its first training, so train a new model on all the data"
            )
        if self.takes_one_link:  # The likeliest gold one, or no link if none is a candidate.
            is_known = np.array([turn.links is not None for turn in _turns(outputs)])
            links[is_known] = np.arange(links.shape[1]) == links[is_known].argmax(axis=1)[:, None]
        # A link that is no candidate teaches nothing.
        links = np.where(links.any(axis=1, keepdims=True), links, exists)
        mask = (links[:, :, None] & classes[:, None]).reshape(-1, len(self.classes))
        if as_mask or mask.sum() > len(links):
            return Allowed(mask)
        return np.where(mask.any(axis=1), mask.argmax(axis=1), len(self.classes)).astype(np.int32)

    def truth(self, outputs: Any, lengths: np.ndarray) -> np.ndarray:
        """Returns which link and class each utterance has, masked unless both are certain."""
        links, classes, _ = self._gold(outputs)
        truth = (links[:, :, None] & classes[:, None]).reshape(-1, len(self.classes))
        is_open = (links.sum(axis=1) > 1) | (classes.sum(axis=1) > 1)
        return np.ma.array(
            truth, mask=np.broadcast_to(is_open.repeat(links.shape[1])[:, None], truth.shape)
        )

    def decode(self, y: np.ndarray, lengths: np.ndarray, inputs: Any, notice: Notice) -> Any:
        """Returns an `Annotation` for each stretch."""
        # Only the site of an utterance's link has a class. The others hold a larger number.
        table, distances = y.reshape(-1, self.featurizer.width), self.featurizer.distances(inputs)
        chosen = distances[np.arange(len(table)), table.argmin(axis=1)]
        links = [(distance,) if self.links else None for distance in chosen.tolist()]
        labels = [
            self.classes[n] if self.roles.labels else None for n in table.min(axis=1).tolist()
        ]
        turns = shapes.cut([*map(Turn, links, labels)], lengths // self.featurizer.width)
        return list(map(Annotation, inputs, turns))

    def confidences(self, scored: Scored, outputs: Any) -> list[np.ndarray]:
        """Returns, for each utterance, the probability of any link, and then of each label."""
        joint = scored.probabilities().reshape(-1, self.featurizer.width, len(self.classes))
        found = joint.sum(axis=1) @ self._members
        if self.links is not None:
            of_link = joint.sum(axis=2)[self._gold(outputs)[0]]
            found = np.column_stack([of_link, found])
        return np.split(found.clip(0, 1), (scored.lengths // self.featurizer.width).cumsum()[:-1])

    def decisions(self, scored: Scored, words: list[str], token: int | None) -> Iterator[Decision]:
        """Sets each utterance's link against the likeliest other one, and likewise its labels."""
        width, size = self.featurizer.width, len(self.classes)
        joint = scored.probabilities().reshape(-1, width, size)
        table = scored.biased.best().reshape(-1, width)
        distances, columns = (
            self.featurizer.distances(scored.inputs),
            scored.potentials.sites.shape[1],
        )

        def used(link: int, label: int) -> np.ndarray:
            """Returns which potentials of an utterance's sites a link and a class add up."""
            signs = np.zeros((width, columns))
            signs[link, label] = 1
            if columns > size:
                signs[0, size + label] = signs[link, -1] = 1
            return signs

        def decision(place: int, names: Sequence[str], signs: np.ndarray) -> Decision:
            sites = np.flatnonzero(signs.any(axis=1))
            return Decision(place, place + 1, *names, place * width + sites, signs[sites])  # type: ignore[call-arg,arg-type]

        for place in range(len(table)) if token is None else [token]:
            link, label = int(table[place].argmin()), int(table[place].min())
            if (distances[place] >= 0).sum() > 1:
                rival = _runner_up(
                    np.where(distances[place] < 0, -1, joint[place].sum(axis=1)), link
                )
                names = [
                    _link_name(scored.inputs[0], place, distances[place, k]) for k in (link, rival)
                ]
                yield decision(place, names, used(link, label) - used(rival, label))
            if size > 1:
                rival = _runner_up(joint[place].sum(axis=0), label)
                names = [self._class_names[n] for n in (label, rival)]
                yield decision(place, names, used(link, label) - used(link, rival))

    def inspected(self, model: Any) -> dict[str, Any]:
        """Lists the table's columns, the reach of links, and the strongest transitions."""
        roles = {role: getattr(self.roles, role) for role in ("group", "links", "speaker", "time")}
        found: dict[str, Any] = {"columns": {role: name for role, name in roles.items() if name}}
        if self.links is not None:
            found |= {"reach": self.links.reach, "candidates": self.links.shortlist}
        names = self._class_names
        table = model.learned.shared.reshape(len(names) + 1, -1)[:-1, :-1]
        places = np.argsort(-abs(table), axis=None)[: min(LISTED_WEIGHTS, np.count_nonzero(table))]
        moves = zip(*np.unravel_index(places, table.shape), strict=True)
        listed = [
            {"from": names[a], "to": names[b], "weight": float(table[a, b])} for a, b in moves
        ]
        return found | {"transitions": listed}

    @property
    def _class_names(self) -> list[str]:
        return [" and ".join(map(str, labels)) or "no label" for labels in self.classes]

    @functools.cached_property
    def _members(self) -> np.ndarray:
        """`[classes, labels]`: which labels each class has."""
        return np.array(
            [[label in labels for label in self.labels] for labels in self.classes], bool
        )

    def _gold(self, outputs: Sequence[Annotation]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns the candidates and the classes that each utterance's annotation allows.

        The third result says which of its candidates exist.
        """
        turns = _turns(outputs)
        distances = self.featurizer.distances([each.stretch for each in outputs])
        links = distances >= 0
        for row, (turn, candidates) in enumerate(zip(turns, distances.tolist(), strict=True)):
            if turn.links is not None and self.links is not None:
                links[row] = [distance in turn.links for distance in candidates]
        known = dict(zip(self.classes, itertools.count()))
        numbers = np.array([known.get(turn.labels, -1) for turn in turns])  # type: ignore[arg-type]
        is_open = np.array([turn.labels is None or not self.roles.labels for turn in turns])
        classes = (numbers[:, None] == np.arange(len(known))) | is_open[:, None]
        return links, classes, distances >= 0


def _turns(annotations: Sequence[Annotation]) -> list[Turn]:
    return [turn for annotation in annotations for turn in annotation.turns]


def _stretches(annotation: Annotation, longest: int) -> Iterator[Annotation]:
    """Cuts each run of annotated utterances into the fewest equal parts of up to `longest`."""
    start = 0
    for is_annotated, run in itertools.groupby(annotation.turns, lambda turn: turn != Turn()):
        size = len(list(run))
        parts = -(-size // longest) if is_annotated else 0
        for part in range(parts):
            yield annotation.cut(start + size * part // parts, start + size * (part + 1) // parts)
        start += size


def _settled(options: Options, sites: int) -> dict[str, Any]:
    """Returns the options for rows of links, which are dense and scaled already."""
    kernel = "rbf" if options.kernel == "auto" else options.kernel
    settled = {"kernel": kernel, "normalize": options.normalize is True}
    is_online = options.learner in ONLINE_LEARNERS
    if kernel == "rbf":
        settled["bandwidth"] = options.bandwidth or _BANDWIDTH
    if kernel == "linear" and is_online:
        settled["C"] = options.C or _LINEAR_C
    is_open = options.landmarks is None and options.budget is None and options.devices == 1
    if kernel != "linear" and is_open and sites > _EXACT_SITES:
        settled["landmarks"] = _LANDMARKS if sites <= _MANY_SITES else _FEWER_LANDMARKS
    if is_online and sites > _MANY_SITES:
        settled["epochs"] = options.epochs or _FEWER_EPOCHS
    return settled


def _runner_up(probabilities: np.ndarray, chosen: int) -> int:
    return int(np.where(np.arange(len(probabilities)) == chosen, -2, probabilities).argmax())


def _link_name(stretch: Stretch, place: int, distance: int) -> str:
    earlier = stretch.transcript.ids[stretch.start + place - distance]
    return f"link to {earlier}" if distance else "no link"
