"""An engine that is stopped in mid-work is whole, or says that it is not. The signals are real."""

import contextlib
import copy
import gc
import itertools
import os
import pickle
import random
import signal
import subprocess
import sys
import threading
import time
import weakref

import numpy as np
import pytest

from sapflow import Engine
from sapflow.tape.steps import CAPACITY
from sapflow_protocols import save
from tests.engine.released.streams import Centroids
from tests.engine.streams import all_events, assert_close, random_events

EVENTS = [e | {"record": True} if e["op"] == "predict" else e for e in all_events(1, 700, 30)]
EVENTS = [{k: v for k, v in e.items() if k != "id"} for e in EVENTS if e.get("weight", 1) > 0]
LATER = list(all_events(2, 150, 30))


@pytest.fixture(autouse=True)
def heeding():
    """A background job starts with Ctrl-C ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


@pytest.fixture(autouse=True)
def untimed_collector():
    """Hypothesis, once used, times the collector in a callback, where Python swallows any exception."""
    callbacks = gc.callbacks[:]
    gc.callbacks.clear()
    yield
    gc.callbacks[:] = callbacks


def new(model="blend", **options):
    return Engine(model, trees=3, retrain_every=40, **options)


def future(engine):
    answers = [answer.to_dict() for answer in engine.apply(LATER, lambda *_: None)]
    return [answers, engine.summary(), sorted(map(repr, engine.facts()))]


def assert_holds_a_prefix(engine, events, **options):
    twin, count = new(engine.options.model, **options), engine.summary()["events"]
    twin.apply(events[:count])
    assert_close(future(engine), future(twin))
    return count


@contextlib.contextmanager
def at_lines(points, act):
    """Act just before these lines of the core, counted from 0 as they run. Yields the counter."""
    counter = itertools.count()

    def trace(frame, event, argument):
        if event == "line" and next(counter) in points:
            act()
        return trace

    sys.settrace(lambda frame, *_: trace if frame.f_globals["__name__"].startswith("sapflow.") else None)
    try:
        yield counter
    finally:
        sys.settrace(None)


def lines_of(work, make=new):
    work(make())  # so that nothing is imported or compiled while lines are counted
    engine = make()
    with at_lines((), None) as counter:
        work(engine)
    return next(counter)


def ctrl_c():
    """As the interpreter does: the handler gets the frame that was running."""
    signal.getsignal(signal.SIGINT)(signal.SIGINT, sys._getframe(2))


@pytest.mark.parametrize(("model", "hook"), [("blend", None), ("dprop", Centroids)])
def test_ctrl_c_before_any_line_of_apply_leaves_a_prefix(model, hook):
    lines = lines_of(lambda engine: engine.apply(EVENTS), lambda: new(model, retrain_hook=hook))
    counts = set()
    for point in [*range(0, 60, 3), *random.Random(0).sample(range(lines), 60), *range(lines - 60, lines, 3)]:
        engine = new(model, retrain_hook=hook)
        with pytest.raises(KeyboardInterrupt), at_lines({point}, ctrl_c):
            engine.apply(EVENTS)
        counts.add(assert_holds_a_prefix(engine, EVENTS, retrain_hook=hook))
    assert len(counts) > 30


def one_by_one(engine, events):
    for event in events:
        if event["op"] == "link":
            engine.link(*event["edge"], event["weight"])
        elif event["op"] == "update" and "vertex" in event:
            engine.update(event["vertex"], event["label"])
        elif event["op"] == "predict" and "vertex" in event:
            engine.predict(event["vertex"], fresh=event["fresh"])
        else:
            engine.apply([event])


@pytest.mark.parametrize("feed", [Engine.apply, one_by_one])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signals_at_random_moments_leave_a_prefix(feed, number):
    """Long runs with no erase fill the tape, so the forests are at work on other threads."""
    events = list(random_events(3, 12_000, 400, 3, erase=0.001, unlink=0.05, sign=0.1))
    before, rng = signal.signal(number, signal.default_int_handler), random.Random(0)
    gc.collect()  # what other tests left may have finalizers, in which Python swallows any exception
    feed(new(), events)
    for _ in range(8):
        engine = new()
        timer = threading.Timer(rng.random() / 10, os.kill, (os.getpid(), number))
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            feed(engine, events)
            time.sleep(60)
        assert_holds_a_prefix(engine, events)
    assert signal.signal(number, before) is signal.default_int_handler


def test_collecting_an_engine_runs_no_python_that_could_swallow_ctrl_c():
    engine, ran = new(), []
    engine.apply(EVENTS)
    gone = weakref.ref(engine._runtime.guard)
    gc.collect()
    sys.setprofile(lambda frame, event, _: event == "call" and ran.append(frame.f_code))
    del engine
    gc.collect()
    sys.setprofile(None)
    assert (gone(), ran) == (None, [])


def test_ctrl_c_again_and_again_breaks_nothing():
    engine, lines = new(), lines_of(lambda engine: engine.apply(EVENTS))
    with pytest.raises(KeyboardInterrupt), at_lines(range(lines // 2, lines, 3), ctrl_c):
        engine.apply(EVENTS)
    assert 0 < assert_holds_a_prefix(engine, EVENTS) < len(EVENTS)


def test_a_handler_that_does_not_raise_finds_the_engine_whole_and_stops_nothing():
    engine, copies = new(), []
    lines = lines_of(lambda engine: engine.apply(EVENTS))
    signal.signal(signal.SIGINT, lambda *_: copies.append(copy.deepcopy(engine)))
    with at_lines({lines // 3}, ctrl_c):
        engine.apply(EVENTS)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    assert assert_holds_a_prefix(*copies, EVENTS) < assert_holds_a_prefix(engine, EVENTS) == len(EVENTS)


def test_the_handler_is_put_back_after_every_call():
    engine, heard = new(), []
    for call in (lambda: engine.link(1, 2), lambda: engine.predict(1), lambda: engine.apply(EVENTS)):
        call()
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    for vertex in range(200):
        engine.predict(vertex)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    with pytest.raises(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)
    earlier = signal.signal(signal.SIGINT, lambda *given: heard.append(1) or earlier(*given))
    engine.predict(1)
    with pytest.raises(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)
    signal.signal(signal.SIGINT, earlier)
    engine.summary()
    assert (heard, signal.getsignal(signal.SIGINT)) == ([1], signal.default_int_handler)


def test_a_hook_that_uses_another_engine_leaves_this_one_guarded():
    def make():
        return new(retrain_hook=lambda batch: new().summary() and None)

    lines, engine = lines_of(lambda engine: engine.apply(EVENTS), make), make()
    with pytest.raises(KeyboardInterrupt), at_lines({lines - 3000}, ctrl_c):
        engine.apply(EVENTS)
    assert assert_holds_a_prefix(engine, EVENTS, retrain_hook=lambda batch: None) > len(EVENTS) / 2


def hang():
    signal.raise_signal(signal.SIGINT)
    time.sleep(600)


def test_ctrl_c_stops_events_that_do_not_come():
    def source():
        yield from EVENTS[:300]
        hang()

    engine = new()
    with pytest.raises(KeyboardInterrupt):
        engine.apply(source())
    assert assert_holds_a_prefix(engine, EVENTS) == 300


@pytest.mark.parametrize("where", ["the hook", "the hook's model"])
def test_ctrl_c_stops_a_users_code_that_hangs_and_counts_it_as_failed(where):
    class Slow(Centroids):
        calls = itertools.count()

        def predict_proba(self, features):
            if next(self.calls) == 1:
                hang()
            return super().predict_proba(features)

    engine = new(retrain_hook=Slow if "model" in where else lambda batch: hang())
    events = [{"op": "update", "edge": [v, v + 1], "label": v % 3 > 0} for v in range(60)]
    with pytest.raises(KeyboardInterrupt):
        engine.apply(events)
    summary = engine.summary()
    assert summary["events"] == summary["edge"]["trials"] == summary["graph"]["labelled_edges"] >= 40
    assert f"{where} raised InterruptedError" in summary["retraining"]["last_failure"]
    assert engine.predict_edge(1, 3).basis == "evidence"


def test_a_hook_finds_its_engine_whole():
    seen = []
    engine = new(retrain_hook=lambda batch: seen.append(engine.summary()))
    engine.apply({"op": "update", "edge": [v, v + 1], "label": v % 3 > 0} for v in range(40))
    assert [(summary["events"], summary["edge"]["trials"]) for summary in seen] == [(40, 40)]


def assert_broken(engine, cause, folder):
    calls = [
        lambda: engine.link(1, 2),
        lambda: engine.update(1, "c0"),
        lambda: engine.predict(1),
        lambda: engine.erase(1),
        lambda: engine.apply([]),
        lambda: engine.load_labels({}),
        lambda: engine.confirmed("p"),
        lambda: engine.retraining,
        lambda: pickle.dumps(engine),
        lambda: save(engine, folder / "state"),
        *(engine.summary, engine.state, engine.facts, engine.labels, engine.vertices, engine.forest),
    ]
    for call in calls:
        with pytest.raises(RuntimeError, match=f"by {cause}, and is no longer whole"):
            call()
    assert not (folder / "state").exists()


def test_memory_that_runs_out_at_any_allocation_leaves_it_whole_or_broken(monkeypatch, tmp_path):
    zeros, made, fail_at, outcomes = np.zeros, itertools.count(), None, set()

    def scarce(*arguments, **keywords):
        if next(made) == fail_at:
            raise MemoryError
        return zeros(*arguments, **keywords)

    def work(engine):
        engine.apply(EVENTS)
        engine.state()

    work(Engine(trees=3, retrain_every=0))
    monkeypatch.setattr(np, "zeros", scarce)
    for point in itertools.count():
        fail_at, engine = None, Engine(trees=3, retrain_every=0)
        made, fail_at = itertools.count(), point
        with contextlib.suppress(MemoryError):
            work(engine)
            break
        fail_at = None
        try:
            twin = copy.deepcopy(engine)
        except RuntimeError:
            outcomes.add("broken")
            assert_broken(engine, "MemoryError", tmp_path)
        else:
            outcomes.add("whole")
            assert_close(future(engine), future(twin))
    assert point > 50
    assert outcomes == {"broken", "whole"}


def run_python(code, **options):
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=600, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


SHORT_OF_MEMORY = """
import copy, itertools, resource
from sapflow import Engine

