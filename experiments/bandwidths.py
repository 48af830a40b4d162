"""Learns an RBF bandwidth for each feature by gradient through training, beside a grid of one.

python -m experiments.bandwidths --seeds=5

The data are made up. Three labels depend on the first three of twenty features, and the rest are
noise. Both ways choose on the same development rows, and are scored on other rows.
"""

import pathlib
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

import structjax as sj
from experiments import binary, models, reporting

FEATURES, _TELLING, _ROWS, _TEST_ROWS = 20, 3, 300, 3000
_GRID = np.geomspace(0.5, 16, 21)
_STEPS, _RATE = 60, 0.1
LABELS = sj.label_vector(3)

Data = tuple[np.ndarray, np.ndarray]


def made_up(rng: np.random.Generator, rows: int) -> Data:
    """Returns rows of features, and the three labels of each."""
    x = rng.normal(size=(rows, FEATURES)).astype(np.float32)
    a, b, c = x[:, :_TELLING].T
    return x, np.stack([a * b > 0, b**2 + c**2 < 1.4, np.sin(2 * a) > c], axis=1).astype(np.int32)


def _trainer(model: models.Model, bandwidth: Any) -> sj.Trainer:
    return sj.trainer(LABELS, sj.kernel_scorer(sj.rbf(bandwidth)), model.learner())


def _accuracy(model: models.Model, bandwidth: Any, train: Data, test: Data) -> float:
    trainer = _trainer(model, bandwidth)
    return float((sj.predict(trainer, model.fit(trainer, *train), test[0]) == test[1]).mean())


def held_out_loss(trainer: sj.Trainer, state: sj.State, dev: Data) -> jax.Array:
    """Returns a smooth loss of a trained model on the development rows."""
    scores = jax.vmap(trainer.potentials, (None, 0))(state, dev[0]).sites[:, 0]
    return sj.crf_loss(LABELS, scores, dev[1]).mean()


def descended(loss: Callable[..., jax.Array], train: Data, steps: int, rate: float) -> np.ndarray:
    """Returns the bandwidths that Adam finds, given a loss of their logarithms."""
    optimizer, gradient = optax.adam(rate), jax.jit(jax.grad(loss))
    log_bandwidths = jnp.full(FEATURES, np.log(models.spread(train[0])), jnp.float32)
    state = optimizer.init(log_bandwidths)
    for _ in range(steps):
        updates, state = optimizer.update(gradient(log_bandwidths), state)
        log_bandwidths += updates
    return np.exp(log_bandwidths)


def compared(
    model: models.Model, rows: int, grid: np.ndarray, by_gradient: Callable[..., np.ndarray]
) -> dict[str, Any]:
    """Scores the best bandwidth of a grid, and those of `by_gradient(model, train, dev)`."""
    rng = np.random.default_rng(model.seed)
    train, dev, test = (made_up(rng, count) for count in (rows, rows, _TEST_ROWS))
    single = max(grid, key=lambda bandwidth: _accuracy(model, bandwidth, train, dev))
    learned = by_gradient(model, train, dev)
    return {
        name: {
            "accuracy": _accuracy(model, bandwidths, train, test),
            "telling": float(np.median(bandwidths[:_TELLING])),
            "noise": float(np.median(bandwidths[_TELLING:])),
        }
        for name, bandwidths in (("grid", np.full(FEATURES, single)), ("gradient", learned))
    }


def print_comparison(results: dict[str, Any]) -> None:
    """Prints what `compared` found."""
    reporting.print_table(
        f"{_TELLING} of {FEATURES} features tell the labels",
        ["", "label accuracy", "median bandwidth of those", "of the others"],
        [[name, *found.values()] for name, found in results.items()],
    )


def _by_gradient(model: models.Model, train: Data, dev: Data) -> np.ndarray:
    """Descends the development loss of a model that has made one pass over the training rows."""

    def loss(log_bandwidths: jax.Array) -> jax.Array:
        trainer = _trainer(model, jnp.exp(log_bandwidths))
        state, _ = jax.lax.scan(trainer.update, trainer.init(train[0][0], capacity=_ROWS), train)
        return held_out_loss(trainer, state, dev)

    return descended(loss, train, _STEPS, _RATE)


def experiment(output_dir: pathlib.Path) -> binary.Results:
    """Compares both ways. Each seed draws data of its own."""
    model = models.flagged(kernel="rbf", learner="pa2")
    results = model.over_seeds(lambda model: compared(model, _ROWS, _GRID, _by_gradient))
    print_comparison(results)
    return results


if __name__ == "__main__":
    binary.run("bandwidths", experiment, model_flags=("C", "epochs"))
