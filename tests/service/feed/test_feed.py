"""The feed, with real ccxt clients against the local exchange."""

import asyncio
import random
import time
from contextlib import asynccontextmanager

import numpy as np
import pytest

import tapewise as tw
from tapewise.replay.exchange import listing
from tapewise.replay.exchange.server import LocalExchange
from tapewise.service.adapters.base.reader import StreamBroken
from tapewise.service.data import feed as live
from tapewise.service.data.feed import Feed
from tapewise.service.data.watchdog import Watchdog
from tapewise.service.engine.bus import Batch, EventQueue
from tapewise.venue.errors import InputError, RunError
from tapewise.venue.events import FUNDING, Kind

from support.exchange import ALL_VENUES, BTC, VENUES, btc_on, btc_tape, client_of, stack_for, until
from support.markets import SECOND, T0

# "other" is Bybit's client under another name, which makes the feed use ccxt's unified API.
EVERY_READER = (*ALL_VENUES, "other")
FIELDS = ["ts_ns", "symbol_id", "price", "qty", "side"]


@asynccontextmanager
async def fed(venue, tape=None, symbols=None, before=lambda exchange: None, announced=None, **options):
    tape = tape or tw.synthesize(trades=3_000, seed=1)
    async with (
        LocalExchange(tape, stack_for(venue)) as exchange,
        client_of(exchange, venue.replace("other", "bybit"), id=venue) as client,
    ):
        before(exchange)
        feed = Feed(client, dict(enumerate(symbols or [btc_on(venue)], 1)), **{"mark": False} | options)
        if announced is not None:
            feed.funding_announced.subscribe(lambda *row: announced.append(row))
        async with feed:
            if venue == "other":
                await until(lambda: exchange.subscriptions)
            yield exchange, feed


async def assert_delivers(feed, released):
    await until(lambda: feed.counts["trades"] >= len(released))
    in_order = sorted if feed.exchange == "other" else list  # ccxt's fetch_trades reorders a millisecond
    assert in_order(feed.drain()[FIELDS].tolist()) == in_order(released[FIELDS].tolist())
    assert feed.gaps == []


@pytest.mark.parametrize("venue", EVERY_READER)
async def test_a_burst_of_20000_trades_reaches_a_small_bus_whole_and_in_order(venue):
    tape, queue = tw.synthesize(trades=20_000, seed=1), EventQueue(1_000)

    async def publish():
        while True:
            await queue.put(Batch(await feed.next_batch()))

    async with fed(venue, tape) as (exchange, feed):
        received, publishing = [], asyncio.create_task(publish())
        exchange.inject("burst")
        while len(received) < 20_000:
            received += (await asyncio.wait_for(queue.get(), 60)).events[FIELDS].tolist()
        publishing.cancel()
    assert received == tape.events[FIELDS].tolist()
    assert feed.counts["reconnects"] == 0


@pytest.mark.parametrize("venue", EVERY_READER)
async def test_trades_during_an_outage_are_refilled_and_repeats_dropped(venue):
    async with fed(venue) as (exchange, feed):
        exchange.inject("repeat", times=5)
        released = [exchange.step(50)]
        await until(lambda: feed.counts["trades"] == 50)
        assert feed.counts["duplicates"] >= 5
        exchange.inject("public_down", seconds=0.15)
        released.append(exchange.step(400))
        await until(lambda: feed.counts["reconnects"] and exchange.subscriptions)
        released.append(exchange.step(50))
        await assert_delivers(feed, np.concatenate(released))
        assert feed.counts["refilled"] >= 400


@pytest.mark.parametrize("venue", VENUES)
@pytest.mark.parametrize("fault", ["silent_subscription", "stream_stall"])
async def test_a_silent_stream_is_noticed_and_nothing_is_lost(venue, fault):
    def before(exchange):
        exchange.step(10)
        exchange.inject(fault)

    async with fed(venue, before=before, max_age_s=0.2) as (exchange, feed):
        if fault == "stream_stall":
            exchange.inject(fault)
        await assert_delivers(feed, exchange.step(100))
        assert feed.counts["silences"] >= 1


async def test_binance_refills_a_long_gap_in_pages_and_waits_out_a_429():
    async with fed("binanceusdm") as (exchange, feed):
        exchange.inject("public_down", seconds=0)
        exchange.inject("rate_limit", seconds=0.3)
        await assert_delivers(feed, exchange.step(2_500))
        assert (list(exchange.faults.log)[-1], exchange.faults.calls_while_limited) == ("rate_limit", 0)


