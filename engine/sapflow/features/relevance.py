"""How surely each feature or role goes with the label, by a G-test of its binned values against the classes.

Bins see a relation of any shape, and are not upset by heavy tails. The work is bounded by `MOST_CELLS`.
"""

from collections.abc import Callable

import numpy as np

from sapflow.compiled import Array
from sapflow.features.sampling import balanced
from sapflow.graph.graph import Graph

MOST_EXAMPLES, MOST_CELLS, MOST_TESTED, NEIGHBOURS = 4000, 1 << 20, 4096, 8
_LATEST = 20_000  # examples, for pairs, which repeat less often than their members
EDGES = (-1, 0, 1, 2)
"""In standard deviations of the squashed value. To be absent is a bin too."""


def own_relevance(graph: Graph, vertices: Array, labels: Array) -> Array:
    """By feature, the test's statistic in standard deviations above chance, or 0."""
    chosen = balanced(labels, MOST_EXAMPLES)
    return _relevance(graph, vertices[chosen, None], labels[chosen])


def nearby_relevance(graph: Graph, vertices: Array, labels: Array) -> Array:
    """The same for each feature's mean over a few neighbours."""
    chosen = balanced(labels, MOST_EXAMPLES)
    lists, turns = graph.links.lists[vertices[chosen]], np.arange(NEIGHBOURS)
    degrees = lists["degree"][:, None].astype(np.int64)
    entries = lists["start"][:, None] + turns * np.maximum(degrees, NEIGHBOURS) // NEIGHBOURS
    sources = np.zeros(entries.shape, np.int64)
    sources[turns < degrees] = graph.links.neighbours["vertex"][entries[turns < degrees]]
    return _relevance(graph, sources, labels[chosen])


def role_relevance(graph: Graph, vertices: Array, labels: Array) -> Array:
    """The same by role, for the class of the last example that had the same entity in that role."""
    assert graph.timeline
    vertices, classes = vertices[-MOST_EXAMPLES:], np.unique(labels[-MOST_EXAMPLES:], return_inverse=True)[1]
    numbers, last, found = graph.timeline.roles.numbers, dict[tuple[str, int], int](), []
    for example, (vertex, label) in enumerate(zip(vertices.tolist(), classes.tolist(), strict=True)):
        for pair in graph.entities_of(vertex).items():
            if pair in last:
                found.append((numbers[pair[0]], min(last[pair], len(EDGES)), example))
            last[pair] = label
    scores = np.zeros(len(numbers))
    if found and classes.any():
        surprise = _surprise(*np.array(found).T, classes)  # type: ignore[call-arg]
        scores[: len(surprise)] = surprise
    return scores


def pair_relevance(
    parts_of: Callable[[Array], Array], vertices: Array, labels: Array, pairs: list[tuple[int, int]]
) -> Array:
    """The same for pairs of a row's parts, given what the last example of each member alone says."""
    parts, labels = parts_of(vertices[-_LATEST:]), labels[-_LATEST:]
    is_rare = labels != np.bincount(labels).argmax()
    codes = [np.unique(part, return_inverse=True)[1] for part in parts.T]
    alone = [_last_class(code, part != 0, is_rare) for code, part in zip(codes, parts.T, strict=True)]
    scores = np.zeros(len(pairs))
    for place, (a, b) in enumerate(pairs):
        both = _last_class(codes[a] * len(parts) + codes[b], (parts[:, a] != 0) & (parts[:, b] != 0), is_rare)
        cells = np.ravel_multi_index((alone[a], alone[b], both, is_rare), (3, 3, 3, 2))
        g, freedom = _g_tests(np.bincount(cells, minlength=54).reshape(9, 3, 2))
        scores[place] = _deviations(g.sum(), freedom.sum())
    return scores


