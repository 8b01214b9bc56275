"""What a user may say about how to read files, and what the readers say back."""

import codecs
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from typing import Any, Literal, SupportsInt
from zoneinfo import ZoneInfo

from sapflow.events.errors import brief, plural
from sapflow.events.times import as_duration, seconds_of
from sapflow.events.values import Label
from sapflow_protocols.errors import InputError, Rejection

KINDS = ("graph", "labels", "signs", "features", "pairs", "table")
_DELIMITERS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " "}
_SMALL_UNITS = {"ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_CHOICES = {
    "decimal": ("point", "comma"),
    "date_order": ("dmy", "mdy"),
    "repeats": ("last", "sum", "max"),
}


@dataclass(frozen=True, kw_only=True)
class Reading:
    """The reading flags. None leaves the choice to the file; a column is a name or a number from 1.

    `titles` are those that other flags name, by which the header is found.
    """

    source_column: str | None = None
    target_column: str | None = None
    weight_column: str | None = None
    vertex_column: str | None = None
    label_column: str | None = None
    label_attribute: str | None = None
    name_attribute: str | None = None
    sign_column: str | None = None
    time_column: str | None = None
    header: str | None = None
    delimiter: str | None = None
    comments: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    time_format: str | None = None
    time_unit: str | None = None
    time_zone: str | None = None
    titles: tuple[str, ...] = ()
    repeats: str = "last"
    keep_missing: bool = False
    drop_zero_weights: bool = False
    max_megabytes: int = 1024
    sheet: str | None = None
    keep_apart: bool = False
    edge_labels: tuple[Label, Label] | None = None
    link_times: Literal["ignored", "if readable", "needed"] = "ignored"

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                flag = name.replace("_", "-")
                raise InputError(f"--{flag} must be {' or '.join(choices)}, not {brief(value)}")
        if self.max_megabytes < 1:
            raise InputError(f"--max-megabytes must be 1 or more, not {self.max_megabytes}")
        if self.separator is not None and (len(self.separator.encode()) != 1 or self.separator in '"\r\n'):
            raise InputError("--delimiter must be comma, semicolon, tab, space or one ASCII character")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"--encoding {brief(self.encoding)} is not a known encoding") from None
        if self.time_format and self.step:
            raise InputError("--time-format does not go with --time-unit")
        try:
            moment = datetime(2025, 3, 31, tzinfo=self.zone)
            datetime.strptime(moment.astimezone(UTC).strftime(form := self.time_format or "%Y"), form)
        except (LookupError, OSError, ValueError, re.error) as error:
            raise InputError(
                f"--time-zone must be like Europe/London, and --time-format like %d/%m/%Y: {error}"
            ) from None
        self.has_header("graph")

    @property
    def zone(self) -> tzinfo:
        return ZoneInfo(self.time_zone) if self.time_zone else UTC

    @property
    def step(self) -> float | None:
        """--time-unit in seconds."""
        if (unit := self.time_unit) is None:
            return None
        return _SMALL_UNITS.get(str(unit).removeprefix("1")) or seconds_of(as_duration(unit, "time_unit"))

    @property
    def separator(self) -> str | None:
        return None if self.delimiter is None else _DELIMITERS.get(self.delimiter.lower(), self.delimiter)

    @property
    def class_column(self) -> str | None:
        return self.label_column or self.label_attribute

    def has_header(self, kind: str) -> bool | None:
        """What --header says of this kind of file."""
        if not self.header:
            return None
        answers = {}
        for part in self.header.lower().split(","):
            which, _, answer = part.strip().rpartition("=")
            if answer not in ("yes", "no") or which not in ("", *KINDS):
                raise InputError(
                    f"--header must be yes, no or like graph=no,labels=yes, not {brief(self.header)}"
                )
            answers[which] = answer == "yes"
        return answers.get(kind, answers.get(""))

    def sheet_of(self, kind: str) -> str | None:
        """What --sheet says of this kind of file."""
        parts = [part.strip().partition("=") for part in (self.sheet or "").split(",")]
        if all(which in KINDS and name for which, _, name in parts):
            return {which: name for which, _, name in parts}.get(kind)
        return self.sheet


@dataclass
class Report:
    """How one file was read: plain facts, choices worth a note, and the rows that were refused."""

    source: str
    facts: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    rejected: list[Rejection] = field(default_factory=list)

    def note(self, text: str) -> None:
        if (line := f"{self.source}: {text}") not in self.notes:
            self.notes.append(line)

    def count(self, fact: str, number: SupportsInt, noun: str, outcome: str) -> None:
        """Record a number, and unless it is zero note what became of those things."""
        self.facts[fact] = int(number)
        if number:
            self.note(f"{counted(int(number), noun)} {outcome}")

    def reject(self, line: int, cause: str) -> None:
        self.rejected.append(Rejection(self.source, int(line), cause))

    def refusals(self) -> str:
        """One sentence about all the refused rows, or nothing."""
        return (
            f"{counted(len(self.rejected), 'row')} refused, first {self.rejected[0]}" if self.rejected else ""
        )

    def error(self, cause: str, line: int | None = None) -> InputError:
        return InputError(f"{self.source}{'' if line is None else f':{line}'}: {cause}")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun if number == 1 else plural(noun)}"
