"""Which messages the broker may send again, and when each is acknowledged.

Once the broker has a PUBACK, its packet id is free for a new message (MQTT 5, 4.3.2). So after a lost
connection, a message with a known id and payload may be the old one, whose PUBACK was lost, or a new one.

The order tells them apart, since a broker resends in the order in which it first sent. A message that was
never acknowledged is certain to come again, and whatever comes before it is as old. To keep such a message
last, the newest is acknowledged only once the reply to a ping proves that the broker has the earlier PUBACKs.
That leaves at most one message in doubt, and it counts as new.
"""

import functools
from collections import OrderedDict
from dataclasses import dataclass

from sapflow_protocols.live.mqtt.connection import Connection, Incoming


@dataclass(slots=True, eq=False)
class Delivery:
    packet_id: int
    content: int
    is_answered: bool = False
    is_acknowledged: bool = False  # on any connection


class InFlight:
    """Messages must be answered in the order in which they came."""

    def __init__(self) -> None:
        self._connection: Connection | None = None
        self._current = OrderedDict[int, Delivery]()  # of this connection, by packet id, as they came
        self._awaited = OrderedDict[int, Delivery]()  # of earlier connections
        self._unproven: list[Delivery] = []  # acknowledged since the last ping
        self._held: Delivery | None = None
        self._is_pinging = False

    def attach(self, connection: Connection) -> None:
        """Call it before a connection opens."""
        awaited = self._current | self._awaited
        if awaited and next(reversed(awaited.values())).is_acknowledged:
            awaited.clear()
        self._connection, self._current, self._awaited = connection, OrderedDict(), awaited
        self._unproven, self._held, self._is_pinging = [], None, False

    def forget_session(self) -> None:
        """The broker has begun a new one, so nothing of the last will come again."""
        self._awaited.clear()

    def recognise(self, message: Incoming) -> bool:
        """True for a message that was taken before. It is acknowledged as soon as it has been answered."""
        known = self._awaited.get(message.packet_id) if message.is_repeat else None
        if known is None or known.content != _content(message):
            return False
        while self._awaited.popitem(last=False)[1] is not known:  # the broker has passed over these
            pass
        self._append(known)
        if known.is_answered:
            self.answer(known)
        return True

    def take(self, message: Incoming) -> Delivery:
        """Note a new message at QoS 1."""
        self._awaited.clear()  # resending is over
        self._append(delivery := Delivery(message.packet_id, _content(message)))
        return delivery

    def answer(self, delivery: Delivery) -> None:
        """If it came on an earlier connection, it is acknowledged when it comes again."""
        delivery.is_answered = True
        if self._current.get(delivery.packet_id) is not delivery:
            return
        if len(self._current) > 1 and next(reversed(self._current.values())) is delivery:
            self._held = delivery
        else:
            self._acknowledge(delivery)

    def release(self) -> None:
        """Acknowledge the message that is held back, if one is."""
        held, self._held = self._held, None
        if held:
            self._acknowledge(held)

    def _append(self, delivery: Delivery) -> None:
        self._current.pop(delivery.packet_id, None)  # a reused id proves that its PUBACK arrived
        self._current[delivery.packet_id] = delivery
        self.release()

    def _acknowledge(self, delivery: Delivery) -> None:
        if self._connection and self._connection.is_open:
            delivery.is_acknowledged = True
            self._connection.acknowledge(delivery.packet_id)
            self._unproven.append(delivery)
            self._ping()

    def _ping(self) -> None:
        if self._connection and self._unproven and not self._is_pinging:
            self._connection.ping(functools.partial(self._forget, self._unproven))
            self._unproven, self._is_pinging = [], True

    def _forget(self, proven: list[Delivery]) -> None:
        for delivery in proven:
            if self._current.get(delivery.packet_id) is delivery:
                del self._current[delivery.packet_id]
        self._is_pinging = False
        if len(self._current) == 1:
            self.release()
        self._ping()


def _content(message: Incoming) -> int:
    return hash((message.payload, message.correlation, message.response_topic, message.confirm))
