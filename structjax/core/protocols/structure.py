"""Defines a structure: a kind of output, with its statistics, its cost and its searches."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, Scalar

from structjax.core import checks
from structjax.core._xla.derivatives import not_negative
from structjax.core._xla.promotion import lenient
from structjax.core.packing import validation
from structjax.core.parts import Layout, Parts
from structjax.core.pytrees import Component, undefined

_SEARCHES = ("best", "most_violating", "nbest", "sample")
_SUMS = ("log_partition", "marginals", "expectations", "log_prob", "entropy", "kl_divergence")


def _for_one_example(method: Callable[..., Any]) -> Callable[..., Any]:
    """Returns a method that raises unless the `Parts` that it gets are those of one example."""

    @functools.wraps(method)
    def checked(self: Any, *args: Any, **options: Any) -> Any:
        for parts in (*args, *options.values()):
            if isinstance(parts, Parts) and np.ndim(parts.sites) != 2:
                raise ValueError(
                    f"{method.__name__} takes one example, whose potentials have sites of shape "
                    f"[sites, width], got {np.shape(parts.sites)}: for a batch, use jax.vmap"
                )
        return method(self, *args, **options)

    return checked


def check_log_partition(structure: Any, needed_by: str) -> None:
    """Raises unless the structure can sum over all of its outputs."""
    if not hasattr(structure, "log_partition"):
        raise TypeError(
            f"{needed_by} needs a log_partition, which {type(structure).__name__} lacks: define "
            "log_partition(potentials), or train by a margin, which needs only the searches"
        )


def check_same_sites(potentials: Parts, other: Parts, name: str) -> None:
    """Raises unless the parts of the argument `name` have as many sites as the potentials."""
    if (actual := len(other.sites)) != (expected := len(potentials.sites)):
        raise ValueError(f"{name} must have {expected} sites, padding included, got {actual}")


@contextlib.contextmanager
def explaining(structure: "Structure") -> Iterator[None]:
    """Adds the structure's `how_to_encode` to any `ValueError` about an example."""
    try:
        yield
    except ValueError as error:
        if not structure.how_to_encode:
            raise
        raise ValueError(f"{error}. {structure.how_to_encode}") from None


