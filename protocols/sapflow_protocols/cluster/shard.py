"""What one actor holds: a copy of the links and labels, and some of the committee's forests."""

from collections.abc import Sequence
from typing import Any

from sapflow.compiled import Array
from sapflow.runtime.replica import Replica, Shipment


class Shard:
    """The forests from `first` up to `last`."""

    def __init__(self, first: int, last: int, seed: int, coupling: float, threads: int) -> None:
        Replica.load_code()
        self._replica, self._batches = Replica(range(first, last), seed, coupling, threads), 0

    def ping(self) -> None:
        """To return is to be alive."""

    def run(self, number: int, shipments: Sequence[tuple[Any, ...]]) -> Array:
        """Run batch `number`, and return these trees' opinions on the questions in its last shipment."""
        if number != self._batches:
            raise ValueError(f"batch {number} came when batch {self._batches} was due")
        for shipment in shipments:
            opinions = self._replica.run(Shipment(*shipment))
        self._batches += 1
        return opinions
