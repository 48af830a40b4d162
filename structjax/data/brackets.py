"""Scores trees by their labelled brackets, on the host and without a grammar."""

import collections
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from structjax.data.examples import Counts
from structjax.data.sample_weights import scoring_weights
from structjax.data.trees import ROOT, Bracket, ParseTree, read_trees

Brackets: TypeAlias = collections.Counter[Bracket]

_WRAPPERS = (ROOT, "TOP")


def labelled_brackets(tree: ParseTree) -> Brackets:
    """Counts a tree's phrases. An outermost ROOT or TOP is left out, since it is never wrong."""
    wrapped = tree.brackets and tree.brackets[0].label in _WRAPPERS
    return collections.Counter(tree.brackets[1:] if wrapped else tree.brackets)


def bracket_counts(gold: Sequence[str], predicted: Sequence[str]) -> dict[str, Counts]:
    """Returns the counts of each label, in alphabetical order. For the rest, see `tree_scores`.

    >>> bracket_counts(["(S (NP (N we)) (V won))"], ["(S (N we) (V won))"])["NP"]
    Counts(hits=0, gold=1, predicted=0)
    """
    counts: dict[str, list[int]] = collections.defaultdict(lambda: [0, 0, 0])
    for true, found in _pairs(gold, predicted):
        for column, brackets in enumerate((true & found, true, found)):
            for bracket in brackets.elements():
                counts[bracket.label][column] += 1
    return {label: Counts(*counts[label]) for label in sorted(counts)}


def tree_scores(
    gold: Sequence[str], predicted: Sequence[str], sample_weight: Any = None
) -> dict[str, float]:
    """Returns the labelled bracket F1 of bracketed strings, and the share that are all right.

    A bracket counts if its ends and its label are right. Traces and function tags are removed
    first. Punctuation is kept, and tags are not scored. Sentences may be weighted.

    >>> tree_scores(["(S (NP (N we)) (VP (V won)))"], ["(S (NP (N we)) (V won))"])
    {'sentences': 1, 'bracket_f1': 0.8, 'exact_match': 0.0}
    """
    pairs = list(_pairs(gold, predicted))
    if not pairs:
        raise ValueError("gold has no tree to score")
    rows = [((a & b).total(), a.total() + b.total(), a == b) for a, b in pairs]
    weights = scoring_weights(sample_weight, len(rows))
    hits, total, exact = np.average(rows, axis=0, weights=weights).tolist()
    return {
        "sentences": len(pairs),
        "bracket_f1": 2 * hits / total if total else 0.0,
        "exact_match": exact,
    }


def _pairs(gold: Sequence[str], predicted: Sequence[str]) -> Iterator[tuple[Brackets, Brackets]]:
    sides = read_trees(gold, "gold tree"), read_trees(predicted, "predicted tree")
    if len(sides[0]) != len(sides[1]):
        raise ValueError(f"there are {len(sides[0])} gold trees, but {len(sides[1])} predicted")
    for index, (true, found) in enumerate(zip(*sides, strict=True)):
        if len(true.tokens) != len(found.tokens):
            raise ValueError(
                f"gold tree {index} has {len(true.tokens)} tokens, but the predicted one has "
                f"{len(found.tokens)}"
            )
        yield labelled_brackets(true), labelled_brackets(found)
