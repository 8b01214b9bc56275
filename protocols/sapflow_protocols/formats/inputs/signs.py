"""An edge table as signed ratings, in time order."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sapflow.events.errors import brief
from sapflow.events.values import Label, Name, text_of
from sapflow.tables.cells import MISSING
from sapflow.tables.roles import rating_time_column, sign_column
from sapflow_protocols.formats.inputs.pairs import end_columns, keep_good, read_ends
from sapflow_protocols.formats.networks.network import Listing
from sapflow_protocols.formats.reading import Reading, Report
from sapflow_protocols.formats.tables.names import to_name
from sapflow_protocols.formats.tables.numbers import distinct_numbers
from sapflow_protocols.formats.tables.table import Table
from sapflow_protocols.formats.tables.times import read_times, time_order

_WORDS = {"true": 1.0, "+": 1.0, "positive": 1.0, "false": -1.0, "negative": -1.0}


class Signs(NamedTuple):
    """One non-zero rating for each row, in time order if the file has times; a pair may come again."""

    names: Sequence[Name]
    sources: np.ndarray
    targets: np.ndarray
    ratings: np.ndarray
    times: np.ndarray | None
    report: Report

    @property
    def signs(self) -> np.ndarray:
        return np.sign(self.ratings).astype(np.int8)

    def triples(self, edge_labels: tuple[Label, Label] | None = None) -> Iterator[tuple[Name, Name, Label]]:
        """(source, target, label), the label being -1 or 1, or one of `edge_labels`."""
        labels = edge_labels or (-1, 1)
        rows = zip(self.sources.tolist(), self.targets.tolist(), (self.ratings > 0).tolist(), strict=True)
        return ((self.names[a], self.names[b], labels[positive]) for a, b, positive in rows)


def signs_of(network: Listing, reading: Reading) -> Signs:
    table, report = network.edges, network.edges.report
    columns = end_columns(network, reading)
    names, ends = read_ends(network, columns, reading)
    column = _sign_column(table, columns, reading)
    time = table.chosen(reading.time_column, "time", lambda: rating_time_column(table, [*columns, column]))
    roles = {"sign": column, "time": time}
    report.facts["columns"] |= {role: table.fact(c) for role, c in roles.items() if c is not None}
    ratings = _ratings(table, column, reading)
    times = None if time is None else read_times(table, time, reading)
    names, sources, targets, _ = keep_good(network, reading, names, ends)
    ratings = ratings[table.good]
    report.count("missing_signs", np.isnan(ratings).sum(), "row", "without a sign: left out")
    report.count("self_loops", (sources == targets).sum(), "rating", "of a vertex by itself: kept")
    rows = np.flatnonzero(~np.isnan(ratings))
    if times is not None and not np.isnan(times := times[table.good])[rows].all():
        rows = rows[time_order(times[rows], table)]
        times = times[rows]
    else:
        times = None
    signs = Signs(names, sources[rows], targets[rows], ratings[rows], times, report)
    _count(signs)
    return signs


def count_pairs(signs: Signs, undirected: bool = False) -> int:
    a, b = signs.sources, signs.targets
    if undirected:
        a, b = np.minimum(a, b), np.maximum(a, b)
    keys = np.sort(a * len(signs.names) + b)
    return len(keys) - int((keys[1:] == keys[:-1]).sum())


def _count(signs: Signs) -> None:
    report, positive = signs.report, int((signs.ratings > 0).sum())
    again = len(signs.ratings) - count_pairs(signs)
    report.count("repeated_pairs", again, "row", "rating a pair again: the last sign stands")
    report.facts |= {
        "vertices": len(signs.names),
        "undirected_pairs": count_pairs(signs, undirected=True)
        - len(set(signs.sources[signs.sources == signs.targets])),
        "positive": positive,
        "negative": len(signs.ratings) - positive,
    }
    if positive == len(signs.ratings) > 0:
        report.note("every rating is positive; --sign-column names another column")


def _sign_column(table: Table, ends: tuple[int, int], reading: Reading) -> int:
    if reading.sign_column:
        return table.require(reading.sign_column, "--sign-column")
    if (column := sign_column(table, ends)) is None:
        raise table.error("has no column of signs or ratings; a plain edge list is read with --graph")
    return column


def _ratings(table: Table, column: int, reading: Reading) -> np.ndarray:
    """Each row's rating, NaN where it has none."""
    if reading.edge_labels:
        texts, codes = table.distinct(column)
        named = dict(zip(map(text_of, reading.edge_labels), (-1.0, 1.0), strict=True))
        values = np.array([named.get(text_of(to_name(text)), np.nan) for text in texts], float)
        expected = " or ".join(map(brief, named))
    else:
        texts, values, codes = distinct_numbers(table, column, reading)
        known = _WORDS | ({"-": -1.0} if "+" in texts else {})
        values = np.array([known.get(t.lower(), v) for t, v in zip(texts, values, strict=True)], float)
        expected = "a non-zero number or a boolean (--edge-labels names other pairs, such as 0,1)"
    bad = (values == 0) | (np.isnan(values) & np.array([text not in MISSING for text in texts], bool))
    table.reject(bad[codes], lambda row: f"the sign is {brief(texts[codes[row]])}, but must be {expected}")
    return values[codes]
