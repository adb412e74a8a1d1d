"""Kinds of file that invite a silent misreading."""

import json
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

import tapewise as tw
from tapewise.rl_env import StockTradingEnv, make_bundle

pytestmark = pytest.mark.filterwarnings("error")
T0 = 1_767_225_600


def written(tmp_path, header, rows):
    (path := tmp_path / "file.csv").write_text("\n".join([*filter(None, [header]), *rows]) + "\n")
    return path


def counts(tape):
    return {symbol["name"]: symbol["trades"] for symbol in tape.info()["symbols"]}


@pytest.mark.parametrize(
    ("column", "names", "prices"),
    [
        ("currency_pair", ("EEE_USDT", "FFF_USDT"), (400, 7)),
        ("what", ("EEE/USDT", "FFF/USDT"), (7, 7)),
        ("Wertpapier", ("Eee", "Fff"), (40, 41)),
        ("book_id", ("17", "4"), (400, 7)),
    ],
)
def test_instruments_are_told_apart_under_any_name(column, names, prices, tmp_path):
    rows = [f"{T0 + i},{names[i % 2]},{prices[i % 2] + i // 4 / 100},2,buy" for i in range(16)]
    assert counts(tw.Tape.open(written(tmp_path, f"time,{column},price,size,side", rows))) == dict.fromkeys(
        names, 8
    )


def test_a_column_that_only_goes_with_the_bounce_is_no_symbol(tmp_path):
    rows = [
        f"{T0 + i},{('desk', 'app')[i % 2]},{100 + i % 2 / 100},2,{('sell', 'buy')[i % 2]}" for i in range(16)
    ]
    assert counts(tw.Tape.open(written(tmp_path, "time,channel,price,size,side", rows))) == {None: 16}


def test_instruments_that_nothing_tells_apart_are_warned_of(tmp_path):
    rows = [f"{T0 + i},{(400, 7)[i % 3 == 0]},2,buy" for i in range(16)]
    with pytest.warns(UserWarning, match="as if instruments were mixed"):
        tw.Tape.open(written(tmp_path, "time,price,size,side", rows))


