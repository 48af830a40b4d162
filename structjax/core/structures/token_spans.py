"""Scores nested spans from a row of input for each token, instead of one for each span."""

import dataclasses
from collections.abc import Iterable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, Scalar

from structjax.core import costs
from structjax.core._xla import loops, xla
from structjax.core.parts import Layout, Parts
from structjax.core.protocols.structure import Ranked
from structjax.core.pytrees import pytree
from structjax.core.structures.nested_spans import nested_spans

ROLES = ("only", "first", "middle", "last", "any")  # What a token may be to a span.


@pytree
class TokenSpans(Ranked):
    """Nested spans as `[tokens, width]`, with the tokens as sites. See `token_spans`.

    A token's columns are each of `ROLES`, in any span or in an inner one, with each label or with
    any. A span's potentials are the sum of its tokens', and of shared ones for its width. So the
    scorer works as it does for a chain, however wide the spans are. The columns for any role and
    for any label let rare ones learn from the others.
    """

    spans: Any

    @property
    def layout(self) -> Layout:
        """A site for each token. The shared parts are each width with each of a span's columns."""
        columns = len(ROLES) * 2 * (self.spans.columns + 1)
        return Layout((columns,), self.spans.width * self.spans.layout.width, one_site=False)

    @property
    def exact(self) -> bool:
        """Whether the searches always find the maximum."""
        return self.spans.exact

    def of_spans(self, potentials: Parts, steps: Any = None) -> Parts:
        """Returns the potentials of the spans. `steps` is as in `trellis`, and by default all."""
        roles, width = _by_role(jnp.asarray(potentials.sites)), self.spans.width
        by_width = jnp.asarray(potentials.shared, roles.dtype).reshape(width, -1)

        def step(t: Scalar, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            # Row `w` of `heads` has the `w + 1` tokens before this one as the start of a span.
            (table, heads), (only, first, middle, last) = carry, jnp.unstack(xla.take(roles, t))
            table = xla.put(table, t, jnp.vstack([only, heads[:-1] + last]) + by_width)
            return table, jnp.vstack([first, heads[:-1] + middle])

        start = xla.zeros((len(roles), *by_width.shape), roles.dtype), jnp.zeros_like(by_width)
        table = loops.loop(len(roles) if steps is None else steps, step, start)[0]
        return Parts(table.reshape(-1, table.shape[2]), jnp.zeros(0), potentials.length * width)

    def statistics(self, y: Int[Array, "tokens width"]) -> Parts:
        """Returns how often each token has each role, and how many spans have each width."""
        y = jnp.asarray(y, jnp.int32)
        length, is_inner = self.layout.length(y), self.spans.is_inner(y.ravel()).reshape(y.shape)
        steps = xla.batch_max(length)

        def step(i: Scalar, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            # Row `w` of `later` has the spans that end after this token, and start `w` before it.
            (roles, later, by_width), t = carry, steps - 1 - i
            ending = self.spans.site_statistics(xla.take(y, t))
            ending = jnp.hstack([ending, ending * xla.take(is_inner, t)[:, None]])
            row = jnp.stack([ending[0], later[0], later[1:].sum(axis=0), ending[1:].sum(axis=0)])
            later = jnp.pad((later + ending)[1:], ((0, 1), (0, 0)))
            return xla.put(roles, t, row), later, by_width + ending

        none = jnp.zeros((self.spans.width, self.spans.layout.width))
        start = xla.zeros((len(y), len(ROLES) - 1, none.shape[1]), none.dtype), none, none
        roles, _, by_width = loops.loop(steps, step, start)
        (sites,) = jax.linear_transpose(_by_role, jnp.zeros((len(y), self.layout.width)))(roles)
        return Parts(sites, by_width.ravel(), length)

    def margin(self, gold: Array, y: Array) -> Scalar:
        """Returns that of the spans."""
        return self.spans.margin(gold.ravel(), y.ravel())

    def best(self, potentials: Parts) -> Int[Array, "tokens width"]:
        """Returns the best set of spans."""
        return self._rows(self.spans.best(self._searched(potentials)))

    def most_violating(self, potentials: Parts, gold: Array) -> Int[Array, "tokens width"]:
        """Returns `argmax_y F(x, y) + margin(gold, y)`."""
        return self._rows(self.spans.most_violating(self._searched(potentials), gold.ravel()))

    def nbest(self, potentials: Parts, count: int) -> tuple[Array, Float[Array, " count"]]:
        """Returns the `count` best sets of spans and their scores."""
        outputs, scores = self.spans.nbest(self._searched(potentials), count)
        return self._rows(outputs), scores

    def sample(self, potentials: Parts, key: PRNGKeyArray) -> Int[Array, "tokens width"]:
        """Returns a set of spans that is drawn with probability `p(y)`."""
        return self._rows(self.spans.sample(self._searched(potentials), key))

    def log_partition(self, potentials: Parts) -> Scalar:
        """Returns `log sum_y exp F(x, y)`."""
        return self.spans.log_partition(self.of_spans(potentials))

    def log_prob(self, potentials: Parts, y: ArrayLike) -> Scalar:
        """Returns `log p(y)`."""
        return self.spans.log_prob(self.of_spans(potentials), jnp.ravel(jnp.asarray(y)))

    def entropy(self, potentials: Parts) -> Scalar:
        """Returns `-sum_y p(y) log p(y)`."""
        return self.spans.entropy(self.of_spans(potentials))

    def kl_divergence(self, p: Parts, q: Parts) -> Scalar:
        """Returns `sum_y p(y) log(p(y) / q(y))`, given the potentials of both."""
        return self.spans.kl_divergence(self.of_spans(p), self.of_spans(q))

    def marginals(self, potentials: Parts) -> Float[Array, "tokens columns"]:
        """Returns how often each token is expected to have each role."""
        return self.expectations(potentials)[1].sites

    def is_valid(self, y: Array) -> Scalar:
        """Returns whether `y` has spans that do not cross, followed by negative padding."""
        return self.spans.is_valid(y.ravel())

    def checked_outputs(self, y: Any, lengths: np.ndarray) -> np.ndarray:
        """Returns the outputs of all sequences, joined, or raises and names a wrong one."""
        return self._rows(self.spans.checked_outputs(np.ravel(y), lengths * self.spans.width))

    def encode(self, spans: Iterable[tuple[int, int, int]], tokens: int) -> np.ndarray:
        """Returns the output that has these `(start, end, label)`, on the host."""
        return self._rows(self.spans.encode(spans, tokens))

    def decode(self, y: ArrayLike) -> list[tuple[int, int, int]]:
        """Undoes `encode`. Spans come by their start, and the wider first."""
        return self.spans.decode(y)

    def given(self, allowed: Array) -> Self:
        """Returns the structure whose spans have only `[tokens, width, labels]` allowed."""
        mask = jnp.reshape(allowed, (-1, self.spans.columns))
        return dataclasses.replace(self, spans=self.spans.given(mask))

    def _searched(self, potentials: Parts) -> Parts:
        """Returns the spans' potentials for a search, which skips padding and needs no gradient."""
        steps = xla.batch_max(jnp.asarray(potentials.length))
        return self.of_spans(lax.stop_gradient(potentials), steps)

    def _rows(self, y: Any) -> Any:
        """Returns outputs of the spans with a row for each token."""
        return y.reshape(*y.shape[:-1], -1, self.spans.width)


def _by_role(sites: Float[Array, "tokens columns"]) -> Float[Array, "tokens 4 2*labels"]:
    """Adds the columns for any role and for any label to the others."""
    table = sites.reshape(len(sites), len(ROLES), 2, -1)
    table = table[:, :-1] + table[:, -1:]
    return (table[..., :-1] + table[..., -1:]).reshape(len(sites), len(ROLES) - 1, -1)


def token_spans(
    num_labels: int,
    width: Any,
    *,
    combinations: Iterable[Iterable[int]] | None = None,
    cost: costs.Cost | None = None,
    margin: str = "linear",
) -> TokenSpans:
    r"""Returns the structure of nested spans that needs only a row of input for each token.

    It has the outputs of `nested_spans`, as `[tokens, width]`, and is what `SpanRecognizer` learns.
    A span scores the sum of its tokens' potentials for their roles in it: the only token, the
    first, a middle one or the last. Spans within another have a second set of potentials.

    .. math::
        F(x, y) = \sum_{(s, \ell) \in y} \mathrm{widths}_{|s|, \ell}
        + \sum_{t \in s} \mathrm{potentials}(x_t)_{\mathrm{role}(t, s), \ell}

    Args:
        num_labels: How many labels there are.
        width: The most tokens in a span: one number, or one for each label.
        combinations: As in `nested_spans`.
        cost: As in `nested_spans`.
        margin: As in `nested_spans`.

    Examples:
        >>> import structjax as sj
        >>> spans, x = token_spans(1, width=2), np.eye(3)
        >>> y = spans.encode([(0, 2, 0), (0, 1, 0)], tokens=3)
        >>> trainer = sj.trainer(spans, sj.linear_scorer(), sj.pa1())
        >>> spans.decode(sj.predict(trainer, sj.fit(trainer, x, y, [3]), x, [3]))
        [(0, 2, 0), (0, 1, 0)]

    References:
        Finkel and Manning (2009), Nested Named Entity Recognition.
    """
    options: Any = {"combinations": combinations, "cost": cost, "margin": margin}
    return TokenSpans(nested_spans(num_labels, width, inner=True, **options))
