"""`sapflow top`."""

from pathlib import Path
from typing import Annotated, cast

import typer

from sapflow.events.errors import brief, listed
from sapflow.events.readings import Order
from sapflow_protocols.cli.console import AsJson, check_standard_output, print_json, table, warn
from sapflow_protocols.cli.state import State
from sapflow_protocols.errors import InputError


def command(
    state: State,
    named: Annotated[str | None, typer.Argument(metavar="[LABEL]", help="The same as --label.")] = None,
    label: Annotated[
        str | None,
        typer.Option(
            "--label",
            metavar="LABEL",
            help="The class. Default: the schema's positive one, or else the rarest.",
        ),
    ] = None,
    k: Annotated[int, typer.Option("--k", "-k", metavar="N", help="How many, up to 10,000.")] = 100,
    of_type: Annotated[
        str | None, typer.Option("--type", metavar="TYPE", help="Only vertices of this type.")
    ] = None,
    by: Annotated[
        str, typer.Option(metavar="probability|value", help="With value, the order is by expected loss.")
    ] = "probability",
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write them here as CSV; - is standard output.")
    ] = None,
    vertex_hook: Annotated[
        str | None, typer.Option(metavar="MODULE:FUNCTION", help="The hook that the state was trained with.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List a state's open cases that are likeliest to be of one class. The service may be running."""
    from sapflow.events.values import text_of
    from sapflow.reads.reader import Reader
    from sapflow.runtime.driver import Driver
    from sapflow_protocols.formats.csv_out import write_csv
    from sapflow_protocols.journal.directory import StateDirectory
    from sapflow_protocols.journal.snapshot import load
    from sapflow_protocols.plugins import hook_of

    check_standard_output(out, as_json)
    if None not in (named, label) and named != label:
        raise InputError("name one label: --label and the argument differ")
    if out and not state.is_file():
        StateDirectory(state).require_apart(out)
    engine = load(state, vertex_hook=hook_of({"vertex_hook": vertex_hook} if vertex_hook else {}))
    if Driver(engine, "vertex").stored and not vertex_hook:
        warn("The state used a hook's model, which abstains here: give --vertex-hook to bring it back.")
    review = Reader(engine).review()
    if (label := label or named) is None and "positive" in (review["schema"] or {}):
        label = text_of(review["positive"])
    elif label is None:
        if len(classes := review["classes"]) < 2:
            raise InputError(f"give --label: {listed('classes', classes)}")
        label = text_of(classes[0])
    top = engine.top(label, k, of_type, cast(Order, by))
    if of_type and of_type not in review["types"]:
        warn(f"No {brief(of_type)} has ever had a label, so the model knows nothing of that type.")
    rows = [tuple(each.values()) for each in top["vertices"]]
    losses = ["expected_loss"] * (by == "value")
    if out:
        write_csv(out, ("vertex", "probability", *losses), rows, [state])
    if as_json:
        print_json(top)
    elif not rows:
        assumed = engine.options.assume
        waits = assumed is not None and text_of(assumed) not in map(text_of, review["classes"])
        warn(
            "The queue fills once --assume-after has passed."
            if waits
            else "Every such vertex has a label, or is closed."
        )
    elif not out:
        cells = [(name, f"{p:.4f}", *(f"{each:,.2f}" for each in loss)) for name, p, *loss in rows]
        print(
            table(
                ("vertex", f"probability of {label}", *(title.replace("_", " ") for title in losses)), cells
            )
        )
