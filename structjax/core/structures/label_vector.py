"""Defines vectors of correlated binary labels (Morita et al. 2009)."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax import lax
from jaxtyping import Array, Float, Int, Scalar

from structjax.core import checks, costs
from structjax.core.inference import enumeration, local_search
from structjax.core.inference.label_forest import LabelForest, pass_down
from structjax.core.inference.monomials import FORBIDDEN, Monomials, finite
from structjax.core.inference.rules import NO_RULES, Rules, check_binary, checked_rules
from structjax.core.inference.semirings import log_sum
from structjax.core.parts import Layout, Parts
from structjax.core.protocols.structure import Ranked
from structjax.core.pytrees import pytree, static
from structjax.core.structures.rescored import with_cost

_LISTED = 14
_STARTS = 16  # Of a local search for the best output, among the many peaks that rules make.
MAX_MONOMIALS = 2**17  # All pairs of 500 labels fit.


@pytree
class LabelVector(Ranked):
    """Outputs in `{0, 1}^m`, whose statistics are products of labels. See `label_vector`."""

    cost: costs.ErrorCost
    monomials: Monomials = static()
    mask: Any = None  # See `given`.
    tolerated: Any = None  # See `tolerating`.
    rules: Rules = static(default=NO_RULES)

    @property
    def layout(self) -> Layout:
        """One site, with a group of columns for each order of monomial."""
        return Layout(self.monomials.groups)

    @property
    def exact(self) -> bool:
        """Whether the searches always find the maximum."""
        return self._independent or self.monomials.num_labels <= enumeration.MAX_LABELS

    @property
    def _independent(self) -> bool:
        return self.monomials.order == 1 and self.cost.additive

    @property
    def _enumerated(self) -> bool:
        return self.monomials.order > 1 and self.monomials.num_labels <= enumeration.MAX_LABELS

    def statistics(self, y: Int[Array, " labels"]) -> Parts:
        """Returns `(y_i)`, then `(y_i y_j)` for `i < j`, and so on."""
        return Parts(self.monomials(self._checked(y))[None], jnp.zeros(0), jnp.asarray(1))

    def margin(self, gold: Int[Array, " labels"], y: Int[Array, " labels"]) -> Scalar:
        """Returns the cost `rho(gold, y)`, or its root."""
        prices = self._prices(gold)
        return self._margin(jnp.where(self._checked(y), prices[:, 1], prices[:, 0]).sum())

    @property
    def is_listed(self) -> bool:
        """Whether the outputs are few enough to try a user's cost on each."""
        return self.monomials.num_labels <= _LISTED

    def given(self, allowed: Array) -> Self:
        """Returns the structure of the outputs whose labels have only values allowed, `[m, 2]`."""
        return dataclasses.replace(self, mask=self._checked_mask(allowed))

    def tolerating(self, allowed: Array) -> Self:
        """Returns the structure whose margin counts only the values that are not allowed."""
        return dataclasses.replace(self, tolerated=self._checked_mask(allowed))

    def best(self, potentials: Parts) -> Int[Array, " labels"]:
        """Returns `argmax_y S(y, x)`."""
        nothing = jnp.zeros(self.monomials.num_labels, jnp.int32)
        if self.monomials.order == 1:
            return self._forest(potentials.sites[0]).best()
        free, starts = jnp.zeros((len(nothing), 2)), _STARTS if self.rules else 1
        return self._search(potentials, free, jnp.zeros_like, nothing, additive=True, starts=starts)

    def most_violating(
        self, potentials: Parts, gold: Int[Array, " labels"]
    ) -> Int[Array, " labels"]:
        """Returns `argmax_y S(y, x) + margin(gold, y)`: line 7 of the paper's Algorithm 2."""
        prices = self._prices(gold)
        if self._independent:
            off, on = self._margin(prices.T)
            return self._forest(potentials.sites[0] + on - off).best()
        return self._search(potentials, prices, self._margin, jnp.asarray(gold), self.cost.additive)

    def listed(self, potentials: Parts) -> tuple[Int[Array, "outputs labels"], Array]:
        """Returns all outputs with their scores."""
        table = self._table(potentials)
        return self._at(table, jnp.arange(table.size)), table.ravel()

    def nbest(self, potentials: Parts, count: int) -> tuple[Int[Array, "count labels"], Array]:
        """Returns the best outputs and their scores, which are -inf where outputs run out."""
        if self._enumerated:
            table = self._table(potentials)
            scores, places = lax.top_k(jnp.append(table, jnp.full(count, -jnp.inf)), count)
            outputs = self._at(table, places)
        elif self.monomials.order == 1:
            outputs, scores = self._forest(potentials.sites[0]).nbest(count)
        else:
            outputs, scores = local_search.best_near(*self._around_best(potentials), count)
        return jnp.where(scores[:, None] > -jnp.inf, outputs, outputs[0]), scores

    def log_partition(self, potentials: Parts) -> Scalar:
        """Returns `log sum_y exp F(x, y)`."""
        if self._enumerated:
            return log_sum(self._table(potentials))
        return self._forest(potentials.sites[0]).log_partition()

    def sample(self, potentials: Parts, key: Array) -> Int[Array, " labels"]:
        """Returns a label vector that is drawn with probability `p(y)`."""
        if self._enumerated:
            table = self._table(potentials)
            return self._at(table, jax.random.categorical(key, table.ravel()))
        return self._forest(potentials.sites[0]).sample(key)

    def marginals(self, potentials: Parts) -> Float[Array, "1 labels"]:
        """Returns each label's probability. Under local search, given the other labels' best."""
        if self._enumerated:
            means = self.expectations(potentials)[1].sites[0, : self.monomials.num_labels]
            return pass_down(self.rules, means, jnp.minimum)[None]  # Rounding may lift a child.
        if self.monomials.order == 1:
            return self._forest(potentials.sites[0]).marginals()[None]
        return local_search.linearized(*self._around_best(potentials)).marginals()[None]

    def is_valid(self, y: Array) -> Scalar:
        """Returns whether all labels are 0 or 1, and keep the rules."""
        off, on = (True, True) if self.mask is None else self.mask.T
        is_binary = (((y == 0) & off) | ((y == 1) & on)).all()
        return is_binary & self.rules.allows(y) if self.rules else is_binary

    def checked_outputs(self, y: Any, lengths: np.ndarray) -> np.ndarray:
        """Returns a 0/1 matrix, dense or sparse, as integers."""
        y = y.toarray() if scipy.sparse.issparse(y) else np.asarray(y)
        if y.shape != (expected := (len(lengths), self.monomials.num_labels)):
            raise ValueError(f"y must have shape [examples, labels] = {expected}, got {y.shape}")
        check_binary(y)
        self.rules.check(y)
        return y.astype(np.int32)

    def _search(
        self,
        potentials: Parts,
        prices: Array,
        bonus: Callable,
        hint: Array,
        additive: bool,
        starts: int = 1,
    ) -> Array:
        problem = (self.monomials, finite(lax.stop_gradient(potentials.sites[0])), prices, bonus)
        if self.monomials.num_labels <= enumeration.MAX_LABELS:
            return enumeration.best_labels(
                *problem, additive=additive, allowed=self.mask, rules=self.rules
            )
        return local_search.climb_best(*problem, hint, self.rules, self.mask, starts)

    def _around_best(self, potentials: Parts) -> tuple[Monomials, Array, Array, Rules, Any]:
        weights, peak = finite(potentials.sites[0]), self.best(potentials)
        return self.monomials, weights, peak, self.rules, self.mask

    def _table(self, potentials: Parts) -> Array:
        table = enumeration.all_scores(self.monomials, potentials.sites[0], self.rules, self.mask)
        return jnp.where(table <= FORBIDDEN, -jnp.inf, table)

    def _at(self, table: Array, places: Array) -> Array:
        return enumeration.labels_at(self.monomials, *divmod(places, table.shape[1]))

    def _forest(self, weights: Array) -> LabelForest:
        if self.monomials.order > 1:
            raise ValueError(
                f"past {enumeration.MAX_LABELS} labels, the sum over all outputs needs order=1"
            )
        return LabelForest.of(self.rules, weights, self.mask)

    def _prices(self, gold: Array) -> Float[Array, "labels 2"]:
        """Returns the weight of the error, if any, in setting each label to 0 and to 1."""
        gold = self._checked(gold)
        prices = jnp.stack([gold * self.cost.miss_weight, 1.0 - gold], axis=1)
        return prices if self.tolerated is None else jnp.where(self.tolerated, 0, prices)

    def _checked_mask(self, allowed: Any) -> Array:
        if (mask := jnp.asarray(allowed, bool)).shape != (shape := (self.monomials.num_labels, 2)):
            raise ValueError(f"the mask must have shape {shape}, got {mask.shape}")
        return mask

    def _margin(self, errors: Array) -> Array:
        return self.cost.margin(errors, self.monomials.num_labels)

    def _checked(self, y: Any) -> Array:
        y = jnp.asarray(y, float)
        if y.shape != (self.monomials.num_labels,):
            raise ValueError(f"y must hold {self.monomials.num_labels} labels, got shape {y.shape}")
        return y


