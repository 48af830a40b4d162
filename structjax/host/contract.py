"""Checks that a structure keeps the promises that scorers and learners rely on."""

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from structjax.core import kernels
from structjax.core._xla.promotion import lenient
from structjax.core.learners import online, working_set
from structjax.core.packing.contexts import HostContexts, structure_at
from structjax.core.parts import Parts
from structjax.core.protocols.learner import Learner
from structjax.core.protocols.scorer import Scorer
from structjax.core.protocols.structure import Structure
from structjax.core.scorers.kernel import kernel_scorer
from structjax.core.scorers.linear import linear_scorer
from structjax.core.training.trainer import trainer
from structjax.host.fit import fit
from structjax.host.predict import predict

_TRIALS, _PADDING = 256, 3  # XLA compiles a large batch differently from a small one.
_DRAWS = 2048
_EXAMPLES, _FEATURES, _EPOCHS = 8, 64, 12


@lenient
def check_structure(structure: Structure, outputs: Any, *, context: Any = None) -> None:
    """Raises `AssertionError`, and names the broken promise, unless searches equal enumeration.

    It runs each method under `jit` and `vmap` on random potentials, with padding if examples have
    several sites. It checks `nbest`, `log_partition`, `marginals` and `sample` too, where they
    exist.

    Args:
        structure: An instance of a subclass of `Structure`.
        outputs: `[outputs, ...]`, every output that an example of one small size can have.
        context: That example's context, if the structure takes one. Its arrays are not padded, so
            an example with an axis of as many entries as sites is checked without padding.

    Examples:
        >>> import structjax as sj
        >>> check_structure(sj.label_vector(2), [[0, 0], [0, 1], [1, 0], [1, 1]])
    """
    _require(isinstance(structure, Structure), "it must be a subclass of Structure")
    ys, length = np.asarray(outputs, np.int32), 1
    if not structure.layout.one_site:
        length, size = ys.shape[1], np.array([ys.shape[1] + _PADDING])
        if contexts := HostContexts.of(None if context is None else [context], np.array([length])):
            size = contexts.padded_sizes(size)
        ys = np.hstack([ys, np.full_like(ys[:, [0] * (size[0] - length)], -1)])
    structure = structure_at(structure, context)
    statistics = _checked_statistics(structure, ys, length)
    promise = f"is_valid must accept every output. {structure.how_to_encode}".rstrip(". ")
    _require(_each(structure, "is_valid", ys).all(), promise)
    others = np.where(ys < 0, ys, ys + 10**6)
    _require(not _each(structure, "is_valid", others).any(), "is_valid must refuse other numbers")

    rng = np.random.default_rng(0)
    golds = rng.integers(len(ys), size=_TRIALS)
    margins = _checked_margins(structure, ys, golds)
    trials = _Trials.drawn(rng, statistics, length)
    _check_search(structure, "best", ys, trials.scores, trials.potentials)
    violations = trials.scores + margins
    _check_search(structure, "most_violating", ys, violations, trials.potentials, ys[golds])
    if structure.exact:
        _check_ranking(structure, ys, statistics, trials)


@lenient
def check_training(
    structure: Structure,
    outputs: Any,
    *,
    context: Any = None,
    scorers: Mapping[str, Scorer] | None = None,
    learners: Mapping[str, Learner] | None = None,
) -> None:
    """Raises `AssertionError` unless each scorer with each learner learns a few examples.

    Args:
        structure: As in `check_structure`.
        outputs: `[outputs, ...]`, some outputs of one size. They get random inputs.
        context: The context that they all have, if the structure takes one.
        scorers: By name. By default they are the linear scorer and a polynomial kernel.
        learners: By name. By default they are the perceptron, the three Passive-Aggressive learners
            and the three SVMs.

    Examples:
        >>> import structjax as sj
        >>> scorers, learners = {"linear": sj.linear_scorer()}, {"pa1": sj.pa1()}
        >>> check_training(sj.label_vector(2), [[0, 1], [1, 0]], scorers=scorers, learners=learners)
    """
    rng, ys = np.random.default_rng(0), np.asarray(outputs)
    ys, lengths = ys[rng.integers(len(ys), size=_EXAMPLES)], None
    if not structure.layout.one_site:
        ys, lengths = np.concatenate(ys), np.full(_EXAMPLES, len(ys[0]))
    x = rng.normal(size=(len(ys), max(_FEATURES, 2 * len(ys))))
    x /= np.linalg.norm(x, axis=1, keepdims=True) / 2
    contexts = None if context is None else [context] * _EXAMPLES
    scorers = scorers or {"linear": linear_scorer(), "kernel": kernel_scorer(kernels.polynomial(2))}
    pairs = itertools.product(scorers.items(), (learners or all_learners()).items())
    for (scorer_name, scorer), (name, learner) in pairs:
        chosen = trainer(structure, scorer, learner, average=False)
        epochs = max(learner.epochs, _EPOCHS)
        state = fit(
            chosen, x, ys, lengths, context=contexts, epochs=epochs, tol=0.1, progress=False
        )
        learned = np.array_equal(predict(chosen, state, x, lengths, context=contexts), ys)
        _require(learned, f"{name} with the {scorer_name} scorer must learn separable examples")


def all_learners() -> dict[str, Learner]:
    """Returns the learners that `check_training` tries by default."""
    return {
        "perceptron": online.perceptron(rival="max_loss"),
        "pa": online.pa(),
        "pa1": online.pa1(),
        "pa2": online.pa2(),
        "svm_hard": working_set.svm_hard(),
        "svm_l1": working_set.svm_l1(10.0),
        "svm_l2": working_set.svm_l2(10.0),
    }


