"""`sapflow suggest`: which vertices or edges to label next."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from sapflow_protocols.cli.console import (
    AsJson,
    Rejections,
    Strict,
    check_standard_output,
    print_json,
    printable,
    progress,
    warn,
)
from sapflow_protocols.cli.options import with_engine_options, with_selection_options
from sapflow_protocols.cli.reading import (
    GraphFile,
    LabelsFile,
    SignsFile,
    read_for,
    with_reading_options,
)
from sapflow_protocols.errors import InputError
from sapflow_protocols.formats.output import is_standard_output
from sapflow_protocols.plugins import options_from

if TYPE_CHECKING:
    from sapflow_protocols.formats.files import Inputs


class _Suggestion(NamedTuple):
    header: tuple[str, ...]
    rows: list[Any]
    result: dict[str, Any]
    remark: str


@with_reading_options
@with_engine_options
@with_selection_options
def command(
    graph: GraphFile = None,
    labels: LabelsFile = None,
    signs: SignsFile = None,
    vertices: Annotated[int | None, typer.Option(metavar="K", help="Suggest this many vertices.")] = None,
    strategy: Annotated[
        str | None, typer.Option(metavar="NAME", help="uncertainty (the default), centres or random.")
    ] = None,
    p: Annotated[
        float | None,
        typer.Option("--p", metavar="P", help="Choose centres by p-resistance with this p, from 1 up."),
    ] = None,
    edges: Annotated[
        bool, typer.Option("--edges", help="Suggest the edges whose signs predict the rest.")
    ] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the CSV here, not to standard output.")
    ] = None,
    as_json: AsJson = False,
    strict: Strict = False,
    *,
    selection_options: dict[str, Any],
    engine_options: dict[str, Any],
    reading_options: dict[str, Any],
) -> None:
    """Say which vertices or edges are most worth a label."""
    from sapflow_protocols.formats.csv_out import write_csv
    from sapflow_protocols.formats.windows import within_windows

    options = options_from(engine_options)
    _check(vertices, edges, {"strategy": strategy, "p": p}, selection_options)
    if graph is None and not (edges and signs):
        raise InputError("suggest needs --graph FILE")
    if graph and signs:
        raise InputError(
            "--signs stands in for --graph with --edges, and signs change no choice: give one file"
        )
    check_standard_output(out, as_json)
    if edges:  # only the shape counts, so a file of ratings will do
        reading_options = {"weight_column": "none"} | reading_options
    rejections = Rejections(strict)
    inputs = within_windows(read_for(options, (graph, labels, signs), reading_options, rejections), options)
    if edges:
        found = _edges(inputs, selection_options | {"seed": options.seed})
    else:
        found = _vertices(inputs, vertices, strategy, p, options)
    if out or not as_json:
        write_csv(out or "-", found.header, found.rows, [graph, labels, signs])
    if as_json:
        print_json(found.result)
    elif out and not is_standard_output(out):
        print(printable(f"Wrote {out}. {found.remark}"))
    else:
        warn(found.remark)
    rejections.exit_if_any()


def _check(count: int | None, edges: bool, for_vertices: dict[str, Any], for_edges: dict[str, Any]) -> None:
    """Refuse bad options before any file is read."""
    if (count is None) == (not edges):
        raise InputError("give either --vertices K or --edges")
    for name, value in (for_vertices if edges else for_edges).items():
        if value is not None:
            raise InputError(f"--{name} goes with {'--vertices' if edges else '--edges'}")

    from sapflow.offline.selection import edges as edge_selection
    from sapflow.offline.selection import suggestions

    suggestions.checked_strategy(**for_vertices)
    edge_selection.checked_rho(
        for_edges.get("rho", edge_selection.DEFAULT_RHO), for_edges.get("method", "cccc")
    )


def _edges(inputs: "Inputs", settings: dict[str, Any]) -> _Suggestion:
    from sapflow.offline.selection import edges as edge_selection
    from sapflow_protocols.asking import network_of, summary_of

    selection = edge_selection.EdgeSelection(network_of(inputs), **settings)
    if selection.note:
        warn(selection.note)
    summary = summary_of(selection)
    remark = (
        "Ask about {asked:,} edges to predict the other {unasked:,} ({method}). "
        "The greatest load on one edge is {load:,}."
    ).format(**summary)
    flags = {"rho": selection.rho} | {name: value for name, value in settings.items() if value}
    again = " ".join(f"--{name}" if value is True else f"--{name} {value}" for name, value in flags.items())
    remark += f" Give the answers to `sapflow predict --graph FILE --signs ANSWERS {again}`."
    return _Suggestion(("source", "target"), selection.edges, {"edges": selection.edges} | summary, remark)


def _vertices(
    inputs: "Inputs", count: int | None, strategy: str | None, p: float | None, options: Any
) -> _Suggestion:
    import msgspec

    from sapflow import Engine
    from sapflow.offline.selection import suggestions
    from sapflow_protocols.asking import network_of

    def uncertainty() -> Any:
        inputs.load_into(engine := Engine(**msgspec.structs.asdict(options)))
        return suggestions.uncertainty_of(engine, network.names)

    network, labelled = network_of(inputs), inputs.labels.as_dict() if inputs.labels else {}
    with progress("Choosing") as show:
        chosen = suggestions.choose_vertices(
            network, count, labelled, uncertainty, strategy, p, options.seed, show
        )
    if chosen.note:
        warn(chosen.note)
    result = {"vertices": list(chosen)} | {
        key: getattr(chosen, key) for key in ("strategy", "approximate", "note")
    }
    remark = (
        f"Chose {len(chosen):,} of {network.size - len(labelled):,} unlabelled vertices ({chosen.strategy})."
    )
    if chosen.radius is not None:
        result |= {"p": p or 2.0, "radius": chosen.radius, "method": chosen.method}
        how = f"approximate: {chosen.method}" if chosen.approximate else "exact"
        remark += f" The radius at p = {p or 2:g} is {chosen.radius:.4g} ({how})."
    return _Suggestion(("vertex",), [(name,) for name in chosen], result, remark)
