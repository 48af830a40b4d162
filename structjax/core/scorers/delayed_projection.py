"""Trains an online learner on more landmarks than there is time or memory to make features of.

Nyström features cost the square of the landmarks for each site. Here a changed site instead joins
the model as a support row. When some thousand have joined, they are all projected onto the
landmarks `Z` at once (Abedsoltan et al. 2024, Fast Training of Large Kernel Models with Delayed
Projections):

    weights += K(Z, Z)^-1 K(Z, recent) steps

So a site's time grows in proportion to the landmarks, and it needs no memory of its own.
"""

import dataclasses
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Int

from structjax.core._xla import xla
from structjax.core.packing.dataset import BLOCK, Block, Dataset
from structjax.core.parts import Layout, Weights, changed_sites
from structjax.core.protocols.sweep import Sweep
from structjax.core.pytrees import pytree, static
from structjax.core.rows.protocol import Rows, dots_within
from structjax.core.scorers.exact_block import ExactBlock
from structjax.core.scorers.expansion import Expansion, GroupKernels, split_groups
from structjax.core.scorers.kernel import KernelScorer
from structjax.core.scorers.nystrom import nystrom_scorer, ridged_cholesky, sampled_rows

MOST_FOR_FEATURES = 2**13  # With more landmarks than this, an online learner is quicker this way.


@pytree
class LandmarkScorer(KernelScorer):
    """A kernel scorer whose support rows are `size` landmarks, which `fit` takes from the data."""

    size: int = static(default=0)
    landmarks: Any = None  # Rows, from when they are chosen until `init`.

    @property
    def forgets(self) -> bool:
        """It drops the part of each step that the landmarks cannot express."""
        return True

    def suited_to(self, data: Dataset) -> Self:
        """Returns the scorer with landmarks from the data. So many gain little from k-means."""
        return dataclasses.replace(self, landmarks=sampled_rows(data, self.size).copied())

    def init(self, layout: Layout, x: Rows, capacity: int) -> Self:
        """Returns the scorer with the landmarks as its support rows, at weight zero."""
        groups = GroupKernels.of(self.kernels, layout.groups).groups
        return dataclasses.replace(self, groups=groups, landmarks=None).with_support(self.landmarks)

    def prepare(self, data: Dataset, *, reuse: bool) -> Dataset:
        """Checks the inputs. Their dot products with each other are of no use here."""
        return KernelScorer.prepare(self, data, reuse=False)

    def open(self, data: Dataset) -> "ProjectingSweep":
        """Returns the form that trains in exact blocks."""
        return ProjectingSweep(self)


class Recent(NamedTuple):
    """The steps that have not been projected yet."""

    sites: Int[Array, " room"]
    steps: Weights  # [room, width]
    used: Int[Array, ""]
    blocks: Int[Array, ""]  # How many the epoch has visited.


@pytree
class ProjectingSweep(Sweep):
    """The sweep of a `LandmarkScorer`. Between epochs, the scorer holds all that was learned."""

    factors: Any = None  # The Cholesky factor of `K(Z, Z)` for each group, once it is `ready`.
    recent: Any = None

    shares = "nothing"

    def ready(self, data: Dataset, resumed: bool = False) -> Self:
        """Factorises the landmarks' kernel."""
        if self.factors is not None:
            return self
        z, zero = self.scores.support.inputs, jnp.zeros((), jnp.int32)
        grams = self.scores.grouped.grams(z, z, dots_within(z))
        # LAPACK reads by columns. Unless they are kept transposed, XLA copies them for each solve.
        factors = [ridged_cholesky(gram).T for gram in grams]
        room = self._delay + max(BLOCK, data.sizes[-1])
        steps = Weights.zeros(room, self.scores.width)
        recent = Recent(jnp.zeros(room, jnp.int32), steps, zero, zero)
        return dataclasses.replace(self, factors=factors, recent=recent)

    def bare(self) -> "ProjectingSweep":
        """Returns the sweep without its factors."""
        return ProjectingSweep(self.scores)

    def enter(self, data: Dataset, block: Block) -> tuple[Self, ExactBlock]:
        """Computes a block's potentials, from the landmarks and the recent steps."""
        x, kernels, recent = data.inputs.take(block.sites), self.scores.grouped, self.recent
        steps = recent.steps.current
        gained = Expansion(kernels, data.inputs, recent.sites, steps, 0, recent.used)
        potentials = self.scores.potentials(x, block.length) + gained(x, block.length)
        return self, ExactBlock.of(kernels, data, block, potentials)

    def leave(self, data: Dataset, block: Block, scores: ExactBlock) -> Self:
        """Notes a block's steps, and projects if they are enough or the epoch is over."""
        touched, count = changed_sites(scores.steps.current)
        recent = self.recent
        sites, steps = jax.tree.map(
            lambda noted, new: xla.put_rows(noted, recent.used, new[touched]),
            (recent.sites, recent.steps),
            (block.sites.astype(jnp.int32), scores.steps),
        )
        recent = Recent(sites, steps, recent.used + count, recent.blocks + 1)
        is_last = recent.blocks == data.num_blocks
        is_due = is_last | (recent.used >= self._delay)
        support = self.scores.support
        weights = lax.cond(is_due, lambda: self._projected(data, recent), lambda: support.weights)
        return dataclasses.replace(
            self,
            scores=self.scores.holding(dataclasses.replace(support, weights=weights)),
            recent=recent._replace(used=recent.used * ~is_due, blocks=recent.blocks * ~is_last),
        )

    @property
    def _delay(self) -> int:
        """How many changed sites are projected at a time."""
        return self.scores.size // 2

    def _projected(self, data: Dataset, recent: Recent) -> Weights:
        """Returns the landmarks' weights with the recent steps projected onto them."""
        support, kernels = self.scores.support, self.scores.grouped
        # Each column is followed by its lag, so that both share the kernel values and the solve.
        both = jnp.dstack([recent.steps.current, recent.steps.lag]).reshape(len(recent.sites), -1)
        doubled = GroupKernels(kernels.kernels, tuple(2 * size for size in kernels.groups))
        steps = Expansion(doubled, data.inputs, recent.sites, both, 0, recent.used)
        at_landmarks = split_groups(steps(support.inputs, support.count), doubled.groups)
        each = zip(self.factors, at_landmarks, strict=True)
        solved = jnp.hstack([cho_solve((factor.T, True), values.T) for factor, values in each])
        return jax.tree.map(jnp.add, support.weights, Weights(solved[:, 0::2], solved[:, 1::2]))


def landmark_scorer(kernels: Any, landmarks: int) -> LandmarkScorer:
    """Returns the scorer that `fit` trains on so many landmarks. `kernels` is a list, by group."""
    checked = nystrom_scorer(kernels, landmarks)
    return LandmarkScorer(checked.kernels, size=checked.size)
