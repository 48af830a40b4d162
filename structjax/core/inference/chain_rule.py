"""Finds entropies and divergences by the chain rule, in any dynamic program over a semiring.

The entropy is `log Z - <potentials, mean statistics>`, but both terms grow with an example's length
and with its scores, and float32 loses their difference. Each sum in a program is a choice among
alternatives. So the entropy is also the expected sum of the entropies of those choices, in which
nothing cancels. The same holds for a divergence (Li and Eisner 2009).

The program runs under `vmap`, on the potentials of each distribution and on potentials of zero.
That last copy carries the expectation, and only the semiring's sum looks across the copies.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Scalar

from structjax.core._xla.promotion import lenient
from structjax.core.inference.semirings import Semiring
from structjax.core.parts import Parts

_COPIES = "copies"  # The name of the axis of `vmap`.


def expected_log_ratio(
    total: Callable[[Semiring, Parts], Scalar], p: Parts, q: Parts | None = None
) -> Scalar:
    """Returns `sum_y p(y) log(q(y) / p(y))`. Without `q`, every `q(y)` is 1, which is the entropy.

    Args:
        total: Runs the program, given a semiring and potentials.
        p: The potentials of the distribution that weighs the outputs.
        q: The potentials of another distribution over the same outputs.
    """
    copies = [each for each in (p, q, jax.tree.map(jnp.zeros_like, p)) if each is not None]
    sites = jnp.stack([each.sites for each in copies])
    shared = jnp.stack([each.shared for each in copies])

    def run(sites: Array, shared: Array) -> Scalar:
        return total(_LogRatio(), Parts(sites, shared, p.length))

    totals = jax.vmap(run, axis_name=_COPIES)(sites, shared)
    return jnp.where(totals[0] == -jnp.inf, 0, totals[-1])


@dataclasses.dataclass(frozen=True)
class _LogRatio:
    """`LogSum` for the copies that are distributions, and the chain rule for the last."""

    size: int = 1

    def sum(self, scores: Float[Array, "size alternatives *rest"]) -> Float[Array, "size *rest"]:
        """Combines alternatives along an axis."""
        top, total = (functools.partial(each, axis=1) for each in (jnp.max, jnp.sum))
        return _combined(scores, _Choices(top, total, lambda values: values[:, None]))

    def add(self, a: Array, b: Array) -> Array:
        """Combines two alternatives."""
        pair = _Choices(lambda both: jnp.maximum(*both), lambda both: jnp.add(*both), jnp.asarray)
        return _combined(jnp.stack([a, b]), pair)

    def segment_sum(self, scores: Array, segments: Array, count: int) -> Array:
        """Combines the rows that belong to each segment."""
        top, total = (
            functools.partial(each, segment_ids=segments, num_segments=count)
            for each in (jax.ops.segment_max, jax.ops.segment_sum)
        )
        return _combined(scores, _Choices(top, total, lambda values: values[segments]))


class _Choices(NamedTuple):
    """How an array's entries are grouped, as the alternatives of several choices."""

    max: Callable[[Array], Array]
    sum: Callable[[Array], Array]
    spread: Callable[[Array], Array]  # Gives each alternative the value of its choice.


def _combined(scores: Array, choices: _Choices) -> Array:
    """Returns each choice's `LogSum`, or in the last copy its expected log ratio."""
    results = _all_copies(choices, *lax.all_gather(scores, _COPIES))
    return lax.select_n(lax.axis_index(_COPIES), *results)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _all_copies(choices: _Choices, *copies: Array) -> list[Array]:
    """Returns the result of `_combined` for each copy."""
    return _step(choices, *copies)[0]


@_all_copies.defjvp
@lenient
def _all_copies_jvp(choices: _Choices, copies: Any, tangents: Any) -> tuple[Any, Any]:
    """Written out, the derivative stores less than that of each operation in `_step`."""
    results, shares, terms = _step(choices, *copies)
    *changes, of_so_far = tangents
    is_finite = results[-1] > -jnp.inf
    by_p = terms - shares[0] * choices.spread(jnp.where(is_finite, results[-1], 0))
    of_mean = by_p * changes[0] + shares[0] * of_so_far
    if len(changes) > 1:
        of_mean += (shares[0] - shares[1]) * changes[1]
    of_totals = (choices.sum(a * b) for a, b in zip(shares, changes, strict=True))
    return results, [*of_totals, jnp.where(is_finite, choices.sum(of_mean), 0)]


def _step(choices: _Choices, *copies: Array) -> tuple[list[Array], list[Array], Array]:
    """Returns each copy's result, each distribution's shares, and the terms of the expectation.

    The expectation is minus infinity where `p` allows what `q` forbids, and where `p` allows
    nothing.
    """
    p, *others, so_far = copies
    totals, logs, shares = zip(*(_normalized(each, choices) for each in (p, *others)), strict=True)
    is_lost, ratios = so_far == -jnp.inf, -logs[0]
    if others:
        is_lost, ratios = is_lost | (others[0] == -jnp.inf), logs[1] - logs[0]
    terms = shares[0] * (jnp.where(is_lost, 0, so_far) + ratios)
    mean = choices.sum(jnp.where(is_lost & (p != -jnp.inf), -jnp.inf, terms))
    return [*totals, jnp.where(totals[0] == -jnp.inf, -jnp.inf, mean)], list(shares), terms


def _normalized(scores: Array, choices: _Choices) -> tuple[Array, Array, Array]:
    """Returns each choice's `LogSum`, and each alternative's log share and share of it.

    The log share of an impossible alternative is 0, so that it adds no NaN to any derivative.
    """
    top = choices.max(lax.stop_gradient(scores))
    gaps = scores - choices.spread(jnp.where(top == -jnp.inf, 0, top))
    odds = jnp.exp(gaps)
    total = jnp.where(top == -jnp.inf, 1, choices.sum(odds))
    log_shares = jnp.where(scores == -jnp.inf, 0, gaps - choices.spread(jnp.log(total)))
    return top + jnp.log(total), log_shares, odds / choices.spread(total)
