"""What `sapflow inspect` says about files that were read."""

from collections import Counter
from typing import Any

import numpy as np

from sapflow.events.values import text_of
from sapflow_protocols.formats.files import Inputs
from sapflow_protocols.formats.reading import Report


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

    names, a, b = inputs.names(), inputs.graph.sources, inputs.graph.targets
    links = sparse.coo_array((np.ones(len(a), bool), (a, b)), shape=(len(names), len(names)))
    count, component = connected_components(links, directed=False)
    sizes = np.bincount(component)
    labels, codes = inputs.labels.as_dict(), {name: i for i, name in enumerate(class_sizes(inputs))}
    classes = np.array([codes[text_of(labels[name])] if name in labels else -1 for name in names])
    both = (classes[a] >= 0) & (classes[b] >= 0)
    return {
        "components": count,
        "largest_component": int(sizes.max()),
        "isolated": int((sizes == 1).sum()),
        "beyond_any_label": int((~np.isin(component, component[classes >= 0])).sum()),
        "links_between_labels": int(both.sum()),
        "links_within_a_class": int((both & (classes[a] == classes[b])).sum()),
    }
