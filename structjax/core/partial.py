"""Describes gold outputs that are only partly known, and constraints on a search."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from jaxtyping import Array, ArrayLike, Scalar


class Allowed(NamedTuple):
    """Partial gold: a mask of the parts that the right output may have.

    It stands wherever a gold output does: in the losses, `Trainer.update`, `Trainer.pack` and
    `fit`. The mask alone constrains a search, as `allowed=` or through `structure.given(mask)`.

    A margin learner takes the best allowed output as gold, and charges only for parts that are not
    allowed. An SVM does so in rounds. `crf` raises the probability of all allowed outputs together.

    Attributes:
        mask: Booleans. For label vectors `[labels, 2]`: whether each may be 0, and may be 1.
            Otherwise `[sites, columns]`, as for each token which tags it may have. It has leading
            axes, or the rows of many examples, where a gold output would.
        length: For `Trainer.update`, how many sites count. By default all do.

    Examples:
        >>> import jax.numpy as jnp, structjax as sj
        >>> scores, mask = jnp.zeros((2, 2)), jnp.array([[True, False], [True, True]])
        >>> round(float(sj.crf_loss(sj.chain(2), scores, Allowed(mask))), 3)
        0.693

    References:
        Tsuboi et al. (2008), Training Conditional Random Fields Using Incomplete Annotations.
    """

    mask: ArrayLike
    length: ArrayLike | None = None


def is_satisfiable(structure: Any, mask: Array, length: ArrayLike) -> Scalar:
    """Returns whether some output has only parts that `mask` allows."""
    from structjax.core.parts import Parts  # `Allowed` must be there without JAX.

    layout, given = structure.layout, structure.given(mask)
    y = given.best(Parts.zeros(layout, len(layout.by_site(mask)), length))
    return given.is_valid(y) & (layout.length(y) == length)
