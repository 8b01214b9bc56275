"""Files to read, and what the readers return as plain values to compare."""

import io
import zipfile


def zipped(**members):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as packer:
        for name, content in members.items():
            packer.writestr(name, content)
    return archive.getvalue()


def links(graph):
    weights = [1.0] * len(graph.sources) if graph.weights is None else graph.weights.tolist()
    rows = zip(graph.sources, graph.targets, weights, strict=True)
    return [(graph.names[a], graph.names[b], weight) for a, b, weight in rows]


def notes(part):
    return "\n".join(part.report.notes)


def refused(part):
    return {rejection.line: rejection.cause for rejection in part.report.rejected}
