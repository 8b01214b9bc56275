"""A table from a file's bytes, in whichever form it was saved."""

from sapflow_protocols.formats.opening import as_text
from sapflow_protocols.formats.reading import Reading, Report
from sapflow_protocols.formats.tables.delimited import read_delimited
from sapflow_protocols.formats.tables.parquet import is_parquet, read_parquet
from sapflow_protocols.formats.tables.table import Table
from sapflow_protocols.formats.tables.totals import without_totals
from sapflow_protocols.formats.tables.workbook import is_workbook, read_workbook

_FEATHER = (b"ARROW1\0", b"FEA1\0")


def is_text(data: bytes) -> bool:
    return not (is_parquet(data) or is_workbook(data) or data.startswith(_FEATHER))


def text_if_any(data: bytes, reading: Reading, report: Report) -> bytes | None:
    """A text file as UTF-8; None for Parquet and workbooks."""
    if data.startswith(_FEATHER):
        raise report.error("is an Arrow (Feather) file, which is not read; save it as Parquet")
    return as_text(data, reading, report) if is_text(data) else None


def read_table(data: bytes, text: bytes | None, kind: str, reading: Reading, report: Report) -> Table:
    """`text` is what `text_if_any` made of `data`."""
    if text is not None:
        table = read_delimited(text, kind, reading, report)
    else:
        table = (read_parquet if is_parquet(data) else read_workbook)(data, kind, reading, report)
    if not len(table) and not report.rejected:
        raise report.error(f"has a header but no rows; if that line is data, pass --header {kind}=no")
    return without_totals(table)
