"""Runs of plain link events, decoded straight into columns with no Python statement for each.

A plain link has good names, perhaps a good weight and a numeric time, and no other key. Any other event, a
bad one included, is left to `events.py`.
"""

import contextlib
from collections.abc import Callable, Iterator
from itertools import chain, islice
from operator import attrgetter
from typing import Annotated, Literal, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from sapflow.events.values import MAX_NAME_LENGTH, MAX_WEIGHT, Name
from sapflow_protocols.formats.events import MAX_EVENT_BYTES, NOT_DECODED

SHORTEST = 64  # a run must be so long to pay for ending a batch
_Name = (
    Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)]
    | Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
)


class _PlainLink(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    op: Literal["link"]
    edge: tuple[_Name, _Name]
    weight: Annotated[float, Meta(gt=0, le=MAX_WEIGHT)] = 1.0
    time: Annotated[float, Meta(ge=-1e300, le=1e300)] = 0.0


_DECODERS = msgspec.json.Decoder(_PlainLink).decode, msgspec.msgpack.Decoder(_PlainLink).decode


class LinkRun(NamedTuple):
    """`ends` has two names for each link."""

    ends: list[Name]
    weights: NDArray


def split_runs(
    texts: list[bytes], is_msgpack: bool, is_wanted: Callable[[], bool]
) -> Iterator[tuple[int, int, LinkRun | None]]:
    """The start and the stop of each part of these events, with its links if it is a run.

    Each part is made once the last has been used. Where runs are not found, they are sought ever less often.
    """
    start, skipped = 0, SHORTEST
    while start < len(texts):
        links: list[_PlainLink] = []
        if is_wanted():
            with contextlib.suppress(*NOT_DECODED):  # `extend` keeps what came before
                links.extend(map(_DECODERS[is_msgpack], islice(texts, start, None)))
        stop = start + len(links)
        if len(links) >= SHORTEST and max(map(len, texts[start:stop])) <= MAX_EVENT_BYTES:
            ends = list(chain.from_iterable(map(attrgetter("edge"), links)))
            yield start, stop, LinkRun(ends, np.fromiter(map(attrgetter("weight"), links), float, len(links)))
            skipped = SHORTEST
        else:
            stop, skipped = min(len(texts), stop + skipped) if is_wanted() else len(texts), 4 * skipped
            yield start, stop, None
        start = stop
