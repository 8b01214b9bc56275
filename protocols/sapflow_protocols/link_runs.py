"""Long runs of plain links go from a log into an engine as columns, with no Python statement for each.

A plain link has good names, perhaps a good weight and a numeric time, and no other key. Names stay as their
bytes, which a compiled table numbers; only one that is new to it is decoded, checked and looked up.
This stays beside the one path for events because a log of a million links replays over twice as fast with it.
"""

import contextlib
from itertools import chain, islice
from operator import attrgetter
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta, Raw

from sapflow import Engine
from sapflow.compiled import grown
from sapflow.events.values import MAX_NAME_LENGTH, MAX_WEIGHT
from sapflow.runtime.driver import Driver
from sapflow_protocols.formats.events import MAX_EVENT_BYTES, NOT_DECODED
from sapflow_protocols.formats.tables.interning import Interner, packed

SHORTEST = 256  # a shorter run does not pay for ending a batch
_Name: Any = (
    Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)]
    | Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
)


class _PlainLink(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    op: Literal["link"]
    edge: tuple[Raw, Raw]
    weight: Annotated[float, Meta(gt=0, le=MAX_WEIGHT)] = 0.0  # for none
    time: Annotated[float, Meta(ge=-1e300, le=1e300)] = 0.0


_LINK, _NAME = (
    [codec.Decoder(kind).decode for codec in (msgspec.json, msgspec.msgpack)] for kind in (_PlainLink, _Name)
)


class LinkRuns:
    """For one log."""

    def __init__(self, engine: Engine) -> None:
        self._driver, self._removals = Driver(engine), -1

    def take(self, texts: list[bytes], start: int, is_msgpack: bool) -> int:
        """Apply the run that starts at this event, if there is one, and say how long it was.

        Only the first event of all may be longer than the limit.
        """
        links: list[_PlainLink] = []
        if self._driver.takes_columns and len(texts[start]) <= MAX_EVENT_BYTES:
            with contextlib.suppress(RecursionError, *NOT_DECODED):  # `extend` keeps what came before
                links.extend(map(_LINK[is_msgpack], islice(texts, start, None)))
        if len(links) < SHORTEST:
            return 0
        ends = list(chain.from_iterable(map(attrgetter("edge"), links)))
        codes = self._number(ends, is_msgpack)
        vertices = self._vertices[codes]
        holes = np.flatnonzero(vertices == 0)
        try:
            names = list(map(_NAME[is_msgpack], map(ends.__getitem__, holes.tolist())))
        except NOT_DECODED:
            return 0
        weights = np.ones(len(links))
        if any(map(attrgetter("weight"), links)):
            given = np.fromiter(map(attrgetter("weight"), links), float, len(links))
            weights[given > 0] = given[given > 0]
        if not self._driver.link_all(vertices, names, weights, self._removals):
            return 0
        self._vertices[codes[holes]] = vertices[holes]
        return len(links)

    def _number(self, ends: list[Raw], is_msgpack: bool) -> np.ndarray:
        if self._removals != self._driver.removals:  # a vertex's number may have passed to another
            self._removals, self._table, self._vertices = (
                self._driver.removals,
                Interner(),
                np.zeros(0, np.int32),
            )
        data = np.frombuffer(b"\n".join(ends) + b"\n", np.uint8)
        if is_msgpack:
            stops = np.cumsum(np.fromiter(map(len, ends), np.int64, len(ends)) + 1)
        else:  # no line holds a line's end
            stops = np.flatnonzero(data == ord("\n")) + 1
        codes = self._table.number(packed([(np.append(0, stops), data)]))
        self._vertices = grown(self._vertices, int(codes.max()) + 1)
        return codes
