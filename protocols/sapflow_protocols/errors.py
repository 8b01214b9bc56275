"""How input fails: whole, or one row at a time."""

from typing import NamedTuple


class InputError(ValueError):
    """The job cannot run. The message is one line that names the place and the cause."""


class Rejection(NamedTuple):
    """One refused event or row. `line` counts from 1; in MessagePack it counts records."""

    source: str
    line: int
    cause: str

    def __str__(self) -> str:
        return f"{self.source}:{self.line}: {self.cause}"
