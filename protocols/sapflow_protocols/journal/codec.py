"""Plain values and NumPy arrays as bytes, and the snapshot file that holds them."""

import io
import struct
import zlib
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from sapflow_protocols.errors import InputError
from sapflow_protocols.journal.disk import replacing

VERSION = 3
_ARRAY = 1  # the MessagePack extension type that holds one .npy file
_CHECKSUM = struct.Struct("<I")


class DamageError(InputError):
    """A stored file is not as it was written."""

    def __init__(self, path: Path, problem: str) -> None:
        super().__init__(f"{path}: is damaged: {problem}. Nothing was deleted; restore it from a backup")


def pack(value: Any) -> bytes:
    return msgspec.msgpack.encode(value, enc_hook=_from_numpy)


def unpack(data: bytes | memoryview, kind: Any = Any) -> Any:
    """Raises ValueError for bytes that `pack` did not make from a `kind`."""
    try:
        return msgspec.msgpack.decode(data, type=kind, ext_hook=_to_numpy)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise ValueError(str(error)) from None


def _from_numpy(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray):
        raise TypeError(f"cannot store a {type(value).__name__}")
    stream = io.BytesIO()
    np.lib.format.write_array(stream, value, allow_pickle=False)
    return msgspec.msgpack.Ext(_ARRAY, stream.getvalue())


def _to_numpy(code: int, data: memoryview) -> np.ndarray:
    if code != _ARRAY:
        raise ValueError(f"unknown extension type {code}")
    return np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)


def signature(kind: str) -> bytes:
    """How a stored file of this kind starts, in any version."""
    return f"sapflow {kind} ".encode()


def first_line(kind: str, version: int = VERSION) -> bytes:
    return signature(kind) + b"%d\n" % version


def check_first_line(path: Path, kind: str, start: bytes) -> int:
    """Returns the file's version."""
    for known in range(1, VERSION + 1):
        if start.startswith(first_line(kind, known)):
            return known
    version = start[:40].partition(b"\n")[0].removeprefix(signature(kind))
    if version.isdigit() and int(version) > VERSION:
        raise InputError(f"{path}: has format version {int(version)}, and this release reads up to {VERSION}")
    raise DamageError(path, f"it does not start as a sapflow {kind} does")


def _checksum(body: bytes | memoryview, version: int) -> bytes:
    """From version 3 it covers the first line too, where one bit could make an earlier version."""
    start = zlib.crc32(first_line("snapshot", version)) if version > 2 else 0
    return _CHECKSUM.pack(zlib.crc32(body, start))


def write_snapshot(path: Path, packed_state: bytes) -> None:
    """The file appears whole or not at all."""
    with replacing(path) as stream:
        stream.write(first_line("snapshot"))
        stream.write(packed_state)
        stream.write(_checksum(packed_state, VERSION))


def read_snapshot(path: Path, data: bytes) -> dict[str, Any]:
    version = check_first_line(path, "snapshot", data)
    body = memoryview(data)[len(first_line("snapshot")) : -_CHECKSUM.size]
    if not body or _checksum(body, version) != data[-_CHECKSUM.size :]:
        raise DamageError(path, "its checksum does not match")
    try:
        return unpack(body, dict[str, Any])
    except ValueError as error:
        raise DamageError(path, str(error)) from None