async def test_binance_refills_a_hole_in_a_stream_that_goes_on():
    async with fed("binanceusdm") as (exchange, feed):
        exchange.inject("stream_stall")
        missed = exchange.step(30)
        for peer in exchange._site.hub.peers:
            peer.is_mute = False
        await assert_delivers(feed, np.concatenate([missed, exchange.step(30)]))
        assert (feed.counts["refilled"], feed.counts["reconnects"]) == (30, 0)


@pytest.mark.parametrize(
    ("venue", "prints"), [("binanceusdm", None), ("binanceusdm", "raw"), ("bybit", None)]
)
async def test_a_gap_beyond_the_exchanges_memory_is_reported(venue, prints, monkeypatch):
    monkeypatch.setattr(listing, "MAX_PRINTS", 1_000)
    async with fed(venue, prints=prints) as (exchange, feed):
        first = exchange.step(10)
        await exchange.delivered()
        exchange.inject("public_down", seconds=0)
        missed = exchange.step(1_500)
        await until(lambda: feed.counts["reconnects"] and feed.is_connected)
        exchange.step()
        refilled = 0 if prints else 1_000
        await until(lambda: feed.counts["trades"] == 11 + refilled)
        [gap] = feed.gaps
        assert (gap.after_ns, gap.trades) == (
            first["ts_ns"][-1],
            None if venue == "bybit" else 1_500 - refilled,
        )
        assert gap.before_ns >= missed["ts_ns"][500]


@pytest.mark.parametrize("venue", EVERY_READER)
async def test_a_bad_print_is_dropped_and_counted(venue):
    async with fed(venue) as (exchange, feed):
        first = exchange.step(3)
        exchange.inject("bad_print")
        await assert_delivers(feed, np.concatenate([first, exchange.step(3)]))
        assert feed.counts["bad_prints"] == 1


@pytest.mark.parametrize("venue", VENUES)
async def test_a_malformed_message_is_counted_and_the_stream_goes_on(venue):
    async with fed(venue) as (exchange, feed):
        for peer in exchange._site.hub.peers:
            peer.reply({"e": "aggTrade", "topic": "publicTrade.BTCUSDT"})
        await assert_delivers(feed, exchange.step(3))
        assert (feed.counts["bad_messages"], feed.counts["reconnects"]) == (1, 0)


async def test_rows_that_nobody_takes_are_bounded_and_refilled_later(monkeypatch):
    monkeypatch.setattr(live, "MAX_BACKLOG_ROWS", 500)
    async with fed("binanceusdm") as (exchange, feed):
        first = exchange.step(600)
        await until(lambda: not exchange.subscriptions)
        later = exchange.step(100)
        await assert_delivers(feed, first)
        await until(lambda: feed.counts["trades"] == 700)
        assert feed.drain()[FIELDS].tolist() == later[FIELDS].tolist()


def book_of(events):
    books = {}
    for symbol_id, kind, side, price, qty in events[["symbol_id", "kind", "side", "price", "qty"]].tolist():
        if kind == Kind.CLEAR:
            books[symbol_id] = {}
        elif kind == Kind.LEVEL:
            books.setdefault(symbol_id, {})[side, price] = qty
    return {
        (symbol_id, *level, qty) for symbol_id, book in books.items() for level, qty in book.items() if qty
    }


@pytest.mark.parametrize("venue", EVERY_READER)
async def test_books_match_the_tapes_after_a_late_start_and_a_hole(venue):
    tape = tw.synthesize(trades=600, seed=2, symbols=2, book=True)
    released, received = [], []

    def matches():
        received.append(feed.drain())
        return book_of(np.concatenate(received)) == book_of(np.concatenate(released)) != set()

    def before(exchange):
        released.append(exchange.step(100))

    async with fed(venue, tape, (btc_on(venue), "ETHUSDT"), before, book=True) as (exchange, feed):
        await until(matches)
        released.append(exchange.step(300))
        await until(matches)
        if venue != "other":
            exchange.inject("stream_stall")
            released.append(exchange.step(100))
            for peer in exchange._site.hub.peers:
                peer.is_mute = False
            released.append(exchange.step(100))
            await until(lambda: feed.counts["book_gaps"] and feed.is_connected and matches())
        exchange.inject("public_down", seconds=600)
        await until(lambda: not feed.is_connected)
        assert book_of(np.concatenate([*received, feed.drain()])) == set()


