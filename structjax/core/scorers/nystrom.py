"""Approximates any kernel by features of fixed size, so that training takes linear time."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Scalar

from structjax.core import checks
from structjax.core._xla import loops, xla
from structjax.core.kernels import RBF, Kernel, PowerSeries, as_kernel
from structjax.core.matrices import HostMatrix
from structjax.core.packing.dataset import Dataset
from structjax.core.parts import Layout, Parts, Weights
from structjax.core.protocols.scorer import Scorer
from structjax.core.pytrees import pytree, static
from structjax.core.rows import inputs
from structjax.core.rows.dense import DenseRows
from structjax.core.rows.protocol import Rows, dots_between, dots_within
from structjax.core.scorers.expansion import Expansion, GroupKernels, split_groups
from structjax.core.scorers.feature_sweep import FeatureSweep
from structjax.core.scorers.kernel import KernelScorer

MAX_LANDMARKS = 2**14

_RIDGE = 8  # In units of the rounding error of the largest eigenvalue.
_ROUNDS, _ROWS_PER_MEAN = 3, 16  # Of k-means.


@pytree
class NystromScorer(Scorer):
    """Weights on the features `k(x, landmarks) whitening`. See `nystrom_scorer`."""

    kernels: tuple[Kernel, ...] = ()
    size: int = static(default=0)
    landmarks: Any = None  # Rows, or None until they are chosen.
    groups: tuple[int, ...] = static(default=())
    whitening: Any = None  # [size, size] for each kernel, after `init`.
    weights: Weights = None  # type: ignore[assignment]  # [size, width]

    @property
    def width(self) -> int:
        """The number of columns in a row of potentials."""
        return sum(self.groups)

    def suited_to(self, data: Dataset) -> Self:
        """Returns the scorer with landmarks from the data, unless it has some."""
        if self.landmarks is not None:
            return self
        chosen = sampled_rows(data, self.size)
        if not isinstance(chosen, DenseRows):
            chosen = chosen.copied()
        elif all(isinstance(kernel, PowerSeries | RBF) for kernel in self.kernels):
            sample = sampled_rows(data, min(_ROWS_PER_MEAN * self.size, len(data.inputs)))
            start = DenseRows.of(chosen.values.astype(float))
            chosen = jax.lax.fori_loop(0, _ROUNDS, lambda _, z: _k_means_round(z, sample), start)
        return dataclasses.replace(self, landmarks=chosen)

    def init(self, layout: Layout, x: Rows, capacity: int) -> Self:
        """Returns weights of zero, and whitens the landmarks' kernel."""
        if (z := self.landmarks) is None:
            raise ValueError(
                "only fit and train can choose landmarks: to call init, give nystrom_scorer rows"
            )
        inputs.check_like(x, z)
        grouped = GroupKernels.of(self.kernels, layout.groups)
        whitening = list(map(_inverse_root, grouped.grams(z, z, dots_within(z))))
        weights = Weights.zeros(self.size, layout.width)
        return dataclasses.replace(
            self, groups=grouped.groups, whitening=whitening, weights=weights
        )

    def features(self, x: Rows) -> list[Float[Array, "sites size"]]:
        """Returns the features of rows, under each kernel."""
        return list(map(xla.matmul, self._kernel_values(x), self.whitening))

    def potentials(self, x: Rows, length: Scalar) -> Float[Array, "sites width"]:
        """Returns `features(x) W`, as a kernel expansion on the landmarks."""
        inputs.check_like(x, self.landmarks)
        return self._potentials_under(self.weights.current, x, length)

    def respond(self, x: Rows, change: Parts, at: Array) -> Float[Array, "sites width"]:
        """Returns `features(x) features(x)^T change`."""
        return self._potentials_under(
            self._weight_change(self._kernel_values(x), change.sites), x, change.length
        )

    def add(self, x: Rows, step: Weights, slot: Scalar | None) -> tuple[Self, int]:
        """Adds `features(x)^T step` to the weights, which always have room."""
        values = self._kernel_values(x)
        weights = jax.tree.map(lambda w, s: w + self._weight_change(values, s), self.weights, step)
        return dataclasses.replace(self, weights=weights), 0

    def prepare(self, data: Dataset, *, reuse: bool) -> Dataset:
        """Checks the inputs."""
        for kernel in self.kernels:
            kernel.check(data.inputs)
        return data

    def open(self, data: Dataset) -> FeatureSweep:
        """Returns the form that computes every site's features once."""
        inputs.check_like(data.inputs, self.landmarks)
        return FeatureSweep(self)

    def with_kernels(self, kernels: Any) -> Self:
        """Returns the same weights on the landmarks, under other kernels."""
        return dataclasses.replace(self, kernels=kernels)

    def exported(self) -> tuple[Weights, HostMatrix]:
        """Returns the weights and the rows of the kernel model that equals this one."""
        return jax.tree.map(self._landmark_weights, self.weights), self.landmarks.to_host(self.size)

    def imported(self, layout: Layout, weights: Weights, rows: HostMatrix) -> KernelScorer:
        """Returns that kernel model, with as many rows as its budget."""
        return KernelScorer(self.kernels, budget=self.size).imported(layout, weights, rows)

    def _kernel_values(self, x: Rows) -> list[Float[Array, "sites size"]]:
        """Returns `k(x, landmarks)` under each kernel."""
        dots = dots_between(self.landmarks, x).T
        return GroupKernels(self.kernels, self.groups).grams(x, self.landmarks, dots)

    def _weight_change(self, values: list[Array], change: Array) -> Float[Array, "size width"]:
        """Returns `features^T change`, in the order that multiplies no two large matrices."""
        each = zip(split_groups(change, self.groups), values, self.whitening, strict=True)
        return jnp.vstack([xla.matmul(xla.matmul(c, k), root) for c, k, root in each]).T

    def _landmark_weights(self, weights: Array) -> Float[Array, "size width"]:
        """Returns `whitening @ weights`: the same function as weights on the landmarks."""
        each = zip(self.whitening, split_groups(weights, self.groups), strict=True)
        return jnp.hstack([xla.matmul(root, group.T) for root, group in each])

    def _potentials_under(self, weights: Array, x: Rows, length: Scalar) -> Array:
        """Returns `features(x) @ weights`, without computing the features."""
        kernels, rows = GroupKernels(self.kernels, self.groups), jnp.arange(self.size)
        weights = self._landmark_weights(weights)
        return Expansion(kernels, self.landmarks, rows, weights, 0, len(rows))(x, length)


