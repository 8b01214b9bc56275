"""What a protocol hands back: the result as plain data, and the report's charts."""

from dataclasses import dataclass, field
from typing import Any

from sapflow_protocols.pages.parts import Chart


@dataclass
class Findings:
    """`models` maps a name to its figures; the table, the CSV and the report show every number there.

    `sections` are further keys of the result, and `notes` are sentences for its reader.
    """

    models: dict[str, dict[str, Any]]
    sections: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
