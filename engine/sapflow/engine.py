"""The engine's public face. It checks what it is given, and hands it to the machine under the guard."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, repeat
from math import nan
from typing import TYPE_CHECKING, Any, Self, Unpack

import msgspec
from numpy.typing import ArrayLike, NDArray

from sapflow.events import checks, kinds, values
from sapflow.events.answers import Prediction
from sapflow.events.errors import EventError, brief
from sapflow.events.options import STATE_VERSION, Arguments, Choices, Options, Tuning, reopened
from sapflow.events.readings import MAX_PAGE, Alerts, Top, VertexPage, Watches
from sapflow.events.summaries import Partition, Summary
from sapflow.events.training import Hook
from sapflow.events.values import Given, GivenFeatures, GivenTime, Label, Name, as_label, as_name
from sapflow.loading import frames, graphs
from sapflow.loading.arrays import checked_links, checked_times
from sapflow.reads.partition import partition
from sapflow.runtime.guard import Guard, Result
from sapflow.tables.frames import DataFrame, is_frame

if TYPE_CHECKING:
    from sapflow.feedback.sign_retraining import Retraining
    from sapflow.runtime.machine import Machine

_KINDS = frozenset(kinds.KINDS.values())
_NOT_PLAIN = 16  # events that are not tried as plain, after two in a row that were not


def _names(vertices: Iterable[Given]) -> list[Name]:
    if isinstance(vertices, str):
        raise ValueError(f"vertices must be a list of names, not the text {brief(vertices)}")
    return [as_name(vertex) for vertex in vertices]


class Engine:
    """Predicts vertex labels and edge signs on a changing graph, and counts its own mistakes.

    A name or a label is text or an integer, and a label may be a boolean too. A call that raises
    `EventError` has changed nothing. After Ctrl-C the engine holds a whole prefix of its events. If any
    other error stops it in mid-work, every later call raises `RuntimeError`.

    Args:
        model: For vertices: "blend", "shazoo", "dprop" or "vote".
        trees: Spanning forests in the committee.
        seed: Chooses the forests.
        retrain_hook: Trains a model on a `Batch` of signs, in place of the built-in learner.
        vertex_hook: The same for a batch of vertices.
        workers: Threads for a large batch; by default one for each core. It changes no answer.
        coupling: A link of weight w favours equal labels by exp(coupling * w). By default 2.
        undirected: Whether the sign that a gives b is also the one that b gives a.
        edge_labels: The names of the two signs, the negative first. By default -1 and 1.
        retrain_every: Labels between retraining runs, or 0 for none. By default 10,000.
        retrain_window: The latest examples that a run trains on. By default 100,000.
        max_classes: The limit on classes. By default 256.
        max_waiting: The limit on predictions that wait for a label. By default 1,000,000.
        max_features: The limit on distinct features. By default 65,536.
        typed: Whether a name's text up to its first colon is its type, and links have roles.
        sum_links: Whether a repeated link adds its weight.
        keep_links: How long a link lasts after its last `link`: a timedelta, or text such as "90d".
        keep_labels: The same for labels, signs and pairs' features.
        max_leap: The longest step of the clock that is believed at once. By default the pace decides.
        assume: The label of a vertex that was asked about, and has had none for `assume_after`.
        assume_after: That delay, from the first question.

    Example:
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
        vertex_hook: Hook | None = None,
        workers: int | None = None,
        **options: Unpack[Tuning],
    ) -> None:
        self.options = Options(model=model, trees=trees, seed=seed, **options)  # type: ignore[arg-type]
        for name, hook in (("retrain_hook", retrain_hook), ("vertex_hook", vertex_hook)):
            if hook is not None and not callable(hook):
                raise ValueError(f"{name} must be a function of one batch, not {brief(hook)}")
        if workers is not None and (type(workers := values.plain(workers)) is not int or workers < 1):
            raise ValueError(f"workers must be an integer from 1 up, not {brief(workers)}")
        self._guard, self._workers = Guard(), workers
        self._machine = self._guard.run(self._new_machine, retrain_hook, vertex_hook)

    def _new_machine(self, hook: Hook | None, vertex_hook: Hook | None) -> "Machine":
        from sapflow.runtime.machine import (
            Machine,  # and with it Numba, which Ctrl-C could leave half imported
        )

        return Machine(self.options, hook, self._workers, self._guard.lend, vertex_hook)

    @classmethod
    def from_networkx(
        cls,
        graph: values.NetworkxGraph,
        label: str | graphs.GivenLabels | None = None,
        weight: str | None = "weight",
        *,
        sign: str | None = None,
        features: Sequence[str] = (),
        **options: Unpack[Arguments],
    ) -> Self:
        """An engine on a networkx graph. Its labels are learned from, and are not counted as trials.

        Args:
            graph: Its nodes must be text or integers.
            label: The attribute of the nodes that holds their labels, or a mapping from node to label.
            weight: The attribute of the edges that holds their weights, or None to ignore weights.
            sign: The attribute of the edges that holds their signs.
            features: The attributes of the nodes that are their features.
            options: The keywords of `Engine`.

        Example:
            >>> import networkx
            >>> Engine.from_networkx(networkx.karate_club_graph(), {0: "a", 33: "b"}).predict(1).label
            'a'
        """
        engine = cls(**options)
        graphs.from_networkx(engine, graph, label, weight, sign=sign, features=features)
        return engine

    @classmethod
    def from_scipy(
        cls,
        matrix: graphs.Table,
        labels: graphs.GivenLabels | None = None,
        *,
        names: Iterable[Given] | None = None,
        **options: Unpack[Arguments],
    ) -> Self:
        """An engine on an adjacency matrix.

        Args:
            matrix: Square, and sparse or dense. Zero is no link, and of [i, j] and [j, i] the greater counts.
            labels: A mapping from vertex to label, or an entry for each row, with None or NaN for no label.
            names: The rows' vertices. By default 0, 1, 2 and so on.
            options: The keywords of `Engine`.

        Example:
            >>> Engine.from_scipy([[0, 1], [1, 0]], ["spam", None]).predict(1).label
            'spam'
        """
        engine = cls(**options)
        graphs.from_scipy(engine, matrix, labels, names=names)
        return engine

    @classmethod
    def from_edges(
        cls,
        edges: graphs.GivenEdges,
        labels: graphs.GivenLabels | None = None,
        weights: ArrayLike | None = None,
        *,
        source: Hashable | None = None,
        target: Hashable | None = None,
        weight: Hashable | None = None,
        time: Hashable | None = None,
        features: graphs.Table | Mapping[Any, GivenFeatures] | None = None,
        **options: Unpack[Arguments],
    ) -> Self:
        """An engine on a list of edges.

        Args:
            edges: A frame of pandas, polars or Arrow; an (m, 2) or (m, 3) array; or pairs or triples.
            labels: A mapping, a Series, a frame of vertex and label, or a sequence over 0, 1, 2 and so on.
            weights: One for each edge, in place of a third column.
            source: A frame's column of first ends. By default it is found as in a file.
            target: The same for the second ends.
            weight: A frame's column of weights. By default the one so titled, if any.
            time: With a clock, a frame's column of times. By default it is found as in a file.
            features: A frame with a row for each vertex, a mapping from vertex to features, or a matrix
                with a row for each of the vertices 0, 1, 2 and so on.
            options: The keywords of `Engine`.

        Example:
            >>> Engine.from_edges([("a", "b"), ("c", "d")], {"a": "spam", "c": "ham"}).predict("d").label
            'ham'
        """
        engine = cls(**options)
        graphs.from_edges(
            engine,
            edges,
            labels,
            weights,
            source=source,
            target=target,
            weight=weight,
            time=time,
            features=features,
        )
        return engine

    def link(
        self,
        a: Given,
        b: Given,
        weight: float = 1.0,
        *,
        role: str | None = None,
        time: GivenTime | None = None,
    ) -> None:
        """Join two vertices, or set their link's weight.

        Args:
            a: One end. It is created if it is new.
            b: The other end. A vertex's link to itself is ignored.
            weight: Above 0, and at most 1e12.
            role: With `typed`, what b is to a. By default b's type.
            time: When it happened, for the clock.

        Example:
            >>> engine = Engine()
            >>> engine.link("a", "b", 2)
            >>> engine.forest()
            [('a', 'b', 2.0)]
        """
        if time is None and role is None:
            self._guard.run(self._machine.link, as_name(a), as_name(b), values.as_weight(weight))
        else:
            self._take(kinds.Link, edge=(a, b), weight=weight, role=role, time=time)

    def unlink(self, a: Given, b: Given, *, time: GivenTime | None = None) -> None:
        """Remove a link, if it is there. Its ends stay.

        Args:
            a: One end.
            b: The other end.
            time: When it happened, for the clock.

        Example:
            >>> engine = Engine.from_edges([("a", "b")])
            >>> engine.unlink("b", "a")
            >>> engine.forest()
            []
        """
        self._take(kinds.Unlink, edge=(a, b), time=time)

    def update(self, vertex: Given, label: Given, *, time: GivenTime | None = None) -> None:
        """Reveal a vertex's label, which is a trial, or correct it.

        Args:
            vertex: It is created if it is new.
            label: Its class.
            time: When it happened, for the clock.

        Example:
            >>> engine = Engine()
            >>> engine.update("a", "spam")
            >>> engine.labels()
            {'a': 'spam'}
        """
        if time is not None:
            self._take(kinds.Update, vertex=as_name(vertex), label=as_label(label), time=time)
        elif not ((plain := self._machine.plain) and self._guard.run_two(plain.update, vertex, label)):
            self._guard.run(self._machine.update, as_name(vertex), as_label(label))

    def delete(self, vertex: Given, *, time: GivenTime | None = None) -> None:
        """Forget a vertex's label.

        Args:
            vertex: It stays, with its links and features.
            time: When it happened, for the clock.

        Example:
            >>> engine = Engine.from_edges([("a", "b")], {"a": "spam"})
            >>> engine.delete("a")
            >>> engine.labels()
            {}
        """
        self._take(kinds.Delete, vertex=as_name(vertex), time=time)

    def predict(
        self,
        vertex: Given,
        explain: bool = False,
        record: bool = True,
        fresh: bool = False,
        *,
        time: GivenTime | None = None,
    ) -> Prediction:
        """Answer for a vertex.

        Args:
            vertex: One that is unknown is not created.
            explain: Add the experts' shares and the nearest labelled vertices.
            record: Keep the answer, to be scored when the label comes. False leaves no trace.
            fresh: Set aside the label that the vertex has.
            time: When it happened, for the clock.

        Example:
            >>> answer = Engine.from_edges([("a", "b")], {"a": "spam"}).predict("b")
            >>> answer.label, answer.probabilities, answer.basis
            ('spam', {'spam': 1.0}, 'evidence')
        """
        if time is not None:
            return self._ask(vertex=as_name(vertex), explain=explain, record=record, fresh=fresh, time=time)
        name = as_name(vertex)
        if (plain := self._machine.plain) and explain is False and record is True and fresh is False:
            answer = self._guard.run_two(plain.predict, name, str(name))
            if answer is not None:
                return answer
        blank = Prediction(None, {}, "", name)
        return self._guard.run(self._machine.answer, blank, explain, record, fresh)

    def update_edge(self, a: Given, b: Given, label: Given, *, time: GivenTime | None = None) -> None:
        """Reveal the sign that one vertex gives another, which is a trial, or correct it.

        Args:
            a: The vertex that gives it.
            b: The vertex that gets it.
            label: A number other than 0, or a boolean; or one of `edge_labels`.
            time: When it happened, for the clock.

        Example:
            >>> engine = Engine()
            >>> engine.update_edge("a", "b", -7)
            >>> engine.predict_edge("a", "b").label
            -1
        """
        if time is None:
            self._guard.run(self._machine.update, values.as_pair((a, b)), values.as_edge_label(label))
        else:
            self._take(kinds.Update, edge=(a, b), label=values.as_edge_label(label), time=time)

    def delete_edge(self, a: Given, b: Given, *, time: GivenTime | None = None) -> None:
        """Forget a sign.

        Args:
            a: The vertex that gave it.
            b: The vertex that got it.
            time: When it happened, for the clock.

        Example:
            >>> engine = Engine()
            >>> engine.update_edge("a", "b", 1)
            >>> engine.delete_edge("a", "b")
            >>> engine.predict_edge("a", "b").basis
            'none'
        """
        self._take(kinds.Delete, edge=(a, b), time=time)

    def predict_edge(
        self,
        a: Given,
        b: Given,
        explain: bool = False,
        record: bool = True,
        fresh: bool = False,
        *,
        time: GivenTime | None = None,
    ) -> Prediction:
        """Answer for the sign that one vertex would give another.

        Args:
            a: The vertex that gives it.
            b: The vertex that gets it.
            explain: Add the experts' shares and the nearest signs.
            record: Keep the answer, to be scored when the sign comes. False leaves no trace.
            fresh: Set aside the sign that the pair has.
            time: When it happened, for the clock.

        Example:
            >>> engine = Engine()
            >>> engine.update_edge("a", "b", 1)
            >>> engine.predict_edge("b", "a").label
            1
        """
        if time is not None:
            return self._ask(edge=(a, b), explain=explain, record=record, fresh=fresh, time=time)
        blank = Prediction(None, {}, "", None, values.as_pair((a, b)))
        return self._guard.run(self._machine.answer, blank, explain, record, fresh)

    def describe(self, vertex: Given, features: GivenFeatures, *, time: GivenTime | None = None) -> None:
        """Replace a vertex's features.

        Args:
            vertex: It is created if it is new.
            features: Numbers, booleans or categories, by name. None, NaN and `pd.NA` are absent.
            time: When it happened, for the clock.

        Example:
            >>> engine = Engine()
            >>> engine.describe("a", {"age": 3, "country": "NL"})
            >>> next(engine.facts()).features
            {'age': 3.0, 'country': 'NL'}
        """
        self._take(kinds.Describe, vertex=as_name(vertex), features=features, time=time)

    def describe_edge(
        self, a: Given, b: Given, features: GivenFeatures, *, time: GivenTime | None = None
    ) -> None:
        """Replace a pair's features, which inform its sign.

        Args:
            a: The vertex that gives the sign.
            b: The vertex that gets it.
            features: As for `describe`.
            time: When it happened, for the clock.

        Example:
            >>> engine = Engine()
            >>> engine.describe_edge("a", "b", {"amount": 20})
            >>> engine.vertices()
            ['a', 'b']
        """
        self._take(kinds.Describe, edge=(a, b), features=features, time=time)

    def erase(self, vertex: Given, *, time: GivenTime | None = None) -> None:
        """Remove a vertex and everything that names it.

        Args:
            vertex: Its links, label, features, signs and training examples go too.
            time: When it happened, for the clock.

        Example:
            >>> engine = Engine.from_edges([("a", "b")])
            >>> engine.erase("a")
            >>> engine.vertices()
            ['b']
        """
        self._take(kinds.Erase, vertex=vertex, time=time)

    def tick(self, time: GivenTime) -> None:
        """Move the clock forward, any distance. Without a clock it does nothing.

        Args:
            time: Unix seconds, ISO 8601 text or a datetime.

        Example:
            >>> engine = Engine(keep_links="90d")
            >>> engine.link("a", "b", time="2025-01-01")
            >>> engine.tick("2025-06-01")
            >>> engine.vertices()
            []
        """
        self._take(kinds.Tick, time=time)

    def watch(
        self, label: Given, above: float | None, type: str | None = None, *, time: GivenTime | None = None
    ) -> None:
        """Have an unlabelled vertex raise an alert when it is found likely to have a label.

        Args:
            label: The class.
            above: The probability that it must pass, or None to remove the watch.
            type: With `typed`, only vertices of this type.
            time: When it happened, for the clock.

        Example:
            >>> engine = Engine.from_edges([("a", "b"), ("c", "d")], {"a": "spam", "c": "ham"})
            >>> engine.watch("spam", 0.5)
            >>> [alert["vertex"] for alert in engine.alerts()["alerts"]]
            ['b']
        """
        self._take(kinds.Watch, label=label, above=above, type=type, time=time)

    def apply(
        self,
        events: Iterable[Mapping[str, object] | kinds.Event],
        on_error: Callable[[int, EventError], None] | None = None,
    ) -> list[Prediction]:
        """Apply events in order, and return one prediction for each `predict`. It is the fastest way in.

        Args:
            events: Dicts as in docs/events.md, or the events of `facts`.
            on_error: Is given each bad event's index and error; the event is counted as rejected, and
                skipped. Without it a bad event raises `EventError`, and the earlier ones stand.

        Example:
            >>> events = [{"op": "update", "vertex": "a", "label": "spam"}, {"op": "predict", "vertex": "b"}]
            >>> [answer.basis for answer in Engine().apply(events)]
            ['prior']
        """
        if isinstance(events, Mapping | str | bytes):
            raise TypeError("apply takes an iterable of events: put a single event in a list")
        answers: list[Prediction] = []

        def take_all() -> None:
            run, take = self._guard.run, self._machine.take
            for index, given in self._not_plain(events, answers):
                try:
                    answer = run(take, given if type(given) in _KINDS else kinds.parse(given))
                except EventError as error:
                    error.index, error.predictions = index, answers
                    if on_error is None:
                        raise
                    self.reject(*kinds.numbering(given))
                    on_error(index, error)
                else:
                    if answer is not None:
                        answers.append(answer)

        self._in_bulk(take_all)
        return answers

    def reject(self, producer: Name | None = None, seq: int | None = None, offset: int | None = None) -> None:
        """Count an event that was refused before it got here.

        Args:
            producer: Its producer, if it has one.
            seq: Its number, which is then used up.
            offset: Or else its offset, which is used up likewise.

        Example:
            >>> engine = Engine()
            >>> engine.reject("shop", 1)
            >>> engine.summary()["rejected"], engine.confirmed("shop")
            (1, 1)
        """
        self._guard.run(self._machine.reject, producer, seq, offset)

    def confirmed(self, producer: Name) -> int:
        """A producer's last `seq` with no gap before it, or 0.

        Args:
            producer: As its events name it.

        Example:
            >>> Engine().confirmed("shop")
            0
        """
        return self._guard.run(self._machine.duplicates.confirmed, producer)

    def last_offset(self, producer: Name) -> int | None:
        """A producer's greatest `offset`, or None if it has sent none.

        Args:
            producer: As its events name it.

        Example:
            >>> engine = Engine()
            >>> _ = engine.apply([{"op": "link", "edge": ["a", "b"], "producer": "orders/0", "offset": 41}])
            >>> engine.last_offset("orders/0")
            41
        """
        return self._guard.run(self._machine.duplicates.last_offset, producer)

    def load_links(
        self,
        names: Iterable[Given],
        sources: ArrayLike,
        targets: ArrayLike,
        weights: ArrayLike | None = None,
        *,
        times: ArrayLike | None = None,
    ) -> None:
        """Create vertices and links from arrays.

        Args:
            names: The vertices.
            sources: For each link, the position of one end in `names`.
            targets: The same for the other end.
            weights: One for each link. By default 1.
            times: With a clock, when each link was last seen, or NaN for now. The clock moves to the last.

        Example:
            >>> engine = Engine()
            >>> engine.load_links(["a", "b", "c"], [0], [2])
            >>> engine.forest()
            [('a', 'c', 1.0)]
        """
        links = checked_links(names, sources, targets, weights)
        dates = checked_times(times, len(links[1])) if self.options.has_clock else None
        self._guard.run(self._machine.linker.load, *links, dates)

    def load_labels(
        self,
        labels: Mapping[Any, Given] | Iterable[tuple[Given, Given]] | DataFrame,
        *,
        times: Mapping[Any, GivenTime] | None = None,
    ) -> None:
        """Learn from labels without counting trials, in a seeded random order: files are often sorted.

        Args:
            labels: A mapping from vertex to label, such pairs, or a frame. A vertex's last label holds.
            times: With a clock, when each vertex got its label. By default a frame's times, or now.

        Example:
            >>> engine = Engine()
            >>> engine.load_labels({"a": "spam", "b": "ham"})
            >>> engine.summary()["vertex"]["trials"]
            0
        """
        pairs = graphs.checked_labels(labels)
        order = graphs.learning_order(pairs, self.options.seed)
        dates = graphs.label_times(order, labels, times) if self.options.has_clock else None
        with self._guard.lock:
            self._guard.run(self._machine.expect_labels, pairs, dates)
            self._preload(order, dates)
            self._guard.run(self._machine.end_labels, len(order))

    def load_signs(
        self, signs: Iterable[tuple[Given, Given, Given]] | DataFrame, *, times: ArrayLike | None = None
    ) -> None:
        """Learn from signs, in their order, without counting trials.

        Args:
            signs: Triples of source, target and label, as for `update_edge`; or a frame, which is
                learned in time order if it has times.
            times: With a clock, when each triple was given. By default a frame's times, or now.

        Example:
            >>> engine = Engine()
            >>> engine.load_signs([("a", "b", 1), ("b", "c", -1)])
            >>> engine.summary()["graph"]["labelled_edges"]
            2
        """
        known = self._machine.graph.signs
        rows: Any = signs
        if is_frame(signs):
            rows, times = frames.signs_in_order(signs, times)
        checked = [((as_name(a), as_name(b)), known.number_of(values.as_edge_label(s))) for a, b, s in rows]
        dates = checked_times(times, len(checked)) if self.options.has_clock else None
        with self._guard.lock:
            if retention := self._machine.retention:
                self._guard.run(retention.begin_load, [end for edge, _ in checked for end in edge], dates)
            self._preload(((edge, known.names[number]) for edge, number in checked), dates)

    def summary(self) -> Summary:
        """The counts and scores that docs/events.md lists, as a dict.

        Example:
            >>> Engine.from_edges([("a", "b")]).summary()["graph"]["links"]
            1
        """
        return self._read(self._machine.summary)

    def top(self, label: Given, k: int = 100, type: str | None = None) -> Top:
        """The unlabelled vertices that are likeliest to have a label, with the scores that `predict` gives.

        Args:
            label: A class that some vertex has.
            k: How many, up to 10,000.
            type: With `typed`, only vertices of this type.

        Example:
            >>> engine = Engine.from_edges([("a", "b"), ("c", "d")], {"a": "spam", "c": "ham"})
            >>> [each["vertex"] for each in engine.top("spam")["vertices"]]
            ['b', 'd']
        """
        from sapflow.reads.scans import Ranking

        return self._read(lambda: Ranking(*self._scanning, label, k, type).whole())

    def predict_frame(self, vertices: Iterable[Given] | None = None) -> DataFrame:
        """Answers as a pandas frame: `vertex`, `label`, `probability`, `basis`, and `p_CLASS` for each class.

        Args:
            vertices: By default all that have no label, or only an assumed one. Asking leaves no trace.

        Example:
            >>> Engine.from_edges([("a", "b")], {"a": "spam"}).predict_frame().values.tolist()
            [['b', 'spam', 1.0, 'evidence', 1.0]]
        """
        import pandas

        from sapflow.reads.scans import answer_columns

        names = None if vertices is None else _names(vertices)
        return pandas.DataFrame(self._read(lambda: answer_columns(*self._scanning, names)))

    def vertex(self, name: Given, offset: int = 0, limit: int = 100) -> VertexPage:
        """A vertex's type, label, features, neighbours and explained answer. It leaves no trace.

        Args:
            name: One that no vertex has is a KeyError.
            offset: The neighbours to skip: the last page's `next`.
            limit: The most neighbours to give, up to 1,000.

        Example:
            >>> Engine.from_edges([("a", "b")], {"a": "spam"}).vertex("b")["neighbours"]
            [{'vertex': 'a', 'label': 'spam', 'weight': 1.0}]
        """
        from sapflow.reads.vertex_page import vertex_named, vertex_page

        offset, limit = checks.count("offset", offset, 0), checks.count("limit", limit, 0, MAX_PAGE)

        def read() -> VertexPage:
            vertex = vertex_named(graph := self._machine.graph, as_name(name))
            answer = self.predict(graph.names[vertex], explain=True, record=False)
            return vertex_page(graph, vertex, offset, limit, answer.to_dict())

        return self._read(read)

    def alerts(self, after: int = 0, limit: int = MAX_PAGE) -> Alerts:
        """A page of the watches' alerts, the oldest first. Ask after its last number until one is empty.

        Args:
            after: Only those with a greater number. They count from 1.
            limit: The most to give, up to 1,000.

        Example:
            >>> Engine().alerts()
            {'alerts': []}
        """
        after, limit = checks.count("after", after, 0), checks.count("limit", limit, 1, MAX_PAGE)
        return {"alerts": self._read(lambda: self._machine.alerts.after(after, limit))}

    def watches(self) -> Watches:
        """Each watch, with the number of vertices that it has flagged, and the 100 highest as last scored.

        Example:
            >>> Engine().watches()
            {'watches': []}
        """
        machine = self._machine
        return {"watches": self._read(lambda: machine.watcher.shown() if machine.watcher else [])}

    def inputs(self, vertices: Iterable[Given]) -> DataFrame:
        """The columns that a vertex hook gets, for these `vertices` as they stand, as a pandas frame.

        A vertex's own label is set aside, and NaN is for what it has none of. Asking leaves no trace.

        Example:
            >>> Engine.from_edges([("a", "b"), ("a", "c")]).inputs(["a", "b"])["degree"].tolist()
            [2.0, 1.0]
        """
        import pandas

        if self.options.model != "blend":
            raise ValueError(f"only the model blend has inputs, and this one is {self.options.model}")
        names, task = _names(vertices), self._machine.vertices
        with self._guard.lock:
            rows = [self._guard.run(task.inputs, name) for name in names]
            titles = self._read(task.retraining.titles)
        return pandas.DataFrame(rows, pandas.Index(names, name="vertex"), titles, float)

    def vertices(self) -> list[Name]:
        """Every vertex, in the form that it first came in.

        Example:
            >>> Engine.from_edges([("a", 7), ("7", "b")]).vertices()
            ['a', 7, 'b']
        """
        return self._read(lambda: list(self._machine.graph.names))

    def labels(self) -> dict[Name, Label]:
        """The label of every vertex that has one, unless it is only assumed.

        Example:
            >>> Engine.from_edges([("a", "b")], {"a": "spam"}).labels()
            {'a': 'spam'}
        """
        return self._read(self._machine.graph.named_labels)

    def forest(self, tree: int = 0) -> list[tuple[Name, Name, float]]:
        """The links of one of the committee's spanning forests, with their weights.

        Args:
            tree: Which one, from 0.

        Example:
            >>> len(Engine.from_edges([("a", "b"), ("b", "c"), ("c", "a")]).forest())
            2
        """
        if type(tree := values.plain(tree)) is not int or not 0 <= tree < self.options.trees:
            raise ValueError(f"tree must be an integer from 0 to {self.options.trees - 1}, not {brief(tree)}")
        graph, links_of = self._machine.graph, self._machine.committee.links_of
        return self._read(lambda: list(graph.named_links(self._guard.run(links_of, tree))))

    def partition(self, tree: int = 0) -> Partition:
        """Shazoo's view of a forest: its `forks`, and its `hinge_trees`.

        Each hinge tree is a dict of its `vertices` and its `connection_nodes`.

        Args:
            tree: Which forest, from 0.

        Example:
            >>> Engine.from_edges([("hub", v) for v in "abc"], dict.fromkeys("abc", 1)).partition()["forks"]
            ['hub']
        """
        labelled = self._machine.graph.named_labels
        return self._read(lambda: partition(self.vertices(), self.forest(tree), labelled(True).keys()))

    @property
    def retraining(self) -> "Retraining":
        """The retraining schedule. Set its `clock` to have the summary time each run.

        Example:
            >>> import time
            >>> Engine().retraining.clock = time.perf_counter
        """
        return self._read(lambda: self._machine.retraining)

    def facts(self) -> Iterator[kinds.Event]:
        """Events that rebuild the links, features, labels, signs and watches. Change nothing meanwhile.

        With a clock they come in time order, with their times and roles.

        Example:
            >>> [event.to_dict() for event in Engine.from_edges([("a", "b")]).facts()]
            [{'op': 'link', 'edge': ('a', 'b'), 'weight': 1.0}]
        """
        self._read(tuple)  # a broken engine says so now, and a whole one is read from the first fact on
        return chain.from_iterable(map(self._read, [self._machine.facts]))

    def state(self) -> dict[str, Any]:
        """A copy of everything, as plain values and NumPy arrays. It is what `pickle` and `save` store.

        Example:
            >>> Engine().state()["version"]
            3
        """
        return self._read(self._machine.state)

    @classmethod
    def from_state(
        cls,
        state: Mapping[str, Any],
        retrain_hook: Hook | None = None,
        workers: int | None = None,
        vertex_hook: Hook | None = None,
        **options: Unpack[Choices],
    ) -> Self:
        """The engine that a state came from.

        Args:
            state: What `state` returned, in this release or an earlier one.
            retrain_hook: A hook is code, and is not in the state.
            workers: As for `Engine`.
            vertex_hook: Likewise.
            options: They must match the stored ones, but limits may be raised.

        Example:
            >>> Engine.from_state(Engine.from_edges([("a", "b")]).state(), max_classes=500).vertices()
            ['a', 'b']
        """
        if state["version"] > STATE_VERSION:
            raise ValueError(f"the state has version {state['version']}, from a later release of sapflow")
        chosen = msgspec.structs.asdict(reopened(state["options"], options))
        engine = cls(retrain_hook=retrain_hook, vertex_hook=vertex_hook, workers=workers, **chosen)
        engine._guard.run(engine._machine.restore, state)
        return engine

    def __reduce__(self) -> tuple[Any, ...]:
        vertex_hook = self._machine.vertex_retraining.hook
        return self.from_state, (self.state(), self.retraining.hook, self._workers, vertex_hook)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        rebuild, arguments = self.__reduce__()  # the state is a copy already, and the hook is shared
        return rebuild(*arguments)

    @property
    def _scanning(self) -> tuple[Any, Any, Any]:
        return self._machine.vertices, self._machine.committee, self._guard.run

    def _not_plain(self, events: Any, answers: list[Prediction]) -> Iterator[tuple[int, Any]]:
        """Take a list's plain events, and give the others with their places, each in its turn."""
        if type(events) is not list or not (plain := self._machine.plain):
            yield from enumerate(events)
            return
        place = 0
        while (start := place) < len(events):
            place = self._guard.run(plain.take, events, start, answers, self._machine.take)
            for _ in range(1 if place > start else _NOT_PLAIN):
                if place < len(events):
                    yield place, events[place]
                    place += 1

    def _take(self, kind: type[kinds.Event], **fields: Any) -> None:
        self._guard.run(self._machine.take, kind(**fields))

    def _ask(self, **fields: Any) -> Prediction:
        return self._guard.run(self._machine.take_now, kinds.Predict(**fields))

    def _preload(self, labels: Iterable[tuple[Name | kinds.Pair, Label]], times: NDArray | None) -> None:
        def learn_all() -> None:
            for (target, label), time in zip(
                labels, repeat(nan) if times is None else times.tolist(), strict=False
            ):
                self._guard.run(self._machine.update, target, label, False, time)
            if retention := self._machine.retention:
                self._guard.run(retention.end_load)

        self._in_bulk(learn_all)

    def _read(self, read: Callable[[], Result]) -> Result:
        """A read changes nothing, so it may fail or be interrupted anywhere."""
        return self._guard.call(lambda: self._guard.run(self._machine.tape.settle) or read())

    def _in_bulk(self, many: Callable[[], object]) -> None:
        """Run a function that does much work, and leave none of that waiting, however it ends."""

        def then_settle() -> None:
            try:
                many()
            finally:
                if not self._guard.failure:
                    self._guard.run(self._machine.tape.settle)

        self._guard.call(then_settle)
