"""Gives all estimators their options, their training, and the ways to judge a model."""

import dataclasses
import logging
import numbers
import pkgutil
import warnings
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, check_random_state

from structjax.app.data.examples import Examples
from structjax.app.estimators.predictor import Predictor, keywords, listed
from structjax.app.model import explanation, judging, model_file, preparing, tuning, uncertainty
from structjax.app.model import report as page
from structjax.app.model.model import Model
from structjax.app.model.training import Reporter, Training
from structjax.app.options import Options, checked_bias, checked_size
from structjax.app.protocols.labelled import Labelled, take
from structjax.host import archive, forking

_LOG = logging.getLogger("structjax")


class Estimator(Predictor, BaseEstimator):
    """The options are those of `structjax train`, with `random_state` for its `seed`.

    What the data chose is in `options_` after `fit`, and is logged to "structjax" at level INFO.
    `verbose=True` also shows a progress bar.
    """

    _task: ClassVar[str]

    def __init__(
        self,
        *,
        kernel: Any = "auto",
        degree: int = 2,
        offset: float = 1.0,
        bandwidth: float | None = None,
        normalize: bool | str = "auto",
        learner: str = "auto",
        C: float | None = None,
        cost: str = "hamming",
        cost_scale: float = 1.0,
        miss_weight: float | Sequence[float] | dict[Any, float] | None = None,
        rival: str = "max_loss",
        margin: str = "linear",
        epochs: int | None = None,
        tol: float = 0.01,
        average: bool = True,
        shuffle: bool = True,
        order: int = 1,
        window: int | None = None,
        scheme: str = "auto",
        tag_names: str | Sequence[str] | None = None,
        unknown: Any = None,
        gazetteer: Any = None,
        templates: str | Sequence[str] | None = None,
        word_features: Any = None,
        dropout: float | None = None,
        nonempty: bool | str = "auto",
        hierarchy: str | archive.Path | dict[Any, Any] | None = None,
        find_rules: bool | str = "auto",
        recall_bias: float | dict[Any, float] = 0.0,
        tune_biases: bool = False,
        budget: int | None = None,
        landmarks: int | None = None,
        embeddings: Any = None,
        embedding_layer: int | None = None,
        labels: str | Sequence[str] | None = None,
        ignore: str | Sequence[str] | None = None,
        group: str | None = None,
        links: str | None = None,
        speaker: str | None = None,
        time: str | None = None,
        random_state: Any = 0,
        devices: int = 1,
        checkpoint: archive.Path | None = None,
        init: archive.Path | None = None,
        tune: bool = False,
        verbose: bool = False,
    ) -> None:
        self.__dict__.update({k: v for k, v in locals().items() if k != "self"})

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        X_dev: Any = None,
        y_dev: Any = None,
    ) -> Self:
        """Trains from zero, or from the model that `init` names.

        Args:
          X: The inputs.
          y: Their outputs.
          sample_weight: How many times each example counts.
          X_dev: Development inputs, which pick the best epoch and calibrate the confidence.
          y_dev: Their outputs.
        """
        forking.check_jax_is_usable()
        self.__dict__.pop("model_", None)
        training = self._begin(X, y, sample_weight, None, self._options())
        has_dev = X_dev is not None or y_dev is not None
        dev = self._labelled(training.model, X_dev, y_dev) if has_dev else None
        self.model_ = tuning.train_and_tune(training, dev)
        return self

    def partial_fit(
        self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Makes one pass over more examples. The first call settles the kernel.

        Args:
          X: The inputs, which may bring new features.
          y: Their outputs. A tagger also takes new tags.
          classes: At the first call, all classes or tags, if `y` lacks some.
          sample_weight: How many times each example counts.
        """
        forking.check_jax_is_usable()
        if not hasattr(self, "model_"):
            options = self._options()
            preparing.check_online(options)
            if options.tune or options.tune_biases:
                raise ValueError("tune and tune_biases need all the data at once: call fit first")
            training = self._begin(
                X, y, sample_weight, classes, dataclasses.replace(options, epochs=1)
            )
            options = preparing.inherited(options, training.model.options)
            self.model_ = dataclasses.replace(training.run(), options=options)
        else:
            data = self._labelled(self.model_, X, y)._replace(weights=sample_weight)
            options = preparing.inherited(self._options(), self.model_.options)
            self.model_ = preparing.further(self.model_, data, options, self._reporter()).run()
        return self

    def compatibility(self, X: Any, y: Any) -> np.ndarray:
        """Returns the score `F(x, y)` of each input with its given output, of shape `[examples]`.

        Args:
          X: The inputs.
          y: An output for each, in the form that `fit` takes.
        """
        check_is_fitted(self)
        inputs, outputs, _ = self._labelled(self.model_, X, y)
        return self.model_.score(inputs, devices=self.devices).compatibility(outputs)

    def evaluate(
        self, X: Any, y: Any = None, *, against: Any = None, report: archive.Path | None = None
    ) -> dict[str, Any]:
        """Returns the scores that `structjax evaluate --json` prints.

        Args:
          X: The inputs.
          y: Their gold outputs.
          against: Another fitted estimator, to compare this one with by a paired test.
          report: Where to write the HTML page of errors.
        """
        if report is not None:
            page.check_replaceable(report)
        if not isinstance(against, Estimator | None):
            raise TypeError(f"against must be a fitted estimator, got {against!r}")
        judged = self._judged(X, y, report is not None)
        summary = judged.summary(against and against._judged(X, y, False))
        if report is not None:
            page.write(report, judged, summary)
        return summary

    def uncertain(self, X: Any, count: int) -> np.ndarray:
        """Returns the places in `X` of the inputs that most need annotating, most uncertain first.

        Args:
          X: The inputs.
          count: How many to pick.
        """
        return uncertainty.to_annotate(self._scored(X), checked_size("count", count))

    def explain(
        self, X: Any, example: int = 0, *, token: int | None = None, X_train: Any = None
    ) -> list[dict[str, Any]]:
        """Returns the decisions about one input, each with the strongest reasons for and against.

        A decision has the `start`, `end` and `text` of its tokens, its `label`, the likeliest
        `rival`, and the `lead` that the input gives to the first. None stands for no label. Each of
        its `reasons` has a `weight`, which is its share of that lead.

        Args:
          X: The inputs.
          example: Which of them, from 0.
          token: Which of its tokens. By default, all that are not tagged `O`.
          X_train: The training inputs, by which a kernel model's reasons name examples.
        """
        check_is_fitted(self)
        inputs = take(self._inputs(X), np.array([example]))
        training = None if X_train is None else self._inputs(X_train)
        return explanation.explained(self.model_, self._score(inputs), token, training)

    def compress(self, rows: int) -> Self:
        """Shrinks a fitted kernel model, as the function `compress` does.

        Args:
          rows: The most support rows to keep.
        """
        check_is_fitted(self)
        self.model_ = self.model_.compressed(rows)
        return self

    def save(self, path: archive.Path) -> None:
        """Writes the file that `structjax.load` and the command line open.

        Args:
          path: A new or empty file, or an earlier model. Any other raises `FileExistsError`.
        """
        check_is_fitted(self)
        bias = checked_bias(self._setting("recall_bias"))  # It may have been set since `fit`.
        self.model_.bias(bias)
        options = dataclasses.replace(self.model_.options, recall_bias=bias)
        model_file.save(dataclasses.replace(self.model_, options=options), path)

    @property
    def options_(self) -> dict[str, Any]:
        """The options, with what the data chose in place of None and "auto"."""
        check_is_fitted(self)
        return keywords(self.model_.recipe.chosen)

    @property
    def trials_(self) -> list[Any]:
        """What `tune` tried: each trial's `round`, `examples`, changed `options` and `f1`."""
        check_is_fitted(self)
        return list(self.model_.trials)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the class by its public name, and the model in the form of its file."""
        state, kind = dict(vars(self)), type(self)
        if "model_" in state:
            state["model_"] = model_file.for_pickle(self.model_)
        is_ours = kind.__module__.startswith("structjax.")
        return object.__new__, (_Public(kind.__name__) if is_ours else kind,), state

    def __copy__(self) -> Self:
        same = object.__new__(type(self))
        same.__dict__.update(self.__dict__)
        return same

    def __setstate__(self, state: dict[str, Any]) -> None:
        Estimator.__init__(self)  # An option that is newer than the pickle gets its default.
        self.__dict__.update(state)
        self.__dict__.pop("_sklearn_version", None)
        if isinstance(model := state.get("model_"), Model):  # As `load_old_pickle` gives it.
            model = model_file.for_pickle(model)
        if model is not None:
            self.model_ = model_file.from_pickle(*model)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.target_tags.required = False, True
        return tags

    def _begin(self, X: Any, y: Any, weights: Any, classes: Any, options: Options) -> Training:
        """Returns the training of a new model, or of the saved one that `init` names."""
        if options.init is not None:
            if (model := preparing.open_saved(options)).task.name != self._task:
                raise ValueError(
                    f"{options.init} is for the task {model.task.name}, not {self._task}"
                )
            data = self._labelled(model, X, y)._replace(weights=weights)
            return preparing.from_saved(model, data, self._reporter())
        label_set, data = self._first_examples(X, y, classes)
        data = data._replace(weights=weights)
        return preparing.begin(self._task, data, options, self._reporter(), {}, label_set)

    # A task's estimator overrides the next three, to convert users' forms to the task's.

    @staticmethod
    def _of_file(examples: Examples) -> tuple[Any, Any]:
        """Returns a file's examples as `X` and `y`, for `structjax.read`."""
        return list(examples.inputs), list(examples.outputs or ())

    def _first_examples(self, X: Any, y: Any, classes: Any) -> tuple[Any, Labelled]:
        """Returns the `label_set` for `Task.begin`, and the examples of a new model."""
        return classes, self._labelled(None, X, y)

    def _labelled(self, model: Model | None, X: Any, y: Any) -> Labelled:
        """Returns `X` and `y` in the task's forms. `model` is None before the first training."""
        if X is None or y is None:
            raise ValueError(f"{type(self).__name__} needs both inputs and outputs, got None")
        return Labelled(self._inputs(X), listed(y))

    def _judged(self, X: Any, y: Any, for_report: bool) -> judging.Judged:
        """Sets its predictions for `X` against `y`."""
        check_is_fitted(self)
        inputs, gold, _ = self._labelled(self.model_, X, y)
        scored = self._score(inputs)
        if len(gold) != len(scored.lengths):
            raise ValueError(f"there are {len(scored.lengths)} inputs, but {len(gold)} outputs")
        shown = judging.shown(inputs, len(gold)) if for_report else ()
        reliability = judging.reliability(scored, gold) if for_report else None
        metrics, best = scored.task.metrics, list(scored.best())
        probabilities = scored.probabilities() if metrics.of_probabilities else None
        return judging.Judged(metrics, gold, best, shown, reliability, probabilities)

    def _options(self) -> Options:
        """Returns its parameters as checked `Options`."""
        given = self.get_params(deep=False)
        seed = given.pop("random_state")
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        del given["verbose"]
        return Options(**given, seed=int(seed)).checked()

    def _reporter(self) -> Reporter:
        return Reporter(warnings.warn, _LOG.info, bool(self.verbose))


class _Public(str):
    """The name of one of our classes, which unpickles as that class wherever it has moved to."""

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (f"structjax:{self}",)
