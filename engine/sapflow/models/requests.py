"""A training batch as a request of plain values, and as a hook for signs gets it."""

from typing import Any

import numpy as np

from sapflow.compiled import Array
from sapflow.events.training import Batch

Request = dict[str, Any]


def thaw(request: Request, weights: Array) -> Batch:
    names, entries, uses = request["names"], request["entries"], request["uses"]
    width = len(request["input_names"])
    features = np.zeros((len(uses), width + len(request["described_names"])))
    features[:, :width] = request["inputs"]
    if len(entries["rows"]):
        from scipy import sparse

        shape = (int(uses.max()) + 1, len(request["described_names"]))
        table = sparse.csr_array((entries["values"], (entries["rows"], entries["columns"])), shape)
        features[:, width:] = (table[uses[:, 0]] + table[uses[:, 1]] + table[uses[:, 2]]).toarray()
    edges = [(names[a], names[b]) for a, b in zip(*request["ends"].T.tolist(), strict=True)]
    titles = request["input_names"] + request["described_names"]
    return Batch(request["number"], edges, features, titles, request["labels"].astype(np.int64), weights)