class Structure(Component):
    """A kind of output, with its statistics, its cost, and the searches among outputs.

    To write one, subclass this. It needs a `layout`, which is the shape of its statistics and
    potentials, and the methods `statistics`, `margin`, `best`, `most_violating` and `is_valid`.
    They take one example, and must work under `jit` and `vmap`, on outputs of 32-bit integers.
    `check_structure` and `check_training` test them.

    The subclass is a pytree. Its annotated attributes are the arguments of its constructor, and
    those that hold no array or float are compiled in.

    Examples:
        >>> import structjax as sj
        >>> isinstance(sj.chain(3), sj.Structure)
        True

    References:
        Tsochantaridis et al. (2005), Large Margin Methods for Structured and Interdependent Output
        Variables.
    """

    how_to_encode = ""  # What an error says of the form of `x` and `y`, if that is hard to guess.

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name in (*_SEARCHES, *_SUMS):
            if inspect.isfunction(method := vars(cls).get(name)):
                setattr(cls, name, _for_one_example(method))

    if TYPE_CHECKING:  # At run time, a property would keep a subclass from setting the attribute.

        @property
        def layout(self) -> Layout:
            """The shape of statistics and potentials."""

        @property
        def exact(self) -> bool:
            """Whether the searches always find the maximum."""
    else:
        exact = True

    def statistics(self, y: Array) -> Parts:
        """Returns how often `y` uses each part."""
        raise undefined(self, "statistics")

    def margin(self, gold: Array, y: Array) -> Scalar:
        """Returns by how much `gold` should outscore `y`: more than zero unless they are equal."""
        raise undefined(self, "margin")

    def best(self, potentials: Parts) -> Array:
        """Returns `argmax_y <potentials, statistics(y)>`."""
        raise undefined(self, "best")

    def most_violating(self, potentials: Parts, gold: Array) -> Array:
        """Returns `argmax_y <potentials, statistics(y)> + margin(gold, y)`."""
        raise undefined(self, "most_violating")

    def is_valid(self, y: Array) -> Scalar:
        """Returns whether `y`, which may hold any numbers, is an output."""
        raise undefined(self, "is_valid")

    def at(self, context: Any) -> "Structure":
        """Returns the structure of one example's outputs, given that example's context.

        The context is a pytree of arrays, such as a graph's edges, and they may be traced. Where
        the examples of a data set differ in an axis, it ends in padding: -1 for integers, and
        otherwise zero. The layout must not depend on the context.
        """
        raise TypeError(f"{type(self).__name__} takes no context: it does not define at(context)")

    def for_examples(self, contexts: Any) -> "Structure":
        """Checks a data set's contexts on the host, and returns the structure to use on them.

        `contexts.map(function)` lists `function(context, sites)` for all examples, and adds the
        example's number to a `ValueError`. By default nothing is checked.
        """
        return self

    @lenient
    def potentials(
        self, scores: ArrayLike, shared: ArrayLike | None = None, *, length: ArrayLike | None = None
    ) -> Parts:
        """Returns plain arrays of scores as potentials.

        Args:
            scores: `[sites, layout.width]`, or `[layout.width]` where an example has one site.
            shared: `[layout.shared]`, by default zeros.
            length: How many sites count. By default all do.
        """
        layout = self.layout
        sites = layout.by_site(jnp.asarray(scores) * 1.0)
        if sites.shape[1:] != (layout.width,):
            expected = f"[{layout.width}]" if layout.one_site else f"[sites, {layout.width}]"
            raise ValueError(f"scores must have shape {expected}, got {np.shape(scores)}")
        shared = jnp.zeros(layout.shared) if shared is None else jnp.asarray(shared) * 1.0
        if shared.shape != (layout.shared,):
            raise ValueError(f"shared must have shape [{layout.shared}], got {shared.shape}")
        length = checks.within("length", len(sites) if length is None else length, 0, len(sites))
        sites = jnp.where(jnp.arange(len(sites))[:, None] < length, sites, 0)
        return Parts(sites, shared, jnp.asarray(length))

    def decode(self, y: ArrayLike) -> Any:
        """Returns an output in its plainest form. By default that is the output itself."""
        return jnp.asarray(y)

    @lenient
    @_for_one_example
    def expectations(self, potentials: Parts) -> tuple[Scalar, Parts]:
        """Returns the `log_partition`, if there is one, and its gradient: the mean statistics."""
        check_log_partition(self, "a mean over all outputs")

        def total(sites: Array, shared: Array) -> Scalar:
            return self.log_partition(Parts(sites, shared, potentials.length))  # type: ignore[attr-defined]

        value, means = jax.value_and_grad(total, (0, 1))(potentials.sites, potentials.shared)
        return value, Parts(*means, potentials.length)  # type: ignore[call-arg]

    @lenient
    @_for_one_example
    def log_prob(self, potentials: Parts, y: ArrayLike) -> Scalar:
        """Returns `log p(y) = F(x, y) - log Z`.

        That is minus infinity if `y` has a forbidden part, or is no output of this length.
        """
        check_log_partition(self, "log_prob")
        y = jnp.asarray(y)
        statistics = self.statistics(y.astype(jnp.int32))
        with explaining(self):
            check_same_sites(potentials, statistics, "y")
        potentials = self.centered(potentials)
        score = potentials.score(statistics)
        is_output = self.is_valid(y) & (statistics.length == potentials.length)
        value = 0 - not_negative(self.log_partition(potentials) - score)  # type: ignore[attr-defined]
        return jnp.where(is_output & (score != -jnp.inf), value, -jnp.inf)

    @lenient
    @_for_one_example
    def entropy(self, potentials: Parts) -> Scalar:
        """Returns `-sum_y p(y) log p(y) = log Z - <potentials, mean statistics>`."""
        potentials = self.centered(potentials)
        total, means = self.expectations(potentials)
        return jnp.where(total == -jnp.inf, 0, not_negative(total - potentials.score(means)))

    @lenient
    @_for_one_example
    def kl_divergence(self, p: Parts, q: Parts) -> Scalar:
        """Returns `sum_y p(y) log(p(y) / q(y))`, given the potentials of both.

        It is infinite, with a gradient of zero, if `q` forbids an output that `p` allows.
        """
        check_same_sites(p, q, "q")
        p, q = self.centered(p), self.centered(q)
        total, means = self.expectations(p)
        lead = (p.allowed() - q.allowed()).dot(means)
        value = not_negative(lead + (self.log_partition(q) - total))  # type: ignore[attr-defined]
        is_infinite = (q.score(means) == -jnp.inf) | (p.length != q.length)
        return jnp.where(total == -jnp.inf, 0, jnp.where(is_infinite, jnp.inf, value))

    def centered(self, potentials: Parts) -> Parts:
        """Returns potentials of the same distribution, with any large common term taken out.

        `log_prob`, `entropy` and `kl_divergence` subtract scores from `log Z`, which loses less
        precision if both are small. By default the potentials stay as they are.
        """
        return potentials

    def checked_outputs(self, y: Any, lengths: np.ndarray) -> np.ndarray:
        """Returns packed outputs as integers on the host, or raises and names a wrong one."""
        return validation.checked_outputs(self, y, lengths)

    def given(self, allowed: Array) -> "Structure":
        """Returns the structure of the outputs that keep to a mask. See `Allowed`."""
        raise TypeError(f"{type(self).__name__} takes no mask of allowed parts")

    def tolerating(self, allowed: Array) -> "Structure":
        """Returns the structure whose margin charges nothing for the parts that a mask allows."""
        raise TypeError(f"{type(self).__name__} takes no partial gold")


class Ranked(Structure):
    """A structure that can also weigh all its outputs, where `p(y)` follows `exp F(x, y)`."""

    def nbest(self, potentials: Parts, count: int) -> tuple[Array, Float[Array, " count"]]:
        """Returns the best outputs and their scores, which are -inf where outputs run out."""
        raise undefined(self, "nbest")

    def log_partition(self, potentials: Parts) -> Scalar:
        """Returns `log sum_y exp F(x, y)`, which is differentiable."""
        raise undefined(self, "log_partition")

    def marginals(self, potentials: Parts) -> Float[Array, "sites columns"]:
        """Returns the expected statistics of each site's first group of columns."""
        raise undefined(self, "marginals")

    def sample(self, potentials: Parts, key: PRNGKeyArray) -> Array:
        """Returns one output, drawn with probability `p(y)`."""
        raise undefined(self, "sample")
