"""Checks that a structure keeps the promises that scorers and learners rely on."""

import itertools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from structjax import kernels
from structjax.learners import passive_aggressive, working_set
from structjax.learners.perceptron import perceptron
from structjax.parts import Parts
from structjax.protocols import Learner, Scorer, Structure
from structjax.scorers.kernel import kernel_scorer
from structjax.scorers.linear import linear_scorer
from structjax.training.fit import fit
from structjax.training.predict import predict
from structjax.training.trainer import trainer

_TRIALS, _PADDING = 256, 3  # XLA compiles a large batch differently from a small one.
_EXAMPLES, _FEATURES, _EPOCHS = 8, 64, 12


def check_structure(structure: Structure, outputs: Any) -> None:
    """Raises `AssertionError`, and names the broken promise, unless searches equal enumeration.

    It runs each method under `jit` and `vmap` on random potentials, with padding if examples have
    several sites. It checks `nbest`, `log_partition` and `marginals` too, where they exist.

    Args:
      structure: A pytree with the methods of `Structure`.
      outputs: Every output that an example of one small size can have, stacked.

    >>> import itertools, structjax as sj
    >>> check_structure(sj.label_vector(3), list(itertools.product((0, 1), repeat=3)))
    """
    leaves = jax.tree.leaves(structure)
    _require(not any(leaf is structure for leaf in leaves), "it must be registered as a pytree")
    _require(isinstance(structure, Structure), "it must have every member of Structure")
    layout, ys = structure.layout, np.asarray(outputs, np.int32)
    length = 1 if layout.one_site else ys.shape[1]
    if not layout.one_site:
        ys = np.pad(ys, ((0, 0), (0, _PADDING)), constant_values=-1)

    def each(method: str, *batches: Any, **options: Any) -> Any:
        def call(structure: Any, *arguments: Any) -> Any:
            return getattr(structure, method)(*arguments, **options)

        return jax.device_get(
            jax.jit(jax.vmap(call, (None, *[0] * len(batches))))(structure, *batches)
        )

    parts, size = each("statistics", ys), length + _PADDING * (not layout.one_site)
    shapes = parts.sites.shape[1:], parts.shared.shape[1:]
    _require(shapes == ((size, layout.width), (layout.shared,)), "statistics must fit the layout")
    _require(
        (parts.length == length).all() and not parts.sites[:, length:].any(),
        "statistics must ignore padding",
    )
    table = np.hstack([parts.sites.reshape(len(ys), -1), parts.shared]).astype(float)
    _require(len(np.unique(table, axis=0)) == len(ys), "statistics must tell outputs apart")
    _require(each("is_valid", ys).all(), "is_valid must accept every output")
    _require(
        not each("is_valid", np.where(ys < 0, ys, ys + 10**6)).any(),
        "is_valid must refuse other numbers",
    )

    rng = np.random.default_rng(0)
    golds = rng.integers(len(ys), size=_TRIALS)
    margins = each(
        "margin", ys[golds.repeat(len(ys))], ys[np.tile(range(len(ys)), _TRIALS)]
    ).reshape(_TRIALS, -1)
    wrong = golds[:, None] != range(len(ys))
    _require(np.array_equal(np.sign(margins), wrong), "margin must be positive, but 0 for gold")

    drawn = np.float32(
        rng.normal(size=(_TRIALS, table.shape[1])) * np.geomspace(0.1, 10, _TRIALS)[:, None]
    )
    sites, shared = np.split(drawn, [size * layout.width], axis=1)
    sites = sites.reshape(_TRIALS, size, -1) * (np.arange(size) < length)[:, None]
    potentials = Parts(*map(jnp.asarray, (sites, shared, np.full(_TRIALS, length))))
    scores = drawn @ table.T

    def values(found: np.ndarray, among: np.ndarray, method: str) -> np.ndarray:
        same = (found[:, None] == ys).reshape(_TRIALS, len(ys), -1).all(axis=2)
        _require(same.any(axis=1).all(), f"{method} must return outputs, with -1 as padding")
        return among[same]

    for method, arguments, among in (
        ("best", (), scores),
        ("most_violating", (ys[golds],), scores + margins),
    ):
        found = values(each(method, potentials, *arguments), among, method)
        if structure.exact:
            _require_close(found, among.max(axis=1), f"{method} must find the maximum")
    if structure.exact and hasattr(structure, "nbest"):
        ranked, found = each("nbest", potentials, count=(count := min(4, len(ys))))
        _require_close(found, -np.sort(-scores)[:, :count], "nbest must find the highest scores")
        _require_close(
            values(ranked[:, -1], scores, "nbest"),
            found[:, -1],
            "nbest must return the outputs of its scores",
        )
    total = np.logaddexp.reduce(scores, axis=1)
    if structure.exact and hasattr(structure, "log_partition"):
        _require_close(
            each("log_partition", potentials), total, "log_partition must sum over all outputs"
        )
    if structure.exact and hasattr(structure, "marginals"):
        expected = np.tensordot(
            np.exp(scores - total[:, None]), parts.sites[..., : layout.groups[0]], 1
        )
        _require_close(
            each("marginals", potentials), expected, "marginals must be the expected statistics"
        )


def check_training(
    structure: Structure,
    outputs: Any,
    *,
    scorers: Mapping[str, Scorer] | None = None,
    learners: Mapping[str, Learner] | None = None,
) -> None:
    """Raises `AssertionError` unless each scorer with each learner learns a few examples.

    Args:
      structure: As in `check_structure`.
      outputs: Some outputs of one size, stacked. They get random inputs.
      scorers: By name. By default the linear scorer and a polynomial kernel.
      learners: By name. By default all seven.
    """
    rng, ys = np.random.default_rng(0), np.asarray(outputs)
    ys, lengths = ys[rng.integers(len(ys), size=_EXAMPLES)], None
    if not structure.layout.one_site:
        ys, lengths = ys.ravel(), np.full(_EXAMPLES, len(ys[0]))
    x = rng.normal(size=(len(ys), max(_FEATURES, 2 * len(ys))))
    x /= np.linalg.norm(x, axis=1, keepdims=True) / 2
    scorers = scorers or {"linear": linear_scorer(), "kernel": kernel_scorer(kernels.polynomial(2))}
    for (first, scorer), (second, learner) in itertools.product(
        scorers.items(), (learners or all_learners()).items()
    ):
        chosen = trainer(structure, scorer, learner, average=False)
        state = fit(
            chosen,
            x,
            ys,
            lengths,
            epochs=None if chosen.is_svm else _EPOCHS,
            tol=0.1,
            progress=False,
        )
        learned = np.array_equal(predict(chosen, state, x, lengths), ys)
        _require(learned, f"{second} with the {first} scorer must learn separable examples")


def all_learners() -> dict[str, Learner]:
    """Returns one learner of each kind."""
    return {
        "perceptron": perceptron(rival="max_loss"),
        "pa": passive_aggressive.pa(),
        "pa1": passive_aggressive.pa1(),
        "pa2": passive_aggressive.pa2(),
        "svm_hard": working_set.svm_hard(),
        "svm_l1": working_set.svm_l1(10.0),
        "svm_l2": working_set.svm_l2(10.0),
    }


def _require(holds: Any, promise: str) -> None:
    if not holds:
        raise AssertionError(f"the structure breaks its contract: {promise}")


def _require_close(found: np.ndarray, expected: np.ndarray, promise: str) -> None:
    _require(found.shape == expected.shape and np.allclose(found, expected, 1e-4, 1e-4), promise)
