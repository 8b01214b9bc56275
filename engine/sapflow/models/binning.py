"""Puts each input's values into at most 64 bins, which are all that the trees see of them.

A number's bin is how many of its edges it passes, so NaN is in the first. A first edge of minus infinity
keeps that bin for NaN alone. A category's edges are its commonest codes, and the last bin has all others.
"""

from typing import NamedTuple

import numpy as np

from sapflow.compiled import Array, helper, kernel, prefetch
from sapflow.compiled.intrinsics import count_below

MOST_BINS = 64
_AHEAD, _CACHE_LINE = 3, 16  # rows, and numbers
_LEAST_OF_A_CATEGORY = 4  # examples in the sample
_LEAST_COVERED = 0.5  # of a category's rows, by its commonest values, or the trees would learn a few by heart
_TAIL = 4  # edges at each end, each with half as many values beyond it as the one before


class Binning(NamedTuple):
    """`reads` has the places of the inputs that are binned. Each row of `edges` ends with infinity."""

    reads: Array
    edges: Array
    is_categorical: Array

    def bins(self, rows: Array, examples: Array) -> Array:
        """`rows` are in single precision."""
        bins = np.zeros((len(examples), len(self.reads)), np.uint8)
        _bin_rows(np.require(rows, requirements=("C", "W")), examples, *self, bins)
        return bins

    def of(self, places: Array) -> "Binning":
        return Binning(*(part[places] for part in self))


def dense_binning(sample: Array, bins: int) -> Binning:
    """Of the numbers that vary, and of the last. Here NaN counts as lower than any."""
    columns = np.sort(sample.T, axis=1)
    varying = np.union1d(np.flatnonzero(columns[:, 0] < columns[:, -1]), [len(columns) - 1])
    edges = np.full((len(varying), bins), np.inf, np.float32)
    for uppers, column in zip(edges, columns[varying], strict=True):
        # Rare values, such as those of a count that is nearly always 0, get bins of their own.
        values = column if len(distinct := np.unique(column)) > 4 * bins else distinct
        chosen = np.unique(values[np.arange(1, bins) * (len(values) - 1) // bins])
        uppers[: len(chosen)] = chosen
    return Binning(varying, edges, np.zeros(len(varying), bool))


def binning(sample: Array, is_categorical: Array, bins: int) -> Binning:
    """Of the columns that vary."""
    columns = np.sort(np.fmax(sample.T, -np.inf, order="C"), axis=1)
    varies = columns[:, 0] < columns[:, -1]
    edges = np.full((len(columns), bins), np.inf, np.float32)
    _find_edges(columns, is_categorical, edges)
    for place in np.flatnonzero(is_categorical & varies).tolist():
        codes = columns[place, columns[place] > -np.inf]
        varies[place] = np.isin(codes, edges[place]).mean() >= _LEAST_COVERED
    varies[0] |= not varies.any()
    return Binning(np.arange(len(columns)), edges, is_categorical).of(varies)


@kernel
def _find_edges(columns: Array, is_categorical: Array, edges: Array) -> None:
    """`columns` are sorted, with minus infinity for NaN."""
    for place, column in enumerate(columns):
        first = distinct = 0
        for i, value in enumerate(column):
            first += value == -np.inf
            distinct += not i or value != column[i - 1]
        edges[place, 0] = -np.inf
        if is_categorical[place]:
            _commonest(column[first:], edges[place])
        else:
            _quantiles(column[first:], edges[place], distinct < edges.shape[1] - 1)


@helper
def _commonest(codes: Array, edges: Array) -> None:
    least = _LEAST_OF_A_CATEGORY
    while True:
        used = 1
        for i in range(len(codes) - least + 1):
            if codes[i] == codes[i + least - 1] and (not i or codes[i] != codes[i - 1]):
                edges[min(used, len(edges) - 1)], used = codes[i], used + 1
        if used < len(edges):
            break
        least += 1 + least // 8
    for i in range(used, len(edges)):
        edges[i] = np.inf


@helper
def _quantiles(values: Array, edges: Array, takes_all: bool) -> None:
    """A value that fills several bins' shares leaves those bins to the rest."""
    used, start = 1, 0
    while start < len(values) and used < len(edges) - 1:
        left, room = len(values) - start, len(edges) - used
        share = left // max(2, room - _TAIL) >> max(0, _TAIL - used)
        stop = start + (0 if takes_all else share)
        while stop + 1 < len(values) and values[stop + 1] == values[stop]:
            stop += 1
        edges[used], used, start = values[stop], used + 1, stop + 1


@helper
def bin_of(value: float, edges: Array, is_categorical: bool) -> int:
    """There are 32 edges, or 64."""
    passed = count_below(edges, 0, value) + (count_below(edges, 32, value) if len(edges) > 32 else 0)
    return len(edges) - 1 if is_categorical and passed and edges[passed] != value else passed


@kernel
def _bin_rows(
    rows: Array, examples: Array, reads: Array, edges: Array, is_categorical: Array, bins: Array
) -> None:
    for place, example in enumerate(examples):
        later = rows[examples[min(place + _AHEAD, len(examples) - 1)]]
        for i in range(0, len(later), _CACHE_LINE):
            prefetch(later[i:])
        for i in range(len(reads)):
            bins[place, i] = bin_of(rows[example, reads[i]], edges[i], is_categorical[i])
