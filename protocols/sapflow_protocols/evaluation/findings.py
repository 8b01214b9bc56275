"""What a protocol hands back: the result as plain data, and the report's charts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Series(NamedTuple):
    """A line, or a point if there is one value. A bound is dashed, in the colour of `bound_of`."""

    name: str
    x: Sequence[float]
    y: Sequence[float]
    spread: Sequence[float] | None = None
    bound_of: str | None = None


class Chart(NamedTuple):
    title: str
    caption: str
    x_label: str
    y_label: str
    series: list[Series]
    log_x: bool = False


@dataclass
class Findings:
    """`models` maps a name to its figures; the table, the CSV and the report show every number there.

    `sections` are further keys of the result, and `notes` are sentences for its reader.
    """

    models: dict[str, dict[str, Any]]
    sections: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
