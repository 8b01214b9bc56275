"""The engine that a service starts with: recovered from its state, or new."""

import contextlib
import gc
import logging
import time
from collections.abc import Callable
from typing import Any

from sapflow import Engine
from sapflow.compiled import load_on_demand
from sapflow.reads.reader import Reader
from sapflow.runtime.driver import Driver
from sapflow.tape.steps import Page
from sapflow.tape.tape import Forests
from sapflow_protocols.drivers import retrain_elsewhere
from sapflow_protocols.journal.recovery import recover, with_options
from sapflow_protocols.journal.store import Store

log = logging.getLogger("sapflow.live")


class _NoForests(Forests):
    """They have no opinion."""

    def __init__(self, page: Page) -> None:
        self._page = page

    def reserve(self) -> None:
        pass

    def start(self) -> None:
        pass

    def advance(self, start: int) -> int:
        return self._page.segment(start)


def open_engine(
    store: Store,
    options: dict[str, Any],
    fill: Callable[[Engine], None] | None,
    move_forests: Callable[[Engine], None] | None,
) -> Engine:
    def prepare(engine: Engine) -> None:
        retrain_elsewhere(engine)
        if move_forests:
            move_forests(engine)

    if gc.get_freeze_count():  # an earlier engine is among those
        gc.unfreeze()
        gc.collect()
    start = time.perf_counter()
    if store.directory.holds_state():
        engine = store.resume(options, prepare)
        if fill:
            log.info("the state exists, so the files to start from are not read again")
        verb = "recovered"
    else:
        prepare(engine := Engine(**options))
        if fill:
            fill(engine)
        store.begin(engine)
        verb = "created"
    summary, seconds = engine.summary(), time.perf_counter() - start
    counts = summary["events"], summary["graph"]["vertices"], summary["graph"]["links"]
    log.info(
        "%s %s in %.1f s: %d events, %d vertices, %d links", verb, store.directory.path, seconds, *counts
    )
    _warm_up(engine, has_forests=move_forests is None)
    gc.freeze()  # a full collection would walk all of Numba's objects, while answers wait
    return engine


def first_engine(store: Store, options: dict[str, Any], fill: Callable[[Engine], None] | None) -> Engine:
    """The one with which a replicated journal is to begin. Nothing is stored."""
    if store.directory.holds_state():
        engine = recover(store.directory).engine
        return with_options(store.directory.path, engine, options) or engine
    retrain_elsewhere(engine := Engine(**options))
    if fill:
        fill(engine)
    return engine


def _warm_up(engine: Engine, has_forests: bool) -> None:
    """Load the compiled code on a scratch engine, so that the first real event does not wait for it."""
    scratch = Engine(
        engine.options.model, engine.options.trees, retrain_every=0, typed=engine.options.has_clock
    )
    events: list[dict[str, Any]] = [
        {"op": "link", "edge": ["a", "b"]},
        {"op": "update", "vertex": "a", "label": "x"},
        {"op": "predict", "vertex": "b"},
        {"op": "link", "edge": ["b", "c"]},
        {"op": "update", "edge": ["a", "b"], "label": 1},
        {"op": "predict", "edge": ["b", "c"]},
        {"op": "watch", "label": "y", "above": 0.5},
        {"op": "update", "vertex": "c", "label": "y"},
        {"op": "predict", "vertex": "b", "explain": True},
    ]
    with contextlib.nullcontext() if has_forests else Driver(scratch).forests_from(_NoForests):
        scratch.apply(events)
        Reader(scratch).case("b", "x")
    if has_forests:
        Reader(scratch).load_batch_inference()
    scratch.state()
    load_on_demand()
