"""New features as steps. A vertex's first ones wait in compiled code, and any others as a call to Python."""

from collections.abc import Mapping

from sapflow.events.kinds import Pair
from sapflow.events.values import Feature, Name
from sapflow.graph.features import SparseRows
from sapflow.runtime.tasks.signs import SignTask
from sapflow.runtime.tasks.vertices import VertexTask
from sapflow.tape.steps import DESCRIBE
from sapflow.tape.tape import Call

Features = Mapping[str, Feature]


class Describer:
    def __init__(self, vertices: VertexTask, signs: SignTask) -> None:
        self.vertices, self.signs, self.tape, self.graph = vertices, signs, vertices.tape, vertices.graph

    def check(self, features: Features) -> None:
        if not self.graph.columns.surely_fit(features):
            self.tape.call(Call.CHECK, self.graph.columns.check_room, features)

    def describe(self, target: Name | Pair, features: Features, verbatim: Features | None = None) -> int:
        """They must have been checked. Returns the row, which for a vertex is its number."""
        graph, columns = self.graph, self.graph.columns
        if isinstance(target, tuple):
            pair = graph.signs.pair(*map(graph.names.add, target))
            rows, row = graph.pair_rows.rows, graph.pair_rows.place(pair, bool(features))
        else:
            rows, row = graph.features, graph.names.index.get(str(target)) or graph.names.add(target)
            if features and self._may_stage() and (start := rows.stage(row, features)) >= 0:
                if verbatim or rows.verbatim:
                    rows.put_verbatim(row, verbatim)
                self.tape.write(DESCRIBE, 0, 0, row, len(features), 0, start, 0)
                return row
        columns.promised += len(features)
        self.tape.call(Call.DESCRIBE, self._put, rows, row, features, verbatim)
        return row

    def drop(self, vertex: int) -> None:
        """Take away the features of a vertex that is about to retire."""
        graph, rows = self.graph, self.graph.features
        if graph.pair_rows.numbers or not self._may_stage() or (count := rows.give_up(vertex)) < 0:
            self.describe(graph.names[vertex], {})
            return
        rows.verbatim.pop(vertex, None)
        if count:
            self.tape.write(DESCRIBE, 0, 0, vertex, 0, 0, 0, 0)

    def _may_stage(self) -> bool:
        """After a call that waits, all features must wait as calls. That need not go on to the next page."""
        if self.tape.calls and self.tape.page.length:
            self.tape.finish_begun()
        return not self.tape.calls

    def _put(self, rows: SparseRows, row: int, features: Features, verbatim: Features | None) -> None:
        columns = self.graph.columns
        columns.promised -= len(features)
        if shortfall := columns.shortfall(features):
            self._evict(shortfall)
            if shortfall := columns.shortfall(features):  # the row alone has more than the limit
                categories = [key[0] for key in columns.new(features) if isinstance(key, tuple)][-shortfall:]
                verbatim = {name: features[name] for name in categories} | dict(verbatim or {})
                features = {name: value for name, value in features.items() if name not in categories}
                columns.evicted += len(categories)
        rows.put_verbatim(row, verbatim)
        if rows.lengths.item(row) == len(features) and columns.spell(rows.get(row), features):
            return  # it must not enter the running means again
        if rows is self.graph.features:
            self.vertices.note_change(row)
        self._refit(self._replace(rows, row, features))

    def _evict(self, least: int) -> None:
        """The rarest categories give way. Their rows keep them, but only verbatim."""
        graph, columns, lost = self.graph, self.graph.columns, set[int]()
        rarest = columns.rarest(least)
        keys = {columns.keys[column] for column in rarest}
        for rows in (graph.features, graph.pair_rows.rows):
            for row in rows.holders(rarest, len(columns.keys)):
                had = columns.decode(rows.get(row))
                gone = {
                    name: value
                    for name, value in had.items()
                    if type(value) is not float and (name, value) in keys
                }
                rows.put_verbatim(row, gone | rows.verbatim.get(row, {}))
                lost |= self._replace(rows, row, {name: had[name] for name in had if name not in gone})
        columns.evicted += len(rarest)
        self._refit(lost)

    def _replace(self, rows: SparseRows, row: int, features: Features) -> set[int]:
        """Returns the columns that the row has lost."""
        graph, is_vertex, width = self.graph, rows is self.graph.features, len(self.graph.columns.keys)
        if is_vertex:
            self.vertices.count_features(row, -1)
        lost = graph.put_features(rows, row, features)
        if len(graph.columns.keys) > width:
            self.vertices.refit()
            self.signs.refit()
        if is_vertex:
            self.vertices.count_features(row, 1)
        return lost

    def _refit(self, lost: set[int]) -> None:
        if lost:
            self.vertices.refit(lost)
            self.signs.refit(lost)
