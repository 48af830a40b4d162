"""Gives all estimators their answers, for which they need not import scikit-learn."""

import dataclasses
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from structjax.app.model.model import Model
from structjax.app.options import Options, checked_count, checked_size
from structjax.app.protocols.scored import Scored


class Predictor:
    """The half of an estimator that answers. A task overrides `_inputs` and `_outputs`."""

    devices: int
    init: Any
    model_: Model

    def predict(self, X: Any) -> Any:
        """Returns the best output of each input.

        Args:
          X: Inputs of the kind that `fit` took.
        """
        return self._outputs(self._scored(X).best())

    def predict_nbest(self, X: Any, k: int) -> list[list[tuple[Any, float]]]:
        """Returns, for each input, pairs of an output and its score, best first.

        Args:
          X: The inputs.
          k: The most pairs that an input gets.
        """
        found = self._scored(X).nbest(checked_count("k", k))
        return [[(self._outputs([y])[0], score) for y, score in pairs] for pairs in found]

    def warm_up(self, longest: int = 256) -> Self:
        """Does ahead of time the work that would slow down the first answers.

        It builds the lookup tables, opens any encoder, and compiles what the model needs of JAX.
        After that, predictions and their probabilities compile nothing, for any number of inputs.
        A server that forks its workers must call it in each worker.

        Args:
          longest: The most tokens in a sequence, or utterances in a conversation, to prepare for.
            A longer input is answered too, but may have to wait for the compiler.
        """
        self._check_fitted()
        self.model_.warm_up(checked_size("longest", longest), self.devices)
        return self

    def _inputs(self, X: Any) -> Any:
        """Returns `X` in the task's form."""
        return listed(X)

    def _outputs(self, outputs: Any) -> Any:
        """Returns the task's predictions in the form of `y`."""
        return list(outputs)

    def _scored(self, X: Any) -> Scored:
        self._check_fitted()
        return self._score(self._inputs(X))

    def _score(self, inputs: Any) -> Scored:
        bias = self._setting("recall_bias")
        return self.model_.score(inputs, devices=self.devices, recall_bias=bias)

    def _setting(self, name: str) -> Any:
        """Returns an option as it is now. With `init`, one left at its default is the model's."""
        value, goes_on = getattr(self, name), self.init is not None and hasattr(self, "model_")
        is_held = goes_on and np.array_equal(value, getattr(Options, name))
        return getattr(self.model_.options, name) if is_held else value

    def _check_fitted(self) -> None:
        """Raises scikit-learn's `NotFittedError` if there is no model."""
        if not hasattr(self, "model_"):
            from sklearn.utils.validation import check_is_fitted

            check_is_fitted(self)


def keywords(options: Options) -> dict[str, Any]:
    """Returns options as an estimator takes them."""
    fields = {field.name: getattr(options, field.name) for field in dataclasses.fields(options)}
    return {"random_state": fields.pop("seed"), **fields}


def listed(items: Any) -> Any:
    """Reads generators and pandas' series once. Whatever else is wrong, the task names."""
    if not isinstance(items, Iterable):
        raise TypeError(
            f"inputs and outputs must be lists with an item for each example, got {items!r}"
        )
    return items if isinstance(items, str) or getattr(items, "ndim", 1) == 2 else list(items)
