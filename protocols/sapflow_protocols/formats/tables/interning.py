"""Number millions of strings by first appearance, without making a Python string of each.

Arrow's `dictionary_encode` does the same, about ten times slower once its table outgrows the cache.
"""

from collections.abc import Sequence

import numpy as np

from sapflow.compiled import Array, helper, kernel, prefetch

_AHEAD = 16  # cells between asking for a piece of memory and using it
_NUMBER = 0xFFFFFFFF
_PRIME = np.uint64(0x100000001B3)
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Interner:
    """An open hash table. A slot holds 31 bits of a string's hash and, below them, its number plus 1."""

    def __init__(self) -> None:
        self._slots = np.zeros(1 << 10, np.int64)
        self._ends = np.zeros(1, np.int64)
        self._bytes = np.empty(0, np.uint8)
        self._count = 0

    def number(self, columns: Sequence[tuple[Array, Array]], codes: Array) -> None:
        """Fill `codes`, reading row by row. Each column is its strings' bounds and their bytes."""
        data = np.concatenate([text[bounds[0] : bounds[-1]] for bounds, text in columns])
        spans, shift = np.empty((len(codes), len(columns), 2), np.int64), 0
        for side, (bounds, _) in enumerate(columns):
            placed = bounds + np.int64(shift - int(bounds[0]))
            spans[:, side, 0], spans[:, side, 1], shift = placed[:-1], placed[1:], int(placed[-1])
        self._make_room(codes.size, len(data))
        found, cells = np.empty(codes.size, np.int64), spans.reshape(-1, 2)
        _hash(data, cells, found)
        self._count = _look_up(data, cells, found, self._slots, self._ends, self._bytes, self._count)
        codes[:] = found.reshape(codes.shape)

    def distinct(self) -> tuple[Array, Array]:
        """The bounds and the bytes of the different strings."""
        return self._ends[: self._count + 1], self._bytes

    def _make_room(self, strings: int, size: int) -> None:
        most = self._count + strings
        if 3 * most > 2 * len(self._slots):
            old, self._slots = self._slots, np.zeros(1 << (2 * most).bit_length(), np.int64)
            _move(old, self._slots)
        self._ends = _with_room(self._ends, self._count + 1, strings)
        self._bytes = _with_room(self._bytes, int(self._ends[self._count]), size)


def _with_room(array: Array, used: int, more: int) -> Array:
    if used + more <= len(array):
        return array
    larger = np.empty(4 * (used + more), array.dtype)
    larger[:used] = array[:used]
    return larger


@kernel
def _hash(data: Array, spans: Array, hashes: Array) -> None:
    for cell in range(len(spans)):
        value = np.uint64(1)
        for at in range(np.uint64(spans[cell, 0]), np.uint64(spans[cell, 1])):
            value = (value ^ np.uint64(data[at])) * _PRIME
        hashes[cell] = ((value ^ value >> np.uint64(29)) * _MIXER) >> np.uint64(33)


@kernel
def _move(old: Array, slots: Array) -> None:
    for entry in old:
        if entry:
            at = (entry >> 32) & (len(slots) - 1)
            while slots[at]:
                at = (at + 1) & (len(slots) - 1)
            slots[at] = entry


@helper
def _probe(slots: Array, at: int, key: int) -> int:
    """The first slot from `at` on that is empty or has this hash."""
    at &= len(slots) - 1
    while slots[at] and slots[at] >> 32 != key:
        at = (at + 1) & (len(slots) - 1)
    return at


@helper
def _is_same(data: Array, start: int, stop: int, kept: Array, first: int, last: int) -> bool:
    if stop - start != last - first:
        return False
    different = 0
    for i in range(stop - start):
        different |= data[np.uint64(start + i)] ^ kept[np.uint64(first + i)]
    return different == 0


@kernel
def _look_up(
    data: Array, spans: Array, found: Array, slots: Array, ends: Array, kept: Array, count: int
) -> int:
    """`found` comes with the cells' hashes and leaves with their numbers. Returns the new count."""
    for cell in range(len(spans)):
        if cell + 3 * _AHEAD < len(spans):
            near, middle, far = found[cell + _AHEAD], found[cell + 2 * _AHEAD], found[cell + 3 * _AHEAD]
            prefetch(slots[far & (len(slots) - 1) :])
            prefetch(ends[slots[_probe(slots, middle, middle)] & _NUMBER :])
            prefetch(kept[ends[max((slots[_probe(slots, near, near)] & _NUMBER) - 1, 0)] :])
        key, start, stop = found[cell], spans[cell, 0], spans[cell, 1]
        at = _probe(slots, key, key)
        number = slots[at] & _NUMBER
        while number and not _is_same(data, start, stop, kept, ends[number - 1], ends[number]):
            at = _probe(slots, at + 1, key)
            number = slots[at] & _NUMBER
        if not number:
            for i in range(stop - start):
                kept[ends[count] + i] = data[start + i]
            ends[count + 1] = ends[count] + stop - start
            count += 1
            number = count
            slots[at] = key << 32 | number
        found[cell] = number - 1
    return count
