"""Where to go on in the topic of events. The state knows, since its offsets are journalled with the events.

It keeps each partition's last offset as that of the producer `TOPIC/PARTITION`, and the topic's id as that of
`TOPIC/id`.
"""

import hashlib
import logging
from collections.abc import Callable
from typing import NamedTuple

from sapflow_protocols.errors import InputError
from sapflow_protocols.live.kafka.admin import Topic

log = logging.getLogger("sapflow.live")
LastOffset = Callable[[str], int | None]

_MOST_NAMED = 3


class Start(NamedTuple):
    """`offsets` are the next to apply, by partition. `changes` are to be journalled first."""

    offsets: list[int]
    changes: dict[str, int | None]


def producer_of(topic: str, partition: int | str) -> str:
    return f"{topic}/{partition}"


def start_in(topic: Topic, earliest: list[int], last_offset: LastOffset, accepted: str | None) -> Start:
    """Raises InputError if records were lost to the state, unless that very loss is `accepted`."""
    known = last_offset(producer_of(topic.name, "id"))
    lasts = [last_offset(producer_of(topic.name, partition)) for partition in range(len(topic.ends))]
    offsets, losses = list(earliest), []
    if known in (None, topic.id):
        for partition, (last, first, end) in enumerate(zip(lasts, earliest, topic.ends, strict=True)):
            wanted = last + 1 if last is not None else first if known is None else 0
            offsets[partition] = min(max(wanted, first), end)
            place = f"partition {partition} of {topic.name}"
            if wanted < first:
                losses.append(
                    f"{place} no longer has the offsets {wanted} to {first - 1}, which were never applied"
                )
            elif wanted > end:
                losses.append(f"{place} ends before offset {end}, and the state has applied up to {last}")
    else:
        losses.append(f"{topic.name} was made anew since the state read it, or is another cluster's")
    if losses:
        more = f"; and {len(losses) - _MOST_NAMED} more" * (len(losses) > _MOST_NAMED)
        accept(
            "; ".join(losses[:_MOST_NAMED]) + more, (topic.id, lasts), "go on with what is there", accepted
        )
    changes: dict[str, int | None] = {producer_of(topic.name, "id"): topic.id}
    changes |= {
        producer_of(topic.name, p): offset - 1 if offset else None for p, offset in enumerate(offsets)
    }
    if known not in (None, topic.id):  # the old topic may have had more partitions
        beyond = range(len(offsets), 1 << 16)
        changes |= dict.fromkeys(producer_of(topic.name, partition) for partition in beyond)
    return Start(offsets, {name: last for name, last in changes.items() if last_offset(name) != last})


def accept(loss: str, particulars: object, remedy: str, accepted: str | None) -> None:
    """The code fits this loss alone, so the flag can do no harm if it stays on the command line."""
    code = hashlib.sha256(repr(particulars).encode()).hexdigest()[:8]
    if accepted != code:
        raise InputError(f"{loss}. To {remedy}, start again with --accept-gap {code}")
    log.warning("%s; that was accepted", loss)
