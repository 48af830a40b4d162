"""Finds many 64-bit keys at once, several times faster than `np.searchsorted`."""

import numpy as np

MIXER = np.uint64(0x9E3779B97F4A7C15)  # Odd, so that multiplying by it loses nothing.


class KeyIndex:
    """A hash table from distinct keys to their places in a vector.

    The keys are scrambled and sorted, so their top bits say where to start looking.
    """

    def __init__(self, keys: np.ndarray) -> None:
        scrambled, bits = keys * MIXER, 1 + len(keys).bit_length()
        order = scrambled.argsort()
        self._shift = np.uint64(64 - bits)
        self._keys = np.append(scrambled[order], ~np.uint64(0))  # No search passes the last.
        self._places = np.append(order, -1).astype(np.int32)
        counts = np.bincount((scrambled >> self._shift).view(np.int64), minlength=2**bits)
        self._starts = (counts.cumsum() - counts).astype(np.int32)

    def find(self, keys: np.ndarray) -> np.ndarray:
        """Returns the place of each key, or -1."""
        wanted = keys.ravel() * MIXER
        at = self._starts.take((wanted >> self._shift).view(np.int64))
        behind = np.flatnonzero(self._keys.take(at) < wanted)
        while behind.size:
            at[behind] += 1
            behind = behind[self._keys.take(at[behind]) < wanted[behind]]
        return np.where(self._keys.take(at) == wanted, self._places.take(at), -1).reshape(
            keys.shape
        )


def distinct(keys: np.ndarray) -> np.ndarray:
    """Returns the distinct keys, the most frequent first.

    The weights of frequent features then share cache lines, which saves a fifth of an epoch.
    """
    keys = np.sort(keys)  # Several times faster than `np.unique`.
    firsts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1])[: len(keys)])
    rarity = -np.diff(firsts, append=len(keys)).clip(max=2**15 - 1).astype(np.int16)
    return keys[firsts[rarity.argsort(kind="stable")]]
