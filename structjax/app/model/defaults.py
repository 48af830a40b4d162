"""Makes the choices that the options leave open, from the size, sparsity and scale of the data."""

import dataclasses
import math
from typing import Any

import numpy as np

from structjax.app import registry
from structjax.app.model import kernel_trial
from structjax.app.model.embedded import Embedded
from structjax.app.model.recipe import OF_KERNEL, Recipe
from structjax.app.model.resuming import (
    bounded_as_in_format_3,
    resumes_format_1,
    resumes_format_2,
    resumes_format_3,
)
from structjax.app.options import ONLINE_LEARNERS, SVMS, Options, ignored
from structjax.app.protocols.featurizer import Sites
from structjax.app.protocols.labelled import take
from structjax.app.protocols.task import Task
from structjax.app.tables import rescaling, scaling
from structjax.app.tables.featurizer import RowFeaturizer
from structjax.app.tables.rescaling import Change
from structjax.app.tables.scaling import Scaling
from structjax.app.tables.table_features import TableFeatures
from structjax.app.text.embeddings.encoder import Encoder
from structjax.core import shapes
from structjax.core.learners.working_set import WorkingSet
from structjax.core.matrices import HostMatrix
from structjax.core.rows.pairs import Pairs
from structjax.core.scorers.nystrom import MAX_LANDMARKS

_DENSE_SHARE, _FEW_COLUMNS, _MOST_DENSE_CELLS = 0.1, 300, 2**28
_SAMPLE = 20_000  # Rows from which scales are estimated.
_KERNEL_C, _CRF_STEPS = 2.0, 100
_DROPOUT = 0.3
_RANKING_C, _MOST_RANKED = 3.0, 2**22  # The second is rows times labels, for a CRF by default.
_CORRELATED = 0.2  # From this on, a table's text tells its labels.
_WORK = 3.6e9  # Weights looked up in a linear run, where that makes from 10 to 30 passes.
_KERNEL_PASSES, _FEWEST_KERNEL_PASSES, _KERNEL_VISITS = 10, 4, 320_000  # The last is of all passes.
# Past so many sites, the exact kernel is slow, and landmarks stand in for it.
_MANY_SITES, _MANY_SVM_SITES, _MANY_WIDE_SITES = 150_000, 100_000, 10_000  # The last of embeddings.
_MANY_CRF_SITES = 2048  # On the exact kernel, L-BFGS does not converge for many more.
_FEATURE_LANDMARKS, _WIDE_LANDMARKS, _FEWEST_LANDMARKS = 4096, 1024, 512
_MOST_FEATURE_CELLS, _BUDGET = 2**30, 2000
_EMBEDDINGS_WEIGHT = 4.0  # Their diagonal, as a multiple of the other features'.
_MISS_EXPONENT = 0.2  # Of the odds against a label. A higher one costs micro F1 on short texts.
_BIAS, _BANDWIDTH = 0.5, 1.2  # As shares of a row's length, and of the rows' spread.


def recipe(
    task: Task, sites: Sites, outputs: Any, options: Options, encoder: Encoder | None = None
) -> Recipe:
    """Returns the recipe that `options` leave to these training data."""
    may_choose_learner = options.learner == "auto"
    if may_choose_learner:
        options = dataclasses.replace(options, learner="pa1")
    if encoder is not None:
        return _with_embeddings(task, sites, outputs, options, encoder)
    if isinstance(sites.x, Pairs):
        return _for_pairs(task, sites.x, options)
    if resumes_format_1(options):
        return _by_rule(task, sites, outputs, options, clips=False)
    found = _by_rule(task, sites, outputs, options)
    if task.defaults.ranks_labels and found.options.kernel == "rbf":
        return _for_ranking(task, sites, outputs, options, may_choose_learner)
    is_unsure = options.kernel == "auto" and not _asks_for_kernel(options)
    if is_unsure and found.options.kernel == "rbf" and _linear_wins(task, sites, outputs, found):
        return _by_rule(task, sites, outputs, dataclasses.replace(options, kernel="linear"))
    return found


