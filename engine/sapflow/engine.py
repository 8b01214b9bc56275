"""The engine's public face: signatures and docstrings. Its runtime applies events, and a reader answers."""

# mypy: disable-error-code="arg-type"
# An event takes values in any of the forms below, and its types are those of its plain forms.

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self, Unpack

from msgspec import UNSET, UnsetType
from numpy.typing import ArrayLike

from sapflow import reads
from sapflow.events import kinds, values
from sapflow.events.answers import Prediction
from sapflow.events.errors import EventError
from sapflow.events.options import Arguments, Choices, Options, Tuning
from sapflow.events.readings import MAX_PAGE, Alerts, Drift, Models, Order, Top, VertexPage, Watches
from sapflow.events.summaries import Partition, Summary
from sapflow.events.training import Hook
from sapflow.events.values import (
    Given,
    GivenFeatures,
    GivenTime,
    Label,
    Name,
)
from sapflow.loading import graphs
from sapflow.reads.reader import Reader
from sapflow.runtime.runtime import Retraining, Runtime, options_for
from sapflow.tables.frames import DataFrame

Condition = Given | UnsetType | None


class Engine:
    """Predicts vertex labels and edge signs on a changing graph, and counts its own mistakes.

    A name or a label is text or an integer, and a label may be a boolean too. A call that raises
    `EventError` has changed nothing. After Ctrl-C the engine holds a whole prefix of its events. If any
    other error stops it in mid-work, every later call raises `RuntimeError`.

    Args:
        model: The model for vertices: "blend", "shazoo", "dprop", "push" or "vote".
        trees: The number of spanning forests. Time and memory grow with it. The default is 1 for the blend,
            and 8 for the other models.
        seed: The seed from which the forests are drawn.
        schema: Says which column of a table is what, so that the engine can take rows. It implies `typed`.
        retrain_hook: Your function that trains a model for signs, in place of the built-in trees.
        vertex_hook: Your function that trains a model for vertices, in place of the built-in trees.
        workers: The threads that run the forests on a large batch of events, by default one for each core.
            No answer depends on it.
        coupling: How strongly D-propagation expects linked vertices to agree. A link of weight w favours
            equal labels by the factor exp(coupling × w).
        undirected: The sign that a gives b is also the sign that b gives a.
        edge_labels: Your names for the two signs, the negative one first. Without them they are -1 and 1.
        retrain_every: The most labels between two retraining runs. With 0 the engine never retrains, and
            keeps no examples.
        retrain_window: The most examples that a run trains on.
        max_classes: The limit on classes. It stops a column of free text from exhausting memory.
        max_waiting: The limit on answers that wait for their label. Past it, the oldest is dropped.
        max_features: The limit on distinct features, where each value of a category counts as one.
        typed: A name's text up to its first colon is its type, as in `card:927`, and links have roles.
        sum_links: A repeated link adds its weight to the link's, up to 1e12, and does not replace it.
        keep_links: A link is removed when this long has passed since it was last sent.
        keep_labels: A label, a sign or a pair's features are removed when this long has passed since they
            were last sent.
        max_leap: The longest step of the clock that is believed at once. Without it, the stream's own pace
            decides.
        assume: The label to give a vertex that was asked about, if no label has come for `assume_after`.
        assume_after: How long `assume` waits for a label, from the first question about the vertex.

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
        trees: int | None = None,
        seed: int = 0,
        *,
        schema: Mapping[str, Any] | None = None,
        retrain_hook: Hook | None = None,
        vertex_hook: Hook | None = None,
        workers: int | None = None,
        **options: Unpack[Tuning],
    ) -> None:
        chosen = Options.of(model=model, trees=trees, seed=seed, **options)
        self._runtime = Runtime(chosen, retrain_hook, vertex_hook, workers, reads.explain)
        self._runtime.configure(schema)

    @property
    def options(self) -> Options:
        """The options in force, as attributes.

        Example:
            >>> Engine(trees=4).options.trees
            4
        """
        return self._runtime.machine.options

    @property
    def schema(self) -> dict[str, Any] | None:
        """The schema in force, or None. A `schema` event replaces it.

        Example:
            >>> Engine(schema={"numbers": ["amount"]}).schema
            {'id': 'id', 'numbers': ['amount']}
        """
        return Reader(self).schema()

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

    def row(self, values: Mapping[str, Any], explain: bool = False) -> Prediction:
        """Add a row of the schema's table as the vertex `row:ID`, and answer for it: all of that, or nothing.

        Args:
            values: Every column of the schema, with None for a missing value. Other keys are ignored.
            explain: Add the reasons, as for `predict`.

        Example:
            >>> engine = Engine(schema={"entities": {"card": "card"}, "labels": ["ok", "fraud"]})
            >>> _ = engine.row({"id": 1, "card": 50})
            >>> engine.update("row:1", "fraud")
            >>> engine.row({"id": 2, "card": "50"}).label
            'fraud'
        """
        return self._runtime.ask(kinds.Row(values=values, explain=explain))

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
            weight: How strong the link is. It must be above 0, and at most 1e12.
            role: With `typed`, what b is to a. By default b's type.
            time: When it happened, for the clock.

        Example:
            >>> engine = Engine()
            >>> engine.link("a", "b", 2)
            >>> engine.forest()
            [('a', 'b', 2.0)]
        """
        self._runtime.send(kinds.Link(edge=(a, b), weight=weight, role=role, time=time))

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
        self._runtime.send(kinds.Unlink(edge=(a, b), time=time))

    def update(
        self,
        vertex: Given,
        label: Given,
        *,
        by: Given | None = None,
        if_label: Condition = UNSET,
        time: GivenTime | None = None,
    ) -> None:
        """Reveal a vertex's label, which is a trial, or correct it.

        Args:
            vertex: The vertex, which is created if it is new.
            label: Its class.
            by: Who says so.
            if_label: Refuse the event unless the vertex exists and has this label, or with None has none.
            time: When it happened, for the clock.

        Example:
            >>> engine = Engine()
            >>> engine.update("a", "spam")
            >>> engine.labels()
            {'a': 'spam'}
        """
        self._runtime.send(kinds.Update(vertex=vertex, label=label, by=by, if_label=if_label, time=time))

    def delete(
        self,
        vertex: Given,
        *,
        by: Given | None = None,
        if_label: Condition = UNSET,
        time: GivenTime | None = None,
    ) -> None:
        """Forget a vertex's label. If it has none, and is closed, it is open again.

        Args:
            vertex: The vertex. It stays, with its links and features.
            by: Who says so.
            if_label: As for `update`.
            time: When it happened, for the clock.

        Example:
            >>> engine = Engine.from_edges([("a", "b")], {"a": "spam"})
            >>> engine.delete("a")
            >>> engine.labels()
            {}
        """
        self._runtime.send(kinds.Delete(vertex=vertex, by=by, if_label=if_label, time=time))

    def close(
        self,
        vertex: Given,
        reason: str | None = None,
        *,
        by: Given | None = None,
        if_label: Condition = UNSET,
        time: GivenTime | None = None,
    ) -> None:
        """Say that a vertex's outcome will not be known. It leaves the queue, and gets no assumed label.

        Args:
            vertex: The vertex, which must exist. It can still get a label later.
            reason: Any text that says why, such as "blocked".
            by: Who says so.
            if_label: As for `update`.
            time: When it happened, for the clock.

        Example:
            >>> engine = Engine.from_edges([("a", "b")], {"a": "spam"})
            >>> engine.close("b", "blocked")
            >>> engine.top("spam")
            {'vertices': []}
        """
        self._runtime.send(kinds.Close(vertex=vertex, reason=reason, by=by, if_label=if_label, time=time))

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
            vertex: The vertex to ask about. If it is unknown, it is not created.
            explain: Add the reasons, the experts' shares and the nearest labelled vertices.
            record: Keep the answer, to be scored when the label comes. False leaves no trace.
            fresh: Answer as if the vertex had no label, and make its next label a new trial.
            time: When it happened, for the clock.

        Example:
            >>> answer = Engine.from_edges([("a", "b")], {"a": "spam"}).predict("b")
            >>> answer.label, answer.probabilities, answer.basis
            ('spam', {'spam': 1.0}, 'evidence')
        """
        return self._runtime.ask(
            kinds.Predict(vertex=vertex, explain=explain, record=record, fresh=fresh, time=time)
        )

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
        self._runtime.send(kinds.Update(edge=(a, b), label=label, time=time))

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
        self._runtime.send(kinds.Delete(edge=(a, b), time=time))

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
            fresh: Answer as if the pair had no sign, and make its next sign a new trial.
            time: When it happened, for the clock.

        Example:
            >>> engine = Engine()
            >>> engine.update_edge("a", "b", 1)
            >>> engine.predict_edge("b", "a").label
            1
        """
        return self._runtime.ask(
            kinds.Predict(edge=(a, b), explain=explain, record=record, fresh=fresh, time=time)
        )

    def describe(self, vertex: Given, features: GivenFeatures, *, time: GivenTime | None = None) -> None:
        """Replace a vertex's features.

        Args:
            vertex: The vertex, which is created if it is new.
            features: Numbers, booleans or categories, by name. None, NaN and `pd.NA` are absent.
            time: When it happened, for the clock.

        Example:
            >>> engine = Engine()
            >>> engine.describe("a", {"age": 3, "country": "NL"})
            >>> next(engine.facts()).features
            {'age': 3.0, 'country': 'NL'}
        """
        self._runtime.send(kinds.Describe(vertex=vertex, features=features, time=time))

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
        self._runtime.send(kinds.Describe(edge=(a, b), features=features, time=time))

    def erase(self, vertex: Given, *, time: GivenTime | None = None) -> None:
        """Remove a vertex. Some of its influence stays in what was learned, and saved states are not changed.

        Args:
            vertex: The vertex. Its links, label, features, signs and training examples go with it.
            time: When it happened, for the clock.

        Example:
            >>> engine = Engine.from_edges([("a", "b")])
            >>> engine.erase("a")
            >>> engine.vertices()
            ['b']
        """
        self._runtime.send(kinds.Erase(vertex=vertex, time=time))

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
        self._runtime.send(kinds.Tick(time=time))

    def watch(
        self, label: Given, above: float | None, type: str | None = None, *, time: GivenTime | None = None
    ) -> None:
        """Have an unlabelled vertex raise an alert when it is found likely to be of this class.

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
        self._runtime.send(kinds.Watch(label=label, above=above, type=type, time=time))

    def use_model(self, use: int | str | None, *, time: GivenTime | None = None) -> None:
        """Under a schema, pin a model, so that no label changes it; or let the engine learn again.

        Args:
            use: A number from `models`, "current" for the one in use as it stands, or None to resume.
            time: When it happened, for the clock.

        Example:
            >>> engine = Engine(schema={"numbers": ["amount"]})
            >>> engine.use_model("current")
            >>> engine.models()["pinned"]
            True
        """
        self._runtime.send(kinds.UseModel(use=use, time=time))

    def apply(
        self,
        events: Iterable[Mapping[str, object] | kinds.Event],
        on_error: Callable[[int, EventError], None] | None = None,
    ) -> list[Prediction]:
        """Apply events in order, and return the answer to each `predict` and `row`. It is the fastest way in.

        Args:
            events: The events, as dicts with an `op`, or as `facts` gives them.
            on_error: Is given each bad event's index and error; the event is counted as rejected, and
                skipped. Without it a bad event raises `EventError`, and the earlier ones stand.

        Example:
            >>> events = [{"op": "update", "vertex": "a", "label": "spam"}, {"op": "predict", "vertex": "b"}]
            >>> [answer.basis for answer in Engine().apply(events)]
            ['prior']
        """
        return self._runtime.apply(events, on_error)

    def reject(self, producer: Name | None = None, seq: int | None = None, offset: int | None = None) -> None:
        """Count an event that your own code has refused, such as one that it could not decode.

        Args:
            producer: Its producer, if it has one.
            seq: Its number, which is then used up.
            offset: Its offset, if it has one in place of a `seq`. That is used up too.

        Example:
            >>> engine = Engine()
            >>> engine.reject("shop", 1)
            >>> engine.summary()["rejected"], engine.confirmed("shop")
            (1, 1)
        """
        self._runtime.reject(producer, seq, offset)

    def confirmed(self, producer: Name) -> int:
        """A producer's last `seq` with no gap before it, or 0.

        Args:
            producer: The producer, as its events name it.

        Example:
            >>> Engine().confirmed("shop")
            0
        """
        return self._runtime.guard.run(self._runtime.machine.duplicates.confirmed, producer)

    def last_offset(self, producer: Name) -> int | None:
        """A producer's greatest `offset`, or None if it has sent none.

        Args:
            producer: The producer, as its events name it.

        Example:
            >>> engine = Engine()
            >>> _ = engine.apply([{"op": "link", "edge": ["a", "b"], "producer": "orders/0", "offset": 41}])
            >>> engine.last_offset("orders/0")
            41
        """
        return self._runtime.guard.run(self._runtime.machine.duplicates.last_offset, producer)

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
        from sapflow.loading.loads import load_links

        load_links(self._runtime, names, sources, targets, weights, times)

    def load_labels(
        self,
        labels: Mapping[Any, Given] | Iterable[tuple[Given, Given]] | DataFrame,
        *,
        times: Mapping[Any, GivenTime] | None = None,
    ) -> None:
        """Learn from labels without counting trials, in a seeded random order: files are often sorted.

        Args:
            labels: A mapping from vertex to label, pairs of the two, or a frame. A vertex's last one holds.
            times: With a clock, when each vertex got its label. By default a frame's times, or now.

        Example:
            >>> engine = Engine()
            >>> engine.load_labels({"a": "spam", "b": "ham"})
            >>> engine.summary()["vertex"]["trials"]
            0
        """
        from sapflow.loading.loads import load_labels

        load_labels(self._runtime, labels, times)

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
        from sapflow.loading.loads import load_signs

        load_signs(self._runtime, signs, times)

    def summary(self) -> Summary:
        """The engine's counts of events and its scores, as a dict.

        Example:
            >>> Engine.from_edges([("a", "b")]).summary()["graph"]["links"]
            1
        """
        return Reader(self).summary()

    def top(self, label: Given, k: int = 100, type: str | None = None, by: Order = "probability") -> Top:
        """The unlabelled vertices that are likeliest to be of this class, as `predict` scores them.

        Args:
            label: A class that some vertex has.
            k: How many to list, up to 10,000.
            type: With `typed`, only vertices of this type. Under a schema it is "row" by default, and
                entities are ranked by their recent rows.
            by: The order: "probability", or "value" for the probability times the schema's `value`.

        Example:
            >>> engine = Engine.from_edges([("a", "b"), ("c", "d")], {"a": "spam", "c": "ham"})
            >>> [each["vertex"] for each in engine.top("spam")["vertices"]]
            ['b', 'd']
        """
        return Reader(self).top(label, k, type, by)

    def predict_frame(self, vertices: Iterable[Given] | None = None) -> DataFrame:
        """Answers as a pandas frame: `vertex`, `label`, `probability`, `basis`, and `p_CLASS` for each class.

        Args:
            vertices: By default all that have no label, or only an assumed one. Asking leaves no trace.

        Example:
            >>> Engine.from_edges([("a", "b")], {"a": "spam"}).predict_frame().values.tolist()
            [['b', 'spam', 1.0, 'evidence', 1.0]]
        """
        return Reader(self).frame(vertices)

    def vertex(self, name: Given, offset: int = 0, limit: int = 100) -> VertexPage:
        """A vertex's type, label, features, neighbours and explained answer, and an entity's rows.

        Args:
            name: The vertex. If there is none of this name, `KeyError` is raised.
            offset: The neighbours to skip: the last page's `next`.
            limit: The most neighbours to give, up to 1,000.

        Example:
            >>> Engine.from_edges([("a", "b")], {"a": "spam"}).vertex("b")["neighbours"]
            [{'vertex': 'a', 'label': 'spam', 'weight': 1.0}]
        """
        return Reader(self).vertex(name, offset, limit)

    def alerts(self, after: int = 0, limit: int = MAX_PAGE) -> Alerts:
        """A page of the watches' alerts, the oldest first.

        To get them all, call it again with `after` set to the last number, until the list is empty.

        Args:
            after: Only those with a greater number. They count from 1.
            limit: The most to give, up to 1,000.

        Example:
            >>> Engine().alerts()
            {'alerts': []}
        """
        return Reader(self).alerts(after, limit)

    def watches(self) -> Watches:
        """Each watch, with the number of vertices that it has flagged, and the 100 highest as last scored.

        Example:
            >>> Engine().watches()
            {'watches': []}
        """
        return Reader(self).watches()

    def models(self) -> Models:
        """Under a schema, the models that are kept, each with when it was trained and how it has scored.

        Example:
            >>> Engine(schema={"numbers": ["amount"]}).models()
            {'current': 0, 'pinned': False, 'models': []}
        """
        return Reader(self).models()

    def drift(self) -> Drift:
        """The latest rows, scores and labels against those that the model learned from, with any warnings.

        Example:
            >>> Engine(schema={"numbers": ["amount"]}).drift()["columns"]["amount"]["missing"]["broken"]
            False
        """
        return Reader(self).drift()

    def inputs(self, vertices: Iterable[Given]) -> DataFrame:
        """The columns that a vertex hook gets, for these `vertices` as they stand, as a pandas frame.

        A vertex's own label is set aside, and a missing value is NaN. Asking leaves no trace.

        Example:
            >>> Engine.from_edges([("a", "b"), ("a", "c")]).inputs(["a", "b"])["degree"].tolist()
            [2.0, 1.0]
        """
        return Reader(self).inputs(vertices)

    def vertices(self) -> list[Name]:
        """Every vertex, in the form that it first came in.

        Example:
            >>> Engine.from_edges([("a", 7), ("7", "b")]).vertices()
            ['a', 7, 'b']
        """
        return self._runtime.read(list, self._runtime.machine.graph.names)

    def labels(self) -> dict[Name, Label]:
        """The label of every vertex that has one, unless it is only assumed.

        Example:
            >>> Engine.from_edges([("a", "b")], {"a": "spam"}).labels()
            {'a': 'spam'}
        """
        return self._runtime.read(self._runtime.machine.graph.named_labels)

    def forest(self, tree: int = 0) -> list[tuple[Name, Name, float]]:
        """The links of one of the committee's spanning forests, with their weights.

        Args:
            tree: Which forest, counted from 0.

        Example:
            >>> len(Engine.from_edges([("a", "b"), ("b", "c"), ("c", "a")]).forest())
            2
        """
        return Reader(self).forest(tree)

    def partition(self, tree: int = 0) -> Partition:
        """Shazoo's view of a forest: its `forks`, and its `hinge_trees`.

        Each hinge tree is a dict of its `vertices` and its `connection_nodes`.

        Args:
            tree: Which forest, counted from 0.

        Example:
            >>> Engine.from_edges([("hub", v) for v in "abc"], dict.fromkeys("abc", 1)).partition()["forks"]
            ['hub']
        """
        return Reader(self).partition(tree)

    @property
    def retraining(self) -> Retraining:
        """Set its `clock` to have the summary time each retraining run.

        Example:
            >>> import time
            >>> Engine().retraining.clock = time.perf_counter
        """
        return Retraining(self._runtime)

    def facts(self) -> Iterator[kinds.Event]:
        """Events that rebuild the schema, links, features, labels, signs and watches.

        With a clock they come in the order in which they were known. Do not change the engine
        while you iterate.

        Example:
            >>> [event.to_dict() for event in Engine.from_edges([("a", "b")]).facts()]
            [{'op': 'link', 'edge': ('a', 'b'), 'weight': 1.0}]
        """
        return Reader(self).facts()

    def state(self) -> dict[str, Any]:
        """A copy of everything, as plain values and NumPy arrays. It is what `pickle` and `save` store.

        Example:
            >>> Engine().state()["version"]
            3
        """
        return self._runtime.state()

    @classmethod
    def from_state(
        cls,
        state: Mapping[str, Any],
        retrain_hook: Hook | None = None,
        workers: int | None = None,
        vertex_hook: Hook | None = None,
        schema: Mapping[str, Any] | None = None,
        **options: Unpack[Choices],
    ) -> Self:
        """The engine that a state came from.

        Args:
            state: What `state` returned, in this release or an earlier one.
            retrain_hook: A hook is code and is not in the state, so pass it again.
            workers: As for `Engine`.
            vertex_hook: The same, for vertices.
            schema: It replaces the stored schema, unless the same one was given here last time.
            options: They must match the stored ones, but limits may be raised.

        Example:
            >>> Engine.from_state(Engine.from_edges([("a", "b")]).state(), max_classes=500).vertices()
            ['a', 'b']
        """
        engine = cls(
            retrain_hook=retrain_hook, vertex_hook=vertex_hook, workers=workers, **options_for(state, options)
        )
        engine._runtime.restore(state)
        engine._runtime.configure(schema)
        return engine

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_state, self._runtime.arguments()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self.from_state(
            *self._runtime.arguments()
        )  # the state is a copy already, and hooks are shared
