"""Number millions of cells by first appearance, without making a Python object of each.

Arrow's `dictionary_encode` does the same, several times slower once its table outgrows the cache.
"""

from collections.abc import Sequence

import numpy as np

from sapflow.compiled import Array, grown, helper, kernel, prefetch

_AHEAD = 16  # cells between asking for a piece of memory and using it
_MINUS, _ZERO, _MOST_DIGITS = ord("-"), ord("0"), 19
_LOW = 0xFFFFFFFF
_MIXER = -0x61C8864680B583EB


@kernel
def integer_names(bounds: Array, data: Array, values: Array) -> bool:
    """Fill `values`, if each string is an integer in its plain spelling: 007, +7 and -0 are other names."""
    for cell in range(len(values)):
        start, stop = bounds[cell], bounds[cell + 1]
        negative = start < stop and data[start] == _MINUS
        start += negative
        if not 0 < stop - start <= _MOST_DIGITS or (data[start] == _ZERO and (negative or stop - start > 1)):
            return False
        value = np.int64(0)
        for at in range(np.uint64(start), np.uint64(stop)):
            digit = np.int64(data[at]) - _ZERO
            if not 0 <= digit <= 9:
                return False
            value = 10 * value + digit
        if value < 0:  # it has overflowed
            return False
        values[cell] = -value if negative else value
    return True


def number_small_integers(columns: Sequence[Array], limit: int) -> tuple[Array, Array]:
    """One or two columns. Integers below `limit` index a table directly, which is quicker than hashing."""
    first, last = (np.ascontiguousarray(column, np.int32) for column in (columns[0], columns[-1]))
    codes, distinct = np.empty((len(columns), len(first)), np.int64), np.empty(limit, np.int64)
    count = _index(first, last, np.full(limit, -1, np.int32), codes, distinct)
    return distinct[:count], codes.T


@kernel
def _index(first: Array, last: Array, numbers: Array, codes: Array, distinct: Array) -> int:
    count = 0
    for row in range(len(first)):
        if row + _AHEAD < len(first):
            prefetch(numbers[first[row + _AHEAD] :])
            prefetch(numbers[last[row + _AHEAD] :])
        for side in range(len(codes)):
            value = last[row] if side else first[row]
            if numbers[value] < 0:
                numbers[value], distinct[count] = count, value
                count += 1
            codes[side, row] = numbers[value]
    return count


class Interner:
    """An open hash table. A slot holds 31 bits of a string's hash and, below them, its record's place.

    A record is a word with the string's length and number, and then the string in whole words.
    """

    def __init__(self) -> None:
        self._slots = np.zeros(1 << 10, np.int64)
        self._records = np.zeros(1, np.int64)
        self._count, self._used = 0, 1

    def number(self, packed: tuple[Array, Array]) -> Array:
        """The numbers of some cells, as `packed` gives them."""
        batch, found = packed
        if 2 * (most := self._count + len(found)) > len(self._slots):
            old, self._slots = self._slots, np.zeros(1 << (4 * most).bit_length(), np.int64)
            _move(old, self._slots)
        self._records = grown(self._records, self._used + len(batch))
        self._count, self._used = _look_up(batch, found, self._slots, self._records, self._count, self._used)
        return found

    def distinct(self) -> tuple[Array, Array]:
        """The bounds and the bytes of the different strings."""
        ends, data = np.zeros(self._count + 1, np.int64), np.empty(8 * self._used, np.uint8)
        _unpack(self._records, self._records.view(np.uint8), ends, data)
        return ends, data


def packed(columns: Sequence[tuple[Array, Array]]) -> tuple[Array, Array]:
    """The cells, row by row, as records and hashes. A column is its strings' bounds and their bytes."""
    parts = [text[bounds[0] : bounds[-1]] for bounds, text in columns]
    data = np.concatenate([*parts, np.zeros(8, np.uint8)])
    words = np.ndarray(len(data) - 7, np.int64, data, strides=(1,))  # one from each byte on
    shifts = np.cumsum([0, *map(len, parts)])
    bounds = np.stack([b + (shift - b[0]) for (b, _), shift in zip(columns, shifts, strict=False)])
    hashes = np.empty(bounds.size - len(bounds), np.int64)
    _pack(words, bounds, batch := np.empty(2 * len(hashes) + len(words) // 8, np.int64), hashes)
    return batch, hashes


@helper
def _size(head: int) -> int:
    """The words in a record."""
    return ((head >> 32) + 15) >> 3


@kernel
def _pack(words: Array, bounds: Array, batch: Array, hashes: Array) -> None:
    """Write each cell as a record."""
    cell = at = 0
    for row in range(bounds.shape[1] - 1):
        for side in range(bounds.shape[0]):
            start, stop = bounds[side, row], bounds[side, row + 1]
            value = batch[at] = (stop - start) << 32
            at += 1
            while start < stop:
                word = batch[at] = words[start] & (-1 if stop - start >= 8 else ~(-1 << 8 * (stop - start)))
                value = (value ^ word) * _MIXER
                value ^= value >> 29 & 0x7FFFFFFFF
                start, at = start + 8, at + 1
            hashes[cell] = value * _MIXER >> 33 & 0x7FFFFFFF
            cell += 1


@kernel
def _look_up(
    batch: Array, found: Array, slots: Array, records: Array, count: int, used: int
) -> tuple[int, int]:
    """`found` comes with the cells' hashes and leaves with their numbers."""
    start, mask = 0, len(slots) - 1
    for cell in range(len(found)):
        if cell + 2 * _AHEAD < len(found):
            prefetch(slots[found[cell + 2 * _AHEAD] & mask :])
            prefetch(records[slots[found[cell + _AHEAD] & mask] & _LOW :])
        key, size = found[cell], _size(batch[start])
        at = key & mask
        while slots[at]:
            place = slots[at] & _LOW
            if slots[at] >> 32 == key and records[place] >> 32 == batch[start] >> 32:
                different = 0
                for i in range(1, size):
                    different |= records[place + i] ^ batch[start + i]
                if not different:
                    break
            at = (at + 1) & mask
        if not slots[at]:
            for i in range(size):
                records[used + i] = batch[start + i]
            records[used] |= count
            slots[at] = key << 32 | used
            count, used = count + 1, used + size
        found[cell] = records[slots[at] & _LOW] & _LOW
        start += size
    return count, used


@kernel
def _move(old: Array, slots: Array) -> None:
    for entry in old:
        if entry:
            at = (entry >> 32) & (len(slots) - 1)
            while slots[at]:
                at = (at + 1) & (len(slots) - 1)
            slots[at] = entry


@kernel
def _unpack(records: Array, kept: Array, ends: Array, data: Array) -> None:
    place = 1
    for number in range(len(ends) - 1):
        length = records[place] >> 32
        for i in range(length):
            data[ends[number] + i] = kept[8 * place + 8 + i]
        ends[number + 1] = ends[number] + length
        place += _size(records[place])
