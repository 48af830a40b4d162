"""Copies what a model has learned from a trainer's `State` to the host, and back."""

import dataclasses
from typing import Any

import jax
import numpy as np

from structjax.app.model.learned import Learned
from structjax.app.model.recipe import EMBEDDINGS, FEATURES
from structjax.core.parts import Weights
from structjax.core.protocols.scorer import Scorer
from structjax.core.scorers.per_view import ViewScorer
from structjax.core.training.state import State
from structjax.core.training.trainer import Trainer

_LEAST_MEMORY = 256  # Examples. Small batches are still averaged over so many.


def learned_in(
    trainer: Trainer, state: State, seen: int = 0, rows: Any = None, *, ahead: bool = False
) -> Learned:
    """Copies a state to the host. If features were renumbered, `rows` has their numbers."""
    if views := getattr(state.scores, "parts", None):
        view, embedded = (
            learned_in(trainer, state.replace(scores=views[name]), seen, numbers, ahead=ahead)
            for name, numbers in ((FEATURES, rows), (EMBEDDINGS, None))
        )
        return dataclasses.replace(view, embedded=embedded)
    weights, support = state.scores.exported()
    count = max(int(state.seen), 1) if trainer.average else np.inf

    def averaged(weights: Weights, rows: Any = None) -> tuple[np.ndarray, Any]:
        """Returns `Weights.averaged`, and with `ahead` how far it trails the last iterate."""
        mean = np.asarray(weights.lag) / -count
        behind = -mean if ahead else None
        mean += np.asarray(weights.current)
        return jax.tree.map(lambda a: a if rows is None else a.take(rows, axis=0), (mean, behind))

    (sites, shared), behind = zip(averaged(weights, rows), averaged(state.shared), strict=True)
    return Learned(sites, shared, support, seen, behind if ahead else None)


def scorer_of(learned: Learned, trainer: Trainer, seen: int | None = None) -> Scorer:
    """Returns the scorer that predicts, or the one that goes on as if after `seen` examples."""

    def of(view: Learned, scorer: Any) -> Scorer:
        weights = Weights(view.weights, view.weights)  # type: ignore[arg-type]
        if seen is not None:
            ahead = view.ahead[0] if view.ahead else np.zeros_like(view.weights)
            weights = Weights(view.weights + ahead, ahead * seen)
        return scorer.imported(trainer.structure.layout, weights, view.support)

    if learned.embedded is None:
        return of(learned, trainer.scorer)
    views: Any = trainer.scorer.parts  # type: ignore[attr-defined]
    each = {EMBEDDINGS: learned.embedded, FEATURES: learned}
    return ViewScorer({name: of(view, views[name]) for name, view in each.items()})


def state_of(learned: Learned, trainer: Trainer, coming: int = 0) -> State:
    """Returns the state to train on from, for `coming` more examples.

    The mean so far counts as the iterates of at most as many examples, or else those to come
    would hardly move it. A finished model's counts as none.
    """
    seen = 0 if learned.ahead is None else min(learned.seen, max(coming, _LEAST_MEMORY))
    shared = learned.ahead[1] if learned.ahead else np.zeros_like(learned.shared)
    scores = scorer_of(learned, trainer, seen)
    last = Weights(learned.shared + shared, shared * seen)
    return jax.device_put(State(scores, last, np.int32(seen), np.int32(0)))  # type: ignore[arg-type]