def _last_class(keys: Array, is_there: Array, is_rare: Array) -> Array:
    """0 for an example whose key is new, and else 1 or 2."""
    order, found = np.argsort(keys, kind="stable"), np.zeros(len(keys), np.int64)
    found[order[1:]] = (keys[order[1:]] == keys[order[:-1]]) * (1 + is_rare[order[:-1]])
    return found * is_there


def _relevance(graph: Graph, sources: Array, labels: Array) -> Array:
    """An example's value is the mean over those of its `sources` that have any feature."""
    from scipy import sparse

    width, most, lengths = len(graph.columns.keys), len(labels), graph.features.lengths
    while most > 1 and lengths[sources].sum() > MOST_CELLS:
        most = most * 3 // 4
        chosen = balanced(labels, most)
        sources, labels = sources[chosen], labels[chosen]
    examples, turns = np.nonzero(lengths[sources])
    vertices, places = np.unique(sources[examples, turns], return_inverse=True)
    means = sparse.csr_array(
        (1 / np.bincount(examples)[examples], (examples, places)), (len(labels), len(vertices))
    )
    rows = graph.features.packed(vertices)
    ends = np.append(0, np.cumsum(rows["lengths"]))
    # Zeros are values too, which a product of sparse matrices would drop without the imaginary part.
    table = means @ sparse.csr_array((rows["values"] + 1j, rows["columns"], ends), (len(vertices), width))
    counts = np.bincount(table.indices, minlength=width)
    tested = np.argsort(-counts, kind="stable")[: min(MOST_TESTED, np.count_nonzero(counts))]
    cells, scores = table[:, tested].tocoo(), np.zeros(width)
    if len(tested):
        classes = np.unique(labels, return_inverse=True)[1]
        scores[tested] = _surprise(cells.col, _bins(cells.col, cells.data.real), cells.row, classes)
    return scores


def _bins(features: Array, values: Array) -> Array:
    """Each value is squashed on the scale of its feature's geometric mean, and standardised."""
    counts, sizes = np.bincount(features), np.abs(values).clip(1e-30, 1e30)
    is_sized = values != 0
    scales = np.bincount(features, np.log(sizes) * is_sized) / np.bincount(features, is_sized).clip(1)
    squashed = np.arcsinh(np.sign(values) * sizes / np.exp(scales)[features])
    gaps = squashed - (np.bincount(features, squashed) / counts)[features]
    deviations = np.sqrt(np.bincount(features, gaps * gaps) / counts)
    return np.searchsorted(EDGES, gaps / (deviations + 1e-12)[features])


def _surprise(features: Array, bins: Array, examples: Array, classes: Array) -> Array:
    sizes = np.bincount(classes)
    shape = (int(features.max()) + 1, len(EDGES) + 2, len(sizes))
    places = np.ravel_multi_index((features, bins, classes[examples]), shape)
    found = np.bincount(places, minlength=np.prod(shape)).reshape(shape)
    found[:, -1] = sizes - found.sum(axis=1)
    return _deviations(*_g_tests(found))


def _g_tests(found: Array) -> tuple[Array, Array]:
    """Of each table of counts by bin and class: G, and its degrees of freedom."""
    by_bin, by_class = found.sum(axis=2, keepdims=True), found.sum(axis=1, keepdims=True)
    ratios = (found * by_bin.sum(axis=1, keepdims=True)).clip(1) / (by_bin * by_class).clip(1)
    bins, classes = ((np.count_nonzero(sums, axis=(1, 2)) - 1).clip(0) for sums in (by_bin, by_class))
    return 2 * (found * np.log(ratios)).sum(axis=(1, 2)), bins * classes


def _deviations(g: Array, freedom: Array) -> Array:
    """G is about chi-squared, and its cube root about normal (Wilson and Hilferty 1931)."""
    variance = 2 / (9 * np.maximum(1, freedom))
    return ((np.cbrt(g / np.maximum(1, freedom)) - 1 + variance) / np.sqrt(variance)).clip(0)
