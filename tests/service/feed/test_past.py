"""A feed's past, from the local exchange: its bars and trades are the tape's."""

from contextlib import asynccontextmanager

import numpy as np
import pytest
from structlog.testing import capture_logs

from tapewise.replay.exchange.server import LocalExchange
from tapewise.service.adapters.base import reader
from tapewise.service.data import past as past_module
from tapewise.service.data.feed import Feed

from support.candles import DAY, HOUR, MINUTE, START, bars_of, random_tape
from support.exchange import ALL_VENUES, VENUES, btc_on, client_of, stack_for, until
from support.markets import SECOND

# "other" is Bybit's client under another name, which makes the feed use ccxt's unified API.
EVERY_READER = (*ALL_VENUES, "other")
FIELDS = ["ts_ns", "symbol_id", "kind", "price", "qty", "side"]
LONG = random_tape((205 * DAY, 3_000), (2 * DAY, 4_000), (20 * MINUTE, 4_000))
BUSY = random_tape((HOUR, 500), (40 * SECOND, 3_000))  # its last 3,000 trades share a minute
BARS = {DAY: 200 * DAY, 4 * HOUR: 30 * DAY, 90 * MINUTE: 3 * DAY, 7 * MINUTE: 5 * HOUR, MINUTE: HOUR}


@asynccontextmanager
async def loaded(venue, tape=LONG, left=100, **options):
    """Also yields the trades that are in the past: all but the last few."""
    start_ns = int(tape.trades["ts_ns"][-left])
    async with (
        LocalExchange(tape, stack_for(venue), start_ns=start_ns, history_ns=start_ns - START) as exchange,
        client_of(exchange, venue.replace("other", "bybit"), id=venue) as client,
    ):
        yield (
            exchange,
            await Feed(client, {1: btc_on(venue)}, mark=False, **options).load(),
            tape.trades[:-left],
        )


def assert_is_the_tapes(past, played, bars_ns):
    assert past.trades[FIELDS].tolist() == played[len(played) - len(past.trades) :][FIELDS].tolist()
    assert past.trades["id"].all()
    assert not past.candles["id"].any()
    assert past.candles["qty"].all()
    rows = np.concatenate(past)
    assert (np.diff(rows["ts_ns"]) >= 0).all()
    for span_ns, back_ns in bars_ns.items():
        first_ns = played["ts_ns"][-1] - back_ns - span_ns
        ours, tapes = (bars_of(each[each["ts_ns"] > first_ns - DAY], span_ns) for each in (rows, played))
        ours, tapes = (bars[(bars[:, 0] > first_ns) & (bars[:, 5] > 0)].tolist() for bars in (ours, tapes))
        assert ours == tapes != []


def calls(exchange, *words):
    return sum(any(word in request for word in words) for request in exchange.requests)


def warnings_in(logs):
    return [line["event"] for line in logs if line["log_level"] == "warning"]


@pytest.mark.parametrize("venue", EVERY_READER)
async def test_bars_of_many_spans_and_the_trades_are_the_tapes(venue):
    async with loaded(venue) as (exchange, feed, played):
        with capture_logs() as logs:
            past = await feed.fetch_past(1, MINUTE, BARS, None)
        assert_is_the_tapes(past, played, BARS)
        assert len(past.trades) == (500 if venue in ("other", "okx") else 1_000)
        assert calls(exchange, "kline") <= 8
        assert warnings_in(logs) == []
        assert (len(feed.drain()), feed.counts["trades"]) == (0, 0)


