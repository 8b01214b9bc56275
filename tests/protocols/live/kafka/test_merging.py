import json
import random
from math import inf

import msgspec
import pytest

from sapflow import Engine
from sapflow_protocols.journal.applying import apply_batch, decode_message
from sapflow_protocols.live import limits
from sapflow_protocols.live.kafka.bundles import bundles_of
from sapflow_protocols.live.kafka.merging import LOOKAHEAD, Merge, Record, stamp_of
from sapflow_protocols.live.ways import Reply
from tests.engine.payments import SCHEMA, rows
from tests.protocols.journal.streams import mixed_events
from tests.protocols.live.parts import json_lines


def records_of(partition, events, produced):
    return [Record(partition, 2 * n, json.dumps(e).encode(), produced(n)) for n, e in enumerate(events)]


def merged(partitions, rng):
    """The records come in bursts of any size, and are taken in any amounts."""
    coming, taken = [list(records) for records in partitions], []
    merge = Merge(len(coming), lambda partition: bool(coming[partition]))
    while any(coming) or any(merge.sizes):
        burst = rng.choice(coming)
        for _ in burst[: rng.randrange(9)]:
            merge.add(burst.pop(0))
        taken += merge.take(rng.randrange(1, 3000))
    return taken


def plainly_merged(partitions):
    left, taken, column = [list(records) for records in partitions], [], None
    while heads := [(rs[0], [stamp_of(r.value, column) for r in rs[:LOOKAHEAD]]) for rs in left if rs]:
        timed = [(min(s.time for s in ss), ss[0].rank, r.produced, r.partition) for r, ss in heads]
        untimed = [(r.produced, ss[0].rank, r.partition) for r, ss in heads if ss[0].time == inf]
        time, rank, produced, partition = min(timed)
        if untimed and (time == inf or min(untimed)[:2] <= (produced, rank)):
            partition = min(untimed)[2]
        taken.append(left[partition].pop(0))
        column = (stamp_of(taken[-1].value, column).schema or {"time": column})["time"]
    return taken


@pytest.mark.parametrize("seed", range(20))
def test_the_merge_is_that_of_its_plain_twin_however_records_arrive(seed):
    rng = random.Random(seed)
    events = [{"op": "schema", **SCHEMA}, *rows(400, 460), *mixed_events(40, seed), *["junk"] * 5]
    events.sort(key=lambda _: rng.random() < 0.2)
    count = rng.randint(1, 5)
    homes = [rng.randrange(count) for _ in events]
    shares = [[e for e, home in zip(events, homes, strict=True) if home == p] for p in range(count)]
    partitions = [records_of(p, share, lambda n: n + rng.randrange(9)) for p, share in enumerate(shares)]
    assert merged(partitions, rng) == plainly_merged(partitions)


def test_partitions_that_were_filled_one_after_another_come_in_time_order():
    events = [{"op": "schema", **SCHEMA}, *rows(0, 900)]
    partitions = [records_of(p, events[p::3], lambda n, p=p: 10_000 * p + n) for p in range(3)]
    times = [stamp_of(record.value, "time").time for record in merged(partitions, random.Random(0))]
    assert times[0] == inf and times[1:] == sorted(times[1:]) and times[-1] < inf


def test_one_wrong_time_holds_no_partition_back():
    ticks = [{"op": "tick", "time": 2e9 if n == 10 else 1e9 + n} for n in range(100)]
    partitions = [records_of(p, ticks[p::2], lambda n: 0) for p in range(2)]
    found = [json.loads(record.value) for record in merged(partitions, random.Random(0))]
    assert found == [*ticks[:10], ticks[11], ticks[10], *ticks[12:]]


def letters_for(records, most):
    engine, letters = Engine("vote"), []
    for bundle in bundles_of(records, [0, 0], most):
        answers = []
        result = apply_batch(engine, decode_message(bundle.message), answers.extend)
        letters += bundle.letters(Reply(result, [repr(a.to_dict()) for a in answers], False, False, []))
    return sorted(letters, key=lambda letter: letter.topic), engine.summary()


@pytest.mark.parametrize("seed", range(10))
def test_joined_records_have_the_replies_that_each_would_have_alone(seed):
    rng, ask = random.Random(seed), {"op": "predict", "vertex": "v1", "id": 1}
    odd = [None, b"", b" \n", b"{", b"{}", b"}", b'{"op":}', b"\x81\xa2op", b"\x80", b"\xff", b"[1, 2]"]
    odd += [json.dumps(ask, indent=1).encode(), json.dumps([ask, 1, ask]).encode(), b'{"op":"predict"}']
    odd += [b"%s\r\n\n%s" % (json.dumps(ask).encode(), b"{}"), msgspec.msgpack.encode(ask) * 2]
    odd += [b"\xef\xbb\xbf" + json.dumps(ask).encode(), json.dumps(ask).encode() + b"\r\n"]
    odd += [json_lines([ask, {"op": "link"}, ask]), json_lines([ask] * 60), b"{}\n\n{}"]
    encode = msgspec.msgpack.encode if seed % 2 else msgspec.json.encode
    values = [rng.choice(odd) if rng.random() < 0.2 else encode(event) for event in mixed_events(400, seed)]
    records = [Record(n % 2, n, value, key=b"%d" % n) for n, value in enumerate(values)]
    assert len(bundles_of(records, [0, 0], 50)) < len(records) / 2
    assert letters_for(records, 50) == letters_for(records, 1)


def test_repeats_are_kept_apart_and_a_record_over_the_limit_is_refused():
    values = [b"{}", b"{}", b"{}", None, b" " * (limits.MAX_PAYLOAD_BYTES + 1)]
    bundles = bundles_of([Record(0, offset, value) for offset, value in enumerate(values)], [2], 50)
    assert [(bundle.message, bundle.reached, bundle.is_repeat) for bundle in bundles] == [
        (b"{}\n{}", {0: 1}, True),
        (b"{}", {0: 3}, False),
        (limits.TOO_LARGE, {0: 4}, False),
    ]
