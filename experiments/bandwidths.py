"""Learns an RBF bandwidth for each feature by gradient through training, beside a grid of one.

python -m experiments.bandwidths --seeds=5

The data are made up. Three labels depend on the first three of twenty features, and the rest are
noise. Both ways choose on the same development rows, and are scored on other rows.
"""

import pathlib
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

import structjax as sj
from experiments import binary, models, reporting

_FEATURES, _TELLING, _ROWS, _TEST_ROWS = 20, 3, 300, 3000
_GRID = np.geomspace(0.5, 16, 21)
_STEPS, _RATE = 60, 0.1
_LABELS = sj.label_vector(3)

Data = tuple[np.ndarray, np.ndarray]


def _made_up(rng: np.random.Generator, rows: int) -> Data:
    x = rng.normal(size=(rows, _FEATURES)).astype(np.float32)
    a, b, c = x[:, :_TELLING].T
    return x, np.stack([a * b > 0, b**2 + c**2 < 1.4, np.sin(2 * a) > c], axis=1).astype(np.int32)


def _trainer(model: models.Model, bandwidth: Any) -> sj.Trainer:
    return sj.trainer(_LABELS, sj.kernel_scorer(sj.rbf(bandwidth)), model.learner())


def _accuracy(model: models.Model, bandwidth: Any, train: Data, test: Data) -> float:
    trainer = _trainer(model, bandwidth)
    return float((sj.predict(trainer, model.fit(trainer, *train), test[0]) == test[1]).mean())


def _by_gradient(model: models.Model, start: float, train: Data, dev: Data) -> np.ndarray:
    """Descends the development loss of a model that has made one pass over the training rows."""

    def loss(log_bandwidths: jax.Array) -> jax.Array:
        trainer = _trainer(model, jnp.exp(log_bandwidths))
        state, _ = jax.lax.scan(trainer.update, trainer.init(train[0][0], capacity=_ROWS), train)
        scores = jax.vmap(trainer.potentials, (None, 0))(state, dev[0]).sites[:, 0]
        return sj.crf_loss(_LABELS, scores, dev[1]).mean()

    optimizer, gradient = optax.adam(_RATE), jax.jit(jax.grad(loss))
    log_bandwidths = jnp.full(_FEATURES, np.log(start), jnp.float32)
    state = optimizer.init(log_bandwidths)
    for _ in range(_STEPS):
        updates, state = optimizer.update(gradient(log_bandwidths), state)
        log_bandwidths += updates
    return np.exp(log_bandwidths)


def _compared(model: models.Model) -> dict[str, Any]:
    rng = np.random.default_rng(model.seed)
    train, dev, test = (_made_up(rng, rows) for rows in (_ROWS, _ROWS, _TEST_ROWS))
    single = max(_GRID, key=lambda bandwidth: _accuracy(model, bandwidth, train, dev))
    learned = _by_gradient(model, models.spread(train[0]), train, dev)
    return {
        name: {
            "accuracy": _accuracy(model, bandwidths, train, test),
            "telling": float(np.median(bandwidths[:_TELLING])),
            "noise": float(np.median(bandwidths[_TELLING:])),
        }
        for name, bandwidths in (("grid", np.full(_FEATURES, single)), ("gradient", learned))
    }


def experiment(output_dir: pathlib.Path) -> binary.Results:
    """Compares both ways. Each seed draws data of its own."""
    results = models.flagged(kernel="rbf", learner="pa2").over_seeds(_compared)
    reporting.print_table(
        f"{_TELLING} of {_FEATURES} features tell the labels",
        ["", "label accuracy", "median bandwidth of those", "of the others"],
        [[name, *found.values()] for name, found in results.items()],
    )
    return results


if __name__ == "__main__":
    binary.run("bandwidths", experiment, model_flags=("C", "epochs"))
