import asyncio
import time

import numpy as np
import pytest

import tapewise as tw
from tapewise.service.data.pacing import replay
from tapewise.service.engine.bus import EventBus
from tapewise.service.session import PaperSession
from tapewise.venue.instruments import Instrument

from support.markets import SECOND, stack, trades

EVENTS = tw.Tape.open(trades(range(1, 101), gap=SECOND // 10)).events


async def test_a_slow_subscriber_holds_the_publisher_back_and_nobody_loses_an_event():
    bus, depths = EventBus(max_queue_events=7), []

    async def read(subscription, pauses):
        got = []
        async for batch in subscription:
            got.append(batch)
            for _ in range(pauses):
                await asyncio.sleep(0)
                depths.append(bus.depth)
        return np.concatenate(got)

    readers = asyncio.gather(read(bus.subscribe(), 0), read(bus.subscribe(), 10))
    for batch in np.split(EVENTS, [3, 4, 50]):
        await bus.publish(batch)
    await bus.close()
    assert all((got == EVENTS).all() for got in await readers)
    assert max(depths) == 7


async def test_closing_releases_a_waiting_publisher():
    bus = EventBus(max_queue_events=1)
    bus.subscribe()
    publishing = asyncio.create_task(bus.publish(EVENTS))
    await asyncio.sleep(0)
    await bus.close()
    with pytest.raises(RuntimeError, match="closed"):
        await publishing


async def test_a_paced_replay_publishes_nothing_early():
    bus, began = EventBus(), time.monotonic()
    subscription, count = bus.subscribe(), 0
    replaying = asyncio.create_task(replay(np.split(EVENTS, 2), bus, speed=50))
    while count < len(EVENTS):
        count += len(await anext(subscription))
        assert time.monotonic() - began >= (count - 1) * 0.1 / 50
    await replaying


async def test_neither_pace_nor_queue_size_changes_a_run():
    tape, summaries = tw.synthesize(trades=3000, seed=5, book=True), []
    for speed, queue in ((None, 65_536), (None, 5), (5_000, 100)):
        session = PaperSession(tape, [Instrument(1, 0.1, 0.001)], tw.MarketMaker([1]), stack(), queue)
        await session.run(speed)
        summaries.append(session.summary())
    assert summaries[0] == summaries[1] == summaries[2]
    assert summaries[0]["fills"] > 0
