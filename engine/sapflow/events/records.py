"""Reads rows into records, column by column, so that a batch takes Python only for what is new in it."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import compress, repeat
from operator import contains, is_not, itemgetter
from typing import Annotated, Any

import msgspec

from sapflow.events.cells import READERS, read_key, read_time
from sapflow.events.definition import ROW
from sapflow.events.errors import EventError, brief, briefs, suggestion
from sapflow.events.values import MAX_FEATURE_SIZE, Feature, as_name

_SHORT, _MOST_REMEMBERED = 64, 1 << 14  # characters, and values of one column
_Read = Callable[[Any], Any]


class Record(msgspec.Struct, array_like=True, gc=False):
    """A row as its schema reads it, without what is missing. `entities` has vertices by role."""

    name: str
    time: float | None
    entities: dict[str, str]
    cells: dict[str, Feature]


class _Numbers(msgspec.Struct, array_like=True):
    plain: list[Annotated[float, msgspec.Meta(ge=-MAX_FEATURE_SIZE, le=MAX_FEATURE_SIZE)] | None]


class _Remembered(dict):
    """`remembered[value]` is what `read` makes of it.

    It keeps no value that another can equal and yet be read otherwise, as True would be beside 1.
    """

    def __init__(self, read: _Read) -> None:
        self._read = read

    def __missing__(self, value: Any) -> Any:
        cell, kind = self._read(value), type(value)
        if len(value) <= _SHORT if kind is str else 1 < value < 1 << 31 if kind is int else value is None:
            if len(self) >= _MOST_REMEMBERED:
                self.clear()
            self[value] = cell
        return cell


class RecordReader:
    """`entities` has types by column, and `kinds` the other columns' kinds. A `marker` is a missing value."""

    def __init__(
        self,
        key: str,
        time: str | None,
        entities: dict[str, str],
        kinds: dict[str, str],
        markers: Collection[str],
    ) -> None:
        self._roles, self._features, self._markers = [*entities], [*kinds], frozenset(markers)
        reads: list[tuple[str, Callable[[Any], Any]]] = [(key, row_name)]
        reads += [(time, read_time) if time else (key, lambda _: None)]
        reads += [(column, partial(_entity, of_type)) for column, of_type in entities.items()]
        reads += [(column, READERS[kind]) for column, kind in kinds.items()]
        self._reads = [(column, partial(self.unmarked, read) if markers else read) for column, read in reads]
        self._pick, self._remembered = itemgetter(*(column for column, _ in reads)), list[_Remembered]()
        self._by_column: list[Callable[[Any], Iterable[Any]]] = [
            partial(map, read) for _, read in self._reads[:2]
        ]
        for column, read in self._reads[2:]:
            if kinds.get(column) == "numbers":
                self._by_column.append(partial(_numbers, read))
            else:
                self._remembered.append(remembered := _Remembered(read))
                self._by_column.append(partial(map, remembered.__getitem__))

    def unmarked(self, read: _Read, value: Any) -> Any:
        return read(None if isinstance(value, str) and value.strip() in self._markers else value)

    def read(self, rows: Sequence[Mapping[str, Any]]) -> list[Record]:
        """All of one or more rows, or else an EventError that names the column."""
        try:
            given = zip(*map(self._pick, rows), strict=True)
            names, times, *columns = [
                [*read(column)] for read, column in zip(self._by_column, given, strict=True)
            ]
        except (EventError, KeyError, TypeError):  # a value that is a list cannot be looked up
            for values in rows:
                self._check(values)
            raise
        entities, cells = columns[: len(self._roles)], columns[len(self._roles) :]
        return [*map(Record, names, times, _dicts(self._roles, entities), _dicts(self._features, cells))]

    def forget(self) -> None:
        """The values that it has read."""
        for remembered in self._remembered:
            remembered.clear()

    def _check(self, values: Mapping[str, Any]) -> None:
        for column, read in self._reads:
            if column not in values:
                raise self._lacking(values) from None
            try:
                read(values[column])
            except EventError as error:
                raise EventError(f"column {brief(column)}: {error}") from None

    def _lacking(self, values: Mapping[str, Any]) -> EventError:
        known = dict(self._reads)
        lacking = [column for column in known if column not in values]
        others = [key for key in values if key not in known][:100]
        slip = next((f"; is {brief(key)} a slip?" for key in others if suggestion(key, lacking)), "")
        columns = f"column{'s' * (len(lacking) > 1)} {briefs(lacking, 10)}"
        return EventError(f"the row lacks the {columns}: send null for a value that is missing{slip}")


def row_name(value: Any) -> str:
    """The vertex of the row with this id."""
    if (key := read_key(value)) is None:
        raise EventError("a row must have an id")
    return str(as_name(f"{ROW}:{key}", "its vertex"))


def _entity(of_type: str, value: Any) -> Any:
    return (key := read_key(value)) and as_name(f"{of_type}:{key}", "its vertex")


def _numbers(read: _Read, column: Sequence[Any]) -> Iterable[float | None]:
    """msgspec passes a column that needs no reading."""
    try:
        return msgspec.convert((column,), _Numbers).plain
    except msgspec.ValidationError:
        return map(read, column)


def _dicts(names: list[str], columns: list[list[Any]]) -> Iterator[dict[str, Any]]:
    """One for each row, without its missing values."""
    rows: Iterator[Any] = map(zip, repeat(names), zip(*columns, strict=True) if columns else repeat(()))
    if any(map(contains, columns, repeat(None))):
        rows = map(
            compress, rows, zip(*(map(is_not, column, repeat(None)) for column in columns), strict=True)
        )
    return map(dict, rows)
