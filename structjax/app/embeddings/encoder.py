"""Names an encoder and its revision, as a model file does, and encodes with only that one."""

import dataclasses
import functools
import hashlib
import os
import pathlib
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from structjax.app.embeddings import cache, transformer, word_vectors

Words = Sequence[Sequence[str]]

_FILE_LIKE = re.compile(r"[./~].*|.*\.(txt|vec|gz|bin)")
_READ = (".json", ".txt", ".model", ".safetensors")  # The files of a folder that count.
_DEPTH = 2 / 3  # Of the default layer. Those above it are tuned to the pretraining task.
_SAME = 0.01  # How far a function's vectors may move, as a share of their length.


@dataclasses.dataclass(frozen=True)
class Encoder:
    """Gives a vector for each word of each sequence.

    Attributes:
        kind: "hub", "folder", "file" or "function".
        source: The model's name, its absolute path, or the function.
        revision: The commit on the hub, or the SHA-256 of the files.
        layer: Which hidden layer a transformer gives.
        probe: For a function, one sequence and the vectors that it gave.
    """

    kind: str
    source: Any
    revision: str = ""
    layer: int | None = None
    probe: tuple[tuple[str, ...], np.ndarray] | None = None

    @staticmethod
    def of(source: Any, layer: int | None = None) -> "Encoder":
        """Finds the encoder that the option `embeddings` names, as it is now."""
        if callable(source):
            found = Encoder("function", source)
        elif os.path.exists(path := os.path.abspath(os.path.expanduser(source))):
            found = Encoder("folder" if os.path.isdir(path) else "file", path, _digest(path))
        elif _FILE_LIKE.fullmatch(source):
            raise FileNotFoundError(f"embeddings={source!r}: there is no such file or folder")
        else:
            found = Encoder("hub", source, transformer.hub_revision(source))
        if found.kind in ("hub", "folder"):
            layer = found._checked_layer(layer)
        elif layer is not None:
            raise ValueError(f"embedding_layer is for a transformer, and not for a {found.kind}")
        return dataclasses.replace(found, layer=layer)

    def marked(self, sequences: Words) -> "Encoder":
        """Returns the encoder with what tells it from others, if it has no revision."""
        if self.kind != "function":
            return self
        words = tuple(min(sequences, key=lambda own: (not len(own), abs(len(own) - 8))))
        return dataclasses.replace(self, probe=(words, self([words])))

    def moved(self, source: Any) -> "Encoder":
        """Returns the same encoder at another place, or raises if that holds another one."""
        if callable(source) != (self.kind == "function"):
            raise ValueError(f"the model needs {self}, and was given {source!r}")
        if self.probe is not None:
            (words, old), other = self.probe, dataclasses.replace(self, source=source)
            new = other([words])
            if new.shape != old.shape or np.linalg.norm(new - old) > _SAME * np.linalg.norm(old):
                raise ValueError("embeddings is another function than the model was trained with")
            return other
        if source == self.source:
            return self
        if (other := Encoder.of(source, self.layer)).revision != self.revision:
            raise ValueError(f"the model needs {self}, and was given {other}")
        return other

    def __call__(
        self, sequences: Words, progress: bool | None = False, *, pooled: bool = False
    ) -> np.ndarray:
        """Returns `[words, width]` of all sequences, or if `pooled` the mean of each."""
        if not (filled := [list(own) for own in sequences if len(own)]):
            return np.zeros((0, 0), np.float32)
        if self.kind in ("folder", "file"):
            self._check_unchanged()

        def encode(some: Words) -> Iterator[tuple[int, np.ndarray]]:
            for index, vectors in self._each(some):
                yield index, vectors.mean(axis=0, keepdims=True) if pooled else vectors

        if self.kind in ("function", "file"):
            return np.concatenate([vectors for _, vectors in encode(filled)])
        transformer.check_installed()
        mark = f"{self.revision} {self.layer}{' pooled' * pooled}"
        found = zip(cache.through_cache(encode, mark, filled, progress), filled, strict=True)
        return np.concatenate([flat.reshape(1 if pooled else len(own), -1) for flat, own in found])

    def _each(self, sequences: Words) -> Iterator[tuple[int, np.ndarray]]:
        if self.kind == "function":
            return enumerate(_checked(self.source(sequences), sequences))
        if self.kind == "file":
            return enumerate(word_vectors.looked_up(self.source, self.revision, sequences))
        return transformer.encoded(self.source, self.revision, self.layer or 0, sequences)

    def __str__(self) -> str:
        if self.kind == "function":
            return "a function as its embeddings"
        return f"the embeddings {self.source} at revision {self.revision[:12]}"

    def _checked_layer(self, layer: int | None) -> int:
        transformer.check_installed()
        depth = functools.partial(transformer.depth, self.source, self.revision)
        layers = cache.remembered(f"{self.revision} layers", depth)
        if layer is not None and layer > layers:
            raise ValueError(f"embedding_layer is {layer}, but {self.source} has {layers} layers")
        return round(_DEPTH * layers) if layer is None else layer

    def _check_unchanged(self) -> None:
        if not os.path.exists(self.source):
            raise ValueError(f"the model needs {self}, which are gone: name their new place")
        if _digest(self.source) != self.revision:
            raise ValueError(f"the model needs {self}, but that {self.kind} has changed")


def _digest(path: str) -> str:
    """Returns the SHA-256 of a file, or of those of a folder that a transformer reads."""
    place = pathlib.Path(path)
    files = sorted(f for f in place.iterdir() if f.suffix in _READ) if place.is_dir() else [place]
    if place.is_dir() and not any(file.suffix == ".safetensors" for file in files):
        raise ValueError(f"{path} has no .safetensors weights, and pickled ones could run code")
    each = (_file_digest(file, file.stat().st_mtime_ns, file.stat().st_size) for file in files)
    return hashlib.sha256(b"".join(each)).hexdigest()


@functools.cache
def _file_digest(path: pathlib.Path, changed: int, size: int) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _checked(arrays: Any, sequences: Words) -> list[np.ndarray]:
    """Returns what a user's function gave as matrices, or raises and names the cause."""
    arrays = [np.asarray(array, np.float32) for array in arrays]
    if len(arrays) != len(sequences):
        raise ValueError(f"embeddings gave {len(arrays)} arrays for {len(sequences)} sequences")
    for array, words in zip(arrays, sequences, strict=True):
        if array.shape != (len(words), *arrays[0].shape[-1:]) or not np.isfinite(array).all():
            raise ValueError(
                f"embeddings must give a row of finite numbers for each word, all equally long, "
                f"but gave shape {array.shape} for the {len(words)} words {words[:5]}"
            )
    return arrays
