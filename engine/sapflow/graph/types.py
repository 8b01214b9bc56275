"""Vertices' types, which their names give, and the roles that links give them."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from sapflow.compiled import Array
from sapflow.events.errors import EventError, brief
from sapflow.events.values import MAX_NAME_LENGTH, Name

MAX_TYPES = MAX_ROLES = 256
_ADVICE = {
    "type": "a type is a name's text up to its first colon, so write names as in card:927",
    "role": 'a role is a word such as "sender", or by default the second vertex\'s type',
}


def type_of(name: Name) -> str:
    """Empty for no type."""
    before, colon, _ = str(name).partition(":")
    return before if colon else ""


def role_of(second: Name, given: Any) -> str:
    if given is None:
        return type_of(second)
    if type(given) is not str or not 0 < len(given) <= MAX_NAME_LENGTH:
        raise EventError(
            f'role must be text of 1 to {MAX_NAME_LENGTH} characters, such as "sender", not {brief(given)}'
        )
    return given


class Vocabulary:
    """Numbers a few texts from 1, and counts their uses. The empty text is 0.

    One that is out of use keeps its number until the limit forces a new text to take it.
    """

    def __init__(self, noun: str, limit: int) -> None:
        self.noun, self.limit = noun, limit
        self.texts, self.numbers, self.counts = [""], {"": 0}, [0]
        self.is_crowded = False  # whether one event could take it past the limit
        self.on_reuse: Callable[[int], None] = lambda number: None

    def in_use(self) -> list[str]:
        return sorted(text for text, count in zip(self.texts, self.counts, strict=True) if text and count)

    def check_room(self, texts: Iterable[str]) -> None:
        """Refuse these texts, before any is used, if they are too many."""
        new = [text for text in texts if text not in self.numbers or not self.counts[self.numbers[text]]]
        in_use = {"", *self.in_use()} if new else set()
        for text in new:
            in_use.add(text)
            if len(in_use) > self.limit + 1:
                raise EventError(
                    f"{self.noun} {brief(text)} is past the limit of {self.limit} {self.noun}s: "
                    + _ADVICE[self.noun]
                )

    def number(self, text: str) -> int:
        """Count a use of it before asking for another."""
        if (number := self.numbers.get(text)) is None:
            if (number := len(self.texts)) <= self.limit:
                self.texts.append(text)
                self.counts.append(0)
                self.is_crowded = 2 * number >= self.limit
            else:
                number = self.counts.index(0, 1)
                self.on_reuse(number)
                del self.numbers[self.texts[number]]
            self.texts[number], self.numbers[text] = text, number
        return number

    def expect(self, texts: Iterable[str]) -> None:
        """Number these ahead of their use, as far as that takes no other's number."""
        for text in texts:
            if len(self.texts) <= self.limit:
                self.number(text)

    def restore_texts(self, texts: list[str]) -> None:
        self.texts, self.counts = list(texts), [0] * len(texts)
        self.numbers = {text: number for number, text in enumerate(texts)}
        self.is_crowded = 2 * len(texts) >= self.limit


class Roles(Vocabulary):
    """A link's roles are the bits of an integer, kept by the link's entry in its `Ages`.

    Bit 2r says that the end with the greater number is the other's role r, and bit 2r + 1 the reverse.
    """

    def __init__(self) -> None:
        super().__init__("role", MAX_ROLES)
        self._bits: list[int] = []

    def add(self, entry: int, role: str, is_reversed: int) -> int:
        """Returns the role's number."""
        if number := self.numbers.get(role) or self.number(role):
            if entry >= len(self._bits):
                self._bits += [0] * (entry + 1)
            if not self._bits[entry] & (bit := 1 << 2 * number + is_reversed):
                self._bits[entry] |= bit
                self.counts[number] += 1
        return number

    def of(self, entry: int) -> list[tuple[str, bool]]:
        """Each role, and whether it is reversed."""
        return [(self.texts[place >> 1], bool(place & 1)) for place in self._places(entry)]

    def clear(self, entry: int) -> None:
        while entry < len(self._bits) and (bits := self._bits[entry]):
            self.counts[bits.bit_length() - 1 >> 1] -= 1
            self._bits[entry] ^= 1 << bits.bit_length() - 1

    def _places(self, entry: int) -> Iterator[int]:
        bits = self._bits[entry] if entry < len(self._bits) else 0
        while bits:
            yield (place := bits.bit_length() - 1)
            bits ^= 1 << place

    def state(self, entries: Array) -> dict[str, Any]:
        """`sets` has each different set of bits once, and `of` says which each of these entries has."""
        self._bits += [0] * (int(entries.max(initial=0)) + 1 - len(self._bits))
        bits = list(map(self._bits.__getitem__, entries.tolist()))
        examples = dict(zip(bits, entries.tolist(), strict=True))
        codes = {each: code for code, each in enumerate(examples)}
        return {
            "texts": list(self.texts),
            "sets": [list(self._places(entry)) for entry in examples.values()],
            "of": np.fromiter(map(codes.__getitem__, bits), np.int32, len(bits)),
        }

    def restore(self, state: dict[str, Any]) -> None:
        """The entries are now 1, 2, 3 and so on."""
        self.restore_texts(state["texts"])
        sets = [sum(1 << place for place in places) for places in state["sets"]]
        self._bits = [0, *map(sets.__getitem__, state["of"].tolist())]
        for places, count in zip(state["sets"], np.bincount(state["of"]).tolist(), strict=True):
            for place in places:
                self.counts[place >> 1] += count