@pytest.mark.parametrize("finer", ["create_time_ms", "microtimestamp", "stamp"])
def test_of_two_times_the_finer_is_taken(finer, tmp_path):
    times = [T0 * 1_000 + 350 * i + 50 for i in range(9)]
    rows = [f"{ms // 1_000},{ms}.000,{ms + 60_001},5,2,buy" for ms in times]
    tape = tw.Tape.open(written(tmp_path, f"create_time,{finer},settled,price,size,side", rows))
    assert (tape.trades["ts_ns"] // 10**6).tolist() == times


@pytest.mark.parametrize("options", [{}, {"flip_sides": True}])
def test_coinbases_side_is_the_makers(options, tmp_path):
    rows = [f"m{i},t{i},{side},1,5,{T0 + i}" for i, side in enumerate(["sell", "sell", "buy"])]
    path = written(tmp_path, "maker_order_id,taker_order_id,side,size,price,time", rows)
    assert tw.import_files(path, **options).trades["side"].tolist() == [0, 0, 1]


@pytest.mark.parametrize("prefix", ["{s}.5: ", "{s}500|", "[{s}.5] ", "{s}.5 -> ", "2026-01-01 00:00:00.5; "])
def test_any_mark_may_follow_the_receive_time(prefix, tmp_path):
    message = {"e": "aggTrade", "a": 1, "s": "EEEUSDT", "p": "2", "q": "3", "T": T0 * 1_000, "m": True}
    [trade] = tw.Tape.open(written(tmp_path, "", [prefix.format(s=T0) + json.dumps(message)])).trades
    assert (trade["recv_ts_ns"] - trade["ts_ns"], trade["price"]) == (5 * 10**8, 2 * 10**8)


@pytest.mark.parametrize("form", ["%I-%p", "%I %p", "%-I%p", "%I:%M-%p", "%H", "%Hh", "%Hh%M"])
def test_an_hour_may_be_spelt_many_ways(form, tmp_path):
    times = [datetime(2026, 3, 2, hour, tzinfo=UTC) for hour in (0, 9, 12, 14)]
    path = written(tmp_path, "date,close", [f"{time:%Y-%m-%d {form}},5" for time in times])
    assert StockTradingEnv.from_file(path, quiet=True).dates.tolist() == [
        t.replace(tzinfo=None) for t in times
    ]


def test_bars_need_no_header_and_the_advice_for_others_works(tmp_path):
    rows = [f"2026.03.0{day},00:00,7.1,7.9,7.0,7.{day},50" for day in range(1, 5)]
    closes = StockTradingEnv.from_file(written(tmp_path, "", rows), quiet=True).df["close"]
    assert closes.to_list() == [7.1, 7.2, 7.3, 7.4]
    rows = [f"2026-03-0{day},7.{day},50" for day in range(1, 5)]
    with pytest.raises(tw.InputError, match=r"such as (.*)") as refusal:
        StockTradingEnv.from_file(written(tmp_path, "", rows))
    advised = written(tmp_path, str(refusal.value).rpartition(" ")[2], rows)
    assert StockTradingEnv.from_file(advised, quiet=True).df["close"].equals(closes)


@pytest.mark.parametrize("column", ["ts_code", "Kennung"])
def test_a_column_of_tickers_may_have_any_name(column, tmp_path):
    rows = [
        f"2026030{day},{code},{price}"
        for code, price in (("000123", 5), ("004560", 9))
        for day in range(1, 5)
    ]
    path = written(tmp_path, f"trade_date,{column},close", rows)
    assert (
        StockTradingEnv.from_file(path, quiet=True).tickers
        == list(counts(tw.Tape.open(path)))
        == ["000123", "004560"]
    )


@pytest.mark.parametrize("bad", ["FFF,2026-03-01,900", "FFF,2026-03-02,oops", "FFF,someday,3"])
def test_rows_that_nobody_asked_for_do_not_block(bad, tmp_path):
    path = written(
        tmp_path, "symbol,date,close", ["EEE,2026-03-01,5", "FFF,2026-03-01,3", bad, "EEE,2026-03-02,6"]
    )
    with pytest.raises(tw.InputError):
        StockTradingEnv.from_file(path)
    assert StockTradingEnv.from_file(path, quiet=True, symbols=["EEE"]).df["close"].to_list() == [5, 6]
    assert tw.import_files(path, symbol="EEE").info()["candles"] == 2


def test_the_stock_env_warns_of_a_split_and_its_advice_works(tmp_path):
    rows = ["2026-03-01,80,20,1", "2026-03-02,20,20,4", "2026-03-03,20,20,1"]
    path = written(tmp_path, "date,close,adjusted_close,split_coefficient", rows)
    with pytest.warns(RuntimeWarning, match=r"split of 4 for 1 on 2026-03-02.*adjusted_close"):
        StockTradingEnv.from_file(path, quiet=True)
    assert set(StockTradingEnv.from_file(path, quiet=True, price_column="adjusted_close").df["close"]) == {20}


def test_the_stock_env_says_that_it_observes_no_indicator():
    with pytest.warns(RuntimeWarning, match=r"tech_indicator_list is not observed.*column"):
        StockTradingEnv(pl.DataFrame({"close": [1, 2]}), tech_indicator_list=["macd"])


@pytest.mark.filterwarnings("ignore")
def test_buy_and_hold_counts_a_late_listing():
    from torch import nn

    days = pl.date_range(pl.date(2026, 3, 1), pl.date(2026, 3, 10), eager=True)
    old = pl.DataFrame({"date": days, "tic": "EEE", "close": 50.0})
    bars = pl.concat([old, pl.DataFrame({"date": days[2:], "tic": "FFF", "close": np.linspace(10, 20, 8)})])
    env = StockTradingEnv(bars, window_size=1)
    result = tw.evaluate(make_bundle(nn.Linear(4, 4), env), bars=bars)
    assert result.baselines["buy_and_hold"]["return_pct"] == pytest.approx(49.85, abs=0.02)
