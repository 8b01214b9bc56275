"""What the service remembers of its own recent past, for logs, metrics and the dashboard. All bounded."""

import logging
import time
from collections import Counter, deque
from collections.abc import Mapping
from typing import Any

import numpy as np
from prometheus_client import CollectorRegistry, Histogram

from sapflow_protocols.journal.applying import Result
from sapflow_protocols.live.rejections import Rejections

log = logging.getLogger("sapflow.live")

HISTORY_SECONDS, LATELY_SECONDS = 300, 60
_LATENCIES = np.geomspace(1e-5, 1e3, 801)  # steps of 2.3%
_LOGGED_A_SECOND = 10
_CHARTED = ("majority", "vote", "troll-trust", "shazoo")
_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class Monitor:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self.messages: Counter[str] = Counter()
        self.past_gap = 0
        self.rejections = Rejections()
        self.history: deque[dict[str, Any]] = deque(maxlen=HISTORY_SECONDS)
        self._latency = self._histogram("latency", "From a message's arrival to its reply.")
        self._writes = self._histogram("journal_write", "One write to the journal, with its fsync.")
        self._latencies: list[float] = []
        self._lately: deque[tuple[float, int, Any]] = deque(
            maxlen=LATELY_SECONDS
        )  # seconds, events, latencies
        self._rejected_since_sample = 0
        self._last: tuple[float, Mapping[str, Any]] | None = None

    def _histogram(self, name: str, about: str) -> Histogram:
        return Histogram(f"sapflow_{name}_seconds", about, buckets=_BUCKETS, registry=self.registry)

    def note_write(self, seconds: float) -> None:
        self._writes.observe(seconds)

    def note_result(self, source: str, result: Result, seconds: float) -> None:
        self.messages[source] += 1
        self.past_gap += result.past_gap
        self._latency.observe(seconds)
        self._latencies.append(seconds)
        if result.rejected:
            self._note_rejections(source, result.rejected)

    def _note_rejections(self, source: str, rejected: list[dict[str, Any]]) -> None:
        for rejection in rejected[: max(0, _LOGGED_A_SECOND - self._rejected_since_sample)]:
            whole = f"an {source} message"
            if record := rejection.get("record"):
                whole = "the record at offset {offset} of partition {partition}".format(**record)
            log.warning("rejected event %d of %s: %s", rejection["line"], whole, rejection["cause"])
        self._rejected_since_sample += len(rejected)
        self.rejections.note(source, rejected)

    def lately(self) -> dict[str, float]:
        """The rate and the latency over the last minute."""
        if not self._lately:
            return {}
        seconds, events, counts = map(sum, zip(*self._lately, strict=True))
        figures = {"seconds": seconds, "rate": events / seconds}
        if total := np.sum(counts):
            places = np.searchsorted(np.cumsum(counts), (0.5 * total, 0.99 * total))
            figures["median"], figures["p99"] = _LATENCIES[places + 1].tolist()
        return figures

    def sample(self, summary: Mapping[str, Any]) -> None:
        """Add a point to the history. Called about once a second."""
        now = time.monotonic()
        if self._last is not None:
            then, before = self._last
            seconds, events = now - then, summary["events"] - before["events"]
            point = {"time": time.time(), "rate": events / seconds}
            counts = np.histogram(np.clip(self._latencies, *_LATENCIES[[0, -1]]), _LATENCIES)[0]
            self._lately.append((seconds, events, counts))
            if self._latencies:
                point["median"], point["p99"] = np.quantile(self._latencies, (0.5, 0.99)).tolist()
            self.history.append(point | {kind: _errors(summary[kind]) for kind in ("vertex", "edge")})
            if duplicates := summary["duplicates"] - before["duplicates"]:
                log.info("duplicate events, which changed nothing: %d", duplicates)
        if (unlogged := self._rejected_since_sample - _LOGGED_A_SECOND) > 0:
            log.warning("more rejected events in the last second: %d", unlogged)
        self._last, self._latencies, self._rejected_since_sample = (now, summary), [], 0


def _errors(block: dict[str, Any]) -> dict[str, float]:
    """The error so far of the model, and of the baselines that a chart has room for."""
    if not block["trials"]:
        return {}
    baselines = block["baselines"]
    return {"sapflow": block["error"]} | {
        name: baselines[name]["error"] for name in _CHARTED if name in baselines
    }
