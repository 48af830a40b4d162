"""Keeps encoded sequences on disk, so that no run encodes what an earlier one has."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import platformdirs
import tqdm

Encode = Callable[[list[Sequence[str]]], Iterable[tuple[int, np.ndarray]]]

_GIGABYTES = "4"
_QUIET = 3  # Seconds before the progress bar shows.


def through_cache(
    encode: Encode, mark: str, sequences: Sequence[Sequence[str]], progress: bool | None
) -> list[np.ndarray]:
    """Returns each sequence's vectors, flat. What `encode` has to give is kept under `mark`."""
    keys = [hashlib.sha256(json.dumps([mark, *own]).encode()).hexdigest() for own in sequences]
    distinct = dict(zip(keys, sequences, strict=True))
    with _opened() as cache:
        with cache.transact():
            found = {key: cache.get(key) for key in distinct}
        missing = [key for key, vectors in found.items() if vectors is None]
        words = sum(len(distinct[key]) for key in missing)
        hidden = None if progress is None else not progress
        with tqdm.tqdm(None, "Encoding", words, unit=" words", disable=hidden, delay=_QUIET) as bar:
            for index, vectors in encode([distinct[key] for key in missing]) if missing else ():
                found[missing[index]] = stored = vectors.astype(np.float32).tobytes()
                if len(stored) < cache.size_limit:
                    cache[missing[index]] = stored
                bar.update(len(distinct[missing[index]]))
    return [np.frombuffer(found[key], np.float32) for key in keys]


def remembered(key: str, compute: Callable[[], int]) -> int:
    """Returns a fact about an encoder, so that a run which encodes nothing need not open it."""
    with _opened() as cache:
        if (value := cache.get(key)) is None:
            cache[key] = value = compute()
    return value


def _opened() -> Any:
    import diskcache

    limit = float(os.environ.get("STRUCTJAX_EMBEDDINGS_GB", _GIGABYTES)) * 1e9
    folder = platformdirs.user_cache_path("structjax") / "embeddings"
    folder.mkdir(0o700, parents=True, exist_ok=True)  # Vectors give their text away.
    settings = {"eviction_policy": "least-recently-used", "disk_min_file_size": 2**24}
    return diskcache.Cache(folder, size_limit=limit, **settings)
