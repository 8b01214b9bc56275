"""`sapflow inspect`."""

from typing import Annotated, Any

import typer

from sapflow_protocols.cli.console import AsJson, Rejections, Strict, print_json, printable, table
from sapflow_protocols.cli.reading import (
    EdgeLabels,
    GraphFile,
    LabelsFile,
    SignsFile,
    read_files,
    require_a_file,
    with_reading_options,
)

_SHOWN_CLASSES = 20

_TITLES = {"labelled_edges": "signs", "links_between_labels": "links with both ends labelled"}


@with_reading_options
def command(
    reading_options: dict[str, Any],
    graph: GraphFile = None,
    labels: LabelsFile = None,
    signs: SignsFile = None,
    edge_labels: EdgeLabels = None,
    undirected: Annotated[bool, typer.Option("--undirected", help="Signs have no direction.")] = False,
    strict: Strict = False,
    as_json: AsJson = False,
) -> None:
    """Show how graph, label and rating files are read."""
    from sapflow_protocols.formats.description import class_sizes, describe_files, structure

    require_a_file(graph, labels, signs)
    rejections = Rejections(strict)
    inputs = read_files(graph, labels, signs, reading_options, rejections, edge_labels)
    found = describe_files(inputs, undirected) | {
        "classes": class_sizes(inputs),
        "structure": structure(inputs),
    }
    if as_json:
        print_json(found)
    else:
        _show(found)
    rejections.exit_if_any()


def _show(found: dict[str, Any]) -> None:
    for kind, facts in found["files"].items():
        print(printable(f"{kind}: {facts['path']} ({_how(facts)})"))
    counts = found["graph"] | found["structure"] | {"rejected_rows": found["rejected"]}
    if signs := found["files"].get("signs"):
        counts |= {"positive_ratings": signs["positive"], "negative_ratings": signs["negative"]}
    rows = [(_TITLES.get(key, key.replace("_", " ")), f"{count:,}") for key, count in counts.items()]
    print("\n" + table(("", "count"), rows))
    if classes := [(name[:60], f"{size:,}") for name, size in found["classes"].items()]:
        print("\n" + table(("class", "vertices"), classes[:_SHOWN_CLASSES]))
        if len(classes) > _SHOWN_CLASSES:
            print(f"and {len(classes) - _SHOWN_CLASSES:,} more")


def _how(facts: dict[str, Any]) -> str:
    parts = [facts[fact] for fact in ("format", "encoding", "delimiter") if fact in facts]
    if "sheet" in facts:
        parts.append(f"sheet {facts['sheet']}")
    if "header" in facts:
        parts.append("with a header" if facts["header"] else "no header")
    roles = facts.get("columns", {}) | ({"names": facts["named_by"]} if "named_by" in facts else {})
    columns = [f"{role} = {f'column {c}' if isinstance(c, int) else c}" for role, c in roles.items()]
    return "; ".join(filter(None, [", ".join(parts), ", ".join(columns)]))
