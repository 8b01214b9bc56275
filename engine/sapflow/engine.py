"""The engine's public face. It checks what it is given, and hands it to the machine."""

import random
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import msgspec

from sapflow import events, values
from sapflow.answers import Prediction
from sapflow.errors import EventError, brief
from sapflow.options import Options, reopened
from sapflow.values import Label, Name, as_flag, as_label, as_name

Hook = Callable[[Any], Any]


class Engine:
    """Predicts vertex labels and edge signs on a changing graph, and counts its own mistakes.

    `options` are those of docs/python.md. `workers` is how many threads a large batch may use: by
    default one for each core. A call that raises `EventError` has changed nothing.

    >>> engine = Engine()
    >>> engine.link("a", "b")
    >>> engine.update("a", "spam")
    >>> engine.predict("b").label
    'spam'
    """

    def __init__(
        self,
        model: str = "blend",
        trees: int = 8,
        seed: int = 0,
        *,
        retrain_hook: Hook | None = None,
        workers: int | None = None,
        **options: Any,
    ) -> None:
        self.options = Options(model=model, trees=trees, seed=seed, **options)
        if retrain_hook is not None and not callable(retrain_hook):
            raise ValueError(f"retrain_hook must be a function of one batch, not {brief(retrain_hook)}")
        if workers is not None and (type(workers := values.plain(workers)) is not int or workers < 1):
            raise ValueError(f"workers must be an integer from 1 up, not {brief(workers)}")
        from sapflow.machine import Machine  # and with it Numba

        self._machine = Machine(self.options, retrain_hook, workers)
        self._lock = threading.RLock()  # kernels release the GIL, and must not meet on one engine

    @classmethod
    def from_networkx(cls, graph: Any, *arguments: Any, **keywords: Any) -> Self:
        """An engine on a networkx graph; `label=NAME` takes labels from that node attribute."""
        return cls._filled("from_networkx", graph, *arguments, **keywords)

    @classmethod
    def from_scipy(cls, matrix: Any, *arguments: Any, **keywords: Any) -> Self:
        """An engine on a square adjacency matrix, with `labels` if given."""
        return cls._filled("from_scipy", matrix, *arguments, **keywords)

    @classmethod
    def from_edges(cls, edges: Any, *arguments: Any, **keywords: Any) -> Self:
        """An engine on rows of source, target and perhaps weight, with `labels` if given."""
        return cls._filled("from_edges", edges, *arguments, **keywords)

    @classmethod
    def _filled(cls, filler: str, *arguments: Any, **keywords: Any) -> Self:
        from sapflow.adapters import graphs

        own = (*Options.__struct_fields__, "retrain_hook", "workers")
        engine = cls(**{name: keywords.pop(name) for name in own if name in keywords})
        getattr(graphs, filler)(engine, *arguments, **keywords)
        return engine

    def link(self, a: Any, b: Any, weight: float = 1.0) -> None:
        """Join two vertices, or set their link's weight."""
        a, b, weight = as_name(a), as_name(b), values.as_weight(weight)
        with self._lock:
            self._machine.link(a, b, weight)
            self._machine.ledger.events += 1

    def unlink(self, a: Any, b: Any) -> None:
        self._take(events.Unlink(edge=(a, b)))

    def update(self, vertex: Any, label: Any) -> None:
        """Reveal or correct a vertex's label."""
        vertex, label = as_name(vertex), as_label(label)
        with self._lock:
            self._machine.vertices.update(vertex, label)
            self._machine.ledger.events += 1

    def delete(self, vertex: Any) -> None:
        """Forget a vertex's label."""
        self._take(events.Delete(vertex=as_name(vertex)))

    def predict(
        self, vertex: Any, explain: bool = False, record: bool = True, fresh: bool = False
    ) -> Prediction:
        """`record=False` leaves no trace; `fresh=True` sets the vertex's own label aside."""
        vertex, machine = as_name(vertex), self._machine
        if explain is not False or record is not True or fresh is not False:
            explain, record, fresh = (
                as_flag(explain, "explain"),
                as_flag(record, "record"),
                as_flag(fresh, "fresh"),
            )
        with self._lock:
            answer = machine.vertices.predict(vertex, explain, record, fresh)
            machine.ledger.events += record
            machine.pipeline.flush()
        return answer

    def update_edge(self, a: Any, b: Any, label: Any) -> None:
        """Reveal or correct the sign that a gives b."""
        self._take(events.Update(edge=(a, b), label=label))

    def delete_edge(self, a: Any, b: Any) -> None:
        """Forget the sign that a gives b."""
        self._take(events.Delete(edge=(a, b)))

    def predict_edge(
        self, a: Any, b: Any, explain: bool = False, record: bool = True, fresh: bool = False
    ) -> Prediction:
        question = events.Predict(edge=(a, b), explain=explain, record=record, fresh=fresh)
        with self._lock:
            answer: Any = self._machine.take(question)
            self._machine.edges.flush()
        return answer

    def describe(self, vertex: Any, features: Mapping[Any, Any]) -> None:
        """Replace a vertex's features: numbers, booleans or categories, by name."""
        self._take(events.Describe(vertex=as_name(vertex), features=features))  # type: ignore[arg-type]

    def describe_edge(self, a: Any, b: Any, features: Mapping[Any, Any]) -> None:
        self._take(events.Describe(edge=(a, b), features=features))  # type: ignore[arg-type]

    def erase(self, vertex: Any) -> None:
        """Remove a vertex and everything that names it."""
        self._take(events.Erase(vertex=vertex))

    def _take(self, event: events.Event) -> None:
        with self._lock:
            self._machine.take(event)

    def apply(
        self, events: Iterable[Any], on_error: Callable[[int, EventError], None] | None = None
    ) -> list[Prediction]:
        """Apply events or dicts in order, and return one prediction for each `predict`.

        A bad event raises `EventError`, and the earlier ones stand. With `on_error` it is instead
        counted as rejected, handed over with its index, and skipped.
        """
        if isinstance(events, Mapping | str | bytes):
            raise TypeError("apply takes an iterable of events: put a single event in a list")
        answers: list[Prediction] = []
        take = self._machine.take
        with self._lock:
            try:
                self._machine.pipeline.overlaps = True
                for index, given in enumerate(events):
                    try:
                        answer = take(given if type(given) in _KINDS else _parse(given))
                    except EventError as error:
                        error.index, error.predictions = index, answers
                        if on_error is None:
                            raise
                        self.reject(*_numbering(given))
                        on_error(index, error)
                    else:
                        if answer is not None:
                            answers.append(answer)
            finally:
                self._machine.pipeline.overlaps = False
                self._machine.flush()
        return answers

    def reject(self, producer: Name | None = None, seq: int | None = None) -> None:
        """Count an event that was refused before it got here. Its number, if it has one, is used up."""
        with self._lock:
            ledger, seen = self._machine.ledger, self._machine.duplicates
            if producer is None or seq is None:
                ledger.rejected += 1
            elif seen.is_used(producer, seq):
                ledger.duplicates += 1
            else:
                ledger.rejected += 1
                seen.use(producer, seq)

    def confirmed(self, producer: Name) -> int:
        """The producer's last `seq` with no gap before it, or 0."""
        return self._machine.duplicates.confirmed(producer)

    def load_links(self, names: Sequence[Any], sources: Any, targets: Any, weights: Any = None) -> None:
        """Create these vertices, and link `names[sources[i]]` to `names[targets[i]]` for each i."""
        from sapflow.arrays import checked_links

        checked = checked_links(names, sources, targets, weights)
        with self._lock:
            self._machine.load_links(*checked)

    def load_labels(self, labels: Mapping[Any, Any] | Iterable[tuple[Any, Any]]) -> None:
        """Learn from these vertices' labels without counting trials. A vertex's last label holds.

        They are learned in a seeded random order, since files are often sorted by class.
        """
        pairs = labels.items() if hasattr(labels, "items") else labels
        checked = ((as_name(vertex), as_label(label)) for vertex, label in pairs)
        by_text = {str(vertex): (vertex, label) for vertex, label in checked}
        ordered = [by_text[text] for text in sorted(by_text)]
        random.Random(self.options.seed).shuffle(ordered)
        with self._lock:
            self._machine.vertices.check_room(label for _, label in by_text.values())
            for vertex, _ in by_text.values():
                self._machine.names.add(vertex)
            for vertex, label in ordered:
                self._machine.vertices.update(vertex, label, counted=False)
            self._machine.flush()

    def load_signs(self, signs: Iterable[tuple[Any, Any, Any]]) -> None:
        """Learn from `(source, target, label)`, in this order, without counting trials."""
        edges = self._machine.edges
        checked = [(as_name(a), as_name(b), edges.sign_of(values.as_edge_label(s))) for a, b, s in signs]
        with self._lock:
            for a, b, sign in checked:
                edges.update(a, b, sign, counted=False)
            self._machine.flush()

    def summary(self) -> dict[str, Any]:
        """The counts and scores that docs/events.md lists."""
        with self._lock:
            return self._machine.summary()

    def vertices(self) -> list[Name]:
        with self._lock:
            return list(self._machine.names)

    def labels(self) -> dict[Name, Label]:
        with self._lock:
            return self._machine.vertices.labels()

    def forest(self, tree: int = 0) -> list[tuple[Name, Name, float]]:
        """The links of one of the committee's spanning forests, with their weights."""
        if type(tree := values.plain(tree)) is not int or not 0 <= tree < self.options.trees:
            raise ValueError(f"tree must be an integer from 0 to {self.options.trees - 1}, not {brief(tree)}")
        with self._lock:
            self._machine.flush()
            numbers = self._machine.pipeline.committee.links_of(tree, len(self._machine.names.texts))
            return list(self._machine.named_links(numbers))

    def partition(self, tree: int = 0) -> dict[str, list[Any]]:
        """Shazoo's view of a forest: its `forks`, and its `hinge_trees`.

        Each hinge tree is a dict of its `vertices` and its `connection_nodes`.
        """
        from sapflow.trees.partition import partition

        with self._lock:
            return partition(self.vertices(), self.forest(tree), self.labels().keys())

    @property
    def retraining(self) -> Any:
        """The retraining schedule, for a driver that runs the hook elsewhere."""
        return self._machine.edges.retraining

    def facts(self) -> Iterator[events.Event]:
        """Events that rebuild the links, features, labels and signs. Change nothing while reading them."""
        return self._machine.facts()

    def state(self) -> dict[str, Any]:
        """A copy of everything, as plain values and NumPy arrays, for `from_state`."""
        with self._lock:
            return self._machine.state()

    @classmethod
    def from_state(
        cls,
        state: dict[str, Any],
        retrain_hook: Hook | None = None,
        workers: int | None = None,
        **options: Any,
    ) -> Self:
        """The engine that `state` came from. `options` must match its own, but limits may be raised."""
        from sapflow.machine import STATE_VERSION

        if state["version"] > STATE_VERSION:
            raise ValueError(f"the state has version {state['version']}, from a later release of sapflow")
        chosen = msgspec.structs.asdict(reopened(state["options"], options))
        engine = cls(retrain_hook=retrain_hook, workers=workers, **chosen)
        engine._machine.restore(state)
        return engine

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self.from_state(self.state(), getattr(self.retraining, "hook", None))


_KINDS = frozenset(events.KINDS.values())
_parse = events.parse
_numbering = events.numbering
