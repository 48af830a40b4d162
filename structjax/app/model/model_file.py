"""Saves a model as arrays and JSON, and opens it without running any code from the file.

Each dataclass is stored under its name with its fields. If either changes, `RENAMED` must say so.
A new field needs a default, and a new `VERSION`.
"""

import dataclasses
import functools
import json
import typing
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy

from structjax.app import registry
from structjax.app.model.embedded import Embedded
from structjax.app.model.learned import Learned
from structjax.app.model.model import Model
from structjax.app.model.recipe import Recipe
from structjax.app.options import Options
from structjax.app.tables.clipping import Clipping
from structjax.app.tables.scaling import Scaling
from structjax.app.text.embeddings.encoder import Encoder
from structjax.app.text.embeddings.sentences import Dense, SentenceModules
from structjax.host import archive

VERSION = 3

RENAMED = {"Fences": "Clipping", "fences": "clipping"}  # Names in formats 1 and 2, and today's.

_COMMON = {
    kind.__name__: kind
    for kind in (
        *(Model, Options, Recipe, Scaling, Clipping, Learned),
        *(Embedded, Encoder, SentenceModules, Dense),
    )
}
_LONG = 64  # Longer lists of strings stand outside the header.


def save(model: Model, path: archive.Path) -> None:
    """Writes the model to a temporary file, and renames that to `path`."""

    def placeless(options: Options) -> Options:
        return dataclasses.replace(options, checkpoint=None, devices=1)

    stored = dataclasses.replace(
        model,
        learned=model.learned.finished(),
        options=placeless(model.options),
        recipe=dataclasses.replace(
            model.recipe,
            options=placeless(model.recipe.options),
            scaling=dataclasses.replace(model.recipe.scaling, recent=()),
        ),
    )
    arrays: dict[str, np.ndarray] = {}
    header = {
        "task": model.task.name,
        "model": _packed(stored, "model", arrays, _classes(model.task.name)),
    }
    header["needs_kernel"] = callable(model.options.kernel)
    header["needs_embeddings"] = callable(model.options.embeddings)
    archive.write(path, "model", VERSION, header, arrays)


def load(
    path: archive.Path, kernel: Any = None, embeddings: Any = None, word_features: Any = None
) -> Model:
    """Opens a model. It needs again any function that it was trained with.

    `embeddings` may also say where its encoder is now.
    """
    header, arrays = archive.read(path, "model", VERSION)
    if bool(header.get("needs_kernel")) != (kernel is not None):
        raise ValueError(
            f"{path} was trained with a function as its kernel, which a file cannot hold: open it "
            "in Python with structjax.load(path, kernel=...)"
            if kernel is None
            else f"{path} has a built-in kernel, so load takes no kernel for it"
        )
    if header.get("needs_embeddings") and embeddings is None:
        raise ValueError(
            f"{path} was trained with a function as its embeddings, which a file cannot hold: open "
            "it in Python with structjax.load(path, embeddings=...)"
        )
    with archive.damage_reported(path, "model"):
        model: Model = _model_of(header["model"], arrays, kernel)
        _check_whole(model)
    model = model.with_word_features(word_features)
    return model if embeddings is None else model.with_embeddings(embeddings)


def for_pickle(model: Model) -> tuple[int, Any, dict[str, np.ndarray]]:
    """Returns a model in the file's form, which names no module. Users' own objects stay in it."""
    arrays: dict[str, np.ndarray] = {}
    return (
        VERSION,
        _packed(model, "model", arrays, _classes(model.task.name), as_json=False),
        arrays,
    )


def from_pickle(version: int, fields: Any, arrays: dict[str, np.ndarray]) -> Model:
    """Undoes `for_pickle`."""
    if version > VERSION:
        raise ValueError(f"the pickle has format version {version}: upgrade structjax")
    return _model_of(fields, arrays, None)


def _model_of(stored: Any, arrays: Mapping[str, np.ndarray], function: Any) -> Model:
    """Unpacks a model, and imports only its own task."""
    name = stored["fields"]["task"]["class"]
    tasks = {entry.task.rpartition(":")[2]: task for task, entry in registry.TASKS.items()}
    return _unpacked(stored, arrays, _classes(tasks[name]), function)


