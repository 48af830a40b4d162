"""Holds what structures share whose sites pair each token with itself and with some before it."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Int, PRNGKeyArray, Scalar

from structjax.core import shapes
from structjax.core._xla import xla
from structjax.core.inference import decisions
from structjax.core.inference.semi_markov import Walk
from structjax.core.inference.semirings import Best, LogSum, Semiring
from structjax.core.packing import validation
from structjax.core.parts import Parts
from structjax.core.pytrees import pytree, static
from structjax.core.structures.programmed import Programmed


@pytree
class Banded(Programmed):
    """The searches and sums over a subclass's `chart`.

    Each token has `width` sites, which pair it with itself, with the token before it, and so on.
    """

    width: int = static()

    def chart(self, semiring: Semiring, potentials: Parts, tokens: Scalar, steps: Any) -> Walk:
        """Returns the chart of the first `tokens`. `steps` is as in `trellis`."""
        raise NotImplementedError

    def best(self, potentials: Parts) -> Int[Array, " sites"]:
        """Returns the output with the highest score. It is all -1 if none is allowed."""
        return self.nbest(potentials, 1)[0][0]

    def nbest(self, potentials: Parts, count: int) -> tuple[Int[Array, "count sites"], Array]:
        """Returns the `count` best outputs and their scores: minus infinity once none is left."""
        walk = self._searched(Best(), potentials)
        outputs, scores = decisions.ranked(walk.follow, walk.total, walk.steps, count)
        return jax.vmap(self._output, (0, 0, None))(outputs, scores, potentials), scores

    def sample(self, potentials: Parts, key: PRNGKeyArray) -> Int[Array, " sites"]:
        """Returns an output that is drawn with probability `p(y)`."""
        walk = self._searched(LogSum(), potentials)
        y, _ = walk.follow(decisions.free_plan(walk.steps), key)
        return self._output(y, walk.total, potentials)

    def total(self, semiring: Semiring, potentials: Parts) -> Scalar:
        """Returns a semiring's sum over all outputs."""
        tokens, steps = self._tokens(potentials), -(-len(potentials.sites) // self.width)
        return self.chart(semiring, potentials, tokens, steps).total

    def checked_outputs(self, y: Any, lengths: np.ndarray) -> np.ndarray:
        """Returns the outputs of all sequences, joined, or raises and names a wrong one."""
        for index in np.flatnonzero(lengths % self.width)[:1]:
            raise ValueError(
                f"lengths[{index}] is {lengths[index]}, but each token has {self.width} rows"
            )
        return validation.checked_outputs(self, y, lengths)

    def by_token(self, sites: Array, fill: Any = 0) -> Array:
        """Returns `[sites, ...]` as `[tokens, width, ...]`. A last token is filled up."""
        spare = [(0, -len(sites) % self.width)] + [(0, 0)] * (sites.ndim - 1)
        return jnp.pad(sites, spare, constant_values=fill).reshape(-1, self.width, *sites.shape[1:])

    def ends(self, lengths: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Returns each site's first and last token, as `token_pairs` takes them, on the host.

        Args:
            lengths: How many tokens each sequence has. They are numbered through all sequences.
        """
        lengths = np.atleast_1d(lengths)
        places, last = shapes.ranges(0 * lengths, lengths), np.arange(lengths.sum())
        first = last[:, None] - np.minimum(np.arange(self.width), places[:, None])
        return first.ravel(), last.repeat(self.width)

    def _tokens(self, potentials: Parts) -> Scalar:
        return jnp.asarray(potentials.length, jnp.int32) // self.width

    def _searched(self, semiring: Semiring, potentials: Parts) -> Walk:
        """Fills the chart under a semiring, without a gradient, and skips the padding."""
        tokens = self._tokens(potentials)
        return self.chart(semiring, lax.stop_gradient(potentials), tokens, xla.batch_max(tokens))

    def _output(self, y: Array, score: Scalar, potentials: Parts) -> Array:
        """Returns a chart's output as sites. The chart leaves out widths that no span can have."""
        y = jnp.pad(y, ((0, 0), (0, self.width - y.shape[1])), constant_values=self.columns)
        length = jnp.where(score > -jnp.inf, self._tokens(potentials) * self.width, 0)
        return self.layout.output(y.ravel()[: len(potentials.sites)], length)
