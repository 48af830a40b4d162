"""Lists the features, or for a kernel the training examples, that are behind one prediction."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy

from structjax.app.labels.spans import OUTSIDE
from structjax.app.model.model import Model, Scored
from structjax.app.model.recipe import FEATURES
from structjax.app.tasks.labelled import take
from structjax.app.tasks.showing import shown_tokens
from structjax.core import shapes
from structjax.core.rows.inputs import matrix_rows
from structjax.core.rows.views import dots_between

_REASONS, _FEATURES = 8, 4  # How many are listed, and how many describe a support row.


def explained(
    model: Model, scored: Scored, token: int | None = None, training: Any = None
) -> list[dict[str, Any]]:
    """Returns the reasons for each decision about one input. See `Estimator.explain`.

    Args:
      model: Predicts.
      scored: What it makes of a batch of one input.
      token: Only the decisions about this token, from 0.
      training: The training inputs, among which a kernel's support rows are looked up.
    """
    x, words = _own_view(model, model.sites(scored.inputs)), shown_tokens(scored.inputs, 0)
    if token is not None and not 0 <= token < len(words):
        raise ValueError(f"token must be from 0 to {len(words) - 1}, got {token}")
    starts, ends = model.task.site_bounds(len(words), x.shape[0])
    decisions = list(_decisions(scored)) if x.shape[0] else []
    if token is not None:
        decisions = [own for own in decisions if starts[own[0]] <= token < ends[own[0]]]
    names, found = [*model.task.column_names, None], list[dict[str, Any]]()
    for site, column, rival in [own for own in decisions if names[own[1]] != OUTSIDE] or decisions:
        sign = np.zeros(scored.potentials.sites.shape[1] + 1)  # The last stands for no label.
        sign[[column, rival]] = 1, -1
        lead = float(scored.potentials.sites[site] @ sign[:-1])
        start, end = int(starts[site]), int(ends[site])
        own = {"start": start, "end": end, "text": " ".join(words[start:end])}
        own |= {"label": names[column], "rival": names[rival], "lead": lead}
        found.append(own | {"reasons": _reasons(model, x[[site]], sign[:-1], lead)})
    _name([reason for own in found for reason in own["reasons"]], model, training)
    return found


def _reasons(model: Model, row: Any, sign: np.ndarray, lead: float) -> list[dict[str, Any]]:
    """Returns the largest shares of a lead, each with the number of its row of weights."""
    shares = _shares(model, row, sign)
    used = np.flatnonzero(shares)
    strongest = used[np.argsort(-abs(shares[used]), kind="stable")[:_REASONS]]
    reasons: list[dict[str, Any]] = [{"row": n, "weight": float(shares[n])} for n in strongest]
    if model.recipe.embedded:
        reasons.append({"feature": "(embeddings)", "weight": lead - float(shares.sum())})
    return sorted(reasons, key=lambda reason: -abs(reason["weight"]))


def _own_view(model: Model, sites: Any) -> Any:
    """Returns the rows of features that the scorer sees."""
    x = model.recipe.matrix(model.task, sites)
    return x.parts[FEATURES] if model.recipe.embedded else x


def _decisions(scored: Scored) -> Iterator[tuple[int, int, int]]:
    """Yields each site with its predicted column and the likeliest other one, or -1 for none."""
    task, potentials = scored.task, scored.biased
    marginals = potentials.marginals(scored.temperature)
    if getattr(task, "is_classes", False):
        columns = scored.best().argmax(axis=1)
    elif potentials.structure.layout.one_site:  # Each label that is on, and the nearest miss.
        on = scored.best()[0] > 0
        yield from ((0, label, -1) for label in np.flatnonzero(on).tolist())
        yield from [(0, -1, int(np.where(on, -1, marginals[0]).argmax()))] * (not on.all())
        return
    else:
        columns = potentials.best()
    has_gaps, width = getattr(potentials.structure, "has_gaps", False), marginals.shape[1]
    for site in np.flatnonzero((columns >= 0) & (columns < width)).tolist():
        others = np.append(marginals[site], has_gaps - marginals[site].sum())
        others[columns[site]] = -np.inf
        yield site, int(columns[site]), -1 if others.argmax() == width else int(others.argmax())


def _shares(model: Model, row: Any, sign: np.ndarray) -> np.ndarray:
    """Returns what each feature, or each support row, adds to `potentials(row) @ sign`."""
    weights, support = model.learned.weights @ sign, model.learned.support
    if support is None:
        return weights * (row if isinstance(row, np.ndarray) else row.toarray())[0]
    if not support.shape[0]:
        return weights
    kernels = model.trainer.scorer.kernels
    kernel = (kernels[FEATURES] if model.recipe.embedded else kernels)[0]  # That of single labels.
    own, others = matrix_rows(row), matrix_rows(support)
    return weights * np.asarray(kernel.gram(own, others, dots_between(own, others)))[0]


def _name(reasons: list[dict[str, Any]], model: Model, training: Any) -> None:
    """Replaces the number of each reason's row of weights by what that row stands for."""
    reasons = [reason for reason in reasons if "row" in reason]
    rows, support = np.array([reason.pop("row") for reason in reasons], int), model.learned.support
    named: list[dict[str, Any]]
    if support is None:
        named = [{"feature": name} for name in model.feature_names(rows)]
    elif training is None or not reasons:
        named = [{"support_row": int(row), "text": _largest(model, support[[row]])} for row in rows]
    else:
        named = list(_examples(model, support[rows], training))
    for reason, name in zip(reasons, named, strict=True):
        reason.update(name, weight=reason.pop("weight"))


def _largest(model: Model, row: Any) -> str:
    """Describes a scaled row by its largest values."""
    entries = scipy.sparse.coo_array(row)
    kept = np.argsort(-abs(entries.data), kind="stable")[:_FEATURES]
    pairs = zip(model.feature_names(entries.col[kept]), entries.data[kept], strict=True)
    return ", ".join(f"{name} {value:+.2f}" for name, value in pairs)


def _examples(model: Model, rows: Any, training: Any) -> Iterator[dict[str, Any]]:
    """Yields the training example that has each support row, or else the nearest row."""
    from sklearn.metrics import pairwise_distances_argmin

    sites = model.sites(training)
    for nearest in pairwise_distances_argmin(rows, _own_view(model, sites)).tolist():
        example, site = shapes.locate(nearest, sites.lengths)
        words = shown_tokens(take(training, np.array([example])), 0)
        if len(words) > 1:
            starts, ends = model.task.site_bounds(len(words), sites.lengths[example])
            words[starts[site]] = f"[{words[starts[site]]}"
            words[ends[site] - 1] += "]"
            words = words[max(0, starts[site] - 5) : ends[site] + 5]
        yield {"example": int(example), "text": " ".join(words)}
