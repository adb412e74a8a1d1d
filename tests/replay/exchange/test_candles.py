"""Candles and past trades, read with real ccxt and held to pandas' reading of the tape."""

import ccxt
import numpy as np
import pandas as pd
import pytest

import tapewise as tw
from tapewise.replay.exchange import candles, history
from tapewise.replay.exchange.server import LocalExchange
from tapewise.venue.errors import InputError

from support.candles import DAY, HOUR, MINUTE, MS, START, bars_of, random_tape
from support.exchange import BTC, COIN_VENUES, btc_tape, local_exchange
from support.markets import SECOND, T0

TAPE = random_tape((20 * DAY, 4_000), (DAY, 0), (HOUR, 6_000))
SYMBOL = {"symbol": "BTCUSDT"}
MONDAY = pd.Timestamp("1970-01-05")


def in_units(rows):
    return [[row[0] * MS, *(round(each * 1e8) for each in row[1:])] for row in rows]


@pytest.mark.parametrize("venue", COIN_VENUES)
async def test_every_interval_equals_the_resampled_history_and_played_rows(venue):
    async with local_exchange(TAPE, venue, history_ns=15 * DAY) as (exchange, client):
        last_ns = exchange.step(5_500)["ts_ns"][-1]
        played = TAPE.trades[TAPE.trades["ts_ns"] <= last_ns]
        for name in client.timeframes.keys() - {"1s", "1M"}:
            expected = bars_of(played, client.parse_timeframe(name) * SECOND, MONDAY).tolist()
            assert in_units(await client.fetch_ohlcv(BTC, name, limit=1_000)) == expected[-1_000:], name


@pytest.mark.parametrize("venue", COIN_VENUES)
async def test_a_start_an_end_and_a_limit(venue):
    async with local_exchange(TAPE, venue, history_ns=21 * DAY) as (_, client):
        hours = bars_of(TAPE.trades, HOUR).tolist()
        first_ms, last_ms = hours[470][0] // MS, hours[490][0] // MS

        async def fetch(since, limit, **params):
            return in_units(await client.fetch_ohlcv(BTC, "1h", since, limit, params))

        assert await fetch(first_ms, 5) == hours[470:475]
        assert await fetch(None, 5, until=last_ms) == hours[486:491]  # all flat
        assert await fetch(first_ms, 100, until=last_ms) == hours[470:491]
        assert await fetch(first_ms, 5, until=last_ms) == (
            hours[486:491] if venue == "bybit" else hours[470:475]
        )
        assert await fetch(1, 2) == hours[:2]
        assert await fetch(first_ms + 10 * DAY // MS, 2) == []


async def test_the_forming_candle_is_flat_until_its_first_trade():
    async with local_exchange(btc_tape([100, 101], gap=150 * SECOND), history_ns=MINUTE) as (
        exchange,
        client,
    ):
        assert [row[4:] for row in await client.fetch_ohlcv(BTC)] == [[100, 100], [100, 0], [100, 0]]
        exchange.inject("bad_print")
        exchange.step()
        assert (await client.fetch_ohlcv(BTC))[-1][1:] == [101, 101, 101, 101, 100]


async def test_refusals_and_weights():
    async with local_exchange() as (_, client):
        for query, code in (
            ({"interval": "7m"}, "-1120"),
            ({"limit": 1_501}, "-1130"),
            ({"startTime": 2, "endTime": 1}, "-1023"),
        ):
            with pytest.raises(ccxt.BaseError, match=code):
                await client.fapiPublicGetKlines(SYMBOL | {"interval": "1m"} | query)
    async with local_exchange(venue="bybit") as (_, client):
        with pytest.raises(ccxt.BadRequest, match="Invalid period"):
            await client.publicGetV5MarketKline(SYMBOL | {"interval": "7"})


@pytest.mark.parametrize(("limit", "weight"), [(99, 1), (100, 2), (500, 5), (1_001, 10)])
async def test_binances_weight_goes_by_the_limit(limit, weight, monkeypatch):
    async with local_exchange() as (exchange, client):
        weights = []
        monkeypatch.setattr(exchange._gateways[0]._weight, "admits", lambda cost: not weights.append(cost))
        assert await client.fapiPublicGetKlines(SYMBOL | {"interval": "1m", "limit": limit}) == []
    assert weights == [weight]


async def test_binances_trades_go_by_time_for_an_hour_and_two_days_back():
    async with local_exchange(TAPE, history_ns=21 * DAY + 30 * MINUTE) as (_, client):
        first_ms, times_ms = (START + 21 * DAY) // MS, TAPE.trades["ts_ns"] // MS
        rows = await client.fapiPublicGetAggTrades(
            SYMBOL | {"startTime": first_ms, "endTime": first_ms + 60_000}
        )
        expected = np.flatnonzero((times_ms >= first_ms) & (times_ms <= first_ms + 60_000)) + 1
        assert [int(row["a"]) for row in rows] == expected.tolist()
        for query, code in (
            ({"startTime": first_ms, "endTime": first_ms + 2 * HOUR // MS}, "-1127"),
            ({"startTime": first_ms - 2 * DAY // MS}, "-4166"),
            ({"fromId": 1}, "-4166"),
        ):
            with pytest.raises(ccxt.BaseError, match=code):
                await client.fapiPublicGetAggTrades(SYMBOL | query)


async def test_a_history_before_a_start_is_shifted_numbered_and_priced(monkeypatch):
    monkeypatch.setattr(history, "MAX_PRINTS", 100)
    tape = tw.synthesize(trades=40_000, symbols=2, seed=1)
    times = tape.trades["ts_ns"]
    first_ns, start_ns = int(times[1_000]), int(times[39_000])
    past = tape.trades[(times >= first_ns) & (times < start_ns) & (tape.trades["symbol_id"] == 2)].copy()
    past["ts_ns"] += DAY
    options = {"start_ns": start_ns, "history_ns": start_ns - first_ns, "shift_ns": DAY}
    async with local_exchange(tape, **options) as (exchange, client):
        eth = "ETH/USDT:USDT"
        assert in_units(await client.fetch_ohlcv(eth, limit=1_000)) == bars_of(past, MINUTE).tolist()
        last = (await client.fetch_trades(eth))[-1]
        assert (int(last["id"]), last["timestamp"] * MS) == (len(past), past["ts_ns"][-1])
        assert (await client.fetch_funding_rate(eth))["markPrice"] == past["price"][-1] / 1e8
        assert exchange.step()["ts_ns"][0] == start_ns + DAY


def test_a_history_that_leaves_no_tape_is_refused():
    with pytest.raises(InputError, match="the tape ends before"):
        LocalExchange(btc_tape(), history_ns=HOUR)


def test_old_minutes_are_dropped_and_a_vast_volume_stays_exact(monkeypatch):
    monkeypatch.setattr(candles, "MAX_MINUTES", 100)
    store, qty = candles.Candles(), 4 * 10**18 + 1
    for minute in range(1_000):
        store.add(T0 + minute * MINUTE, 1, qty, 0)
        starts = store.starts(HOUR // MS, 0, (T0 + minute * MINUTE) // MS)
    assert 2 <= len(starts) <= 4
    assert [candle.volume for candle in store.at(starts[-2:])] == [60 * qty, 40 * qty]
