import io
import math

import msgspec
import numpy as np
import pytest

from sapflow_protocols.errors import InputError
from sapflow_protocols.journal import codec


def test_values_and_arrays_come_back_as_they_were():
    arrays = [np.arange(6.0).reshape(2, 3).T, np.zeros((0, 2), "i4"), np.array([(1, 0.1)], "i8,f8")]
    plain = {"labels": [True, 1, "1", 2**64 - 1, None, math.inf], 7: b"\x00", "scalar": np.int32(3)}
    back = codec.unpack(codec.pack({"plain": plain, "arrays": arrays}))
    assert back["plain"] == plain
    assert [type(label) for label in back["plain"]["labels"][:3]] == [bool, int, str]
    for given, found in zip(arrays, back["arrays"], strict=True):
        assert found.dtype == given.dtype
        assert found.flags.writeable
        np.testing.assert_array_equal(found, given)


def test_no_pickle_is_written_or_read():
    objects, stream = np.array([{}]), io.BytesIO()
    with pytest.raises(ValueError, match="allow_pickle"):
        codec.pack(objects)
    np.save(stream, objects)
    with pytest.raises(ValueError, match="allow_pickle"):
        codec.unpack(msgspec.msgpack.encode(msgspec.msgpack.Ext(1, stream.getvalue())))


def test_a_snapshot_cut_or_changed_at_any_byte_is_refused_by_name(tmp_path):
    path = tmp_path / "snapshot"
    codec.write_snapshot(path, codec.pack({"a": [1, 2.5]}))
    data = path.read_bytes()
    assert codec.read_snapshot(path, data) == {"a": [1, 2.5]}
    for at in range(len(data)):
        for spoiled in (data[:at], data[:at] + bytes([data[at] ^ 2]) + data[at + 1 :]):
            with pytest.raises(InputError, match=str(path)):
                codec.read_snapshot(path, spoiled)
