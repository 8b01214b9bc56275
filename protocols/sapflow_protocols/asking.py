"""Active link classification on users' files: the work behind `suggest --edges` and `predict --rho`."""

from typing import Any, NamedTuple

import numpy as np

from sapflow.events.errors import brief
from sapflow.events.values import Label, Name
from sapflow.offline.selection import edges as edge_selection
from sapflow.offline.selection.network import Network
from sapflow_protocols.errors import InputError
from sapflow_protocols.formats.files import Inputs


class Unasked(NamedTuple):
    """Rows of source, target, label and basis; counts for `--json`; and notes for standard error."""

    rows: list[tuple[Name, Name, Label | None, str]]
    summary: dict[str, Any]
    notes: list[str]


def network_of(inputs: Inputs) -> Network:
    """The graph file's links and every listed vertex, or without that file the rated pairs."""
    if inputs.graph is None and inputs.signs is not None:
        return Network(inputs.signs.names, np.column_stack([inputs.signs.sources, inputs.signs.targets]))
    if inputs.graph is None:
        return Network(inputs.names(), [])
    ends = np.column_stack([inputs.graph.sources, inputs.graph.targets])
    return Network(inputs.names(), ends, inputs.graph.weights)


def summary_of(selection: edge_selection.EdgeSelection) -> dict[str, Any]:
    asked = int(selection.asked.sum())
    return {
        "method": selection.method,
        "rho": selection.rho,
        "asked": asked,
        "unasked": len(selection.asked) - asked,
        "load": selection.load,
        "note": selection.note,
    }


def predict_unasked(
    inputs: Inputs, edge_labels: tuple[Label, Label] | None = None, **settings: Any
) -> Unasked:
    """Repeat the selection with these `settings`, and predict every edge that has no sign.

    An edge whose circuit is answered has basis "evidence". Any other gets the commoner sign, with
    basis "prior", and a note says how many answers are missing.
    """
    if inputs.graph is None or inputs.signs is None:
        raise InputError(
            "predicting from asked edges needs --graph, with every edge, and --signs, with the answers"
        )
    selection = edge_selection.EdgeSelection(network_of(inputs), **settings)
    known = selection.read(inputs.signs.triples())
    open_edges = np.flatnonzero(known == 0)
    labels = dict(zip((-1, 1), edge_labels or (-1, 1), strict=True))
    fallback = (labels[1 if known.sum() >= 0 else -1], "prior") if known.any() else (None, "none")
    signs = selection.infer(known)[open_edges].tolist()
    rows = [
        (a, b, *((labels[sign], "evidence") if sign else fallback))
        for (a, b), sign in zip(selection.network.pairs(open_edges), signs, strict=True)
    ]
    notes = [selection.note] if selection.note else []
    if len(missing := np.flatnonzero(selection.asked & (known == 0))):
        notes.append(
            f"{inputs.signs.report.source}: no sign for {len(missing):,} of the {len(selection.edges):,} "
            f"asked edges, such as {brief(selection.network.pairs(missing[:1])[0])}, so no evidence for "
            f"{signs.count(0):,} edges; use the same graph and options as for `suggest --edges`"
        )
    return Unasked(rows, summary_of(selection) | {"unanswered": len(missing), "predicted": len(rows)}, notes)
