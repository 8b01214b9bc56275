"""The state machine behind `Engine`. Its methods take values that have already been checked."""

import logging
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import msgspec
import numpy as np

from sapflow import events
from sapflow.answers import Prediction
from sapflow.compiled import Array
from sapflow.duplicates import Duplicates, digest_of
from sapflow.errors import brief
from sapflow.graph.names import NOBODY
from sapflow.ledger import Ledger
from sapflow.options import Options
from sapflow.pipeline import Pipeline
from sapflow.predictors.edges import Edges
from sapflow.predictors.vertices import Vertices
from sapflow.tape import LINK, UNLINK
from sapflow.values import MIN_WEIGHT, Feature, Name, text_of

STATE_VERSION = 1
_LOG = logging.getLogger("sapflow.duplicates")


class Machine:
    """Work may wait, and answers be blank, until `flush`."""

    def __init__(self, options: Options, hook: Callable[..., Any] | None, workers: int | None) -> None:
        self.options = options
        self.pipeline = Pipeline(options, workers)
        self.names = self.pipeline.names
        self.ledger = Ledger(options.max_waiting)
        self.duplicates = Duplicates()
        self.vertices = Vertices(self.pipeline, self.ledger)
        self.edges = Edges(options, self.pipeline, self.ledger, hook)

    def flush(self) -> None:
        self.edges.flush()
        self.pipeline.flush()

    def take(self, event: events.Event) -> Prediction | None:
        """Apply one event, unless it is a duplicate."""
        if event.id is None and event.producer is None:
            return self._apply(event)
        seen, producer, seq = self.duplicates, event.producer, event.seq or 0
        traceless = type(event) is events.Predict and not event.record
        digest = None if event.id is None or traceless else digest_of(event)
        if digest in seen.digests or (producer is not None and seen.is_used(producer, seq)):
            answer = self._repeat(event)
        else:
            answer = self._apply(event)
            if digest is not None:
                seen.remember(digest)
        if producer is not None:
            seen.use(producer, seq)
        return answer

    def _repeat(self, event: events.Event) -> Prediction | None:
        self.ledger.duplicates += 1
        if event.id is None:
            _LOG.info("skipped a duplicate: producer %s, seq %s", brief(event.producer), event.seq)
        else:
            _LOG.info("skipped a duplicate: id %s", brief(event.id))
        return self._ask(event, record=False) if type(event) is events.Predict else None

    def _apply(self, event: Any) -> Prediction | None:
        kind, answer = type(event), None
        if kind is events.Link:
            self.link(event.edge[0], event.edge[1], event.weight)
        elif kind is events.Predict:
            answer = self._ask(event, event.record)
            if not event.record:
                return answer
        elif kind is events.Update:
            if event.edge is None:
                self.vertices.update(event.vertex, event.label)
            else:
                self.edges.update(event.edge[0], event.edge[1], self.edges.sign_of(event.label))
        elif kind is events.Describe:
            self._describe(event.edge or event.vertex, event.features)
        elif kind is events.Unlink:
            self._unlink(*event.edge)
        elif kind is events.Erase:
            self._erase(event.vertex)
        elif event.edge is None:
            self.vertices.delete(self.names.find(event.vertex))
        else:
            self.edges.delete(*event.edge)
        self.ledger.events += 1
        if event.ignored:
            self.ledger.ignored_keys += len(event.ignored)
        return answer

    def _ask(self, event: Any, record: bool) -> Prediction:
        if event.edge is None:
            answer = self.vertices.predict(event.vertex, event.explain, record, event.fresh)
        else:
            answer = self.edges.predict(event.edge[0], event.edge[1], event.explain, record, event.fresh)
        answer.id, answer.meta = event.id, event.meta
        return answer

    def link(self, a: Name, b: Name, weight: float) -> None:
        index, a_text, b_text = self.names.index, str(a), str(b)
        if a_text == b_text:
            return
        if weight < MIN_WEIGHT:
            weight = MIN_WEIGHT
            self.ledger.raised_weights += 1
        if self.edges.pending:
            self.edges.flush()
        first = index.get(a_text) or self.names.add(a)
        self.pipeline.write_link(LINK, first, index.get(b_text) or self.names.add(b), weight)

    def load_links(self, names: list[Name], sources: Array, targets: Array, weights: Array) -> None:
        self.edges.flush()
        vertices = np.fromiter(map(self.names.add, names), np.int32, len(names))
        sources, targets = vertices[sources], vertices[targets]
        if (loops := sources == targets).any():
            sources, targets, weights = sources[~loops], targets[~loops], weights[~loops]
        self.ledger.raised_weights += int((weights < MIN_WEIGHT).sum())
        self.pipeline.write_many(LINK, sources, targets, np.maximum(weights, MIN_WEIGHT))

    def _unlink(self, a: Name, b: Name) -> None:
        if self.edges.pending:
            self.edges.flush()
        self.pipeline.write_link(UNLINK, self.names.find(a), self.names.find(b))

    def _describe(self, target: Name | events.Pair, features: Mapping[str, Feature]) -> None:
        row = self.pipeline.columns.acquire(features)
        if isinstance(target, tuple):
            self.edges.describe(*target, row)
        else:
            if self.edges.pending:
                self.edges.flush()
            vertex = self.names.add(target)
            self.edges.descriptions.outdate(vertex)
            self.vertices.describe(vertex, row)

    def _erase(self, name: Name) -> None:
        self.ledger.erase(str(name))
        vertex = self.names.find(name)
        if vertex != NOBODY:
            self.flush()
            self.edges.erase(vertex)
            self.vertices.erase(vertex)
            self.names.remove(vertex)

    def summary(self) -> dict[str, Any]:
        self.flush()
        classes = self.pipeline.classes
        warnings = self.edges.warnings()
        if len(classes.alive) == 1:
            warnings.append(
                f"Only one class is known, so every answer will be {brief(classes.keys[0])}: "
                "label some vertices of the other kind too, even a random sample."
            )
        return {
            **self.ledger.counts(),
            "waiting_predictions": len(self.ledger.waiting),
            "model": self.options.model,
            "graph": {
                "vertices": len(self.names),
                "links": self.pipeline.links.count,
                "labelled_vertices": len(classes.of),
                "labelled_edges": len(self.edges),
                "classes": len(classes.alive),
            },
            "vertex": self.ledger.vertex.summary([text_of(name) for name in classes.names]),
            **self.edges.summary(),
            "warnings": warnings,
        }

    def named_links(self, numbers: Array) -> Iterator[tuple[Name, Name, float]]:
        for part in np.array_split(numbers, 1 + len(numbers) // 65_536):
            records = self.pipeline.links.records[part]
            for (a, b), weight in zip(records["ends"].tolist(), records["weight"].tolist(), strict=True):
                yield self.names[a], self.names[b], weight

    def facts(self) -> Iterator[events.Event]:
        self.flush()
        for a, b, weight in self.named_links(self.pipeline.links.live()):
            yield events.Link(edge=(a, b), weight=weight)
        yield from self.vertices.facts()
        yield from self.edges.facts()

    def state(self) -> dict[str, Any]:
        self.flush()
        links = self.pipeline.links
        numbers = links.live()
        return {
            "version": STATE_VERSION,
            "options": msgspec.json.decode(msgspec.json.encode(self.options)),
            "names": self.names.state(),
            "links": {field: links.records[field][numbers] for field in ("ends", "places", "weight")},
            "columns": self.pipeline.columns.state(),
            "vertices": self.vertices.state(),
            "edges": self.edges.state(),
            "ledger": self.ledger.state(),
            "duplicates": self.duplicates.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        links = state["links"]
        self.names.restore(state["names"])
        self.pipeline.columns.restore(state["columns"])
        self.pipeline.write_many(LINK, links["ends"][:, 0], links["ends"][:, 1], links["weight"])
        self.pipeline.links.reorder(links["places"])
        self.vertices.restore(state["vertices"])
        self.edges.restore(state["edges"])
        self.ledger.restore(state["ledger"])
        self.duplicates.restore(state["duplicates"])
