"""Expiry, taken literally: a timed stream becomes the events that a user would otherwise send."""

import math
import random
from collections import Counter

from sapflow.graph.clock import UNSET, Clock
from tests.engine.streams import WEIGHTS

DAY = 86400
START = 1_700_000_000
MIX = {
    "link": 8,
    "unlink": 1,
    "update": 4,
    "delete": 1,
    "predict": 7,
    "describe": 2,
    "erase": 0.2,
    "tick": 0.1,
}


def timed_events(seed, count, vertices=30, labels=("ok", "bad", "worse"), **mix):
    """Whole days apart, so that facts fall due together. Some are late, untimed, wild or after a pause."""
    rng, mix, now, pairs = random.Random(seed), MIX | mix, START, [["card:0", "shop:1"]]

    def name():
        number = rng.randrange(vertices) + (now - START) // (3 * DAY)
        return ("card:{}", "shop:{}", "plain {}")[number % 3].format(number)

    for number, op in enumerate(rng.choices(list(mix), list(mix.values()), k=count)):
        now += DAY * ((rng.random() < 0.1) + 20 * (rng.random() < 0.002) + 4 * (op == "tick"))
        pairs.append(
            rng.choice(pairs[-30:])[:: rng.choice((1, -1))] if rng.random() < 0.3 else [name(), name()]
        )
        on_pair = op in ("link", "unlink") or (op != "erase" and rng.random() < 0.25)
        event = {"op": op} | ({} if op == "tick" else {"edge": pairs[-1]} if on_pair else {"vertex": name()})
        if op == "link":
            event |= {"weight": WEIGHTS["decimal"](rng), "role": rng.choice((None, None, "payer", "payee"))}
            event = {key: value for key, value in event.items() if value is not None}
        elif op == "update":
            event["label"] = rng.choice((-1, 1) if on_pair else labels)
        elif op == "predict":
            event |= {"record": rng.random() < 0.8, "fresh": rng.random() < 0.2}
        elif op == "describe":
            event["features"] = {"size": rng.randrange(9)} if rng.random() < 0.9 else {}
        if op == "tick" or (number > 20 and rng.random() < 0.9):
            event["time"] = now + (op != "tick") * DAY * rng.choices((0, -3, 400), (95, 4, 1))[0]
        yield event


class PlainClock:
    """`facts` has the time of each (kind, a, b). The windows are in days. `Clock` judges the times."""

    def __init__(self, options, links=math.inf, labels=math.inf, delay=math.inf, sums=False):
        self.spans = dict.fromkeys(("labels", "signs", "pair_features"), labels * DAY)
        self.spans |= {"links": links * DAY, "isolated": links * DAY, "asked": delay * DAY}
        self.clock, self.sums, self.expired = Clock(options, self._count_facts), sums, Counter()
        self.clock.redate = self._redate
        self.facts, self.weights, self.vertices, self.assumed = {}, {}, set(), set()

    @property
    def now(self):
        return self.clock.now

    def _count_facts(self):
        return sum(fact[0] in ("links", "labels", "signs") for fact in self.facts)

    def _redate(self, after, time):
        self.facts = {
            fact: time if was > after or after == UNSET else was for fact, was in self.facts.items()
        }

    def explicit(self, event):
        op, time = event["op"], event.get("time")
        if time is not None and event.get("record", True):
            yield from self._hear(time, event)
        event = {key: value for key, value in event.items() if key not in ("time", "role")}
        a, b = event.get("edge") or [event.get("vertex")] * 2
        kind = "links" if op in ("link", "unlink") else "signs" if "edge" in event else "labels"
        fact = (kind, *sorted((a, b))) if kind == "links" else (kind, a, b)
        if op == "update" or (op == "link" and a != b):
            if op == "link" and self.sums:
                event["weight"] = self.weights[fact] = event["weight"] + (
                    fact in self.facts and self.weights[fact]
                )
            self.vertices |= {a, b}
            self.facts[fact] = self.now
        elif op == "describe":
            self.vertices |= {a, b}
            self.facts.pop(("pair_features", a, b), None) if "edge" in event else None
            self.facts |= {("pair_features", a, b): self.now} if "edge" in event and event["features"] else {}
            self._note_bare(a, b)
        elif op in ("unlink", "delete") and fact in self.facts:
            del self.facts[fact]
            self._note_bare(a, b)
        elif op == "erase":
            others = [end for fact in self._holding(a) for end in fact[1:] if end != a]
            self._forget(a)
            self._note_bare(*others)
        elif op == "predict" and kind == "labels":
            if a in self.assumed:
                event |= {"fresh": True, "record": False}
            elif event["record"] and fact not in self.facts:
                self.facts.setdefault(("asked", a, a), self.now)
        if kind == "labels" and op in ("update", "delete"):
            self.assumed.discard(a)
            self.facts.pop(("asked", a, a), None) if op == "update" else None
        yield from [event] * (op != "tick")

    def _hear(self, time, event):
        if event["op"] == "tick":
            self.clock.tick(time)
        else:
            self.clock.hear(time, event.get("edge") or [event["vertex"]])
        while self.facts:
            due, _, fact = min((t + self.spans[f[0]], f[0] != "asked", f) for f, t in self.facts.items())
            if due > self.clock.confirmed:
                break
            del self.facts[fact]
            yield from self._fall_due(due, *fact)

    def _fall_due(self, due, kind, a, b):
        if kind == "asked":
            if a in self.vertices:
                self.facts["labels", a, a] = due
                self.assumed.add(a)
                yield {"op": "update", "vertex": a, "label": "ok"}
            return
        if kind != "isolated":
            self.expired[kind] += 1
            self.assumed -= {a} if kind == "labels" else set()
            yield {
                "links": {"op": "unlink", "edge": [a, b]},
                "labels": {"op": "delete", "vertex": a},
                "signs": {"op": "delete", "edge": [a, b]},
                "pair_features": {"op": "describe", "edge": [a, b], "features": {}},
            }[kind]
        for vertex in dict.fromkeys((a, b)) if kind != "pair_features" else ():
            if not self._holding(vertex):
                self.expired["vertices"] += 1
                self.expired["pair_features"] += sum(
                    f[0] == "pair_features" and vertex in f[1:] for f in self.facts
                )
                self._forget(vertex)
                yield {"op": "erase", "vertex": vertex}

    def _holding(self, vertex):
        return [fact for fact in self.facts if fact[0] in ("links", "labels", "signs") and vertex in fact[1:]]

    def _note_bare(self, *vertices):
        self.facts |= {("isolated", v, v): self.now for v in vertices if not self._holding(v)}

    def _forget(self, vertex):
        self.facts = {fact: time for fact, time in self.facts.items() if vertex not in fact[1:]}
        self.vertices.discard(vertex)
        self.assumed.discard(vertex)
