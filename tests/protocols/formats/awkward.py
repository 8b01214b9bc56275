"""Events that no encoder would write. A tuple is its own bytes, in JSON and in MessagePack."""

import json

import msgpack

from tests.protocols.journal.streams import mixed_events

FORMS = ("lines", "array", "records", "packed array")
NAN = b"NaN", msgpack.packb(float("nan"))


def nested(depth):
    return b"[" * depth + b"]" * depth, b"\x91" * (depth - 1) + b"\x90"


def numbered(seq, **keys):
    return {"op": "update", "vertex": f"n{seq}", "label": "x", **keys, "producer": "p", "seq": seq}


def _text(event):
    def text(value):
        return value[0] if isinstance(value, tuple) else json.dumps(value).encode()

    return b"{" + b",".join(text(key) + b":" + text(value) for key, value in event.items()) + b"}"


def _record(event):
    values = (value for pair in event.items() for value in pair)
    packed = (value[1] if isinstance(value, tuple) else msgpack.packb(value) for value in values)
    return msgpack.Packer().pack_map_header(len(event)) + b"".join(packed)


def in_form(form, events):
    if form == "lines":
        return b"\n".join(map(_text, events))
    if form == "array":
        return b"[" + b", ".join(map(_text, events)) + b"]"
    header = msgpack.Packer().pack_array_header(len(events)) if form == "packed array" else b""
    return header + b"".join(map(_record, events))


def any_payloads(rng, confirmed):
    """Good, bad, deep, huge and cut ones. Producer `p` goes on from where `confirmed` says that it stands."""

    def spoiled(event):
        choices = {
            300: {},
            12: {"meta": nested(rng.choice((31, 40, rng.randint(940, 1030), 3000)))},
            8: {"mine": nested(rng.randint(940, 1030))},
            0.5: {rng.choice(("meta", "mine")): "x" * (1 << 20)},
            6: {"meta": rng.choice((NAN, (b'"\xff"', b"\xa1\xff"), (b"9" * 5000, b"\xc1")))},
            5: {rng.choice(("op", "seq", "offset", "producer")): rng.choice((None, -1, "?", 2))},
            20: {"id": rng.randrange(5)},
        }
        return event | rng.choices(list(choices.values()), list(choices))[0]

    offset = 0
    while True:
        events, kind = mixed_events(rng.randint(1, 40), rng.random()), rng.randrange(5)
        if kind < 2:
            first = max(1, confirmed("p") + rng.choice((1, 1, 1, -3, 2)))
            events = [event | {"producer": "p", "seq": seq} for seq, event in enumerate(events, first)]
        elif kind == 2:
            events = [
                e | {"producer": "log", "offset": (offset := offset + rng.randint(-2, 5))} for e in events
            ]
        elif kind == 3:
            flags = {"record": False, "explain": rng.random() < 0.5, "fresh": rng.random() < 0.5}
            events = [event | flags for event in mixed_events(90, rng.random()) if event["op"] == "predict"]
        payload = in_form(rng.choice(FORMS), list(map(spoiled, events)))
        at = rng.randint(0, len(payload))
        yield rng.choices([payload, payload[:at], payload[:at] + rng.randbytes(2) + payload[at:]], [8, 2, 1])[
            0
        ]
