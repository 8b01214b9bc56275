"""`sapflow why`."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from sapflow.events.times import text_of_time
from sapflow.events.values import as_name, text_of
from sapflow_protocols.cli.console import print_json, printable
from sapflow_protocols.cli.state import State
from sapflow_protocols.errors import InputError

if TYPE_CHECKING:
    from sapflow.events.readings import PastAnswer, PastLabel


def command(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A row's id or name, or an entity's name.")],
    state: State,
    as_json: Annotated[
        bool | None, typer.Option("--json/--text", help="By default it is text at a terminal, and else JSON.")
    ] = None,
) -> None:
    """Show what a service answered about a row and why, and its labels. The service may be running."""
    from sapflow_protocols.journal.offline import history_of
    from sapflow_protocols.record.history import not_recorded

    if (history := history_of(state, str(as_name(name)))) is None:
        raise InputError(f"{state}: {not_recorded(name)}")
    if as_json or (as_json is None and not sys.stdout.isatty()):
        print_json(history)
        return
    entries = [(answer["time"], list(_answer(answer))) for answer in history["answers"]]
    entries += [(label["time"], [_label(label)]) for label in history["labels"]]
    print(printable(history["vertex"]))
    for time, (first, *rest) in sorted(entries, key=lambda entry: entry[0]):
        print(
            "", *map(printable, [f"{text_of_time(time)}  {first}", *(f"  {line}" for line in rest)]), sep="\n"
        )


def _answer(answer: "PastAnswer") -> Iterator[str]:
    ranked = sorted(answer["probabilities"].items(), key=lambda pair: -pair[1])
    chances = ", ".join(f"{label} {probability:.1%}" for label, probability in ranked[:5])
    model = "Its label" if answer["model"] is None else f"Model {answer['model']}"
    yield f"{model} answered: {chances}" if answer["label"] is not None else f"{model} had no answer yet"
    if values := answer["values"]:
        shown = (f"{value:.15g}" if isinstance(value, float) else text_of(value) for value in values.values())
        yield "Values: " + ", ".join(f"{column} {value}" for column, value in zip(values, shown, strict=True))
    for side, reasons in (("For", answer["reasons"]), ("Against", answer["against"])):
        if reasons and answer["label"] is not None:
            yield f"{side} {text_of(answer['label'])}:"
            yield from (f"  {reason['share']:4.0%}  {reason['text']}" for reason in reasons)


def _label(entry: "PastLabel") -> str:
    label, by = entry["label"], "" if entry["by"] is None else f" by {entry['by']}"
    if label is not None:
        return f"Labelled {text_of(label)}{by}"
    if entry["op"] == "delete":
        return f"Label removed{by}"
    return f"Closed{by}" + (f": {entry['reason']}" if "reason" in entry else "")