@pytest.mark.parametrize("others", [{}, BARS])
@pytest.mark.parametrize("span_ns", [2 * SECOND, 90 * SECOND, SECOND // 2])
async def test_bars_that_candles_cannot_make_come_from_trades(span_ns, others):
    async with loaded("binanceusdm") as (exchange, feed, played):
        past = await feed.fetch_past(1, 0, others | {span_ns: 12 * MINUTE}, None)
        assert_is_the_tapes(past, played, others)
        assert np.ptp(past.trades["ts_ns"]) >= 12 * MINUTE + span_ns
        assert bool(calls(exchange, "kline")) == bool(others)


@pytest.mark.parametrize("bars_ns", [{DAY: 200 * DAY}, {7 * DAY: 100 * DAY}, {MINUTE: 2 * DAY}])
async def test_one_span_costs_few_calls(bars_ns):
    async with loaded("bybit") as (exchange, feed, played):
        assert_is_the_tapes(await feed.fetch_past(1, 0, bars_ns, None), played, bars_ns)
        assert calls(exchange, "kline") <= 4


@pytest.mark.parametrize("venue", EVERY_READER)
async def test_a_feed_goes_on_from_the_past_with_no_hole_or_repeat(venue):
    async with loaded(venue) as (exchange, feed, _):
        past = await feed.fetch_past(1, 0, {}, None)
        assert (len(past.candles), calls(exchange, "kline")) == (0, 0)
        missed = exchange.step(30)
        feed.resume_after(past.trades[-1:])
        async with feed:
            await until(lambda: exchange.subscriptions)
            released = np.concatenate([missed, exchange.step(10)])
            await until(lambda: feed.counts["trades"] >= 40)
            assert feed.drain()[FIELDS].tolist() == released[FIELDS].tolist()


@pytest.mark.parametrize(("venue", "prints"), [*((each, None) for each in EVERY_READER), (VENUES[0], "raw")])
async def test_the_past_of_a_running_feed_ends_with_the_trade_that_is_named(venue, prints):
    async with loaded(venue, left=300, prints=prints) as (exchange, feed, played), feed:
        await until(lambda: exchange.subscriptions)
        exchange.step(250)
        await until(lambda: feed.counts["trades"] == 250)
        last = feed.drain()[9]
        past = await feed.fetch_past(1, 0, BARS, (int(last["id"]), int(last["ts_ns"])))
        assert past.trades["id"][-1] == last["id"]
        assert_is_the_tapes(past, LONG.trades[: len(played) + 10], BARS)
        assert bool(calls(exchange, "v1/trades")) == bool(prints)


async def test_a_list_that_is_behind_the_stream_is_asked_again(monkeypatch):
    async with loaded("binanceusdm") as (exchange, feed, played):
        ask = feed._reader.ask

        async def ask_then_catch_up(*args):
            answer = await ask(*args)
            exchange.step()
            return answer

        monkeypatch.setattr(feed._reader, "ask", ask_then_catch_up)
        last = len(played) + 1, int(LONG.trades["ts_ns"][len(played)])
        assert_is_the_tapes(await feed.fetch_past(1, 0, {}, last), LONG.trades[: last[0]], {})


async def test_binance_pages_back_as_far_as_is_needed_or_for_two_days():
    async with loaded("binanceusdm") as (exchange, feed, played):
        past = await feed.fetch_past(1, HOUR, {}, None)
        assert_is_the_tapes(past, played, {})
        assert np.ptp(past.trades["ts_ns"]) >= HOUR
        assert calls(exchange, "aggTrades") == 4
        with capture_logs() as logs:
            past = await feed.fetch_past(1, 3 * DAY, BARS, None)
        assert_is_the_tapes(past, played, BARS)
        assert len(past.trades) == np.count_nonzero(played["ts_ns"] >= exchange.now_ns - 2 * DAY)
        [warning] = warnings_in(logs)
        assert warning.endswith(f"trades for {np.ptp(past.trades['ts_ns']) // SECOND:,} s of 259,200 s")


async def test_the_work_is_capped_and_the_newest_part_is_kept(monkeypatch):
    monkeypatch.setattr(past_module, "_MAX_TRADE_PAGES", 2)
    monkeypatch.setattr(past_module, "_MAX_PAGES", 5)
    async with loaded("binanceusdm") as (exchange, feed, played):
        with capture_logs() as logs:
            past = await feed.fetch_past(1, DAY, {MINUTE: 30 * DAY}, None)
        assert (len(past.trades), calls(exchange, "aggTrades", "kline")) == (2_000, 5)
        assert_is_the_tapes(past, played, {MINUTE: 2_000 * MINUTE})
        [warning] = warnings_in(logs)
        assert "s of 86,400 s, bars for" in warning


@pytest.mark.parametrize("venue", EVERY_READER)
async def test_a_forming_minute_with_more_trades_than_a_page(venue):
    async with loaded(venue, BUSY) as (_, feed, played):
        bars_ns = {MINUTE: 10 * MINUTE, 5 * MINUTE: 30 * MINUTE}
        assert_is_the_tapes(await feed.fetch_past(1, 0, bars_ns, None), played, bars_ns)


async def test_trades_between_the_two_calls_count_in_the_forming_minute(monkeypatch):
    async with loaded("bybit", BUSY) as (exchange, feed, played):
        fetch_candles, between = feed._reader.fetch_candles, []

        async def fetch_late(*args):
            between.append(exchange.step(5))
            return await fetch_candles(*args)

        monkeypatch.setattr(feed._reader, "fetch_candles", fetch_late)
        rows = np.concatenate(await feed.fetch_past(1, 0, {MINUTE: 10 * MINUTE}, None))
        assert bars_of(rows, MINUTE)[-1, 5] == bars_of(played, MINUTE)[-1, 5] + between[0]["qty"].sum()


async def test_an_exchange_with_no_list_of_trades_gives_candles_alone():
    async with loaded("other") as (_, feed, played):
        feed.client.has = feed.client.has | {"fetchTrades": False}
        with capture_logs() as logs:
            past = await feed.fetch_past(1, 0, BARS, None)
        assert (len(past.trades), warnings_in(logs)) == (
            0,
            ["the exchange gave too little history: no trades"],
        )
        assert_is_the_tapes(past, played, BARS)


async def test_short_pages_and_a_day_that_is_not_utcs_leave_no_hole(monkeypatch):
    async with loaded("other") as (_, feed, played):
        fetch_ohlcv = feed.client.fetch_ohlcv

        async def fetch_oddly(symbol, timeframe, since, limit):
            rows = await fetch_ohlcv(symbol, timeframe, since, min(limit, 70))
            return [[row[0] + 8 * 3_600_000 * (timeframe == "1d"), *row[1:]] for row in rows]

        monkeypatch.setattr(feed.client, "fetch_ohlcv", fetch_oddly)
        assert_is_the_tapes(await feed.fetch_past(1, 0, {DAY: 200 * DAY}, None), played, {DAY: 200 * DAY})


@pytest.mark.parametrize("venue", EVERY_READER)
@pytest.mark.parametrize("fault", ["reply_503", "reply_empty"])
async def test_a_failing_exchange_gives_less_and_a_warning(venue, fault, monkeypatch):
    monkeypatch.setattr(reader, "_RETRY_S", 0.0)
    async with loaded(venue, BUSY) as (exchange, feed, _):
        exchange.inject(fault, on="query", times=100)
        with capture_logs() as logs:
            past = await feed.fetch_past(1, MINUTE, {MINUTE: HOUR}, None)
        assert (len(past.candles), len(past.trades)) == (0, 0)
        [warning] = warnings_in(logs)
        assert warning.endswith("trades for 0 s of 60 s, bars for 0 s of 3,600 s")
