"""New features as steps. A vertex's first ones wait in compiled code, and any others as a call to Python."""

from collections.abc import Mapping

from sapflow.events.kinds import Pair
from sapflow.events.values import Feature, Name
from sapflow.graph.features import SparseRows
from sapflow.runtime.tasks.signs import SignTask
from sapflow.runtime.tasks.vertices import VertexTask
from sapflow.tape.steps import DESCRIBE
from sapflow.tape.tape import Call


class Describer:
    def __init__(self, vertices: VertexTask, signs: SignTask) -> None:
        self.vertices, self.signs, self.tape, self.graph = vertices, signs, vertices.tape, vertices.graph

    def describe(self, target: Name | Pair, features: Mapping[str, Feature]) -> int:
        """Returns the row, which for a vertex is its number."""
        graph, columns = self.graph, self.graph.columns
        if not columns.surely_fit(features):
            self.tape.call(Call.CHECK, columns.check_room, features)
        if isinstance(target, tuple):
            pair = graph.signs.pair(*map(graph.names.add, target))
            rows, row = graph.pair_rows.rows, graph.pair_rows.place(pair, bool(features))
        else:
            rows, row = graph.features, graph.names.index.get(str(target)) or graph.names.add(target)
            if features and not self.tape.calls and (start := rows.stage(row, columns, features)) >= 0:
                self.tape.write(DESCRIBE, 0, 0, row, len(features), 0, start, 0)
                return row
        columns.promised += len(features)
        self.tape.call(Call.DESCRIBE, self._put, rows, row, features)
        return row

    def _put(self, rows: SparseRows, row: int, features: Mapping[str, Feature]) -> None:
        graph, had_some = self.graph, rows.lengths.item(row)
        if had_some == len(features) and graph.columns.spell(rows, row, features):
            graph.columns.promised -= len(features)  # it must not enter the running means again
            return
        is_vertex, columns = rows is graph.features, len(graph.columns.keys)
        if is_vertex:
            self.vertices.note_change(row)
        if is_vertex and had_some:
            self.vertices.count_features(row, -1)
        lost = graph.put_features(rows, row, features)
        for task in (self.vertices, self.signs) if len(graph.columns.keys) > columns else ():
            task.refit()
        if is_vertex and features:
            self.vertices.count_features(row, 1)
        for task in (self.vertices, self.signs) if lost else ():
            task.refit(lost)
