import asyncio
import random
import threading
import time

import pytest

from sapflow_protocols.live import engine_thread
from sapflow_protocols.live.engine_thread import EngineThread


def test_work_that_waits_for_the_loop_gets_its_answer():
    async def main(thread):
        answered = threading.Event()
        asyncio.get_running_loop().call_later(0.02, answered.set)
        return await thread.run(lambda: answered.wait(60))

    assert EngineThread.drive(main)


def test_work_keeps_its_order_and_its_thread_however_the_loop_changes_hands(monkeypatch):
    monkeypatch.setattr(engine_thread, "_MOMENT", 0.0002)
    rng, given, done, drivers = random.Random(0), [], [], set()

    def work(number, seconds):
        time.sleep(seconds)
        done.append((number, threading.get_ident()))
        return number

    async def client(thread):
        for _ in range(150):
            drivers.add(threading.get_ident())
            given.append(number := len(given))
            seconds = rng.choice((0, 0.0003, 0.001))
            assert await thread.run(lambda n=number, s=seconds: work(n, s)) == number
            await asyncio.sleep(rng.random() / 500)

    async def main(thread):
        await asyncio.gather(*(client(thread) for _ in range(4)))

    EngineThread.drive(main)
    assert done == [(number, threading.get_ident()) for number in range(600)]
    assert len(drivers) == 2


def test_an_error_reaches_whoever_gave_the_work():
    async def main(thread):
        thread.run(lambda: 1 / 0).cancel()
        await thread.run(lambda: {}["key"])

    with pytest.raises(KeyError):
        EngineThread.drive(main)
