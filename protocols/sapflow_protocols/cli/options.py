"""Groups of flags that several commands share."""

import functools
import inspect
import shlex
from collections.abc import Callable
from typing import Annotated, Any

import typer

Command = Callable[..., None]
_SWITCHES, _SETTINGS = ("typed", "sum_links"), ("keep_links", "keep_labels", "assume", "assume_after")


def spelled(name: str) -> str:
    return "--" + name.rstrip("_").replace("_", "-")


def flags_for(options: Any) -> str:
    """Those without which a replay would pass over a log's roles and times."""
    from sapflow.events.values import text_of

    flags = [spelled(name) for name in _SWITCHES if getattr(options, name)]
    for name in _SETTINGS:
        if (value := getattr(options, name)) is not None:
            flags.append(f"{spelled(name)} {shlex.quote(text_of(value))}")
    return " ".join(flags)


def flag(kind: Any, name: str, metavar: str | None, about: str, **more: Any) -> inspect.Parameter:
    """The optional flag --name, for `flag_group`."""
    option = typer.Option(spelled(name), metavar=metavar, help=about, show_default=False, **more)
    annotation: Any = Annotated[kind | None, option]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def flag_group(argument: str, *flags: inspect.Parameter) -> Callable[[Command], Command]:
    """A decorator that adds `flags` to a command, and passes those given as the dict `argument`.

    A flag that the command declares itself stays the command's own.
    """

    def decorate(command: Command) -> Command:
        declared = inspect.signature(command).parameters
        added = [f for f in flags if f.name not in declared]

        @functools.wraps(command)
        def gather(**given: Any) -> None:
            group = {f.name: value for f in added if (value := given.pop(f.name)) is not None}
            command(**given, **{argument: group})

        parameters = [p for p in declared.values() if p.name != argument] + added
        gather.__dict__["__signature__"] = inspect.Signature(parameters)
        gather.__annotations__ = {p.name: p.annotation for p in parameters}
        return gather

    return decorate


def _label(text: str | None) -> Any:
    from sapflow.events.options import typed_label

    return text and typed_label(text)


with_engine_options = flag_group(
    "engine_options",
    flag(str, "model", "NAME", "blend (the default), shazoo, dprop, push or vote."),
    flag(int, "trees", "N", "Spanning forests in the committee (1 in the blend, and otherwise 8)."),
    flag(int, "seed", "N", "Seed of the forests (0)."),
    flag(float, "coupling", "X", "How strongly a link of weight 1 favours equal labels (2)."),
    flag(bool, "undirected", None, "Signs have no direction."),
    flag(str, "edge_labels", "NEGATIVE,POSITIVE", "Names of the two edge labels."),
    flag(
        int,
        "retrain_every",
        "N",
        "Retrain every N signs, and at least every N vertex labels (10000; 0 for never).",
    ),
    flag(int, "retrain_window", "N", "Retrain on the latest N examples (100000)."),
    flag(
        str,
        "retrain_hook",
        "MODULE:FUNCTION",
        "Retrain for signs with this function, not the built-in learner.",
    ),
    flag(str, "vertex_hook", "MODULE:FUNCTION", "The same for vertices."),
    flag(str, "retrain_export", "DIR", "Also write each training batch of signs here, as CSV."),
    flag(int, "max_classes", "N", "Limit on classes (256)."),
    flag(int, "max_waiting", "N", "Limit on predictions that wait for a label (1000000)."),
    flag(int, "max_features", "N", "Limit on distinct features (65536)."),
    flag(bool, "typed", None, "A name's text up to its first colon is its type, and links have roles."),
    flag(bool, "sum_links", None, "A repeated link adds its weight."),
    flag(str, "keep_links", "DURATION", "Forget a link this long after it last came, such as 90d."),
    flag(str, "keep_labels", "DURATION", "The same for labels, signs and pairs' features."),
    flag(str, "max_leap", "DURATION", "The longest step of the clock to believe at once (by the pace)."),
    flag(
        str,
        "assume",
        "LABEL",
        "Take a vertex for this class if no label follows its question.",
        callback=_label,
    ),
    flag(str, "assume_after", "DURATION", "How long --assume waits for that label."),
)


def _schema(path: str | None) -> Any:
    from sapflow_protocols.formats.schemas import read_schema

    return None if path is None else read_schema(path)


_SCHEMA = flag(str, "schema", "FILE", "The rows' columns and labels, in TOML.", callback=_schema)
with_schema_option = flag_group("schema_option", _SCHEMA)

with_table_options = flag_group(
    "table_options",
    _SCHEMA,
    flag(
        list[str],
        "entity",
        "COLUMN[=TYPE]",
        "What each row is linked to, such as its card. Repeat it for each.",
    ),
    flag(list[str], "time_column", "COLUMN", "When each row came. Repeat it to join a date and a time."),
    flag(str, "label_column", "COLUMN", "What each row turned out to be."),
    flag(str, "positive", "LABEL", "The label to look for."),
    flag(str, "delay", "DURATION", "How long each row's label took, such as 7d."),
    flag(str, "label_time_column", "COLUMN", "Or else when each row's label came."),
    flag(list[str], "feature", "COLUMN", "What describes a row, such as its amount. Repeat it for each."),
    flag(list[str], "number", "COLUMN", "A feature that is a quantity."),
    flag(list[str], "category", "COLUMN", "A feature that is a code or a kind."),
    flag(list[str], "date", "COLUMN", "A feature that is a date."),
    flag(list[str], "text", "COLUMN", "A feature that is free text."),
    flag(str, "label_file", "FILE", "A table that has the labels and their times, by the rows' ids."),
    flag(list[str], "join", "FILE:COLUMN", "A table of that entity's attributes. Repeat it for each."),
    flag(str, "id_column", "COLUMN", "Names the rows (their numbers from 1)."),
    flag(str, "from_", "DATE", "Where a backtest's warm-up ends (after a quarter of the time)."),
    flag(str, "budget", "N/DURATION", "How many rows a backtest reviews in how long (25/1d)."),
    flag(str, "value", "COLUMN", "What a positive row loses. Reviews then go by probability times value."),
    flag(float, "review_cost", "N", "What one review costs, in the value's unit (0)."),
    flag(str, "compare", "COLUMN", "A rival's score, higher for likelier. It is never a feature."),
    flag(str, "noun", "WORD", "What reasons and the dashboard call a row, such as payment."),
)

with_selection_options = flag_group(
    "selection_options",
    flag(float, "rho", "R", "Above 3: ask about at most 3/R of the edges (4)."),
    flag(str, "method", "NAME", "How to select edges: cccc (the default), scccc or tree."),
    flag(bool, "randomised", None, "Ask a random edge of each sheaf, by --seed."),
    flag(float, "theta", "X", "For scccc: the edges that must leave a subtree (the root of their number)."),
)
