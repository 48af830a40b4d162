"""Finds and numbers many 64-bit keys at once, several times faster than NumPy's own ways."""

import numpy as np

MIXER = np.uint64(0x9E3779B97F4A7C15)  # Odd, so that multiplying by it loses nothing.

_MOST_COUNTED = 2**15 - 1  # NumPy sorts 16-bit numbers in linear time.
_FEW = 256  # Keys that a dict numbers in less time than NumPy's calls take.


class KeyIndex:
    """Numbers the distinct keys of a vector from 0, in an order of its own.

    The keys are scrambled and sorted, so their top bits say where to start looking.
    """

    def __init__(self, keys: np.ndarray) -> None:
        scrambled, _ = counted(keys * MIXER)
        bits = 2 + len(scrambled).bit_length()
        self._shift = np.uint64(64 - bits)
        self._keys = np.append(scrambled, ~np.uint64(0))  # No search passes the last.
        counts = np.bincount((scrambled >> self._shift).view(np.int64), minlength=2**bits)
        self._starts = np.append(np.int32(0), counts.cumsum(dtype=np.int32))

    def __len__(self) -> int:
        return len(self._keys) - 1

    def find(self, keys: np.ndarray) -> np.ndarray:
        """Returns the number of each key, or `len(self)` for one that it does not have."""
        wanted = keys * MIXER
        at = self._starts.take((wanted >> self._shift).view(np.int64)).astype(np.intp)
        met = self._keys.take(at)
        behind = (met < wanted).nonzero()[0]
        while behind.size:
            at[behind] += 1
            met[behind] = later = self._keys.take(at[behind])
            behind = behind[later < wanted[behind]]
        return np.where(met == wanted, at, len(self))


def places(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Returns where each wanted key first stands among `keys`, or -1."""
    index = KeyIndex(keys)
    firsts = _firsts(index.find(keys), len(index) + 1)
    return firsts.take(index.find(wanted.ravel())).reshape(wanted.shape)


def numbered(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Numbers keys in the order in which they first come. Also returns those first places.

    >>> [part.tolist() for part in numbered(np.array([7, 7, 2, 7, 5], np.uint64))]
    [[0, 0, 1, 0, 2], [0, 2, 4]]
    """
    if len(keys) <= _FEW:
        seen: dict[int, int] = {}
        own = np.array([seen.setdefault(key, at) for at, key in enumerate(keys.tolist())], np.int32)
        firsts = np.array([*seen.values()], int)
        return firsts.searchsorted(own).astype(np.int32), firsts
    own, size = keys.view(np.int64), 1 + int(keys.max())
    if size > len(keys):  # Smaller keys index a table themselves.
        index = KeyIndex(keys)
        own, size = index.find(keys), len(index)
    firsts = _firsts(own, size)
    firsts = np.sort(firsts[firsts >= 0])
    numbers = np.empty(size, np.int32)
    numbers[own[firsts]] = np.arange(len(firsts))
    return numbers.take(own), firsts


def counted(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the distinct keys in order, and how often each occurs."""
    keys = np.sort(keys)
    firsts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1])[: len(keys)])
    return keys[firsts], np.diff(firsts, append=len(keys))


def by_frequency(keys: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Returns the keys that occur, the most frequent first, so that those share cache lines."""
    rarity = -counts.clip(max=_MOST_COUNTED).astype(np.int16)
    return keys[rarity.argsort(kind="stable")[: np.count_nonzero(counts)]]


def _firsts(numbers: np.ndarray, size: int) -> np.ndarray:
    """Returns where each number below `size` first stands, or -1."""
    firsts = np.full(size, len(numbers))
    np.minimum.at(firsts, numbers, np.arange(len(numbers)))
    return np.where(firsts < len(numbers), firsts, -1)
