import errno
import os

import pytest

from sapflow_protocols.errors import InputError
from sapflow_protocols.journal.codec import DamageError
from sapflow_protocols.journal.segment import HEADER_SIZE, SegmentReader, SegmentWriter

RECORDS = [b"first", b"\xff\xff\xff\xffseal" + bytes(8), b"third record"]
SEAL = 16


def read(path):
    with path.open("rb") as stream:
        reader = SegmentReader(path, stream)
        return list(reader), reader.end


@pytest.fixture
def written(tmp_path):
    """A segment's path, its bytes, and where each record ends."""
    path, ends = tmp_path / "journal", []
    writer = SegmentWriter.create(path, 0)
    for record in RECORDS:
        writer.append(record)
        ends.append(writer.size - SEAL)
    writer.close()
    return path, path.read_bytes(), ends


@pytest.mark.parametrize("tail", [b"", bytes(100), b"\xa5" * 100])
def test_a_cut_at_any_byte_leaves_the_whole_records_and_can_be_continued(written, tail):
    path, data, ends = written
    for cut in range(HEADER_SIZE, len(data) + 1):
        path.write_bytes(data[:cut] + tail)
        expected = [
            r for r, end in zip(RECORDS, ends, strict=True) if (data[:cut] + tail)[:end] == data[:end]
        ]
        records, end = read(path)
        assert records == expected
        writer = SegmentWriter(path, end)
        writer.append(b"more")
        writer.close()
        assert read(path) == ([*expected, b"more"], path.stat().st_size)


def test_a_changed_byte_in_any_acknowledged_record_is_damage(written):
    path, data, ends = written
    for at in range(HEADER_SIZE, ends[-1]):
        path.write_bytes(data[:at] + bytes([data[at] ^ 0x10]) + data[at + 1 :])
        with pytest.raises(DamageError, match=str(path)):
            read(path)


def test_a_later_version_is_named(written):
    path, data, _ = written
    path.write_bytes(data.replace(b"journal 3", b"journal 4"))
    with pytest.raises(InputError, match="format version 4"):
        read(path)


@pytest.mark.parametrize("call", ["pwrite", "fdatasync"])
def test_a_failed_write_leaves_nothing_behind(written, monkeypatch, call):
    path, data, _ = written
    writer, real = SegmentWriter(path, len(data)), getattr(os, call)

    def fail(*arguments):
        real(*arguments)
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, call, fail)
        with pytest.raises(OSError, match=f"No space left on device: '{path}'"):
            writer.append(b"lost")
    assert path.read_bytes() == data
    writer.check_room(1000)
    writer.append(b"kept")
    writer.close()
    assert read(path)[0] == [*RECORDS, b"kept"]