def ridged_cholesky(gram: Array) -> Array:
    """Returns the lower `L` with `L L^T = K + ridge`. Duplicate landmarks make `K` singular."""
    limits = jnp.finfo(gram.dtype)
    ridge = _RIDGE * limits.eps * abs(gram).sum(axis=1).max() + limits.tiny**0.5
    return jnp.linalg.cholesky(gram + ridge * jnp.eye(len(gram)), symmetrize_input=False)


def _inverse_root(gram: Array) -> Array:
    """Returns `R` with `R R^T = (K + ridge)^-1`."""
    lower, identity = ridged_cholesky(gram), jnp.eye(len(gram))
    return jax.scipy.linalg.solve_triangular(lower, identity, lower=True).T


def sampled_rows(data: Dataset, count: int) -> Rows:
    """Returns the row of one random site from each of `count` equal ranges of the sites."""
    sites = data.starts[-1]
    within = np.random.default_rng(0).random(count) * (sites > count)
    chosen = ((np.arange(count) + within) / count * sites).astype(int)
    return data.inputs.take(jnp.minimum(chosen, sites - 1))


def _k_means_round(centres: DenseRows, x: Rows) -> DenseRows:
    """Moves each centre to the mean of its nearest rows and itself, so no cluster is empty."""

    def nearest(at: Array) -> Array:
        dots = x.take(at).matmul(centres.to_dense().T)
        return (centres.squared_norms - 2 * dots).argmin(axis=1, keepdims=True)

    clusters = loops.map_rows(nearest, len(x), len(x), chunk=x.tile)[:, 0]
    counts = 1 + jnp.bincount(clusters, length=len(centres))
    means = centres.to_dense().at[clusters].add(x.to_dense()) / counts[:, None]
    return DenseRows.of(means.reshape(centres.values.shape))


def nystrom_scorer(kernel: Any, landmarks: Any = 1024) -> NystromScorer:
    r"""Returns the linear scorer of Nyström features, which stand in for a kernel.

    .. math:: \mathrm{potentials}(x) = k(x, Z) \, K(Z, Z)^{-1/2} \, W

    It learns the best model whose support rows are the landmarks `Z`. So the model has a fixed
    size, and training takes time and memory in proportion to the data, with any learner. `fit` and
    `train` keep the features of all sites, at 4 bytes for each site and landmark.

    Args:
        kernel: As in `kernel_scorer`, or a list with one for each of the structure's groups.
        landmarks: `[landmarks, ...]`, in any form that inputs have. Given a number, `fit` and
            `train` take so many training rows. Dense ones then move to the centres of clusters, if
            the kernel is `rbf` or `polynomial`.

    Examples:
        >>> import structjax as sj
        >>> x, y = [[0.0], [1.0], [2.0]], [[0, 1], [1, 1], [1, 0]]
        >>> trainer = sj.trainer(sj.label_vector(2), nystrom_scorer(sj.rbf(), 3), sj.svm_l2(10.0))
        >>> sj.predict(trainer, sj.fit(trainer, x, y), x).tolist()
        [[0, 1], [1, 1], [1, 0]]

    References:
        Williams and Seeger (2001), Using the Nyström Method to Speed Up Kernel Machines. For the
        clusters, Zhang, Tsang and Kwok (2008), Improved Nyström Low-Rank Approximation and Error
        Analysis.
    """
    is_list = isinstance(kernel, Sequence) and not callable(kernel)
    kernels, rows = tuple(map(as_kernel, kernel if is_list else [kernel])), None
    as_given = any(kernel.reads_inputs for kernel in kernels)
    if np.isscalar(landmarks):
        size = checks.whole("landmarks", landmarks)
    elif checks.is_concrete(landmarks):
        size = len(rows := inputs.matrix_rows(inputs.checked_matrix(landmarks, as_given=as_given)))
    else:
        size = len(rows := inputs.example_rows(landmarks, one_site=False, as_given=as_given))
    if not 0 < size <= MAX_LANDMARKS:
        raise ValueError(f"there are {size:,} landmarks, and must be 1 to {MAX_LANDMARKS:,}")
    return NystromScorer(kernels, size, rows)
