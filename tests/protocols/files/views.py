"""What the readers return, as plain values to compare."""


def links(graph):
    weights = [1.0] * len(graph.sources) if graph.weights is None else graph.weights.tolist()
    rows = zip(graph.sources, graph.targets, weights, strict=True)
    return [(graph.names[a], graph.names[b], weight) for a, b, weight in rows]


def notes(part):
    return "\n".join(part.report.notes)


def refused(part):
    return {rejection.line: rejection.cause for rejection in part.report.rejected}
