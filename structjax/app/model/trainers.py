"""Builds the trainer that a recipe describes."""

import dataclasses
import importlib
from collections.abc import Callable
from typing import Any

from structjax.app.model.recipe import EMBEDDINGS, FEATURES, Recipe
from structjax.app.model.resuming import resumes_format_3
from structjax.app.options import ONLINE_LEARNERS, Options
from structjax.app.protocols.task import Task
from structjax.core import kernels
from structjax.core.learners import online, working_set
from structjax.core.protocols.learner import Learner
from structjax.core.protocols.scorer import Scorer
from structjax.core.protocols.structure import Structure
from structjax.core.scorers.delayed_projection import MOST_FOR_FEATURES, landmark_scorer
from structjax.core.scorers.kernel import kernel_scorer
from structjax.core.scorers.linear import linear_scorer
from structjax.core.scorers.nystrom import nystrom_scorer
from structjax.core.scorers.per_view import view_scorer
from structjax.core.training.trainer import Trainer, trainer
from structjax.core.transformed import transformed_kernels

_MANY_SITES, _CAPACITY, _SMALL_CAPACITY = 100_000, 32, 4  # Of an SVM's working sets.


def trainer_of(recipe: Recipe, task: Task, num_sites: int = 0) -> Trainer:
    """Returns the trainer for data of this size."""
    structure = task.structure(recipe.options)
    scorer = _scorer(recipe.options, recipe.kernel_scale, structure, recipe.kernel_bias)
    if (embedded := recipe.embedded) is not None:
        of_view = dataclasses.replace(embedded.options, checkpoint=recipe.options.checkpoint)
        of_embeddings = _scorer(of_view, embedded.kernel_scale, structure)
        scorer = view_scorer({EMBEDDINGS: of_embeddings, FEATURES: scorer})
    return trainer(
        structure, scorer, _learner(recipe.options, num_sites), average=recipe.options.average
    )


def _learner(options: Options, num_sites: int) -> Learner:
    """Returns the learner. An SVM keeps fewer constraints for each example of large data."""
    name, C, rival = options.learner, options.C, options.rival
    assert C is not None
    if name == "crf":  # Importing optax takes a while.
        return importlib.import_module("structjax.core.learners.gradient").crf(C=C)
    capacity = _CAPACITY if num_sites <= _MANY_SITES else _SMALL_CAPACITY
    builders: dict[str, Callable[[], Learner]] = {
        "perceptron": lambda: online.perceptron(rival=rival),
        "pa": lambda: online.pa(rival=rival),
        "pa1": lambda: online.pa1(C, rival=rival),
        "pa2": lambda: online.pa2(C, rival=rival),
        "svm_hard": lambda: working_set.svm_hard(capacity=capacity),
        "svm_l1": lambda: working_set.svm_l1(C, capacity=capacity),
        "svm_l2": lambda: working_set.svm_l2(C, capacity=capacity),
    }
    return builders[name]()


def _scorer(options: Options, scale: float, structure: Structure, bias: float = 0.0) -> Scorer:
    """Returns the scorer of one view, whose kernel is multiplied by `scale`."""
    chosen: list[Any] = [options.kernel]
    if options.kernel == "linear":
        return linear_scorer()
    if options.kernel == "rbf":
        rbf = kernels.rbf(options.bandwidth or 1.0, scale=scale)
        chosen = [rbf + bias if bias else rbf]
    elif options.kernel == "polynomial":
        degree, offset, groups = options.degree, options.offset, len(structure.layout.groups)
        chosen = [kernels.polynomial(degree, offset=offset, scale=scale)]
        if structure.layout.one_site:  # A label vector has a kernel for each order of product.
            chosen = [*transformed_kernels(degree, offset=offset, order=groups, scale=scale)]
    if count := options.landmarks:
        has_features = count <= MOST_FOR_FEATURES or options.learner not in ONLINE_LEARNERS
        has_features = has_features or resumes_format_3(options)  # That run began with them.
        return (nystrom_scorer if has_features else landmark_scorer)(chosen, count)
    return kernel_scorer(*chosen, budget=options.budget)