@functools.cache
def _classes(task_name: str) -> Mapping[str, type]:
    """Returns, by name, the only classes that a file of this task can make.

    They are the common ones, the task's, and the dataclasses that its annotations lead to.
    """
    classes: dict[str, type] = dict(_COMMON)
    annotations: list[Any] = [registry.task_class(task_name)]
    while annotations:
        kind = annotations.pop()
        annotations += typing.get_args(kind)
        if (
            isinstance(kind, type)
            and dataclasses.is_dataclass(kind)
            and kind.__name__ not in classes
        ):
            classes[kind.__name__] = kind
            annotations += typing.get_type_hints(kind).values()
    return classes


def _check_whole(model: Model) -> None:
    """Raises unless the weights are finite, and have the shapes that the rest implies."""
    (columns, shared), embedded = model.sizes, model.recipe.embedded
    views: list[Any] = [(model.learned, model.recipe.width)]
    if embedded is not None:
        views.append((model.learned.embedded, embedded.width(model.task)))
    for learned, width in views:
        rows = width if learned.support is None else learned.support.shape[0]
        actual = learned.weights.shape, learned.shared.shape, learned.width
        if actual != ((rows, columns), (shared,), width):
            raise ValueError("its arrays do not fit its header")
        if not (np.isfinite(learned.weights).all() and np.isfinite(learned.shared).all()):
            raise ValueError("its weights are not finite")


def _packed(
    value: Any,
    name: str,
    arrays: dict[str, np.ndarray],
    classes: Mapping[str, type],
    as_json: bool = True,
) -> Any:
    """Returns `value` as JSON, with its arrays moved to `arrays` under `name` as a prefix."""

    def part(key: Any, item: Any) -> Any:
        return _packed(item, f"{name}.{key}", arrays, classes, as_json)

    if isinstance(value, np.ndarray):
        if value.ndim == 2 and np.count_nonzero(is_set := value != 0) < value.size / 3:
            places = np.flatnonzero(is_set)
            small = places.astype(np.min_scalar_type(value.size))
            return {"mostly_zero": part("entries", (value.shape, small, value.take(places)))}
        arrays[name] = value
        return {"array": name}
    if scipy.sparse.issparse(value):
        return {"csr": part("csr", (value.data, value.indices, value.indptr, value.shape))}
    if dataclasses.is_dataclass(value) and classes.get(type(value).__name__) is type(value):
        fields = {f.name: part(f.name, getattr(value, f.name)) for f in dataclasses.fields(value)}
        return {"class": type(value).__name__, "fields": fields}
    if isinstance(value, Mapping):
        return {"keys": part("keys", tuple(value)), "values": part("values", tuple(value.values()))}
    if isinstance(value, tuple | list):
        if len(value) > _LONG and isinstance(value, tuple) and set(map(type, value)) <= {str, int}:
            return {"json": part("json", np.frombuffer(json.dumps(value).encode(), np.uint8))}
        items = [part(*item) for item in enumerate(value)]
        return items if isinstance(value, list) else {"tuple": items}
    if not as_json:
        return value
    if callable(value):
        return {"function": None}
    if value is None or isinstance(
        value := getattr(value, "item", lambda: value)(), str | int | float
    ):
        return value
    raise TypeError(f"a model file holds labels that are strings or numbers, not {value!r}")


def _unpacked(
    value: Any, arrays: Mapping[str, np.ndarray], classes: Mapping[str, type], function: Any
) -> Any:
    """Undoes `_packed`, and puts `function` where one was left out."""

    def part(item: Any) -> Any:
        return _unpacked(item, arrays, classes, function)

    match value:
        case list():
            return list(map(part, value))
        case {"array": name}:
            return arrays[name]
        case {"mostly_zero": entries}:
            shape, places, values = part(entries)
            array = np.zeros(shape, values.dtype)
            array.reshape(-1)[places] = values
            return array
        case {"csr": parts}:
            *entries, shape = part(parts)
            matrix = scipy.sparse.csr_array(tuple(entries), shape)
            matrix.check_format()
            return matrix
        case {"class": name, "fields": fields}:
            kind = classes[RENAMED.get(name, name)]
            return kind(**{RENAMED.get(key, key): part(item) for key, item in fields.items()})
        case {"keys": keys, "values": values}:
            return dict(zip(part(keys), part(values), strict=True))
        case {"json": text}:
            return tuple(json.loads(part(text).tobytes()))
        case {"tuple": items}:
            return tuple(map(part, items))
        case {"function": None}:
            return function
    return value
