import resource
from contextlib import asynccontextmanager, contextmanager

import numpy as np
import pytest
from structlog.testing import capture_logs

import tapewise as tw
from tapewise.replay.exchange.server import LocalExchange
from tapewise.service.data.feed import Feed
from tapewise.service.data.recorder import Recorder
from tapewise.venue.errors import InputError, RunError

from support.daemon import running_node
from support.exchange import ALL_VENUES, BTC, SPOT, btc_on, btc_tape, client_of, stack_for, until

FIELDS = ["ts_ns", "kind", "price", "qty", "side", "more"]


@asynccontextmanager
async def recording(exchange, folder, venue="binanceusdm", **options):
    async with client_of(exchange, venue) as client:
        feed = Feed(client, {1: btc_on(venue)})
        async with Recorder(folder, feed, **options) as recorder, feed:
            yield feed, recorder


async def test_trades_and_book_are_recorded_whole_over_many_segments(tmp_path):
    tape = tw.synthesize(trades=500, seed=1, book=True)
    ends = np.flatnonzero(tape.events["more"] == 0) + 1
    async with (
        LocalExchange(tape) as exchange,
        recording(exchange, tmp_path, rotate_bytes=1, compress=True) as (_, recorder),
    ):
        for part in np.split(tape.events, ends[[200, 400]]):
            recorder.write(part)
            await until(lambda: recorder._upkeep.done())
    recorded = tw.Tape.open(tmp_path)
    assert recorded.events[FIELDS].tolist() == tape.events[FIELDS].tolist()
    assert len(list(tmp_path.glob("*.floxlog"))) >= 3
    assert (recorded.exchange, recorded.prints, recorded.symbols[1].tick_size) == (
        "binanceusdm",
        "aggregated",
        0.1,
    )


@pytest.mark.parametrize("venue", ALL_VENUES)
async def test_a_second_recording_refills_what_passed_between_and_notes_what_it_cannot(venue, tmp_path):
    tape = tw.synthesize(trades=2_000, seed=1)
    async with LocalExchange(tape, stack_for(venue)) as exchange:
        for unattended in (0, 300, 1_100):
            exchange.step(unattended)
            async with recording(exchange, tmp_path, venue) as (feed, recorder):
                exchange.step(200)
                await exchange.delivered()
                recorder.write(feed.drain())
    recorded, expected = tw.Tape.open(tmp_path), tape.events[FIELDS].tolist()
    if venue == "bybit":  # it tells only the latest thousand
        del expected[700:800]
    assert recorded.trades[FIELDS].tolist() == expected
    assert ["trades are missing" in note for note in recorded.notes] == [True] * (venue == "bybit")
    assert recorded.funding["rate"].tolist() == [0.0001] * (venue != SPOT)


@contextmanager
def disk_full_after(rows):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (64 + 60 * rows + 7, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


async def test_a_full_disk_keeps_what_was_written(tmp_path):
    tape = tw.synthesize(trades=3_000, seed=1)
    async with LocalExchange(tape) as exchange, recording(exchange, tmp_path) as (_, recorder):
        recorder.write(tape.events[:1])  # loads compiled code, which may write its cache
        with disk_full_after(2_000), pytest.raises(RunError, match="so far is kept"):
            recorder.write(tape.events[1:])
    with pytest.warns(UserWarning, match="torn tail"):
        assert tw.Tape.open(tmp_path).events[FIELDS].tolist() == tape.events[:2_000][FIELDS].tolist()


async def test_a_run_goes_on_when_its_recording_has_filled_the_disk(tmp_path):
    async with LocalExchange(tw.synthesize(trades=3_000, seed=1)) as exchange:
        place = {"name": "binanceusdm", "url": exchange.url, "symbols": [BTC]}
        async with running_node(exchange=place, strategy="hold", record=tmp_path) as node:
            exchange.step()
            await until(lambda: node.engine.stats.trades)
            with disk_full_after(2_000), capture_logs() as logs:
                exchange.step(2_999)
                await until(lambda: node.engine.stats.trades == 3_000)
    assert "so far is kept" in str(logs)


async def test_a_folder_that_holds_something_else_is_left_alone(tmp_path):
    btc_tape().save(tmp_path / "tape")
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "a.txt").write_text("mine")
    async with LocalExchange(btc_tape()) as exchange:

        async def refused(name, message, venue="binanceusdm"):
            before = sorted(tmp_path.rglob("*"))
            with pytest.raises(InputError, match=message):
                await recording(exchange, tmp_path / name, venue).__aenter__()
            assert sorted(tmp_path.rglob("*")) == before

        async with recording(exchange, tmp_path / "busy"):
            await refused("busy", "another process")
        await refused("busy", "records BTC/USDT:USDT .* on binanceusdm", "bybit")
        await refused("tape", "no recording")
        await refused("notes", "no recording")
        await refused("notes/a.txt", "cannot make the folder")
