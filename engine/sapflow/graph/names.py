"""Vertex names and the indices that stand for them in arrays."""

import array
from collections import deque
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from itertools import repeat
from operator import is_not

import numpy as np
from numpy.typing import NDArray

from sapflow.events.values import Name
from sapflow.graph.types import MAX_TYPES, Vocabulary, type_of

NOBODY = 0
"""The index of every unknown vertex. It never has a link, a label or a feature."""
_BLANK = blake2b(digest_size=8)  # to copy it is quicker than to make one


class Names:
    """Gives each name an index from 1 up, and reuses the index of an erased vertex.

    `index` is keyed by a name's text, so that 7 and "7" are one vertex. A `retired` index has lost its name,
    but steps that wait may still use it. Once there are `types`, `type_numbers` has each vertex's.
    """

    def __init__(self) -> None:
        self.index: dict[str, int] = {}
        self.texts: list[str] = [""]
        self.unhashed: dict[int, str] = {}  # new since the graph last made room
        self.retired: list[int] = []
        self.is_integer = bytearray(1)
        self._free: list[int] = []
        self.removals = 0
        self.types: Vocabulary | None = None
        self.type_numbers = array.array("H")

    def use_types(self) -> Vocabulary:
        """While there is no vertex."""
        self.types, self.type_numbers = Vocabulary("type", MAX_TYPES), array.array("H", [0] * len(self.texts))
        return self.types

    def __len__(self) -> int:
        return len(self.index)

    def __iter__(self) -> Iterator[Name]:
        return (self[vertex] for vertex, text in enumerate(self.texts) if text)

    def __getitem__(self, vertex: int) -> Name:
        """The name in the form that it first came in."""
        return int(self.texts[vertex]) if self.is_integer[vertex] else self.texts[vertex]

    def find(self, name: Name) -> int:
        return self.index.get(str(name), NOBODY)

    def add(self, name: Name) -> int:
        """The index of this name, new if need be."""
        text = str(name)
        vertex = self.index.get(text)
        if vertex is not None:
            return vertex
        number = self.types.number(type_of(text)) if self.types else 0
        if self._free:
            vertex = self._free.pop()
            self.texts[vertex], self.is_integer[vertex] = text, text is not name
        else:
            vertex = len(self.texts)
            self.texts.append(text)
            self.is_integer.append(text is not name)
        self.index[text] = vertex
        self.unhashed[vertex] = text
        if self.types:
            self.types.counts[number] += 1
            if vertex < len(self.type_numbers):
                self.type_numbers[vertex] = number
            else:
                self.type_numbers.append(number)
        return vertex

    def add_all(self, names: list[Name], texts: list[str]) -> NDArray:
        """As `add` for each name, given their texts."""
        vertices = np.fromiter(map(self.index.get, texts, repeat(NOBODY)), np.int32, len(texts))
        if len(places := np.flatnonzero(vertices == NOBODY).tolist()):
            new = self._add_new(list(map(names.__getitem__, places)), list(map(texts.__getitem__, places)))
            vertices[places] = np.fromiter(new, np.int32, len(places))
        return vertices

    def _add_new(self, names: list[Name], texts: list[str]) -> Iterator[int]:
        if self._free or self.types:
            return map(self.add, names)
        forms, first = dict[str, Name](), len(self.texts)
        deque(map(forms.setdefault, texts, names), maxlen=0)
        numbers = list(range(first, first + len(forms)))
        self.texts += forms
        self.is_integer.extend(map(is_not, forms, forms.values()))
        self.index.update(zip(forms, numbers, strict=True))
        self.unhashed.update(zip(numbers, forms, strict=True))
        return iter(numbers) if len(forms) == len(texts) else map(self.index.__getitem__, texts)

    def remove(self, vertex: int, reusable: bool = True) -> None:
        if self.types:
            self.types.counts[self.type_numbers[vertex]] -= 1
        del self.index[self.texts[vertex]]
        self.texts[vertex] = ""
        self.removals += 1
        (self._free if reusable else self.retired).append(vertex)

    def shuffled(self, vertices: list[int], run: int) -> list[int]:
        """Runs of this length in the order of their hashes, and each likewise. A run fits in the cache."""
        runs = [
            sorted((hashes_of([self.texts[vertex]]), vertex) for vertex in vertices[start : start + run])
            for start in range(0, len(vertices), run)
        ]
        return [vertex for each in sorted(runs) for _, vertex in each]

    def reuse_retired(self) -> None:
        self._free += self.retired
        self.retired.clear()

    def state(self) -> dict[str, list]:
        """`names` is by index, with "" where an index is free."""
        names = [self[vertex] if text else "" for vertex, text in enumerate(self.texts)]
        types = {"types": list(self.types.texts)} if self.types else {}
        return {"names": names, "free": list(self._free), "retired": list(self.retired), **types}

    def restore(self, state: dict[str, list]) -> None:
        self.texts = [str(name) for name in state["names"]]
        self.is_integer = bytearray(type(name) is int for name in state["names"])
        self.index = {text: vertex for vertex, text in enumerate(self.texts) if text}
        self.unhashed = dict(zip(self.index.values(), self.index, strict=True))
        self._free, self.retired = list(state["free"]), list(state["retired"])
        if types := self.types:
            types.restore_texts(state["types"])
            self.type_numbers = array.array("H", [types.numbers[type_of(text)] for text in self.texts])
            for vertex in self.index.values():
                types.counts[self.type_numbers[vertex]] += 1


def hash_of(name: Name) -> int:
    return np.frombuffer(hashes_of([str(name)]), "<u8")[0]


def hashes_of(texts: Iterable[str]) -> bytes:
    """Eight bytes for each name that depend on it alone."""
    hashes, blank = bytearray(), _BLANK.copy
    for text in texts:
        (hasher := blank()).update(text.encode())
        hashes += hasher.digest()
    return bytes(hashes)
