"""Keeps the vectors of training sequences on disk, so that a later run need not encode them.

Vectors give their text away, so only training writes here. The cache only saves time: an entry that
is damaged is encoded again, and a cache that cannot be used is left out.
"""

import contextlib
import hashlib
import itertools
import json
import os
import pathlib
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import platformdirs

Encode = Callable[[list[Sequence[str]]], Iterable[tuple[int, np.ndarray]]]
Say = Callable[[str], None]

_GIGABYTES = "4"
_FORMAT = 2  # Part of each key, since other versions of structjax share the folder.
_QUIET = 3  # Seconds before the progress bar shows.
_MOST_RECENT = 2**29  # Bytes.

# The vectors that were last encoded for prediction, in memory only. Tuning scores the same
# development data in each trial, and `predict_proba` often follows `predict`.
_recent: dict[str, bytes] = {}


def through_cache(
    encode: Encode,
    mark: str,
    sequences: Sequence[Sequence[str]],
    progress: bool | None,
    keep: Say | None,
) -> list[np.ndarray]:
    """Returns each sequence's vectors, flat, and calls `encode` only for those that are not stored.

    Args:
        encode: Yields the index and the vectors of each sequence, in any order.
        mark: Tells this encoder's entries from those of others.
        sequences: Of words.
        progress: Whether to show a progress bar. With None, only on a terminal.
        keep: If given, new vectors are written to the cache, and this is told where that is.
    """
    keys = [_key(mark, *words) for words in sequences]
    distinct = dict(zip(keys, sequences, strict=True))
    found = _read(distinct)
    if keep is None:
        found |= {key: vectors for key, vectors in _recent.copy().items() if key in distinct}
    missing = [key for key in distinct if key not in found]
    total = sum(len(distinct[key]) for key in missing)
    encoded = iter(encode([distinct[key] for key in missing]) if missing else ())
    first = list(itertools.islice(encoded, 1))  # A refusal comes before any word of the cache.
    import tqdm  # A model without embeddings loads a tenth sooner without it.

    hidden = None if progress is None else not progress
    with (
        _writer(keep) as write,
        tqdm.tqdm(None, "Encoding", total, unit=" words", disable=hidden, delay=_QUIET) as bar,
    ):
        for index, vectors in itertools.chain(first, encoded):
            key = missing[index]
            found[key] = vectors.astype(np.float32).tobytes()
            write(key, found[key])
            bar.update(len(distinct[key]))
    if keep is None and missing and sum(map(len, found.values())) < _MOST_RECENT:
        _recent.clear()
        _recent.update(found)
    return [np.frombuffer(found[key], np.float32) for key in keys]


def remembered(name: str, compute: Callable[[], str]) -> str:
    """Returns a fact about an encoder, so that a run which encodes nothing need not open it."""
    key = _key(name)
    if (value := _read([key]).get(key)) is None:
        value = compute().encode()
        with _writer(lambda message: None) as write:
            write(key, value)
    return value.decode()


def _read(keys: Iterable[str]) -> dict[str, bytes]:
    """Returns the entries that are stored and intact. It changes no file, as diskcache would."""
    found: dict[str, bytes] = {}
    with contextlib.suppress(sqlite3.Error):
        address = f"{(_folder() / 'cache.db').as_uri()}?mode=ro&immutable=1"
        with contextlib.closing(sqlite3.connect(address, uri=True)) as database:
            for key in keys:
                for (entry,) in database.execute("SELECT value FROM Cache WHERE key = ?", [key]):
                    if isinstance(entry, bytes) and entry[:4] == _checksum(key, value := entry[4:]):
                        found[key] = value
    return found


@contextlib.contextmanager
def _writer(say: Say | None) -> Iterator[Callable[[str, bytes], None]]:
    """Gives a function that stores an entry. It does nothing without `say`, or after a failure."""
    cache = None

    @contextlib.contextmanager
    def failure_reported() -> Iterator[None]:
        nonlocal cache
        try:
            yield
        except Exception as error:  # diskcache passes on whatever a damaged database causes.
            cache = None
            if say is not None:
                say(f"Going on without the cache in {_folder()}, which cannot be written: {error}.")

    def write(key: str, value: bytes) -> None:
        if cache is not None and len(value) < limit:
            with failure_reported():
                cache.set(key, _checksum(key, value) + value)

    with contextlib.ExitStack() as stack:
        if say is not None and (limit := _size_limit()) > 0:
            import diskcache

            with failure_reported():
                _folder().mkdir(0o700, parents=True, exist_ok=True)
                # `_read` looks only in the database, so no entry may go to a file of its own.
                settings = {"eviction_policy": "least-recently-stored", "disk_min_file_size": 2**31}
                cache = diskcache.Cache(_folder(), size_limit=limit, **settings)
                stack.callback(cache.close)
                say(f"Keeping the vectors of the training text in {_folder()}.")
        yield write


def _key(*parts: str) -> str:
    return hashlib.sha256(json.dumps([_FORMAT, *parts]).encode()).hexdigest()


def _checksum(key: str, value: bytes) -> bytes:
    return zlib.crc32(value, zlib.crc32(key.encode())).to_bytes(4)


def _folder() -> pathlib.Path:
    return platformdirs.user_cache_path("structjax").absolute() / "embeddings"


def _size_limit() -> float:
    """Returns the most bytes that the cache may hold."""
    given = os.environ.get("STRUCTJAX_EMBEDDINGS_GB") or _GIGABYTES
    try:
        return float(given) * 1e9
    except ValueError:
        raise ValueError(f"STRUCTJAX_EMBEDDINGS_GB must be a number, got {given!r}") from None
