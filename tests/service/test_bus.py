import asyncio
import time

import numpy as np

import tapewise as tw
from tapewise.service.assembly.recorded import paper_run
from tapewise.service.config import RunConfig
from tapewise.service.data.tape import TapeSource
from tapewise.service.engine.bus import Batch, EventQueue
from tapewise.service.node import run_to_end
from tapewise.venue.instruments import Instrument

from support.markets import SECOND, stack, trades

TAPE = tw.Tape.open(trades(range(1, 101), gap=SECOND // 10))


async def test_a_slow_reader_holds_the_source_back_and_loses_no_event():
    queue, depths, got = EventQueue(7), [], []

    async def read():
        while batch := await queue.get():
            got.append(batch)
            for _ in range(10):
                await asyncio.sleep(0)
                depths.append(queue.depth)

    reading = asyncio.create_task(read())
    for events in np.split(TAPE.events, [3, 4, 50]):
        await queue.put(Batch(events, 5))
    queue.close()
    await reading
    assert (np.concatenate([batch.events for batch in got]) == TAPE.events).all()
    assert (max(depths), {batch.made_ns for batch in got}) == (7, {5})


async def test_a_paced_replay_gives_nothing_early():
    began, count = time.monotonic(), 0
    async for batch in TapeSource(TAPE, speed=50).batches():
        count += len(batch.events)
        assert time.monotonic() - began >= (count - 1) * 0.1 / 50
    assert count == 100


async def test_neither_pace_nor_queue_size_changes_a_run():
    tape, summaries = tw.synthesize(trades=3000, seed=5, book=True), []
    for speed, queue in ((None, 65_536), (None, 5), (5_000, 100)):
        config, listed = RunConfig(max_queue_events=queue), [Instrument(1, 0.1, 0.001)]
        node = await run_to_end(
            paper_run(config, TapeSource(tape, speed), listed, tw.MarketMaker([1]), stack())
        )
        summaries.append(node.board.summary())
    assert summaries[0] == summaries[1] == summaries[2]
    assert summaries[0]["fills"] > 0
