"""Rows that wait for their time, such as labels that have not come yet."""

import numpy as np

from sapflow_protocols.backtesting.spool import Part, joined, selected


class DelayQueue:
    """Each row has a `due` time. Those of one time come out in the order that they went in."""

    def __init__(self) -> None:
        self._runs: list[tuple[float, Part]] = []  # each in order, with its first time

    def exchange(self, added: Part, before: float) -> Part:
        """Put these rows in, and take out all that are due before a time."""
        runs, taken, self._runs = [*self._runs, (-np.inf, _in_order(added))], [], []
        for first, run in runs:
            if first >= before:
                self._runs.append((first, run))
                continue
            cut = np.searchsorted(run["due"], before)
            taken.append(selected(run, slice(cut)))
            if cut < len(run["due"]):
                self._runs.append((float(run["due"][cut]), selected(run, slice(cut, None))))
        return _in_order(joined(taken))


def _in_order(part: Part) -> Part:
    return selected(part, np.argsort(part["due"], kind="stable"))
