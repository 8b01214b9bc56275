"""The rejections since the service started, counted by their kind, with the latest of each."""

import re
import time
from collections import Counter
from typing import Any

import msgspec

from sapflow.events.values import Name

_MOST_KINDS = 100
_PLACE = re.compile(r"(?:(?:column|feature) '[^']*')?")
_PARTICULARS = re.compile(r"""(?<!\w)'(?:[^'\\]|\\.)*'|(?<!\w)"[^"']*'[^"]*"|-?\d[\d.e+-]*""")


def _kind_of(cause: str) -> str:
    """Without the names and numbers that differ from one event to the next. A column's name stays."""
    start = place.end() if (place := _PLACE.match(cause)) else 0
    return cause[:start] + _PARTICULARS.sub("…", cause[start:])


class Rejections:
    """`kinds` has the oldest first. The rarest give way past the limit, and `unlisted` counts them."""

    def __init__(self) -> None:
        self.kinds: dict[tuple[str, str], dict[str, Any]] = {}
        self.unlisted = self.payloads = 0

    def note(self, source: str, rejected: list[dict[str, Any]]) -> None:
        kinds = {cause: _kind_of(cause) for cause in {each["cause"] for each in rejected}}
        counts = Counter(kinds[each["cause"]] for each in rejected)
        latest = {kinds[each["cause"]]: each for each in rejected}
        listed = {kind for kind, _ in counts.most_common(_MOST_KINDS)}
        self.unlisted += sum(count for kind, count in counts.items() if kind not in listed)
        for kind in sorted(listed, key=lambda kind: latest[kind]["line"]):
            event = latest[kind].get("event", "")
            self.kinds[source, kind] = {
                "time": time.time(),
                "source": source,
                "cause": latest[kind]["cause"],
                "event": event if isinstance(event, str) else msgspec.json.encode(event).decode(),
                "is_whole": isinstance(event, dict),
                "count": self.kinds.pop((source, kind), {"count": 0})["count"] + counts[kind],
            }
        for key in sorted(self.kinds, key=lambda key: self.kinds[key]["count"])[:-_MOST_KINDS]:
            self.unlisted += self.kinds.pop(key)["count"]

    def note_payload(self, source: str, cause: str) -> None:
        """One that was refused whole, and never reached the engine."""
        self.payloads += 1
        self.note(source, [{"line": 1, "cause": cause}])

    def forget(self, erased: list[Name]) -> None:
        """Keep only the kind and the count of those that name these vertices, or may do so in part."""
        for name in erased if self.kinds else ():
            spelled = msgspec.json.encode(str(name)).decode()[1:-1]
            for (_, kind), shown in self.kinds.items():
                if not shown["is_whole"] or spelled in shown["event"]:
                    shown |= {"cause": kind, "event": ""}

    def shown(self) -> dict[str, Any]:
        return {"kinds": list(self.kinds.values()), "unlisted": self.unlisted, "payloads": self.payloads}