@pytest.mark.parametrize("venue", VENUES)
async def test_marks_and_funding_come_as_the_tape_has_them(venue):
    hour, announced = 3_600 * SECOND, []
    events = np.array(btc_tape([100, 101, 102], gap=4 * hour).events)
    events["kind"] = Kind.MARK
    funding = np.array([(T0 + 7 * hour, 1, -0.0003), (T0 + 15 * hour, 1, 0.0002)], FUNDING)
    tape = tw.Tape.from_events(events, btc_tape().symbols, funding)
    async with fed(venue, tape, mark=True, announced=announced) as (exchange, feed):
        exchange.step(3)
        await exchange.delivered()
        assert (
            feed.drain()[["kind", "ts_ns", "price"]].tolist() == events[["kind", "ts_ns", "price"]].tolist()
        )
        assert feed.funding.tolist() == funding[:1].tolist()
        assert announced == [(1, ts_ns, rate) for ts_ns, _, rate in funding.tolist()]


async def test_ids_that_skip_numbers_stop_costing_requests(monkeypatch):
    def add_print(self, event):
        self.prints.append(
            listing.Print(10 * len(self.prints) + 1, event.ts_ns, event.price, event.qty, event.side == 0)
        )
        return self.prints[-1]

    monkeypatch.setattr(listing.Listing, "add_print", add_print)
    async with fed("binanceusdm") as (exchange, feed):
        released = exchange.step(200)
        await until(lambda: feed.counts["trades"] == 200)
        assert feed.drain()[FIELDS].tolist() == released[FIELDS].tolist()
        assert exchange.requests.count("GET /fapi/v1/aggTrades") <= 5


@pytest.mark.parametrize("turns", range(3))
async def test_it_stops_even_while_its_connection_is_breaking(turns):
    async with asyncio.timeout(None) as patience, fed("bybit") as (_, feed):
        patience.reschedule(asyncio.get_running_loop().time() + 20)  # from now, as starting may compile
        feed._reader.break_off("on purpose")
        for _ in range(turns):
            await asyncio.sleep(0)
    assert feed._running.cancelled()


async def test_it_gives_up_at_the_start_if_no_socket_opens(monkeypatch):
    monkeypatch.setattr(live, "_ATTEMPTS_TO_START", 2)
    with pytest.raises(RunError, match=r"cannot subscribe.*503"):
        await fed("bybit", before=lambda exchange: exchange.inject("public_down", seconds=600)).__aenter__()


@pytest.mark.parametrize("venue", ALL_VENUES)
async def test_seeded_faults_lose_and_repeat_nothing(venue):
    tape = tw.synthesize(trades=900, seed=1)
    names = ["public_down", "silent_subscription", "stream_stall", "repeat", "bad_print"]
    async with fed(venue, tape, max_age_s=0.1) as (exchange, feed):
        chance = random.Random(5)
        while len(exchange.step(30)):
            name = chance.choice(names)
            exchange.inject(name, **({"seconds": 0} if name == "public_down" else {}))
            await asyncio.sleep(chance.choice([0, 0.003, 0.15]))
        exchange.faults.clear()
        await assert_delivers(feed, tape.events)


async def test_bad_requests_are_explained():
    async with LocalExchange(btc_tape()) as exchange, client_of(exchange, "bybit") as client:
        for symbols, options, message in (
            ({1: "BTC/USD"}, {}, "for example, BTC/USDT:USDT"),
            ({1: BTC, 2: "btcusdt"}, {}, "named twice"),
            ({1: BTC}, {"prints": "aggregated"}, "cannot promise aggregated"),
            ({}, {}, "from 1 to 200"),
            ({1: BTC}, {"max_age_s": 0}, "above 0"),
        ):
            with pytest.raises(InputError, match=message):
                await Feed(client, symbols, **options).load()
    async with client_of(exchange) as client:
        with pytest.raises(RunError, match="cannot load the markets"):
            await Feed(client, {1: BTC}).load()


async def test_a_suspended_process_reads_its_backlog_before_it_blames_the_stream():
    async with fed("binanceusdm") as (_, feed):
        watchdog, [channel], streams = Watchdog(0.5), feed._channels.values(), ["trades"]
        channel.heard_at["trades"] = began = time.monotonic()
        watchdog.check([channel], streams, began)
        time.sleep(1.1)  # noqa: ASYNC251
        watchdog.check([channel], streams, began)
        with pytest.raises(StreamBroken, match="was silent"):
            watchdog.check([channel], streams, began)
