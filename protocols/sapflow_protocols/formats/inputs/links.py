"""An edge table as links: weights, times, self loops and repeated pairs."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from sapflow.events.values import MAX_WEIGHT, MIN_WEIGHT, Name
from sapflow.tables.roles import rating_time_column, weight_column
from sapflow_protocols.errors import InputError
from sapflow_protocols.formats.inputs.pairs import Pairs, end_columns, keep_good, positions_in, read_ends
from sapflow_protocols.formats.networks.network import Listing
from sapflow_protocols.formats.reading import Reading, Report, counted
from sapflow_protocols.formats.tables.numbering import in_parallel
from sapflow_protocols.formats.tables.numbers import read_numbers
from sapflow_protocols.formats.tables.table import Table
from sapflow_protocols.formats.tables.times import read_times, time_order

_MAX_NEGATIVE_ROWS = 100
_USE_SIGNS = "read ratings with --signs, or ignore the weights with --weight-column none"
_REPEATS = {"last": "the last weight", "sum": "the sum of the weights", "max": "the greatest weight"}


class History(NamedTuple):
    """Every row of a link, in time order, with the weight that the link had after it."""

    sources: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    times: np.ndarray


class Graph(NamedTuple):
    """Each link once, as positions in `names`, in the file's order. No weights means that all are 1.

    If times were asked for and found, the order is theirs, and `times` has each link's last.
    """

    names: Sequence[Name]
    sources: np.ndarray
    targets: np.ndarray
    weights: np.ndarray | None
    report: Report
    times: np.ndarray | None = None
    history: History | None = None

    def lacks(self, vertices: Iterable[Name]) -> list[Name]:
        found = positions_in(self.names, distinct := dict.fromkeys(vertices))
        return [vertex for vertex in distinct if vertex not in found]


def graph_of(network: Listing, reading: Reading) -> Graph:
    table = network.edges
    if not len(table) and len(table.columns) < 2:
        table = Table.of_records(table.report, [], ("source", "target"))
        network = network._replace(edges=table)
    columns = end_columns(network, reading)
    names, ends = read_ends(network, columns, reading)
    column = table.chosen(reading.weight_column, "weight", lambda: weight_column(table, columns))
    times = None if network.numbered else _times(table, [*columns, column], reading)
    weights = None if column is None else _weights(table, column, reading)
    pairs = keep_good(network, reading, names, ends)
    if times is None or np.isnan(times := times[table.good]).all():
        return _links(pairs, weights, None, reading)
    order = time_order(times, table)
    pairs = pairs._replace(sources=pairs.sources[order], targets=pairs.targets[order])
    return _links(pairs, None if weights is None else weights[order], times[order], reading)


def _times(table: Table, taken: list[int | None], reading: Reading) -> np.ndarray | None:
    """--time-column may be meant for another file, so here it only names a column that is there and free."""
    wanted = reading.time_column
    if reading.link_times == "ignored" or (wanted or "").lower() == "none":
        return None
    column = table.find(wanted) if wanted else None
    if column is None or column in taken:
        column = rating_time_column(table, taken)
    if column is None:
        return None
    table.report.facts["columns"]["time"] = table.fact(column)
    if reading.link_times == "needed":
        return read_times(table, column, reading)
    trial = dataclasses.replace(table, report=Report(table.report.source))
    try:
        times = read_times(trial, column, reading)
    except InputError as error:
        table.note(f"left the links without times: {str(error).partition(': ')[2]}")
        return None
    table.report.notes += trial.report.notes
    if rejected := trial.report.rejected:
        count, first = counted(len(rejected), "link"), rejected[0]
        table.note(f"left {count} without a time; in line {first.line}, {first.cause}")
    return times


def _weights(table: Table, column: int, reading: Reading) -> np.ndarray:
    """The weights of the good rows."""
    report = table.report
    report.facts["columns"]["weight"] = table.fact(column)
    weights = read_numbers(table, column, "the weight", reading)
    negative = weights < 0
    if np.count_nonzero(negative) > _MAX_NEGATIVE_ROWS:
        raise report.error(
            f"{np.count_nonzero(negative):,} weights are negative: {_USE_SIGNS}",
            table.lines[negative.argmax()],
        )
    table.reject(negative, lambda row: f"the weight {weights[row]:g} is negative: {_USE_SIGNS}")
    table.reject(weights > MAX_WEIGHT, lambda row: f"the weight {weights[row]:g} is above {MAX_WEIGHT:g}")
    kept = weights if table.good.all() else weights[table.good]
    missing = np.isnan(kept)
    report.count("missing_weights", np.count_nonzero(missing), "row", "without a weight: given weight 1")
    kept[missing] = 1
    return kept


def _links(pairs: Pairs, weights: np.ndarray | None, times: np.ndarray | None, reading: Reading) -> Graph:
    names, sources, targets, report = pairs
    keep = sources != targets
    report.count("self_loops", len(keep) - np.count_nonzero(keep), "self loop", "left out (the vertex stays)")
    if weights is None and reading.repeats == "sum":
        weights = np.ones(len(sources))
    again, first = _repeats(sources, targets, len(names))
    rule = "" if weights is None else f" with {_REPEATS[reading.repeats]} (see --repeats)"
    report.count(
        "repeated_pairs", keep[again].sum(), "row", f"repeating a pair, in either direction: one link{rule}"
    )
    keep[again] = False
    history = None
    if times is not None:
        owners = np.arange(len(keep))
        owners[again] = first
        history = _history(pairs, weights, times, owners, reading)
        np.maximum.at(times, first, times[again])
        times = times[keep]
    if weights is not None:
        _merge_weights(weights, again, first, reading.repeats)
    if not keep.all():
        kept = in_parallel(lambda each: None if each is None else each[keep], (sources, targets, weights))
        sources, targets, weights = kept
    if weights is not None:
        zero = weights == 0
        if reading.drop_zero_weights:
            report.count("zero_weights", np.count_nonzero(zero), "pair", "of weight 0: not linked")
            sources, targets, weights = sources[~zero], targets[~zero], weights[~zero]
            times = None if times is None else times[~zero]
        else:
            outcome = (
                f"of weight 0: linked at the least weight, {MIN_WEIGHT:g}; --drop-zero-weights unlinks them"
            )
            report.count("zero_weights", np.count_nonzero(zero), "pair", outcome)
        tiny = (weights > 0) & (weights < MIN_WEIGHT)
        report.count(
            "raised_weights", np.count_nonzero(tiny), "weight", f"below {MIN_WEIGHT:g}: raised to that"
        )
        report.count(
            "lowered_weights", np.count_nonzero(weights > MAX_WEIGHT), "sum", f"lowered to {MAX_WEIGHT:g}"
        )
        weights.clip(MIN_WEIGHT, MAX_WEIGHT, out=weights)
    report.facts |= {"vertices": len(names), "links": len(sources)}
    return Graph(names, sources, targets, weights, report, times, history)


def _history(
    pairs: Pairs, weights: np.ndarray | None, times: np.ndarray, owners: np.ndarray, reading: Reading
) -> History:
    """`owners` has, for each row, the first row of its pair."""
    import pandas as pd

    running = pd.Series(np.ones(len(owners)) if weights is None else weights)
    if reading.repeats != "last":
        running = running.groupby(owners).transform(f"cum{reading.repeats}")
    rows = pairs.sources != pairs.targets
    if reading.drop_zero_weights:
        rows &= ((running > 0) & (running.groupby(owners).transform("last") > 0)).to_numpy()
    weights = running.to_numpy()[rows].clip(MIN_WEIGHT, MAX_WEIGHT)
    return History(pairs.sources[rows], pairs.targets[rows], weights, times[rows])


def _repeats(sources: np.ndarray, targets: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows that repeat a pair, in order within each pair, and the row where each pair first came."""
    bits = len(sources).bit_length()
    if (count * count).bit_length() + bits > 64:
        keys = np.minimum(sources, targets) * count + np.maximum(sources, targets)
        order = np.argsort(keys, kind="stable")
        at = np.flatnonzero(np.diff(keys[order]) == 0)
        return order[at + 1], order[_run_starts(at)]
    # Where a pair and its row fit in 64 bits, sorting them as one number is far quicker.
    packed, rows = np.empty(len(sources), np.uint64), np.uint64((1 << bits) - 1)
    for block in _blocks(len(packed)):
        a, b, keys = sources[block], targets[block], packed[block].view(np.int64)
        np.minimum(a, b, out=keys)
        keys *= count - 1
        keys += a
        keys += b
        keys <<= bits
        keys |= np.arange(block.start, block.stop)
    if half := len(packed) // 2:
        packed.partition(half)
        list(in_parallel(np.ndarray.sort, np.split(packed, [half])))
    same = np.empty(max(len(packed) - 1, 0), bool)
    for block in _blocks(len(same)):
        same[block] = packed[1:][block] ^ packed[block] <= rows
    at = np.flatnonzero(same)
    return (packed[at + 1] & rows).view(np.int64), (packed[_run_starts(at)] & rows).view(np.int64)


def _blocks(count: int, size: int = 1 << 15) -> list[slice]:
    """Work done a block at a time stays in the cache, and its temporaries need no fresh memory."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def _run_starts(positions: np.ndarray) -> np.ndarray:
    """For each of these rising positions, the first of its run of consecutive ones."""
    return np.maximum.accumulate(np.where(np.diff(positions, prepend=-2) > 1, positions, 0))


def _merge_weights(weights: np.ndarray, again: np.ndarray, first: np.ndarray, rule: str) -> None:
    if rule == "last":
        last = np.diff(first, append=-1) != 0
        weights[first[last]] = weights[again[last]]
    else:
        (np.add if rule == "sum" else np.maximum).at(weights, first, weights[again])