class _Trials(NamedTuple):
    """A batch of random potentials, and the score that each gives every output."""

    potentials: Parts
    scores: np.ndarray  # [trials, outputs]

    @staticmethod
    def drawn(rng: np.random.Generator, statistics: Parts, length: int) -> "_Trials":
        table, (_, size, width) = _table(statistics), statistics.sites.shape
        scales = np.geomspace(0.1, 10, _TRIALS)[:, None]
        drawn = (rng.normal(size=(_TRIALS, table.shape[1])) * scales).astype(np.float32)
        sites, shared = np.split(drawn, [size * width], axis=1)
        sites = sites.reshape(_TRIALS, size, width) * (np.arange(size) < length)[:, None]
        potentials = Parts(*map(jnp.asarray, (sites, shared, np.full(_TRIALS, length))))
        return _Trials(potentials, drawn @ table.T)


def _checked_statistics(structure: Structure, ys: np.ndarray, length: int) -> Parts:
    """Returns the statistics of all outputs, if they fit the layout and tell the outputs apart."""
    layout, parts = structure.layout, _each(structure, "statistics", ys)
    size = 1 if layout.one_site else ys.shape[1]
    shapes = parts.sites.shape[1:], parts.shared.shape[1:]
    _require(shapes == ((size, layout.width), (layout.shared,)), "statistics must fit the layout")
    unpadded = (parts.length == length).all() and not parts.sites[:, length:].any()
    _require(unpadded, "statistics must ignore padding")
    distinct = np.unique(_table(parts), axis=0)
    _require(len(distinct) == len(ys), "statistics must tell outputs apart")
    return parts


def _checked_margins(structure: Structure, ys: np.ndarray, golds: np.ndarray) -> np.ndarray:
    """Returns the margin of every output against each of the outputs numbered `golds`."""
    gold, other = np.meshgrid(golds, np.arange(len(ys)), indexing="ij")
    margins = _each(structure, "margin", ys[gold.ravel()], ys[other.ravel()]).reshape(
        len(golds), -1
    )
    is_positive = np.array_equal(np.sign(margins), gold != other)
    _require(is_positive, "margin must be positive, but 0 for gold")
    return margins


def _check_search(
    structure: Structure, method: str, ys: np.ndarray, values: np.ndarray, *arguments: Any
) -> None:
    """Checks a method that should return, in each trial, the output with the highest value."""
    reached = values[_which(_each(structure, method, *arguments), ys, method)]
    if structure.exact:
        _require_close(reached, values.max(axis=1), f"{method} must find the maximum")


def _check_ranking(
    structure: Structure, ys: np.ndarray, statistics: Parts, trials: _Trials
) -> None:
    """Checks those of the methods of `Ranked` that the structure has."""
    potentials, scores = trials
    total = np.logaddexp.reduce(scores, axis=1)
    if hasattr(structure, "nbest"):
        count = min(4, len(ys))
        ranked, actual = _each(structure, "nbest", potentials, count=count)
        _require_close(actual, -np.sort(-scores)[:, :count], "nbest must find the highest scores")
        last = scores[_which(ranked[:, -1], ys, "nbest")]
        _require_close(last, actual[:, -1], "nbest must return the outputs of its scores")
    if hasattr(structure, "log_partition"):
        actual = _each(structure, "log_partition", potentials)
        _require_close(actual, total, "log_partition must sum over all outputs")
    if hasattr(structure, "sample"):
        keys, mild = (
            jax.random.split(jax.random.key(0), _DRAWS),
            jax.tree.map(lambda a: a[_TRIALS // 4], potentials),
        )
        drawn = jax.jit(jax.vmap(lambda key: structure.sample(mild, key)))(keys)
        shares = _which(np.asarray(drawn), ys, "sample").mean(axis=0)
        expected = np.exp(scores - total[:, None])[_TRIALS // 4]
        is_likely = abs(shares - expected) <= 5 * (expected / _DRAWS) ** 0.5 + 2 / _DRAWS
        _require(is_likely.all(), "sample must draw each output with its probability")
    if hasattr(structure, "marginals"):
        first_group = statistics.sites[..., : structure.layout.groups[0]]
        expected = np.tensordot(np.exp(scores - total[:, None]), first_group, 1)
        actual = _each(structure, "marginals", potentials)
        _require_close(actual, expected, "marginals must be the expected statistics")


def _each(structure: Structure, method: str, *batches: Any, **options: Any) -> Any:
    """Calls a method under `jit` and `vmap`, and returns NumPy arrays."""

    def call(structure: Structure, arguments: tuple[Any, ...]) -> Any:
        return getattr(structure, method)(*arguments, **options)

    return jax.device_get(jax.jit(jax.vmap(call, (None, 0)))(structure, batches))


def _table(statistics: Parts) -> np.ndarray:
    """Returns each output's statistics as one row."""
    sites = statistics.sites.reshape(len(statistics.sites), -1)
    return np.hstack([sites, statistics.shared]).astype(float)


def _which(answers: np.ndarray, ys: np.ndarray, method: str) -> np.ndarray:
    """Marks, for each trial, which of the outputs `ys` a method has found."""
    same = (answers[:, None] == ys).reshape(len(answers), len(ys), -1).all(axis=2)
    _require(same.any(axis=1).all(), f"{method} must return outputs, with -1 as padding")
    return same


def _require(holds: Any, promise: str) -> None:
    if not holds:
        raise AssertionError(f"the structure breaks its contract: {promise}")


def _require_close(actual: np.ndarray, expected: np.ndarray, promise: str) -> None:
    _require(actual.shape == expected.shape and np.allclose(actual, expected, 1e-4, 1e-4), promise)
