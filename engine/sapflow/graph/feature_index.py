"""Numbers the distinct features, which are the columns of the sparse rows."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import repeat
from operator import getitem
from typing import Any
from zlib import crc32

import numpy as np

from sapflow.compiled import Array, Struct, array, grown
from sapflow.events.errors import EventError, brief
from sapflow.events.values import Feature

Column = str | tuple[str, str | bool]
"""A numeric feature's name, or a name with one of its categories (text or a boolean)."""
Row = tuple[list[int], list[float]]
CODES = 1 << 24  # so that single precision holds a code
NUMBER = -1  # in place of a code
_EVICTED_AT_ONCE = 8  # one in so many, so that the search for their rows is seldom made
_IS_CATEGORY = frozenset((str, bool)).__contains__


class FeatureIndex(Struct):
    """Numbers the distinct features. One that nothing carries any more is forgotten, name and all.

    Past the `limit`, the rarest categories give way, and only numbers are refused. `numbers` has the oldest
    first. `promised` counts the features that wait on the tape, each of which may need a number.

    A field is a column that a schema has had, or an entity's attribute, numbered from 1. Each value of a
    category, and each word of a text, is a feature of its field.
    """

    fields: Array = array(np.int32)  # by feature, or 0
    codes: Array = array(np.float32)  # by feature: a hash of its category
    uses: Array = array(np.int64)  # by feature: the rows that have it

    def __init__(self, limit: int) -> None:
        self.limit, self.promised, self.evicts, self.evicted = limit, 0, True, 0
        self.numbers: dict[Column, int] = {}
        self.keys: list[Column | None] = []
        self._free: list[int] = []
        self._numeric = 0
        self._held: Collection[str] = ()
        self.released: dict[tuple[int, float], Column] | None = None  # by number and code, if they are wanted
        self.field_names = [""]
        self.field_numbers: dict[str, int] = {}

    def hold(self, names: Collection[str]) -> None:
        """These numeric features keep their numbers while nothing carries them, as the models go by those."""
        idle = [self.numbers[name] for name in self._held if name in self.numbers]
        self._held = names
        self.uses[idle] += 1
        self.release(idle)

    def add_fields(self, names: Iterable[str]) -> None:
        self.field_names = [*dict.fromkeys([*self.field_names, *names])]
        self.field_numbers = {name: number for number, name in enumerate(self.field_names)}
        for key, column in self.numbers.items():
            self._classify(key, column)

    def _classify(self, key: Column, column: int) -> None:
        if column >= len(self.fields):
            self.fields, self.codes = grown(self.fields, column + 1), grown(self.codes, column + 1)
        name, value = (key, "") if isinstance(key, str) else key
        if value is True and name not in self.field_numbers:
            name = name.rpartition(":")[0]
        self.fields[column] = self.field_numbers.get(name, 0)
        self.codes[column] = NUMBER if isinstance(key, str) else crc32(str(value).encode()) % CODES

    def surely_fit(self, features: Mapping[str, Feature]) -> bool:
        """If not, `check_room` tells once the tape has settled."""
        return self.evicts and self._numeric + self.promised + len(features) <= self.limit

    def check_room(self, features: Mapping[str, Feature]) -> None:
        """Unless it `evicts`, categories are refused too."""
        new = [key for key in self.new(features) if isinstance(key, str) or not self.evicts]
        if len(new) > (room := self.limit - (self._numeric if self.evicts else len(self.numbers))):
            key = new[room]
            raise EventError(
                f"feature {brief(key if isinstance(key, str) else key[0])} is past the limit of {self.limit} "
                "distinct numeric features: raise it with --max-features (max_features in Python)"
            )

    def new(self, features: Mapping[str, Feature]) -> list[Column]:
        return [key for key in _keys_of(features) if key not in self.numbers]

    def shortfall(self, features: Mapping[str, Feature]) -> int:
        """How many of these features would find no room."""
        room = self.limit - len(self.numbers)
        return 0 if len(features) <= room else max(0, len(self.new(features)) - room)

    def rarest(self, least: int) -> list[int]:
        """The categories to evict, and at least so many if it can. Of equally rare ones the oldest go."""
        categories = [column for key, column in self.numbers.items() if isinstance(key, tuple)]
        categories.sort(key=self.uses.item)
        return categories[: max(least, len(categories) // _EVICTED_AT_ONCE)]

    def acquire(self, features: Mapping[str, Feature]) -> Row:
        """The columns and values of these features; a category has the value 1."""
        columns, values = self.look_up(features)
        if None in columns:
            columns = [
                self.numbers[key] if key in self.numbers else self._number(key) for key in _keys_of(features)
            ]
        self.uses[columns] += 1
        return columns, values

    def look_up(self, features: Mapping[str, Feature]) -> tuple[list[Any], list[float]]:
        """As `acquire`, but it changes nothing, and a feature that has no column gets None."""
        given: Any = features.values()
        kinds = [
            *map(_IS_CATEGORY, map(type, given))
        ]  # each picks one of a pair, with no Python for each value
        if True not in kinds:
            return [*map(self.numbers.get, features)], [*given]
        keys: Iterator[Any] = map(getitem, zip(features, features.items(), strict=False), kinds)
        return [*map(self.numbers.get, keys)], [*map(getitem, zip(given, repeat(1.0)), kinds)]

    def _number(self, key: Column) -> int:
        if not self._free:
            self._free.append(len(self.keys))
            self.keys.append(None)
            self.uses = grown(self.uses, len(self.keys))
        self.numbers[key] = column = self._free.pop()
        self.keys[column] = key
        self._numeric += isinstance(key, str)
        self._classify(key, column)
        return column

    def release(self, columns: list[int]) -> None:
        uses = self.uses.data
        for column in columns:
            uses[column] -= 1
            key = self.keys[column]
            if not uses[column] and key is not None and key not in self._held:
                if self.released is not None:
                    self.released[column, self.codes.item(column)] = key
                del self.numbers[key]
                self.keys[column] = None
                self._free.append(column)
                self._numeric -= isinstance(key, str)

    def spell(self, row: Row, features: Mapping[str, Feature]) -> bool:
        """Whether a row of as many entries holds just these features, in any order."""
        columns, values = self.look_up(features)
        return dict(zip(columns, map(float, values), strict=True)) == dict(zip(*row, strict=True))

    def decode(self, row: Row) -> dict[str, Feature]:
        pairs = ((self.keys[column], value) for column, value in zip(*row, strict=True))
        return dict((key, value) if isinstance(key, str) else key for key, value in pairs if key is not None)

    def state(self) -> dict[str, Any]:
        keys = [list(key) if isinstance(key, tuple) else key for key in self.keys]
        order = np.fromiter(self.numbers.values(), np.int32, len(self.numbers))
        state = {
            "keys": keys,
            "uses": self.uses[: len(self.keys)].copy(),
            "free": list(self._free),
            "order": order,
            "evicted": self.evicted,
        }
        return state | {"fields": list(self.field_names)}

    def restore(self, state: dict[str, Any]) -> None:
        self.keys = [tuple(key) if isinstance(key, list) else key for key in state["keys"]]
        self.numbers = {self.keys[column]: column for column in state["order"].tolist()}
        self._numeric, self.evicted = sum(isinstance(key, str) for key in self.keys), state["evicted"]
        self.uses, self._free = state["uses"].copy(), list(state["free"])
        self.fields, self.codes = np.zeros((2, len(self.keys)))
        self.add_fields(state["fields"])


def _keys_of(features: Mapping[str, Feature]) -> list[Column]:
    return [(name, value) if isinstance(value, str | bool) else name for name, value in features.items()]
