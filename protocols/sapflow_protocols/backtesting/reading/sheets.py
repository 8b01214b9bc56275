"""The named columns of one file or frame, as values on disk."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from sapflow.tables.frames import is_frame
from sapflow_protocols.backtesting.plan import Plan, Progress
from sapflow_protocols.backtesting.reading.cells import ColumnReader
from sapflow_protocols.backtesting.reading.columns import ID, Column
from sapflow_protocols.backtesting.spool import Spool
from sapflow_protocols.formats.reading import Reading, Report
from sapflow_protocols.formats.tables.detect import Blocks, blocks_of_file
from sapflow_protocols.formats.tables.table import Table
from sapflow_protocols.formats.tables.typed import blocks_of_frame


@contextlib.contextmanager
def opened(source: Any, reading: Reading) -> Iterator[tuple[Blocks, Report]]:
    if is_frame(source):
        yield blocks_of_frame(source), Report("the frame")
    else:
        with blocks_of_file(source, reading, report := Report(str(source))) as blocks:
            yield blocks, report


class Sheet:
    """`parts` has each good row's `line`, its `number` from 1, its `id`, and a value under each column's key.

    `choose` finds the columns in the first block, and `head` has that block's titles.
    """

    def __init__(
        self,
        source: Any,
        choose: Callable[[Table], list[Column]],
        plan: Plan,
        reading: Reading,
        progress: Progress | None = None,
    ) -> None:
        self.parts, total = Spool(), 0
        with opened(source, reading) as (blocks, self.report):
            first = next(tables := blocks(Report(self.report.source)))
            first.report = self.report
            self.columns, self.head = choose(first), first.head(0)
            readers = [ColumnReader(column, plan, reading) for column in self.columns if column.places]
            for table in itertools.chain([first], tables):
                total += len(table)
                for reader in readers:
                    reader.survey(table)
            for reader in readers:
                reader.settle(self.report)
            for done in self._read(blocks(self.report), readers):
                if progress:
                    progress(done, total)
        require_rows(self.parts, self.report)
        for reader in readers:
            reader.finish(len(self.parts), self.report)

    def with_use(self, use: str) -> list[Column]:
        return [column for column in self.columns if column.use == use]

    def _read(self, tables: Iterator[Table], readers: list[ColumnReader]) -> Iterator[int]:
        """A row that could not be split into cells keeps its place in the count."""
        unsplit, done, seen = list[int](), 0, 0
        for table in tables:
            unsplit += sorted(rejection.line for rejection in self.report.rejected[seen:])
            numbers = done + 1 + np.arange(len(table)) + np.searchsorted(unsplit, table.lines)
            part = {"line": table.lines.astype(int), "number": numbers}
            part |= {reader.column.key: reader.read(table) for reader in readers}
            cells = pa.table(part if ID in part else part | {ID: pa.array(numbers).cast(pa.string())})
            self.parts.add(cells if table.good.all() else cells.filter(table.good))
            done, seen = done + len(table), len(self.report.rejected)
            yield done


def require_rows(parts: Spool, report: Report) -> None:
    report.rejected.sort()
    if not len(parts):
        _, line, cause = report.rejected[0] if report.rejected else ("", None, "has no rows")
        raise report.error(cause + "; no row could be read" * bool(line), line)
