"""Learns an RBF bandwidth for each feature by the gradient of an SVM's optimum.

python -m experiments.svm_bandwidths --learner=svm_l2

The data are those of `experiments.bandwidths`, with 2,000 training rows. The gradient is implicit,
so the memory that it takes is the same after any number of epochs.
"""

import pathlib
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import structjax as sj
from experiments import bandwidths, binary, models, reporting
from experiments.bandwidths import FEATURES, LABELS, Data

_ROWS, _GRID = 2000, np.geomspace(1, 16, 5)
_STEPS, _RATE, _TOL = 12, 0.25, 0.01
_MEASURED_EPOCHS = (10, 1000)


def _loss(
    model: models.Model, train: Data, dev: Data, solve: Callable[..., sj.State]
) -> Callable[[jax.Array], jax.Array]:
    """Returns the development loss of `solve(trainer, data, key)`, given log bandwidths."""

    def with_bandwidth(bandwidth: jax.Array) -> sj.Trainer:
        # Three labels have seven wrong outputs. Each feature's bandwidth makes cached dots useless.
        scorer = sj.kernel_scorer(sj.rbf(bandwidth), cache_mb=0)
        return sj.trainer(LABELS, scorer, model.learner(capacity=7))

    data = with_bandwidth(jnp.ones(FEATURES)).pack(*train)

    def loss(log_bandwidths: jax.Array) -> jax.Array:
        trainer = with_bandwidth(jnp.exp(log_bandwidths))
        state = solve(trainer, data, jax.random.key(model.seed))
        return bandwidths.held_out_loss(trainer, state, dev)

    return loss


def _by_gradient(model: models.Model, train: Data, dev: Data) -> np.ndarray:
    epochs = model["epochs"] or model.learner().epochs
    loss = _loss(model, train, dev, lambda *given: sj.svm_optimum(*given, tol=_TOL, epochs=epochs))
    return bandwidths.descended(loss, train, _STEPS, _RATE)


def _megabytes(model: models.Model, epochs: int) -> float:
    """Returns the memory that XLA reserves for the gradient through so many epochs of `train`."""
    rows = bandwidths.made_up(np.random.default_rng(0), _ROWS)
    loss = _loss(model, rows, rows, lambda *given: sj.train(*given, epochs=epochs)[0])
    memory: Any = jax.jit(jax.grad(loss)).lower(jnp.zeros(FEATURES)).compile().memory_analysis()
    return memory.temp_size_in_bytes / 1e6


def experiment(output_dir: pathlib.Path) -> binary.Results:
    """Compares the gradient with a grid, and measures its memory."""
    model = models.flagged(kernel="rbf", learner="svm_l2")
    if not model.is_svm:
        raise ValueError("--learner must be an SVM")
    results = model.over_seeds(lambda model: bandwidths.compared(model, _ROWS, _GRID, _by_gradient))
    bandwidths.print_comparison(results)
    memory = {str(epochs): _megabytes(model, epochs) for epochs in _MEASURED_EPOCHS}
    reporting.print_table("The gradient's memory", ["epochs", "MB"], [*map(list, memory.items())])
    return results | {"megabytes": memory}


if __name__ == "__main__":
    binary.run("svm_bandwidths", experiment, model_flags=("learner", "C", "epochs"))
