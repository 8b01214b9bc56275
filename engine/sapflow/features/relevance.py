"""How surely each feature or role goes with the label, by a G-test of its binned values against the classes.

Bins see a relation of any shape, and are not upset by heavy tails. The work is bounded by `MOST_CELLS`.
"""

import numpy as np

from sapflow.compiled import Array
from sapflow.features.sampling import balanced
from sapflow.graph.graph import Graph

MOST_EXAMPLES, MOST_CELLS, MOST_TESTED, NEIGHBOURS = 4000, 1 << 20, 4096, 8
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
    """G is about chi-squared, and its cube root about normal (Wilson and Hilferty 1931)."""
    sizes = np.bincount(classes)
    shape = (int(features.max()) + 1, len(EDGES) + 2, len(sizes))
    places = np.ravel_multi_index((features, bins, classes[examples]), shape)
    found = np.bincount(places, minlength=np.prod(shape)).reshape(shape)
    found[:, -1] = sizes - found.sum(axis=1)
    by_bin = found.sum(axis=2, keepdims=True)
    g = 2 * (found * np.log(found.clip(1) * len(classes) / (by_bin.clip(1) * sizes))).sum(axis=(1, 2))
    freedom = ((np.count_nonzero(by_bin, axis=(1, 2)) - 1) * (len(sizes) - 1)).clip(1)
    variance = 2 / (9 * freedom)
    return ((np.cbrt(g / freedom) - 1 + variance) / np.sqrt(variance)).clip(0)