def adapted(task: Task, sites: Sites, old: Recipe) -> tuple[Recipe, Change | None]:
    """Returns the recipe that suits a later batch too, and how that changes the scaled rows."""
    extended, change = old.scaling.extended(sites.x), None
    if old.options.normalize and task.featurizer.kind != "columns":
        diagonal = task.defaults.diagonal if old.options.kernel == "linear" else 1
        measured, length = _measured(task, sites.x), diagonal / (2 * old.window + 1)
        extended, change = rescaling.adapted(extended, sites.x, measured, length)
    return dataclasses.replace(old, scaling=extended), change


def _with_embeddings(
    task: Task, sites: Sites, outputs: Any, options: Options, encoder: Encoder
) -> Recipe:
    """Returns the recipe of two views. The user's options of the kernel are for the embeddings."""
    unset = {name: getattr(Options(), name) for name in OF_KERNEL}
    found = recipe(task, sites, outputs, dataclasses.replace(options, **unset))
    of_view = dataclasses.replace(
        found.options, **{name: getattr(options, name) for name in OF_KERNEL}
    )
    if of_view.kernel == "auto":
        of_view = dataclasses.replace(
            of_view, kernel="linear" if task.defaults.bilinear_size else "rbf"
        )
    if of_view.kernel != "linear":
        of_view = _bounded(of_view, sites.x.shape[0], on_embeddings=True)
    of_view = dataclasses.replace(of_view, embeddings=None, checkpoint=None, devices=1)
    weight = _EMBEDDINGS_WEIGHT * task.defaults.diagonal
    return dataclasses.replace(found, embedded=Embedded.of(task, sites, encoder, of_view, weight))


def _for_pairs(task: Task, x: Pairs, options: Options) -> Recipe:
    """Returns the recipe for rows that are made on demand, and so are not scaled."""
    kernel, size = _kernel(task, x, None, options, False, False), x.row_size
    if kernel == "linear":
        options = dataclasses.replace(options, budget=None, landmarks=None)
    bandwidth = _BANDWIDTH * (size / 2) ** 0.5 if kernel == "rbf" else None
    chosen = dataclasses.replace(
        options,
        kernel=kernel,
        bandwidth=options.bandwidth or bandwidth,
        normalize=False,
        C=options.C or _C(task, None, kernel, options.learner) / _diagonal(kernel, size, options),
        epochs=options.epochs or _epochs(task, None, None, options.learner),
        dropout=0.0,
        miss_weight=_miss_weight(task, None, kernel, options),
    )
    return Recipe(chosen, Scaling(False, x.shape[1], padded=False), 0, 1.0)


def _for_ranking(
    task: Task, sites: Sites, outputs: Any, options: Options, may_choose_learner: bool
) -> Recipe:
    """Returns the recipe of an RBF kernel for many labels that are unlikely in every row.

    A margin says little about such labels, so a CRF ranks them better. It is chosen if it is quick,
    and no option is set that belongs to another learner.
    """
    rows, as_crf = sites.x.shape[0], dataclasses.replace(options, learner="crf")
    is_taken = bool(options.C or options.budget or ignored(as_crf, "rbf", task.name))
    is_taken |= options.landmarks == 0 or options.epochs == 1 or options.devices > 1
    if may_choose_learner and not is_taken and rows * len(task.labels) <= _MOST_RANKED:
        options = as_crf
    if options.learner == "crf":  # On landmarks' features, L-BFGS needs far fewer steps.
        landmarks = min(rows, _WIDE_LANDMARKS) if options.landmarks is None else options.landmarks
        options = dataclasses.replace(options, C=options.C or _RANKING_C, landmarks=landmarks)
    # Without a bias, a row that is far from all others would get even odds for every label.
    return dataclasses.replace(_by_rule(task, sites, outputs, options), kernel_bias=1.0)


