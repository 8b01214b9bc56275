"""What to label next: `suggest`, and the strategies that it chooses vertices by."""

import contextlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from sapflow import events
from sapflow.compiled import Array
from sapflow.engine import Engine
from sapflow.events.errors import EventError, brief
from sapflow.events.values import MAX_WEIGHT, NetworkxGraph, as_name, is_missing, text_of
from sapflow.loading.graphs import label_pairs
from sapflow.offline.selection.centers import Progress, Vertices, k_centers
from sapflow.offline.selection.edges import EdgeSelection
from sapflow.offline.selection.network import Network, checked_count, generator
from sapflow.offline.selection.resistance import checked_p
from sapflow.offline.selection.uncertainty import Walks
from sapflow.runtime.driver import settled_graph

STRATEGIES = ("uncertainty", "centres", "random")
_LABELS_IGNORE_LINKS = (
    "near vertices share a label hardly more often than by chance, so the choice is random instead"
)


def suggest(
    graph: Engine | NetworkxGraph | Network,
    vertices: int | None = None,
    *,
    labels: Mapping[Any, object] | None = None,
    strategy: str | None = None,
    p: float | None = None,
    edges: bool = False,
    seed: int = 0,
    **edge_settings: Any,
) -> Vertices | EdgeSelection:
    """What to label next: a list of vertices, the best first, or a selection of edges.

    The selection's `edges` are to be asked about, and its `predict(signs)` gives the signs of all others.

    Args:
        graph: An `Engine`, or a networkx graph.
        vertices: How many unlabelled vertices to choose.
        labels: A networkx graph's labels so far.
        strategy: "uncertainty", "centres" in p-resistance (the default if `p` is given), or "random".
        p: For the centres. By default 2.
        edges: Choose edges instead.
        seed: For any random choice.
        edge_settings: `rho`, `method`, `randomised` and `theta`, as for `sapflow suggest --edges`.

    Example:
        >>> import networkx
        >>> suggest(networkx.path_graph(5), 1, labels={0: "a"}, strategy="centres")
        [4]
    """
    if (vertices is None) == (not edges):
        raise ValueError("give either vertices=K or edges=True")
    misplaced = {"labels": labels, "strategy": strategy, "p": p} if edges else edge_settings
    if names := [name for name, value in misplaced.items() if value is not None]:
        raise ValueError(f"{names[0]} is not a setting for suggesting {'edges' if edges else 'vertices'}")
    if edges:
        return EdgeSelection(
            _fixed(graph) if isinstance(graph, Engine) else graph, seed=seed, **edge_settings
        )
    if isinstance(graph, Engine):
        if labels is not None:
            raise ValueError("an engine has its own labels: give it these with load_labels")
        network = _fixed(graph)
        known: Mapping[Any, Any] = graph.labels()
        uncertainty = partial(uncertainty_of, graph, network.names)
    else:
        network = Network.of(graph)
        pairs = [] if labels is None else label_pairs(labels, network.names)
        known = {vertex: label for vertex, label in pairs if not is_missing(label)}
        uncertainty = partial(_uncertainty_of_new_engine, network, known, seed)
    return choose_vertices(network, vertices, known, uncertainty, strategy, p, seed)


def checked_strategy(strategy: str | None, p: float | None) -> str:
    if p is not None:
        checked_p(p)
    if strategy is None:
        return "uncertainty" if p is None else "centres"
    if strategy not in STRATEGIES:
        raise ValueError(f"strategy must be one of {', '.join(STRATEGIES)}, not {brief(strategy)}")
    if p is not None and strategy != "centres":
        raise ValueError(f"p is a setting of the strategy centres, not of {strategy}")
    return strategy


def choose_vertices(
    network: Network,
    count: Any,
    labels: Mapping[Any, Any],
    uncertainty: Callable[[], Array],
    strategy: str | None,
    p: float | None,
    seed: int,
    progress: Progress | None = None,
) -> Vertices:
    """`uncertainty` is called only if the strategy needs an engine's opinion."""
    strategy, rng = checked_strategy(strategy, p), generator(seed)
    by_number = {network.find(name): str(label) for name, label in labels.items()}
    known, classes = (
        np.array(list(by_number), np.int64),
        np.unique(list(by_number.values()), return_inverse=True)[1],
    )
    count = checked_count(count, "vertices", network, len(known))
    if strategy == "centres":
        return k_centers(network, count, 2 if p is None else p, chosen=labels, seed=seed, progress=progress)
    result = Vertices()
    if strategy == "uncertainty" and (walks := Walks(network, rng)).labels_ignore_links(known, classes):
        strategy, result.note = "random", _LABELS_IGNORE_LINKS
    if strategy == "uncertainty":
        chosen = walks.choose(count, known, uncertainty() if len(known) else np.ones(network.size))
    else:
        chosen = rng.choice(np.delete(np.arange(network.size), known), count, replace=False).tolist()
    result.extend(network.names[v] for v in chosen)
    result.strategy = strategy
    return result


def uncertainty_of(engine: Engine, names: Sequence[Any]) -> Array:
    """The engine's chance of being wrong about each vertex. Asking leaves no trace in it."""
    answers = engine.apply(events.Predict(vertex=name, record=False) for name in names)
    return uncertainty_from(
        [max(answer.probabilities.values(), default=0.0) for answer in answers], len(engine.labels())
    )


def uncertainty_from(confidences: Any, labels: int) -> Array:
    """With few labels, the next may well be of a class not yet seen, however sure the model is."""
    return 1 - np.asarray(confidences, float).clip(0, 1) * labels / (labels + 1)


def _uncertainty_of_new_engine(network: Network, labels: Mapping[Hashable, Any], seed: int) -> Array:
    """From a new engine, whose vertices are numbered if networkx has names that it would not take."""
    names: list[Any] = list(range(network.size))
    with contextlib.suppress(EventError):
        if len({text_of(as_name(name)) for name in network.names}) == network.size:
            names = network.names
    engine = Engine(seed=seed)
    engine.load_links(names, network.edges[:, 0], network.edges[:, 1], network.weights.clip(max=MAX_WEIGHT))
    engine.load_labels([(names[network.find(name)], label) for name, label in labels.items()])
    return uncertainty_of(engine, names)


def _fixed(engine: Engine) -> Network:
    graph = settled_graph(engine)
    links, exists = graph.links.records[graph.links.live()], np.array([*map(bool, graph.names.texts)])
    return Network(list(graph.names), (np.cumsum(exists) - 1)[links["ends"]], links["weight"])
