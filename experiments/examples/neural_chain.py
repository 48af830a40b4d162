"""Trains a small neural network under a chain's loss, with optax.

Each token shows its tag through much noise, and tags seldom change. So the transitions matter.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

import structjax as sj

TAGS, LENGTH, HIDDEN = 3, 20, 16
CHAIN = sj.chain(TAGS)


def sequences(seed: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns points on three noisy rings, which no line separates, and their rings."""
    rng = np.random.default_rng(seed)
    y = (rng.integers(TAGS, size=(count, 1)) + (rng.random((count, LENGTH)) < 0.1).cumsum(1)) % TAGS
    angle, radius = rng.uniform(0, 2 * np.pi, y.shape), 1 + y + 0.5 * rng.normal(size=y.shape)
    return np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=-1), y


def emissions(parameters: dict[str, Array], x: Any) -> Array:
    """Returns each token's score for each tag."""
    return jax.nn.relu(x @ parameters["in"] + parameters["bias"]) @ parameters["out"]


def accuracies(loss: Callable[..., Array] = sj.crf_loss, steps: int = 300) -> tuple[float, float]:
    """Returns the held-out accuracy with the transitions, and token by token."""
    (x, y), (test_x, test_y) = sequences(0, 200), sequences(1, 200)
    parameters = {
        "in": jax.random.normal(jax.random.key(0), (2, HIDDEN)),
        "bias": jax.random.normal(jax.random.key(1), (HIDDEN,)),
        "out": jnp.zeros((HIDDEN, TAGS)),
        "transitions": jnp.zeros((TAGS, TAGS)),
    }
    optimizer = optax.adam(0.03)

    def mean_loss(p: dict[str, Array]) -> Array:
        return loss(CHAIN, emissions(p, x), y, shared=CHAIN.shared(p["transitions"])).mean()

    def step(carry: Any, _: None) -> tuple[Any, None]:
        updates, state = optimizer.update(jax.grad(mean_loss)(carry[0]), carry[1])
        return (optax.apply_updates(carry[0], updates), state), None

    (parameters, _), _ = jax.lax.scan(step, (parameters, optimizer.init(parameters)), length=steps)
    scores = emissions(parameters, test_x)
    paths, _ = jax.jit(jax.vmap(sj.viterbi, (0, None)))(scores, parameters["transitions"])
    return float((paths == test_y).mean()), float((scores.argmax(-1) == test_y).mean())


if __name__ == "__main__":
    print("Accuracy: {:.3f} with the transitions, {:.3f} token by token.".format(*accuracies()))
