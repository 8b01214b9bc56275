"""Cuts off what is nested too deep, before a decoder sees it.

Decoders recurse, and so give up at a depth that depends on who called them. Nothing here recurses.
"""

import io

import msgpack
import numpy as np

MAPS = frozenset((*range(0x80, 0x90), 0xDE, 0xDF))
ARRAYS = frozenset((*range(0x90, 0xA0), 0xDC, 0xDD))
_OTHER_BYTES = bytes(sorted(set(range(256)) - MAPS - ARRAYS))
_FALSE = b"\xc2"
_STEPS = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)], np.int8)


def json_levels(text: bytes) -> tuple[np.ndarray, np.ndarray]:
    """How many brackets are open after each byte; and the bytes, with zeros for those in strings."""
    marks = np.frombuffer(text.replace(b"\\\\", b"  ").replace(b'\\"', b"  "), np.uint8)
    marks = marks * ~np.logical_xor.accumulate(marks == ord('"'))
    return np.cumsum(_STEPS[marks], dtype=np.int32), marks


def pruned_json(text: bytes, depth: int) -> bytes:
    """The same length of text, with spaces inside whatever is nested past `depth`."""
    if text.count(b"[") + text.count(b"{") <= depth:
        return text
    is_deep, pruned = json_levels(text)[0] > depth, np.frombuffer(text, np.uint8).copy()
    pruned[1:][is_deep[1:] & is_deep[:-1]] = ord(" ")
    return pruned.tobytes()


class Cursor:
    """Steps through MessagePack, and builds nothing. Raises `msgpack.OutOfData`, or ValueError."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._go_to(0)

    @property
    def at(self) -> int:
        return self._start + self._unpacker.tell()

    def enter(self) -> int:
        """Pass a plain value or a header, and return how many values that holds."""
        unpacker = self._unpacker
        try:
            first = self._data[self._start + unpacker.tell()]
        except IndexError:
            raise msgpack.OutOfData from None
        if first in ARRAYS:
            return unpacker.read_array_header()
        if first in MAPS:
            return 2 * unpacker.read_map_header()
        unpacker.skip()
        return 0

    def take(self) -> bytes:
        """Pass a whole value, however deep, and return its bytes."""
        start = self.at
        try:
            self._unpacker.skip()
        except (msgpack.StackError, RecursionError):  # the second from msgpack's build without C
            self._go_to(start)
            left = 1
            while left:
                left += self.enter() - 1
        return self._data[start : self.at]

    def _go_to(self, start: int) -> None:
        self._start, stream = start, io.BytesIO(self._data)
        stream.seek(start)
        self._unpacker = msgpack.Unpacker(stream, read_size=1 << 14)


def pruned_record(record: bytes, depth: int) -> bytes:
    """One whole MessagePack value, with `false` for whatever is nested past `depth`."""
    if len(record.translate(None, _OTHER_BYTES)) <= depth:
        return record
    cursor, kept, left = Cursor(record), bytearray(), [1]  # the values to come, at each open level
    while left:
        start = cursor.at
        left[-1] -= 1
        if len(left) > depth:
            kept += _FALSE if (value := cursor.take())[0] in ARRAYS or value[0] in MAPS else value
        else:
            left.append(cursor.enter())
            kept += record[start : cursor.at]
        while left and not left[-1]:
            left.pop()
    return bytes(kept)
