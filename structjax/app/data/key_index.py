"""Looks up and orders many 64-bit keys at once."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

MIXER = np.uint64(0x9E3779B97F4A7C15)  # Odd, so that multiplying by it loses nothing.

_FEW = 256  # A dict numbers so many keys in less time than NumPy's calls take.
_MOST_COUNTED = 2**15 - 1  # NumPy sorts 16-bit numbers in linear time.


def finder(keys: np.ndarray, groups: Sequence[np.ndarray]) -> Callable[[np.ndarray], np.ndarray]:
    """Returns a function that gives the places of keys in `keys`, and -1 for those not there.

    Each group lists some places. The function takes a row of keys to look for in each group. The
    keys of a group are scrambled and sorted, so that their top bits say where to start looking.
    That is several times faster than a binary search.

    >>> find = finder(np.array([2**40, 7, 7], np.uint64), [np.array([0, 1]), np.array([2])])
    >>> find(np.array([[7, 8, 2**40]] * 2, np.uint64)).tolist()
    [[1, -1, 0], [2, -1, -1]]
    """
    tables = [_table(keys, group) for group in groups]
    scrambled, places, counts, shifts = map(np.concatenate, zip(*tables, strict=True))
    starts = counts.cumsum(dtype=np.int32) - counts
    sizes = 2 ** (64 - shifts.astype(int))
    bases, shifts = (sizes.cumsum() - sizes)[:, None], shifts[:, None]

    def find(rows: np.ndarray) -> np.ndarray:
        rows = rows * MIXER
        buckets = (rows >> shifts).view(np.int64)
        buckets += bases
        wanted = rows.ravel()
        at = starts.take(buckets.ravel()).astype(np.intp)
        met = scrambled.take(at)
        behind = (met < wanted).nonzero()[0]
        while behind.size:
            at[behind] += 1
            met[behind] = later = scrambled.take(at[behind])
            behind = behind[later < wanted[behind]]
        return np.where(met == wanted, places.take(at), -1).reshape(rows.shape)

    return find


def small_finder(
    keys: np.ndarray, groups: Sequence[np.ndarray]
) -> Callable[[np.ndarray], np.ndarray]:
    """Returns a quicker finder for keys that are small enough to index a table.

    It takes a row of keys for every group.
    """
    sizes = np.array([[int(keys[group].max(initial=0)) + 2] for group in groups])
    starts, table = sizes.cumsum(axis=0) - sizes, np.full(sizes.sum(), -1, np.int32)
    for start, group in zip(starts, groups, strict=True):
        table[start + keys[group].view(np.int64)] = group
    lasts = sizes - 1  # The place of any larger key.
    return lambda rows: table.take(np.minimum(rows.view(np.int64), lasts) + starts)


def _table(keys: np.ndarray, places: np.ndarray) -> tuple[Any, ...]:
    """Builds the hash table of one group of keys.

    Returns the hashes in order, each one's place in `keys`, the sizes of the buckets, and the shift
    that turns a hash into its bucket.
    """
    scrambled = keys[places] * MIXER
    order = scrambled.argsort()
    scrambled = np.append(scrambled[order], ~np.uint64(0))  # No search passes the last.
    places = np.append(places[order], -1).astype(np.int32)
    shift = np.uint64(62 - len(order).bit_length())
    counts = np.bincount((scrambled >> shift).view(np.int64))
    return scrambled, places, counts.astype(np.int32), [shift]


def by_frequency(keys: np.ndarray, repeats: np.ndarray | None = None) -> np.ndarray:
    """Returns the distinct keys, the most frequent first, so that those share cache lines.

    Small keys are counted, which is far quicker than sorting them. Only those may have `repeats`.
    """
    if repeats is not None or keys.max(initial=0) < len(keys):
        counts = np.bincount(keys.view(np.int64), repeats)
        keys, counts = np.flatnonzero(counts).astype(np.uint64), counts[counts > 0]
    else:
        keys, counts = np.unique(keys, return_counts=True)
    rarity = -counts.clip(max=_MOST_COUNTED).astype(np.int16)
    return keys[rarity.argsort(kind="stable")]


def numbered(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Numbers keys in the order in which they first come. Also returns those first places.

    >>> [part.tolist() for part in numbered(np.array([7, 7, 2, 7, 5], np.uint64))]
    [[0, 0, 1, 0, 2], [0, 2, 4]]
    """
    if len(keys) < _FEW:
        seen: dict[int, int] = {}
        places = [seen.setdefault(key, place) for place, key in enumerate(keys.tolist())]
        firsts = np.array([*seen.values()], int)
        return np.asarray(firsts.searchsorted(places)), firsts
    ranks: np.ndarray = keys.view(np.int64)
    if keys.max() >= len(keys):  # Smaller keys index a table themselves.
        distinct = np.sort(keys)
        distinct = distinct[np.append(True, distinct[1:] != distinct[:-1])]
        ranks = finder(distinct, [np.arange(len(distinct))])(keys[None])[0].astype(np.intp)
    firsts = np.full(ranks.max() + 1, len(keys))
    np.minimum.at(firsts, ranks, np.arange(len(keys)))
    firsts = np.sort(firsts[firsts < len(keys)])
    numbers = np.empty(ranks.max() + 1, np.intp)
    numbers[ranks[firsts]] = np.arange(len(firsts))
    return numbers.take(ranks), firsts
