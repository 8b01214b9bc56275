"""A drawing of Shazoo's partition of one small forest."""

import math

import networkx
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from sapflow.events.values import Name, text_of
from sapflow.reads.partition import partition
from sapflow_protocols.evaluation.plans import Plan
from sapflow_protocols.pages.plots import COLOURS, LEGEND, WIDTH, plain_text

MOST_VERTICES = 300
CAPTION = (
    "The first run's first tree, after its first few labels. A fork has three separate paths to labels."
    " Removing the dotted links, which touch a fork or a label, leaves the hinge trees (shaded); all"
    " vertices of one are predicted from the one or two hinges next to it."
)
_MOST_NAMED, _MOST_LABELS = 80, 12


def draw(plan: Plan) -> Figure:
    forest = next(plan.context.forests())
    names, links = forest.names, forest.links()
    shown = min(_MOST_LABELS, math.ceil(len(plan.labels) / 5))
    revealed = {names[v]: int(c) for v, c in zip(plan.targets[:shown], plan.labels[:shown], strict=True)}
    forks = partition(names, links, revealed)["forks"]
    hinges, place = {*forks, *revealed}, _layout(names, links)

    figure = Figure(figsize=(WIDTH, 5.2), layout="constrained")
    axes = figure.subplots()
    axes.set_axis_off()
    inner = [(place[a], place[b]) for a, b, _ in links if a not in hinges and b not in hinges]
    outer = [(place[a], place[b]) for a, b, _ in links if a in hinges or b in hinges]
    size = 7 if len(names) <= _MOST_NAMED else 4
    axes.add_collection(
        LineCollection(inner, colors="#dde7f0", linewidths=2 * size, capstyle="round", zorder=0)
    )
    axes.add_collection(LineCollection(inner, colors="#555555", linewidths=1, zorder=1))
    axes.add_collection(LineCollection(outer, colors="#555555", linewidths=1, linestyles=":", zorder=1))
    entries: list[tuple[Line2D, str]] = []

    def mark(vertices: list[Name], marker: str, colour: str, scale: float, title: str = "") -> None:
        x, y = np.reshape([place[v] for v in vertices], (-1, 2)).T
        edge, layer = ("#333333", 2) if title else (colour, 0)
        style = {"markersize": scale * size, "color": colour, "markeredgecolor": edge, "zorder": layer}
        entries.append((axes.plot(x, y, marker, **style)[0], title))  # type: ignore[arg-type]

    others = [name for name in names if name not in hinges]
    mark(others, "o", "#dde7f0", 1.9)
    mark(others, "o", "white", 0.7, "in a hinge tree")
    mark(forks, "D", "black", 1, "fork")
    for i, label in enumerate(sorted(set(revealed.values()))):
        title = f"revealed: {plain_text(text_of(plan.context.classes[label]), 24)}"
        carriers = [vertex for vertex, carried in revealed.items() if carried == label]
        mark(carriers, "os"[i // len(COLOURS)], COLOURS[i % len(COLOURS)], 1.4, title)
    if len(names) <= _MOST_NAMED:
        for name in names:
            axes.annotate(plain_text(name, 14), place[name], (4, 4), textcoords="offset points", fontsize=8)
    handles, titles = zip(*entries[1:], strict=True)
    figure.legend(handles, titles, ncols=2, **LEGEND)
    return figure


def _layout(names: list[Name], links: list[tuple[Name, Name, float]]) -> dict[Name, tuple[float, float]]:
    """Trees side by side, each hanging from its centre, with leaves evenly spaced: no links cross."""
    forest = networkx.Graph()
    forest.add_nodes_from(names)
    forest.add_edges_from((a, b) for a, b, _ in links)
    place: dict[Name, tuple[float, float]] = {}
    column = 0
    for members in sorted(networkx.connected_components(forest), key=len, reverse=True):
        root = min(networkx.center(forest.subgraph(members)), key=str)
        depth, children = networkx.shortest_path_length(forest, root), networkx.dfs_successors(forest, root)
        for v in networkx.dfs_postorder_nodes(forest, root):
            below = [place[child][0] for child in children.get(v, ())]
            column += not below
            place[v] = (min(below) + max(below)) / 2 if below else column, -depth[v]
    return place
