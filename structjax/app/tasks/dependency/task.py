"""Turns sentences and their dependency trees into arrays, and the parser's answers back.

The model that the options describe finds a tree without labels, and `Relations` then labels it.
"""

import dataclasses
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from structjax.app.data.examples import Notice
from structjax.app.model.inspection import LISTED_WEIGHTS, strongest_features
from structjax.app.options import Options
from structjax.app.outputs import dependencies
from structjax.app.outputs.dependencies import MAX_WORDS
from structjax.app.protocols.costs import cost_of
from structjax.app.protocols.decisions import Decision
from structjax.app.protocols.labelled import Labelled, without_long
from structjax.app.protocols.scored import Scored
from structjax.app.protocols.task import Begun, Columns, Defaults, Extended, Task
from structjax.app.tasks.dependency.arc_features import ArcFeatures
from structjax.app.tasks.dependency.checks import short_sentences
from structjax.app.tasks.dependency.featurizer import ArcFeaturizer, within_limit
from structjax.app.tasks.dependency.relations import Relations
from structjax.app.tasks.dependency.scores import METRICS
from structjax.app.tasks.dependency.word_readings import WordReader
from structjax.core import shapes
from structjax.core.inference import arc_sites
from structjax.core.matrices import checked_weights
from structjax.core.structures.dependency_tree import DependencyTree, dependency_tree

_CROSSING = 0.02  # If a larger share of the training arcs would have to be lifted, arcs may cross.
_RELATION_EPOCHS = 6


