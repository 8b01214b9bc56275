"""The one owner of the facts.

Python must judge an event at once, so some facts are kept twice: as accepted, and as far as the tape has
run, which is what compiled code reads. The two agree whenever nothing waits.

    as accepted                as far as the tape has run
    names                      links
    classes                    labels
    signs                      signed_pairs
    pair_rows.numbers          columns, features, pair_rows.rows
    timeline, rows, cases
"""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from sapflow.compiled import Array, grown
from sapflow.events.definition import MAX_ENTITIES
from sapflow.events.options import Options
from sapflow.events.schema import is_row
from sapflow.events.summaries import Sizes
from sapflow.events.values import Feature, Label, Name
from sapflow.graph.cases import Cases
from sapflow.graph.clock import UNSET
from sapflow.graph.feature_index import FeatureIndex
from sapflow.graph.features import NO_FEATURES, PairRows, Snapshot, SparseRows
from sapflow.graph.labels import UNLABELLED, Classes, Labels
from sapflow.graph.links import Links
from sapflow.graph.names import NOBODY, Names, hashes_of
from sapflow.graph.rows import RowTable
from sapflow.graph.signed_pairs import SignedPairs
from sapflow.graph.signs import Signs
from sapflow.graph.timeline import Timeline


class Graph:
    """Compiled code knows the vertices below `size`. Arrays by vertex are `room` long, after `reserve`.

    Under a schema, an entity's label is none of the `classes`. It is in `entity_classes` and `entity_labels`.
    """

    def __init__(self, options: Options) -> None:
        self.names, self.links, self.cases = Names(), Links(), Cases()
        self.timeline = Timeline(options) if options.has_clock else None
        self.classes, self.labels = Classes(options.max_classes, options.assume), Labels()
        self.rows, self.entity_classes, self.entity_labels = (
            RowTable(),
            Classes(options.max_classes),
            Labels(),
        )
        self.signs, self.signed_pairs = Signs(options), SignedPairs(options.undirected)
        self.columns = FeatureIndex(options.max_features)
        self.features, self.pair_rows = SparseRows(self.columns), PairRows(self.columns)
        self.size, self.room = 1, 64
        self._snapshots: dict[int, Snapshot] = {}  # of vertices

    def reserve(self) -> None:
        labels, numbers = self.labels, self.classes.numbers
        self.links.reserve_vertices(self.room)
        self.features.reserve(self.room)
        labels.of = grown(labels.of, self.room, fill=UNLABELLED)
        if self.rows.schema:
            self.entity_labels.of = grown(self.entity_labels.of, self.room, fill=UNLABELLED)
        labels.classes, labels.counts = len(numbers), grown(labels.counts, len(numbers))
        labels.ranks = np.argsort([numbers[text] for text in sorted(numbers)])

    def admit(self) -> bool:
        """Make the new names known to compiled code, with the hashes that the forests' keys come from.

        True if `room` has grown.
        """
        new, self.size = self.names.unhashed, len(self.names.texts)
        if outgrown := self.size > self.room:
            self.room = 2 * self.size  # room that is not used takes no memory
            self.reserve()
        hashes = hashes_of(new.values())
        if len(new) == 1:
            self.links.name_hashes[next(iter(new))] = int.from_bytes(hashes, "little")
        else:
            self.links.name_hashes[list(new)] = np.frombuffer(hashes, "<u8")
        new.clear()
        return outgrown

    def remove(self, vertex: int, reusable: bool = True) -> None:
        """Once it has lost its links, labels, signs and features."""
        if timeline := self.timeline:
            timeline.isolated.drop(vertex, vertex)
            if self.rows.schema:
                timeline.history.drop(vertex, NOBODY)
                timeline.history.drop(NOBODY, vertex)
                self.rows.remove(vertex)
        self.cases.remove(vertex)
        self.names.remove(vertex, reusable)

    def reuse_retired(self) -> None:
        """With the tape settled."""
        for vertex in self.names.retired if self._snapshots else ():
            self._snapshots.pop(vertex, None)
        self.names.reuse_retired()

    def put_features(self, rows: SparseRows, number: int, features: Mapping[str, Feature]) -> set[int]:
        """Replace a vertex's or a pair's row, and return the columns that it has lost."""
        old, row = rows.get(number)[0], self.columns.acquire(features)
        rows.put(number, *row)
        self.columns.release(old)
        if rows is self.features:
            self._snapshots.pop(number, None)
        return set(old).difference(row[0])

    def features_of(self, rows: SparseRows, number: int) -> dict[str, Feature]:
        """A vertex's or a pair's, as they were given."""
        features = self.columns.decode(rows.get(number)) | rows.verbatim.get(number, {})
        if (schema := self.rows.widest) and number in rows.verbatim:
            words = tuple(f"{column}:" for column in schema.texts)
            return {k: v for k, v in features.items() if k in schema.features or not k.startswith(words)}
        return features

    def roles_of(self, vertex: int, other: int) -> list[str]:
        """What a neighbour is to the vertex."""
        assert self.timeline
        roles = self.timeline.roles.of(self.timeline.links.entry_of(min(vertex, other), max(vertex, other)))
        return sorted(role for role, is_reversed in roles if is_reversed == (vertex > other))

    def entities_of(self, row: int) -> dict[str, int]:
        """By role, among its latest links."""
        others = self.links.others(row)[-2 * MAX_ENTITIES :]
        return {role: other for other in others.tolist() for role in self.roles_of(row, other)}

    def label_of(self, vertex: int) -> Label | None:
        classes = self.entity_classes if vertex in self.entity_classes.of else self.classes
        return classes.names[classes.of[vertex]] if vertex in classes.of else None

    def time_of(self, vertex: int) -> float | None:
        """A row's own, or else that of the vertex's latest link."""
        if not (timeline := self.timeline):
            return None
        if vertex in self.rows.digests:
            time = self.rows.times.get(vertex) or timeline.history.time_of(vertex, NOBODY)
        else:
            time = timeline.times_of_links(vertex, self.links.others(vertex)[-MAX_ENTITIES:]).max(
                initial=UNSET
            )
        return None if time == UNSET else float(time)

    def known_label(self, vertex: int) -> Label | None:
        """An assumed one counts as none."""
        return None if vertex in self.assumed else self.label_of(vertex)

    def lack_labels(self, vertices: Array) -> Array:
        """Whether each has none, or only an assumed one."""
        lack = self.labels.of[vertices] == UNLABELLED
        if assumed := self.assumed:
            lack[~lack] = [vertex in assumed for vertex in vertices[~lack].tolist()]
        return lack & (self.entity_labels.of[vertices] == UNLABELLED) if self.entity_classes.of else lack

    def is_entity(self, name: Name) -> bool:
        return self.rows.schema is not None and not is_row(name)

    def snapshot(self, rows: SparseRows, number: int) -> Snapshot:
        if not rows.lengths[number]:
            return NO_FEATURES
        shared = self._snapshots if rows is self.features else {}
        if number not in shared:
            keys: list[Any] = self.columns.keys
            columns, values = rows.get(number)
            shared[number] = [keys[column] for column in columns], values
        return shared[number]

    @property
    def assumed(self) -> Collection[int]:
        """The vertices whose label is only assumed."""
        return self.timeline.assumed if self.timeline else ()

    @property
    def assumed_cases(self) -> Collection[int]:
        """Those of them that stay open cases. An account may yet turn bad, but a row's outcome is past."""
        return () if self.rows.schema else self.assumed

    def named_vertex(self, vertex: int) -> dict[str, Any]:
        """As a read lists one: the `vertex`, its `label` or None, `assumed` if that is, and any `closed`."""
        named: dict[str, Any] = {"vertex": self.names[vertex], "label": self.label_of(vertex)}
        if closure := self.cases.closed.get(vertex):
            named["closed"] = closure._asdict()
        return named | {"assumed": True} if vertex in self.assumed else named

    def sizes(self) -> Sizes:
        return {
            "vertices": len(self.names),
            "links": self.links.count,
            "labelled_vertices": len(self.classes.of) + len(self.entity_classes.of),
            "labelled_edges": len(self.signs.stamped),
            "classes": len(self.classes.keys),
        }

    def named_labels(self) -> dict[Name, Label]:
        """Without those that are assumed."""
        return {
            self.names[vertex]: classes.names[number]
            for classes in (self.classes, self.entity_classes)
            for vertex, number in classes.of.items()
            if vertex not in self.assumed
        }

    def named_links(self, numbers: Array) -> Iterator[tuple[Name, Name, float]]:
        for part in np.array_split(numbers, 1 + len(numbers) // 65_536):
            records = self.links.records[part]
            for (a, b), weight in zip(records["ends"].tolist(), records["weight"].tolist(), strict=True):
                yield self.names[a], self.names[b], weight

    def state(self) -> dict[str, Any]:
        numbers, stamped = self.links.live(), self.signs.stamped
        return {
            "names": self.names.state(),
            "links": {field: self.links.records[field][numbers] for field in ("ends", "places", "weight")},
            "columns": self.columns.state(),
            "vertices": {**self.classes.state(), "features": self.features.state()},
            "rows": self.rows.state(),
            "cases": self.cases.state(),
            "entity_labels": self.entity_classes.state(),
            "edges": {
                "pairs": np.array(list(stamped), np.int32).reshape(-1, 2),
                "signs": np.fromiter(stamped.values(), np.int64, len(stamped)),
                "descriptions": self.pair_rows.state(),
            },
            **({"timeline": self.timeline.state()} if self.timeline else {}),
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        """`links` and `labels` are left to come back by the tape, so that the tasks count them."""
        vertices, edges = state["vertices"], state["edges"]
        self.names.restore(state["names"])
        self.columns.restore(state["columns"])
        self.classes.restore(vertices)
        self.features.restore(vertices["features"])
        pairs = zip(*edges["pairs"].T.tolist(), strict=True)
        self.signs.stamped = dict(zip(pairs, edges["signs"].tolist(), strict=True))
        self.pair_rows.restore(edges["descriptions"])
        if self.timeline:
            self.timeline.restore(state["timeline"])
        self.rows.restore(state["rows"])
        self.cases.restore(state["cases"])
        self.columns.hold(self.rows.schema.features if self.rows.schema else ())
        self.entity_classes.restore(labelled := state["entity_labels"])
        self.admit()  # even with no name left: examples may have the numbers that are free
        self.reserve()
        self.entity_labels.of[labelled["vertices"]] = labelled["labels"]
