"""What `sapflow inspect` says about files that were read."""

from collections import Counter
from typing import Any

import numpy as np

from sapflow.events.values import text_of
from sapflow_protocols.formats.files import Inputs
from sapflow_protocols.formats.inputs.pairs import positions_in
from sapflow_protocols.formats.reading import Report
from sapflow_protocols.formats.tables.numbering import factorize


def describe_files(inputs: Inputs, undirected: bool = False) -> dict[str, Any]:
    """What every command that reads files can report: the counts, and how each file was read."""
    return {
        "graph": inputs.counts(undirected),
        "rejected": sum(len(report.rejected) for report in inputs.reports),
        "files": {kind: _file(part.report) for kind, part in inputs._asdict().items() if part is not None},
    }


def _file(report: Report) -> dict[str, Any]:
    return {
        "path": report.source,
        **report.facts,
        "notes": [note[len(report.source) + 2 :] for note in report.notes],
    }


def class_sizes(inputs: Inputs) -> dict[str, int]:
    labels = inputs.labels.as_dict() if inputs.labels else {}
    return dict(Counter(map(text_of, labels.values())).most_common())


def structure(inputs: Inputs) -> dict[str, Any]:
    """How far links can carry labels: the components, and how often linked vertices agree."""
    if inputs.graph is None or inputs.labels is None:
        return {}
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    graph, labels = inputs.graph, inputs.labels.as_dict()
    # Vertices with no link and no label are only counted, since a small file can declare millions.
    placed = positions_in(graph.names, labels)
    ends = np.concatenate([graph.sources, graph.targets, np.fromiter(placed.values(), np.int64)])
    used, ends = factorize(ends)
    a, b, labelled = np.split(ends, [len(graph.sources), 2 * len(graph.sources)])
    alone = len(graph.names) + len(graph.lacks(inputs.labels.listed)) - len(used)
    links = sparse.coo_array((np.ones(len(a), bool), (a, b)), shape=(len(used), len(used)))
    count, component = connected_components(links, directed=False)
    sizes, codes = np.bincount(component), {name: i for i, name in enumerate(class_sizes(inputs))}
    classes = np.full(len(used), -1)
    classes[labelled] = [codes[text_of(labels[name])] for name in placed]
    unreached = int((~np.isin(component, component[labelled])).sum()) + alone - (len(labels) - len(placed))
    both = (classes[a] >= 0) & (classes[b] >= 0)
    return {
        "components": count + alone,
        "largest_component": int(sizes.max(initial=1)),
        "isolated": int((sizes == 1).sum()) + alone,
        "beyond_any_label": unreached,
        "links_between_labels": int(both.sum()),
        "links_within_a_class": int((both & (classes[a] == classes[b])).sum()),
    }