def events():
    for v in itertools.count(1):
        yield from ({"op": "link", "edge": [v, v // 2]}, {"op": "update", "vertex": v - 1, "label": v % 3})

def answers(engine):
    return [engine.predict(v, fresh=True).label for v in range(200)]

Engine(trees=64, workers=1).apply(itertools.islice(events(), 100))
limits = resource.getrlimit(resource.RLIMIT_AS)
for megabytes in (20, 45, 90):
    engine = Engine(trees=64, workers=1)
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (megabytes << 20), limits[1]))
    try:
        engine.apply(events())
    except MemoryError:
        resource.setrlimit(resource.RLIMIT_AS, limits)
    try:
        twin = copy.deepcopy(engine)
        print("whole" if answers(engine) == answers(twin) else "wrong")
    except RuntimeError as error:
        print("broken" if "MemoryError" in str(error) else error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a limit on the address space")
def test_a_real_limit_on_memory():
    found = run_python(SHORT_OF_MEMORY)
    assert len(found) == 3
    assert set(found) <= {"whole", "broken"}


COMPILING = """
import signal
from numba.core import caching, event
from sapflow import Engine
from sapflow.forests import build

signal.signal(signal.SIGINT, signal.default_int_handler)
engine = Engine("dprop")
engine.apply([{"op": "link", "edge": "a b".split()}])

class Listener(event.Listener):
    def on_start(self, event):
        signal.raise_signal(signal.SIGINT)

    def on_end(self, event):
        pass

build._kruskal._cache = caching.NullCache()
try:
    with event.install_listener("numba:compile", Listener()):
        engine.apply({"op": "update", "vertex": v, "label": v} for v in "ac")
except KeyboardInterrupt:
    print(engine.summary()["events"], engine.predict("b").label)
"""


def test_ctrl_c_while_the_forests_compile():
    assert run_python(COMPILING) == ["2", "a"]


def in_a_child(check):
    if (child := os.fork()) == 0:
        try:
            check()
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_breaks_the_copy_of_a_busy_engine_alone(tmp_path):
    busy, idle, reached, release = new(), new(), threading.Event(), threading.Event()
    one_by_one(idle, EVENTS[:100])

    def source():
        yield from EVENTS[:300]
        reached.set()
        release.wait()

    def check():
        assert_broken(busy, "a fork of its process", tmp_path)
        assert assert_holds_a_prefix(idle, EVENTS) == 100

    thread = threading.Thread(target=busy.apply, args=[source()])
    thread.start()
    reached.wait()
    passed = in_a_child(check)
    release.set()
    thread.join()
    assert passed
    assert assert_holds_a_prefix(busy, EVENTS) == 300


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_just_after_a_single_event_has_filled_the_tape():
    engine = Engine("dprop", trees=64, workers=2)
    engine.load_labels({0: "a", 1: "b"})
    engine.predict(2)
    for vertex in range(CAPACITY):
        engine.link(vertex, vertex + 1)
    assert engine._runtime.machine.tape.page.length

    def check():
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(60)
        assert engine.predict(100).label == "b"

    assert in_a_child(check)
    assert engine.summary()["graph"]["links"] == CAPACITY
