"""Warnings that only the service can give, since the engine knows no wall clock and no disk."""

import logging
import re
import shutil
import time
from collections.abc import Mapping
from typing import Any

from sapflow.events.readings import NEARLY_FULL, Limit
from sapflow.events.times import DAY, HOUR, text_of_span
from sapflow_protocols.live import limits
from sapflow_protocols.live.intake import Intake

log = logging.getLogger("sapflow.live")

_MOST_LAG, _HISTORY, _LATELY = HOUR, 7 * DAY, 60.0
_LEAST_ROOM = 256 << 20  # bytes, beyond those of the next snapshot
_FIGURES = re.compile(r"[\d.,]*\d[%s]?")


class Cautions:
    """A stream that has never been within a week of the wall clock is history, and is not late."""

    def __init__(self) -> None:
        self.warnings: list[str] = []
        self.limits: dict[str, Limit] = {}
        self.lag = 0.0  # in seconds, while the engine's clock is moving
        self._clock: float | None = None
        self._moved, self._is_live, self._is_first = 0.0, False, True
        self._logged: set[str] = set()

    def sample(self, summary: Mapping[str, Any], intake: Intake) -> None:
        """Called about once a second. It logs each warning as it appears."""
        self._follow_clock(summary.get("clock"))
        store, found = intake.store, []
        free, needed = shutil.disk_usage(store.directory.path).free, store.snapshot_bytes + _LEAST_ROOM
        self.limits = {
            "queue": {"used": intake.depth, "limit": limits.MAX_QUEUED_MESSAGES},
            "queue_bytes": {"used": intake.queued_bytes, "limit": limits.MAX_QUEUED_BYTES},
            "disk": {"used": min(needed, free), "limit": free},
        }
        if self.lag > _MOST_LAG:
            found.append(f"The stream runs {text_of_span(self.lag)} behind the wall clock.")
        if needed >= NEARLY_FULL * free:
            found.append(
                f"The state's disk is nearly full: {free / 1e6:,.0f} MB are free, "
                f"and a snapshot takes {store.snapshot_bytes / 1e6:,.0f} MB."
            )
        if store.record.problem:
            found.append(f"The record of answers cannot be kept up: {store.record.problem}.")
        self.warnings = found
        kinds = {
            _FIGURES.sub("", each).partition(" is ")[0][:60]: each for each in (*found, *summary["warnings"])
        }
        for kind in kinds.keys() - self._logged:
            log.warning("%s", kinds[kind])
        self._logged = set(kinds)

    def _follow_clock(self, clock: float | None) -> None:
        now = time.time()
        if clock != self._clock and not self._is_first and clock is not None:
            self._moved, self._is_live = now, self._is_live or now - clock < _HISTORY
            self.lag = max(0.0, now - clock) * self._is_live
        elif now - self._moved > _LATELY:
            self.lag = 0.0
        self._clock, self._is_first = clock, False

    def added_to(self, reading: Mapping[str, Any]) -> dict[str, Any]:
        return {**reading, "warnings": [*self.warnings, *reading["warnings"]]}
