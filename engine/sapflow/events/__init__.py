"""What goes into the engine and comes out of it. Nothing here needs Numba."""

from sapflow.events.kinds import (
    Close,
    Delete,
    Describe,
    Erase,
    Event,
    Link,
    Predict,
    Row,
    SetSchema,
    Tick,
    Unlink,
    Update,
    UseModel,
    Watch,
)
from sapflow.events.parsing import parse

__all__ = [
    "Close",
    "Delete",
    "Describe",
    "Erase",
    "Event",
    "Link",
    "Predict",
    "Row",
    "SetSchema",
    "Tick",
    "Unlink",
    "Update",
    "UseModel",
    "Watch",
    "parse",
]