def _linear_wins(task: Task, sites: Sites, outputs: Any, rbf: Recipe) -> bool:
    """Tries both kernels on a random sample of whole examples."""
    lengths = sites.lengths
    examples = np.random.default_rng(0).permutation(len(lengths))
    size = kernel_trial.sample_size(lengths.sum())
    if size < kernel_trial.LEAST_ROWS:
        return False
    examples = examples[: 1 + lengths[examples].cumsum().searchsorted(size)]
    x = rbf.matrix(task, Sites(sites.x[shapes.sites_of(examples, lengths)], lengths[examples]))
    y = np.ma.getdata(task.truth(take(outputs, examples), lengths[examples]))
    return kernel_trial.linear_wins(x[:size], y[:size], rbf.options.bandwidth or 1.0)


def _by_rule(
    task: Task, sites: Sites, outputs: Any, options: Options, clips: bool = True
) -> Recipe:
    """Returns the recipe that the data's size, density and scale suggest, with no trial."""
    x, is_table = sites.x, task.defaults.table_rows
    plain, measured = _unscaled(task, x, options), _measured(task, x)
    truth = np.ma.getdata(task.truth(outputs, sites.lengths)) if is_table else None
    kernel = _kernel(task, x, truth, options, plain.dense, len(measured) > 0)
    if kernel == "linear":
        options = dataclasses.replace(options, budget=None, landmarks=None)
    elif options.kernel == "auto":
        options = _bounded(options, x.shape[0])
    normalize = options.normalize
    if normalize == "auto":  # A given bandwidth or function is in the units of the given inputs.
        normalize = not callable(kernel) and (kernel != "rbf" or options.bandwidth is None)
    window = 0 if task.featurizer.kind == "columns" or is_table else options.window or 0

    diagonal = task.defaults.diagonal
    sample = x[:: 1 + x.shape[0] // _SAMPLE]
    scaled = plain
    if normalize and task.featurizer.kind != "columns":
        scaled = (plain.with_clipping(x) if clips else plain).balanced(x, measured)
        unit_rows = is_table and not (plain.dense or len(measured))
        scaled = dataclasses.replace(scaled, unit_rows=unit_rows)
    rows = scaled.transform(sample, np.dtype(float))
    size = (2 * window + 1) * float(scaling.squared_norms(rows).mean()) or 1.0
    factor, kernel_scale = 1.0, 1.0
    if normalize:
        factor = ((diagonal if kernel == "linear" else 1) / size) ** 0.5
        has_bias = kernel == "linear" and task.featurizer.kind != "columns"
        scaled = dataclasses.replace(scaled, factor=factor, bias=has_bias * _BIAS * diagonal**0.5)
        kernel_scale = diagonal / _diagonal(kernel, 1.0, options) if kernel != "linear" else 1.0
    else:
        diagonal = _diagonal(kernel, size, options)
    bandwidth = options.bandwidth
    if kernel == "rbf" and bandwidth is None:
        bandwidth = _BANDWIDTH * factor * ((2 * window + 1) * _variance(rows) / 2) ** 0.5 or 1.0
    C, epochs = (
        _C(task, truth, kernel, options.learner),
        _epochs(task, kernel, sites, options.learner),
    )
    if is_table and kernel == "rbf":
        C, epochs = _in_fewer_passes(C, epochs, x.shape[0], options)
    chosen = dataclasses.replace(
        options,
        kernel=kernel,
        bandwidth=bandwidth,
        normalize=normalize,
        C=options.C or C / diagonal,
        epochs=options.epochs or epochs,
        dropout=_dropout(task, options, kernel),
        miss_weight=_miss_weight(task, truth, kernel, options),
    )
    return Recipe(chosen, scaled, window, kernel_scale)


def _kernel(
    task: Task, x: HostMatrix, truth: Any, options: Options, dense: bool, measured: bool
) -> Any:
    """Returns the user's kernel, or else RBF for dense rows and linear for sparse ones."""
    if options.kernel != "auto":
        return options.kernel
    small_table = task.defaults.table_rows and measured and x.shape[0] <= _SAMPLE
    if dense or _asks_for_kernel(options) or (small_table and not _text_tells(task, x, truth)):
        return "rbf"
    return "linear"


def _asks_for_kernel(options: Options) -> bool:
    """Returns whether an option is set that only a kernel model has."""
    return any(
        value is not None for value in (options.bandwidth, options.budget, options.landmarks)
    )


def _bounded(options: Options, sites: int, on_embeddings: bool = False) -> Options:
    """Gives landmarks to a kernel that would be slow: enough to be nearly as good as exact."""
    if options.budget is not None or options.landmarks is not None or options.devices > 1:
        return options
    is_crf, is_online = options.learner == "crf", options.learner in ONLINE_LEARNERS
    if resumes_format_3(options):
        by_landmarks = on_embeddings or not resumes_format_1(options)
        return bounded_as_in_format_3(options, sites, on_embeddings or is_crf, by_landmarks)
    many = _MANY_SITES if is_online else _MANY_CRF_SITES if is_crf else _MANY_SVM_SITES
    if sites <= (_MANY_WIDE_SITES if on_embeddings else many):
        return options
    if is_online and not on_embeddings:  # So many are trained without features for each site.
        return dataclasses.replace(options, landmarks=MAX_LANDMARKS)
    most = _WIDE_LANDMARKS if on_embeddings else min(sites, _FEATURE_LANDMARKS)
    fitting = _MOST_FEATURE_CELLS // sites // 256 * 256
    if is_online and fitting < _FEWEST_LANDMARKS:
        return dataclasses.replace(options, budget=_BUDGET)
    return dataclasses.replace(options, landmarks=min(most, max(fitting, _FEWEST_LANDMARKS)))


def _in_fewer_passes(C: float, epochs: int, rows: int, options: Options) -> tuple[float, int]:
    """Returns PA-I's `C` and passes for a table, on which a pass takes time for the rows squared.

    Many rows repeat each other, as more passes would. `C` grows as the passes fall, so that a row
    can gain as much weight in all.
    """
    is_open = options.learner == "pa1" and options.C is None and options.epochs is None
    fewer = max(math.ceil(_KERNEL_VISITS / rows), _FEWEST_KERNEL_PASSES)
    if not is_open or fewer >= epochs or resumes_format_3(options):
        return C, epochs
    return C * epochs / fewer, fewer


def _dropout(task: Task, options: Options, kernel: Any) -> float:
    """Returns the share of features to hide, which only a linear model of tokens does."""
    if (
        kernel != "linear"
        or "dropout" in registry.foreign_options(task.name)
        or options.learner not in ONLINE_LEARNERS
    ):
        return 0.0
    if options.dropout is not None:
        return options.dropout
    # A kernel that the user names is trained as the papers train it.
    return _DROPOUT * (
        options.kernel == "auto" and task.featurizer.kind == "columns" and bool(options.normalize)
    )


def _miss_weight(task: Task, truth: Any, kernel: Any, options: Options) -> Any:
    """Gives the rare labels of texts a wider margin, much as Cao et al. (2019) do for classes.

    A linear model fits a rare label's few texts by their own words, and a new text has only some
    of those. With equal margins, it would seldom reach the threshold.
    """
    if options.miss_weight is not None:
        return options.miss_weight
    texts = getattr(task.featurizer.features, "texts", ())
    has_text = isinstance(task.featurizer, RowFeaturizer) and len(texts) > 0
    has_margins = options.cost == "hamming" and options.learner != "crf"
    applies = has_text and has_margins and kernel == "linear" and task.columns.may_abstain
    if not applies or resumes_format_2(options):
        return 1.0
    rows_with = truth.sum(axis=0).clip(1)
    odds = (len(truth) - rows_with) / rows_with
    return tuple((odds.clip(1) ** _MISS_EXPONENT).round(2).tolist())


def _unscaled(task: Task, x: HostMatrix, options: Options) -> Scaling:
    """Returns the scaling that only chooses dense or sparse rows, by how full they are."""
    is_array = isinstance(x, np.ndarray)
    if callable(options.kernel):
        return Scaling(is_array, x.shape[1], padded=False, holds_ids=options.normalize is not True)
    if task.featurizer.kind == "columns":
        return Scaling(False, x.shape[1])
    share, columns = scaling.density(x)
    dense = share > _DENSE_SHARE or (task.defaults.table_rows and columns <= _FEW_COLUMNS)
    dense &= is_array or x.shape[0] * columns <= _MOST_DENSE_CELLS
    if task.featurizer.kind == "named":
        dense &= bool(np.mean(x.data != 1) > 0.5) if x.size else False
    if getattr(task.featurizer.features, "texts", ()):
        dense = False
    return Scaling.of(
        x, dense=dense, compact=task.featurizer.kind == "numbered" and not (dense and is_array)
    )


def _measured(task: Task, x: HostMatrix) -> np.ndarray:
    """Returns the columns of a sparse table or of tokens' dicts that hold measurements."""
    table = task.featurizer.features
    is_table = isinstance(table, TableFeatures)
    if isinstance(x, np.ndarray) or not (
        is_table or (task.featurizer.kind == "named" and not task.defaults.table_rows)
    ):
        return np.zeros(0, int)
    columns = scaling.measurements(x)
    return columns[columns < len(table.means)] if is_table else columns


def _text_tells(task: Any, x: Any, y: np.ndarray) -> bool:
    """Returns whether rows with like text have like labels. Numbers would drown that in an RBF."""
    rarity, centred = task.featurizer.features.rarity, y - y.mean(axis=0)
    text = x[:, x.shape[1] - len(rarity) + np.flatnonzero(rarity)]
    by_others = text @ (text.T @ centred) - scaling.squared_norms(text)[:, None] * centred
    by_others -= by_others.mean(axis=0)
    lengths = np.linalg.norm(by_others) * np.linalg.norm(centred)
    return bool((by_others * centred).sum() > _CORRELATED * lengths + 1e-6)


def _diagonal(kernel: object, squared_norm: float, options: Options) -> float:
    """Returns `k(x, x)` for a row of this squared norm."""
    if kernel == "polynomial":
        return math.exp(min(options.degree * math.log(squared_norm + options.offset), 69))  # 1e30
    return squared_norm if kernel == "linear" else 1.0


def _variance(rows: HostMatrix) -> float:
    """Returns the sum of the columns' variances."""
    if isinstance(rows, np.ndarray):
        return float(rows.var(axis=0).sum())
    return max(0.0, float(scaling.squared_norms(rows).mean() - (rows.mean(axis=0) ** 2).sum()))


def _C(task: Task, truth: Any, kernel: object, learner: str) -> float:
    """Returns C for a kernel whose diagonal is 1. `truth` is needed only for a table's rows."""
    if learner == "crf":
        return task.defaults.crf_C
    if kernel == "linear":
        return task.defaults.linear_C
    if not task.defaults.table_rows:
        return _KERNEL_C
    if learner in SVMS or not task.defaults.has_pairs:
        return 1.0
    # A step moves all labels and pairs that are on. Where they are many, it must be shorter.
    on = truth.sum(axis=1)
    return 1 / max(1.0, float(np.mean(on * (on + 1) / 2)))


def _epochs(task: Task, kernel: object, sites: Any, learner: str) -> int:
    """Returns more passes for fewer sites, and fewer for a kernel, whose passes cost more."""
    if learner not in ONLINE_LEARNERS:  # These stop when they have converged.
        return WorkingSet.epochs if learner in SVMS else _CRF_STEPS
    if kernel != "linear":
        return _KERNEL_PASSES
    return int(np.clip(_WORK / (1 + sites.x.size * len(task.columns.names)), 10, 30))