@dataclasses.dataclass(frozen=True)
class DependencyTask(Task):
    """Inputs are lists of words or of tuples, and outputs are lists of (head, relation).

    Attributes:
      reader: Reads the tokens.
      features: Those of the pairs of tokens.
      relations: Labels the arcs.
      crossing: How many training arcs would have to be lifted for none to cross.
      arcs: How many there were.
    """

    reader: WordReader
    features: ArcFeatures
    relations: Relations
    crossing: int = 0
    arcs: int = 0

    name: ClassVar[str] = "dependency"
    # The features are not scaled, so the diagonal only weighs embeddings.
    defaults: ClassVar[Defaults] = Defaults(
        diagonal=40.0, linear_C=1.5, has_prefixes=False, bilinear_size=256
    )
    metrics = METRICS
    columns = Columns(("arc",))

    @classmethod
    def trainable(cls, data: Labelled, notice: Notice) -> Labelled:
        """Leaves out the sentences that are too long to parse."""
        return without_long(data, short_sentences(data.inputs), MAX_WORDS, notice)

    @classmethod
    def begin(cls, data: Labelled, label_set: Any, options: Options, notice: Notice) -> Begun:
        """Chooses what to read of a token, and trains the classifier of relations."""
        reader = WordReader.of(data.inputs, _heads(data.outputs))
        task, sites, *_ = cls(reader, ArcFeatures(), Relations.untrained()).extended(data, options)
        return Begun(task, sites)

    @property
    def featurizer(self) -> ArcFeaturizer:
        """Gives each pair of tokens a row."""
        return ArcFeaturizer(self.features, self.reader)

    @property
    def labels(self) -> Sequence[Hashable]:
        """The relations."""
        return self.relations.names

    @property
    def projective(self) -> bool:
        """Whether it predicts only trees whose arcs do not cross."""
        return self.crossing <= _CROSSING * self.arcs

    def extended(self, data: Labelled, options: Options) -> Extended:
        """Trains the classifier of relations on these examples too."""
        words, heads = self.reader(data.inputs), _heads(data.outputs)
        relations = self.relations.taught(
            words,
            heads,
            [relation for tree in data.outputs for _, relation in tree],
            sample_weight=checked_weights(data.weights, len(words.lengths)).repeat(words.lengths),
            epochs=min(options.epochs or _RELATION_EPOCHS, _RELATION_EPOCHS),
            shuffle=options.shuffle,
            seed=options.seed,
        )
        crossing = self.crossing + int((heads != _lifted(data.outputs)).sum())
        task = dataclasses.replace(
            self, relations=relations, crossing=crossing, arcs=self.arcs + len(heads)
        )
        return Extended(task, self.featurizer.sites(data.inputs))

    def structure(self, options: Options) -> DependencyTree:
        """Returns the trees without labels."""
        cost = cost_of(options, self.labels, by_column=_arc_weight)
        return dependency_tree(projective=self.projective, cost=cost, margin=options.margin)

    def encode(self, outputs: Any, lengths: np.ndarray, *, as_mask: bool = False) -> Any:
        """Returns 0 for each pair that is an arc, and 1 for the others. Arcs may be lifted."""
        heads = (_lifted if self.projective else _heads)(within_limit(outputs))
        return np.int32(~_are_arcs(heads, lengths))

    def decode(self, y: np.ndarray, lengths: np.ndarray, inputs: Any, notice: Notice) -> Any:
        """Returns labelled trees. In a sentence that is too long, the first word heads the rest."""
        if lacking := self.reader.lacks(inputs):
            notice(f"The sentences lack {lacking} that the model learned from, so it parses worse.")
        words = self.reader(inputs)
        heads, is_parsed = words.places.clip(max=1), (lengths > 0).repeat(words.lengths)
        head, word = arc_sites.ends(np.flatnonzero(y == 0) - _starts(lengths))
        firsts = (np.arange(len(heads)) - words.places)[is_parsed]
        heads[firsts + word] = np.where(head == word, 0, head + 1)
        best = self.relations.probabilities(words, heads).argmax(axis=1)
        names = map(self.relations.names.__getitem__, best.tolist())
        return shapes.cut([*zip(heads.tolist(), names, strict=True)], words.lengths)

    def truth(self, outputs: Any, lengths: np.ndarray) -> np.ndarray:
        """Returns which pairs are arcs."""
        return _are_arcs(_heads(within_limit(outputs)), lengths)[:, None]

    def confidences(self, scored: Scored, outputs: Any) -> list[np.ndarray]:
        """Returns, for each token, the probability of its head times that of its relation."""
        words, heads = self.reader(scored.inputs), _heads(outputs)
        labels = [self.labels.index(relation) for tree in outputs for _, relation in tree]
        by_word = self.relations.probabilities(words, heads)[np.arange(len(heads)), labels]
        is_parsed = (scored.lengths > 0).repeat(words.lengths)
        by_word[is_parsed] *= scored.probabilities()[_sites_of(heads[is_parsed], scored.lengths), 0]
        return np.split(by_word * is_parsed, words.lengths.cumsum())[:-1]

    def _attachments(self, weights: np.ndarray) -> list[dict[str, Any]]:
        """Returns the pairs of frequent tags that speak most for an arc, given linear weights."""
        tags, entries = list(self.reader.frequent), []
        table = weights[self.features.of_tags(tags), 0]
        for place in np.argsort(-table, axis=None)[: min(LISTED_WEIGHTS, (table > 0).sum())]:
            head, word, is_after = np.unravel_index(place, table.shape)
            names = {"head": tags[head], "dependent": tags[word]}
            side = {"head_is": "after" if is_after else "before"}
            entries.append(names | side | {"weight": float(table.flat[place])})
        return entries

    def inspected(self, model: Any) -> dict[str, Any]:
        """Lists the strongest attachments, and the features of the relations as its `features`."""
        shown: dict[str, Any] = {"projective": self.projective}
        if model.learned.support is None:
            shown["attachments"] = self._attachments(model.learned.weights)
        columns = zip(self.relations.names, self.relations.weights.T, strict=True)
        return shown | {"features": strongest_features(columns, self.relations.feature_names)}

    def decisions(self, scored: Scored, words: list[str], token: int | None) -> Iterator[Decision]:
        """Sets each token's head against the likeliest other one."""
        places, sure = np.arange(len(words)), scored.probabilities()[:, 0]
        for word, (head, _) in enumerate(scored.best()[0] if len(words) > 1 else ()):
            sites, best = arc_sites.site(places, word), head - 1 if head else word
            heads = [best, np.where(places == best, -1, sure[sites]).argmax()]
            label, rival = ("root" if h == word else f"head {h + 1} ({words[h]})" for h in heads)
            yield Decision(word, word + 1, label, rival, sites[heads], np.array([[1], [-1]]))


def _heads(trees: Any) -> np.ndarray:
    """Returns the heads of all trees' tokens, joined."""
    return np.array([head for tree in trees for head, _ in tree], int)


def _lifted(trees: Any) -> np.ndarray:
    """Returns `_heads`, with crossing arcs lifted until every tree is projective."""
    return np.concatenate([_heads([]), *(dependencies.lifted(_heads([tree])) for tree in trees)])


def _starts(lengths: np.ndarray) -> np.ndarray:
    """Returns, for each word, the first site of its sentence."""
    return (lengths.cumsum() - lengths).repeat(arc_sites.num_words(lengths))


def _sites_of(heads: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Returns the site of each word's arc."""
    places = shapes.ranges(np.zeros_like(lengths), arc_sites.num_words(lengths))
    return _starts(lengths) + arc_sites.site(np.where(heads > 0, heads - 1, places), places)


def _are_arcs(heads: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Returns which sites are the arcs to these heads."""
    is_arc = np.zeros(lengths.sum(), bool)
    is_arc[_sites_of(heads, lengths)] = True
    return is_arc


def _arc_weight(weights: Any) -> np.ndarray:
    """Returns the one weight of a missed arc."""
    if np.ndim(weights):
        raise ValueError("miss_weight must be one number, since relations are chosen later")
    return np.array([weights])
