"""Groups of flags that several commands share."""

import functools
import inspect
import shlex
from collections.abc import Callable
from typing import Annotated, Any

import typer

Command = Callable[..., None]
OWN_SECTION, ENGINE_SECTION = "Options", "Engine options"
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


def flag_group(argument: str, section: str, *flags: inspect.Parameter) -> Callable[[Command], Command]:
    """A decorator that adds `flags` to a command, and passes those given as the dict `argument`.

    The help and the manual list them under `section`. A flag that the command declares itself stays the
    command's own.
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
        gather.__dict__["sections"] = getattr(command, "sections", {}) | {f.name: section for f in added}
        gather.__annotations__ = {p.name: p.annotation for p in parameters}
        return gather

    return decorate


def by_section(command: Any) -> dict[str, list[Any]]:
    """The parameters of one of Typer's commands, by the titles that they stand under."""
    sections: dict[str, list[Any]] = {"Arguments": [], OWN_SECTION: []}
    for parameter in command.params:
        own = "Arguments" if parameter.param_type_name == "argument" else OWN_SECTION
        title = getattr(command.callback, "sections", {}).get(parameter.name, own)
        sections.setdefault(title, []).append(parameter)
    return {title: parameters for title, parameters in sections.items() if parameters}


def _label(text: str | None) -> Any:
    from sapflow.events.options import typed_label

    return text and typed_label(text)


with_engine_options = flag_group(
    "engine_options",
    ENGINE_SECTION,
    flag(str, "model", "NAME", "The model for vertices: blend, shazoo, dprop, push or vote. Default: blend."),
    flag(int, "trees", "N", "The number of spanning forests. Default: 1 for blend, and otherwise 8."),
    flag(int, "seed", "N", "The seed from which the forests are drawn. Default: 0."),
    flag(float, "coupling", "X", "How strongly dprop expects linked vertices to agree. Default: 2."),
    flag(bool, "undirected", None, "Signs have no direction."),
    flag(str, "edge_labels", "NEGATIVE,POSITIVE", "Your names for the two signs."),
    flag(
        int,
        "retrain_every",
        "N",
        "The most labels between two retraining runs, or 0 for no runs. Default: 10000.",
    ),
    flag(int, "retrain_window", "N", "The most examples that a run trains on. Default: 100000."),
    flag(
        str,
        "retrain_hook",
        "MODULE:FUNCTION",
        "Your function that trains a model for signs.",
    ),
    flag(str, "vertex_hook", "MODULE:FUNCTION", "Your function that trains a model for vertices."),
    flag(str, "retrain_export", "DIR", "Write each training batch of signs into this folder, as CSV."),
    flag(int, "max_classes", "N", "The limit on classes. Default: 256."),
    flag(int, "max_waiting", "N", "The limit on answers that wait for a label. Default: 1000000."),
    flag(int, "max_features", "N", "The limit on distinct features. Default: 65536."),
    flag(bool, "typed", None, "A name's text up to its first colon is its type, and links have roles."),
    flag(bool, "sum_links", None, "A repeated link adds its weight."),
    flag(str, "keep_links", "DURATION", "Remove a link this long after it was last sent, such as 90d."),
    flag(str, "keep_labels", "DURATION", "The same for labels, signs and the features of pairs."),
    flag(
        str,
        "max_leap",
        "DURATION",
        "The longest step of the clock to believe at once. Default: the stream's pace decides.",
    ),
    flag(
        str,
        "assume",
        "LABEL",
        "Give a vertex this label if it was asked about and no label has followed.",
        callback=_label,
    ),
    flag(str, "assume_after", "DURATION", "How long --assume waits for that label."),
)


def _schema(path: str | None) -> Any:
    from sapflow_protocols.formats.schemas import read_schema

    return None if path is None else read_schema(path)


_SCHEMA = flag(
    str, "schema", "FILE", "A schema in TOML, which says which column of a table is what.", callback=_schema
)
with_schema_option = flag_group("schema_option", ENGINE_SECTION, _SCHEMA)

with_table_options = flag_group(
    "table_options",
    "Describing a table",
    _SCHEMA,
    flag(
        list[str],
        "entity",
        "COLUMN[=TYPE]",
        "A column of things that many rows share, such as cards. Repeat it for each.",
    ),
    flag(
        list[str],
        "time_column",
        "COLUMN",
        "The column that says when each row came. Repeat it to join a date and a clock time.",
    ),
    flag(str, "label_column", "COLUMN", "The column that says what each row turned out to be."),
    flag(str, "positive", "LABEL", "The label to look for, such as fraud."),
    flag(str, "delay", "DURATION", "How long after its row each label became known, such as 7d."),
    flag(
        str, "label_time_column", "COLUMN", "In place of --delay, the column that says when each label came."
    ),
    flag(
        list[str],
        "feature",
        "COLUMN",
        "A column that describes a row. Its cells decide its kind. Repeat it for each.",
    ),
    flag(list[str], "number", "COLUMN", "A feature that is a quantity."),
    flag(list[str], "category", "COLUMN", "A feature that is a code or a kind."),
    flag(list[str], "date", "COLUMN", "A feature that is a date."),
    flag(list[str], "text", "COLUMN", "A feature that is free text."),
    flag(str, "label_file", "FILE", "A second table that has the labels and their times, by the rows' ids."),
    flag(
        list[str],
        "join",
        "FILE:COLUMN",
        "A table of attributes for the entities in that column. Repeat it for each.",
    ),
    flag(str, "id_column", "COLUMN", "The column that names the rows. Default: their numbers from 1."),
    flag(
        str, "from_", "DATE", "Leave earlier rows out of the figures. Default: a quarter of the way through."
    ),
    flag(str, "budget", "N/DURATION", "How many rows you can review in how long. Default: 25/1d."),
    flag(
        str,
        "value",
        "COLUMN",
        "The column that says what a positive row loses. Reviews then go by expected loss.",
    ),
    flag(float, "review_cost", "N", "What one review costs, in the unit of --value. Default: 0."),
    flag(
        str,
        "compare",
        "COLUMN",
        "A column with another model's score, higher for likelier. It is never a feature.",
    ),
    flag(str, "noun", "WORD", "What the reasons and the dashboard call a row, such as payment."),
)

with_selection_options = flag_group(
    "selection_options",
    "Choosing edges",
    flag(
        float,
        "rho",
        "R",
        "Ask about at most 3/R of the edges. Except for scccc, R must be above 3. Default: 4.",
    ),
    flag(str, "method", "NAME", "How to choose the edges: cccc, scccc or tree. Default: cccc."),
    flag(bool, "randomised", None, "Of each group of edges, ask about a random one and not the middle one."),
    flag(
        float,
        "theta",
        "X",
        "For scccc, the edges that must lead out of a subtree. Default: the square root of all edges.",
    ),
)