def label_vector(
    num_labels: int,
    *,
    order: int = 2,
    pairs: Iterable[tuple[int, int]] | None = None,
    exclusive: Iterable[Iterable[int]] = (),
    implies: Mapping[int, int] | None = None,
    nonempty: bool = False,
    cost: costs.Cost | None = None,
    margin: str = "linear",
) -> LabelVector:
    r"""Returns the structure of `num_labels` binary labels that are predicted together.

    .. math:: F(x, y) = \sum_i \gamma_i(x) \, y_i + \sum_{i < j} \gamma_{ij}(x) \, y_i y_j + \dots

    Search is exact up to 20 labels. Past that it is local, and `exact` is False, unless the labels
    are independent (`order=1`, a linear margin, and any cost but the 0/1 cost). The rules
    `exclusive`, `implies` and `nonempty` bind every search, sum and sample, and gold outputs.

    Args:
        num_labels: The length of an output.
        order: How many labels a part may join: 1 scores each label alone, and 2 adds pairs.
        pairs: With `order=2`, the pairs of labels to keep. By default it keeps all.
        exclusive: Disjoint groups of labels, in each of which exactly one is on.
        implies: For some labels that are in no group, the label that must be on whenever they are.
        nonempty: Whether an output must have a label.
        cost: What a wrong output costs: `hamming_cost()` by default.
        margin: "linear" if the gold output must win by the cost, as in the paper's Algorithm 2;
            "sqrt" if by its root, as in the paper's section 3.

    Examples:
        >>> label_vector(3).statistics(jnp.array([1, 0, 1])).sites.tolist()
        [[1.0, 0.0, 1.0, 0.0, 1.0, 0.0]]
        >>> ruled = label_vector(3, order=1, exclusive=[(0, 1)], implies={2: 1})
        >>> ruled.best(ruled.potentials([2.0, 1.0, 3.0])).tolist()
        [0, 1, 1]

    References:
        Morita, Takamura and Okumura (2009), Structured Output Learning with Polynomial Kernel.
    """
    num_labels, order = checks.whole("num_labels", num_labels), checks.whole("order", order)
    if pairs is None:
        monomials = Monomials(num_labels, min(order, num_labels))
    elif order != 2:
        raise ValueError(f"pairs needs order=2, got order={order}")
    elif kept := tuple(sorted({_checked_pair(pair, num_labels) for pair in pairs})):
        monomials = Monomials(num_labels, 2, kept)
    else:
        monomials = Monomials(num_labels, 1)
    if (width := sum(monomials.groups)) > MAX_MONOMIALS:
        raise ValueError(
            f"{num_labels} labels at order {order} have {width:,} products, and the limit is "
            f"{MAX_MONOMIALS:,}. Lower the order or degree, or choose some pairs"
        )
    rules = checked_rules(num_labels, exclusive, implies, nonempty)
    structure = LabelVector(costs.for_structure(cost, margin, num_labels), monomials, rules=rules)
    return with_cost(structure, cost, margin)


def _checked_pair(pair: tuple[int, int], num_labels: int) -> tuple[int, int]:
    labels = sorted(checks.whole("a label in pairs", label, least=0) for label in pair)
    if len(labels) != 2 or not labels[0] < labels[1] < num_labels:
        raise ValueError(f"pairs must join two labels from 0 to {num_labels - 1}, got {pair}")
    return labels[0], labels[1]
