"""Describes what a model has learned, in its users' terms."""

import collections
import dataclasses
from typing import Any

import numpy as np

from structjax.app.model.model import Model
from structjax.app.tasks.dependency_task import DependencyTask
from structjax.app.tasks.label_task import LabelTask
from structjax.app.tasks.sequence_task import SequenceTask
from structjax.app.tasks.tree_task import TreeTask

_PAIRS, _FEATURES = 15, 8  # How many of the strongest are listed, in all and for each label.


def summary(model: Model) -> dict[str, Any]:
    """Returns plain JSON: the labels, the settings, and the strongest weights of each kind."""
    support, options = (model.learned.embedded or model.learned).support, model.recipe.chosen
    found: dict[str, Any] = {
        "task": model.task.name,
        "labels": list(model.task.labels),
        "kernel": "function" if callable(options.kernel) else options.kernel,
        "num_features": model.recipe.scaling.size,
        "support_rows": 0 if support is None else support.shape[0],
        "temperature": model.temperature,
        "training": dict(model.facts),
        "options": {
            field.name: value
            for field in dataclasses.fields(options)
            if (value := getattr(options, field.name)) is not None and not callable(value)
        },
    }
    found["options"]["recall_bias"] = model.options.recall_bias
    if model.trials:
        found["trials"] = list(model.trials)
    if model.biases is not None:
        found["biases"] = dict(zip(map(str, model.task.labels), model.biases.tolist(), strict=True))
    if options.word_features:
        patterns = options.word_features.items()
        found["options"]["word_features"] = {
            n: "function" if callable(f) else f for n, f in patterns
        }
    if gazetteer := getattr(model.task.features, "gazetteer", None):
        del found["options"]["gazetteer"]
        found["gazetteer"] = dict(collections.Counter(gazetteer.types))
    if embedded := model.recipe.embedded:
        encoder = embedded.encoder
        name = "function" if encoder.kind == "function" else encoder.source
        found["embeddings"] = {"name": name, "revision": encoder.revision, "layer": encoder.layer}
    if isinstance(model.task, SequenceTask):
        moves = sorted(transitions(model).items(), key=lambda move: -abs(move[1]))[:_PAIRS]
        found["transitions"] = [{"from": a, "to": b, "weight": weight} for (a, b), weight in moves]
    if isinstance(model.task, LabelTask):
        found["label_pairs"] = _label_pairs(model)
    if isinstance(model.task, TreeTask):
        found["rules"] = _rules(model.task, model.learned.shared)
    if isinstance(task := model.task, DependencyTask):
        found["projective"], relations = task.projective, task.relations
        if model.learned.support is None:
            found["attachments"] = task.attachments(model.learned.weights)
        columns = zip(relations.names, relations.weights.T, strict=True)
        return found | {"features": _strongest(columns, relations.feature_names)}
    return found | {"features": _features(model)}


def transitions(model: Model) -> dict[tuple[Any, Any], float]:
    """Returns the weight of each allowed move from one learned tag to the next."""
    tags = model.task.tags  # type: ignore[attr-defined]
    table = model.learned.shared[: (len(tags) + 1) ** 2].reshape(len(tags) + 1, -1)
    moves = np.argwhere(tags.allowed[:-1, :-1] & (table[:-1, :-1] != 0))
    return {(tags.tags[a], tags.tags[b]): float(table[a, b]) for a, b in moves}


def _rules(task: TreeTask, shared: np.ndarray) -> list[dict[str, Any]]:
    """Returns the grammar's rules whose weights are furthest from 0."""
    symbols, rules = task.grammar.symbols, task.grammar.rules
    found = []
    for rule in np.argsort(-abs(shared[: len(rules)]))[:_PAIRS]:
        parent, left, right = (symbols[symbol] for symbol in rules[rule])
        found.append({"rule": f"{parent} -> {left} {right}", "weight": float(shared[rule])})
    return found


def _label_pairs(model: Model) -> list[dict[str, Any]]:
    """Returns the pairs whose potentials, on average over the support rows, are furthest from 0."""
    members, support = model.trainer.structure.monomials.members, model.learned.support  # type: ignore[attr-defined]
    if support is None or not support.shape[0] or model.learned.embedded:
        return []
    means = model.potentials(support[:: 1 + support.shape[0] // 512]).mean(axis=0)
    pairs = [column for column in np.argsort(-abs(means)) if len(members[column]) == 2][:_PAIRS]
    return [
        {"labels": [model.task.labels[i] for i in members[column]], "weight": float(means[column])}
        for column in pairs
    ]


def _features(model: Model) -> list[dict[str, Any]]:
    """Returns the features that speak most for each label: for a kernel, by their linear term."""
    support, labels = model.learned.support, model.task.column_names
    weights = model.learned.weights[:, : len(labels)]
    columns = (column if support is None else support.T @ column for column in weights.T)
    return _strongest(zip(labels, columns, strict=True), model.feature_names)


def _strongest(columns: Any, names_of: Any) -> list[dict[str, Any]]:
    """Returns the features with the highest weights, given each label with its weights."""
    found = []
    for label, column in columns:
        strongest = np.argpartition(-column, min(_FEATURES, len(column) - 1))[:_FEATURES]
        strongest = strongest[np.argsort(-column[strongest], kind="stable")]
        strongest = strongest[column[strongest] > 0]
        for name, weight in zip(names_of(strongest), column[strongest], strict=True):
            found.append({"label": label, "feature": name, "weight": float(weight)})
    return found
