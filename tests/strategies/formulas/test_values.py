"""Formulas against others' answers: pandas for windows, TA-Lib for indicators, and real candles for bars."""

import numpy as np
import pandas as pd
import pytest
import talib

import tapewise as tw
from tapewise.venue.events import EVENT, FUNDING, Kind

from support.markets import SECOND

TAPE = tw.synthesize(trades=30_000, seed=3, signal=0.5)
HOUR = 3_600 * SECOND


def trades_of(tape, symbol_id=1):
    rows = tape.trades[tape.trades["symbol_id"] == symbol_id]
    columns = {"price": rows["price"] / 1e8, "qty": rows["qty"] / 1e8, "side": 1.0 - 2 * rows["side"]}
    return pd.DataFrame(columns, index=pd.to_datetime(rows["ts_ns"]))


def values(formula, tape=TAPE, **options):
    return tw.compute_features(tape, {"x": formula}, **options)["x"].to_numpy()


def assert_close(ours, theirs, rtol=2e-7, atol=1e-9):
    np.testing.assert_allclose(ours, np.nan_to_num(np.asarray(theirs, float)), rtol=rtol, atol=atol)


def bars_of(trades, span):
    bars = trades["price"].resample(span, origin="epoch").ohlc()
    return bars.assign(volume=trades["qty"].resample(span, origin="epoch").sum()).dropna()


def at_each_trade(by_bar, starts, span, times):
    """The value of the last bar that has finished."""
    place = np.searchsorted(starts + pd.Timedelta(span), times, side="right") - 1
    return np.where(place >= 0, np.asarray(by_bar)[place], np.nan)


def tape_of(*rows, funding=()):
    """Rows of (seconds, kind, side, price, qty, more)."""
    events = np.zeros(len(rows), EVENT)
    for event, (seconds, kind, side, price, qty, more) in zip(events, rows, strict=True):
        event["ts_ns"], event["symbol_id"], event["kind"], event["side"] = seconds * SECOND, 1, kind, side
        event["price"], event["qty"], event["more"] = round(price * 1e8), round(qty * 1e8), more
    return tw.Tape.from_events(events, [tw.TapeSymbol(1, "BTCUSDT")], np.array(list(funding), FUNDING))


def trade(seconds, price=100, qty=1, side=0):
    return seconds, Kind.TRADE, side, price, qty, 0


def book(seconds, bid, bid_qty, ask, ask_qty):
    return (
        (seconds, Kind.CLEAR, 0, 0, 0, 1),
        (seconds, Kind.LEVEL, 0, bid, bid_qty, 1),
        (seconds, Kind.LEVEL, 0, bid - 1, 10, 1),
        (seconds, Kind.LEVEL, 1, ask, ask_qty, 0),
    )


@pytest.mark.parametrize("window", [1, 7, 500, "250ms", "5s", "10min"])
@pytest.mark.parametrize("word", ["sum", "mean", "min", "max", "std", "zscore"])
def test_a_window_is_that_of_pandas(word, window):
    trades = trades_of(TAPE)
    x = trades["side"] * trades["qty"]
    rolling = x.rolling(window, min_periods=1)
    if word == "zscore":
        spread = rolling.std(ddof=0)
        theirs = ((x - rolling.mean()) / spread).where(rolling.max() > rolling.min())
    else:
        theirs = rolling.std(ddof=0) if word == "std" else getattr(rolling, word)()
    # pandas subtracts as values leave, so its spread is good only to about this.
    tolerance = {"std": 1e-6, "zscore": 1e-4}.get(word, 1e-9)
    assert_close(values(f"{word}(side * qty, {window!r})"), theirs, atol=tolerance)


@pytest.mark.parametrize("window", [50, "1min"])
def test_a_correlation_is_that_of_pandas(window):
    trades = trades_of(TAPE)
    theirs = trades["qty"].rolling(window).corr(trades["price"] - 60_000)
    assert_close(values(f"corr(qty, price, {window!r})")[100:], theirs[100:], atol=1e-6)


def test_lag_and_change_look_back_by_count_or_by_time():
    price = trades_of(TAPE)["price"]
    assert_close(values("lag(price, 3)"), price.shift(3))
    assert_close(values("change(price, 3)"), price.diff(3), atol=1e-6)
    then = np.searchsorted(price.index, price.index - pd.Timedelta("2s"), side="right") - 1
    assert_close(values('lag(price, "2s")'), np.where(then >= 0, price.to_numpy()[then], np.nan))


def test_averages_are_those_of_talib_and_pandas():
    trades = trades_of(TAPE)
    assert_close(values("ema(qty, 20)")[19:], talib.EMA(trades["qty"], 20)[19:])
    halflife = pd.Timedelta("30s") * np.log(2)
    assert_close(values('ema(qty, "30s")'), trades["qty"].ewm(halflife=halflife, times=trades.index).mean())
    theirs = (trades["price"] * trades["qty"]).rolling("1min").sum() / trades["qty"].rolling("1min").sum()
    assert_close(values('vwap("1m")'), theirs)


@pytest.mark.parametrize(
    ("formula", "indicator"),
    [
        ('rsi(close("10s"), 14)', lambda b: talib.RSI(b["close"], 14)),
        ('macd(close("10s"), 12, 26)', lambda b: talib.MACD(b["close"], 12, 26, 9)[0]),
        ('atr("10s", 14)', lambda b: talib.ATR(b["high"], b["low"], b["close"], 14)),
        ('adx("10s", 14)', lambda b: talib.ADX(b["high"], b["low"], b["close"], 14)),
        ('cci("10s", 20)', lambda b: talib.CCI(b["high"], b["low"], b["close"], 20)),
        ('std(close("10s"), 20)', lambda b: talib.STDDEV(b["close"] - 60_000, 20)),
    ],
)
def test_an_indicator_is_that_of_talib_from_its_first_value(formula, indicator):
    trades = trades_of(TAPE)
    bars = bars_of(trades, "10s")
    theirs = at_each_trade(indicator(bars), bars.index, "10s", trades.index)
    is_known = ~np.isnan(theirs)
    assert is_known.mean() > 0.9
    assert_close(values(formula)[is_known], theirs[is_known], atol=1e-6)


def test_bars_from_real_trades_are_the_published_candles(sample_data):
    import polars as pl

    tape = tw.Tape.open(sample_data / "market/trades/freqtrade/binance/XRP_ETH-trades.json.gz")
    candles = pl.read_ipc(sample_data / "market/candles/XRP_ETH-1m.feather")
    names = "open", "high", "low", "close", "volume"
    frame = tw.compute_features(tape, {name: f'{name}("1m")' for name in names})
    starts, times = pd.to_datetime(candles["date"].dt.epoch("ns").to_numpy()), frame["ts_ns"].to_numpy()
    for name in names:
        assert_close(frame[name], at_each_trade(candles[name], starts, "1min", pd.to_datetime(times)), atol=0)


def test_the_book_and_its_order_flow_by_hand():
    tape = tape_of(
        *book(1, 99, 5, 101, 4),
        *book(2, 99, 8, 101, 4),  # 3 join the bid
        *book(3, 100, 2, 101, 1),  # a better bid of 2, and 3 leave the ask
        *book(4, 99, 6, 102, 7),  # the bid of 2 goes, and so does the ask of 1
        trade(5),
        trade(20),
    )
    formulas = "mid", "spread", "bid_qty", "ask_qty", "bid_depth(2)", "ofi", 'sum(ofi, "10s")', "mean(mid, 2)"
    frame = tw.compute_features(tape, {formula: formula for formula in formulas})
    assert frame.row(0)[1:] == (100.5, 3, 6, 7, 16, -1, 7, 100.5)
    assert frame['sum(ofi, "10s")'][1] == 0


def test_with_no_book_the_quote_is_estimated_as_a_strategy_sees_it():
    class Quotes(tw.Strategy):
        def on_trade(self, ctx, trade):
            seen.append((ctx.best_bid, ctx.best_ask))

    seen, registry = [], tw.SymbolRegistry()
    registry.add_symbol("test", "BTCUSDT", tick_size=0.1)
    runner = tw.Runner(registry, lambda signal: None)
    runner.add_strategy(Quotes([1]))
    runner.start()
    runner.replay(TAPE)
    frame = tw.compute_features(TAPE, {"bid": "bid - 60000", "ask": "ask - 60000"})
    assert_close(frame.drop("ts_ns").to_numpy()[50:], np.array(seen)[50:] - 60_000)


def test_marks_and_funding_are_the_latest_known_and_set_the_interval():
    funding = [(4 * HOUR + 3_000_000, 1, 0.0003), (8 * HOUR, 1, -0.0002), (12 * HOUR, 1, 0.5)]
    marks = (2 * 3_600, Kind.MARK, 0, 101, 0, 0)
    tape = tape_of(marks, *(trade(hours * 3_600) for hours in (2, 5, 9)), funding=funding)
    frame = tw.compute_features(
        tape, {name: name for name in ("mark", "funding_rate", "time_to_funding", "time_of_day")}
    )
    expected = [(101, 0.0001, 6 / 8, 2 / 24), (100, 0.0003, 3 / 4, 5 / 24), (100, -0.0002, 3 / 4, 9 / 24)]
    assert_close(frame.drop("ts_ns").to_numpy(), expected)


def test_with_no_funding_on_the_tape_the_venue_sets_the_interval():
    venue = tw.VenueStack.from_venue("binance_um_futures", 1, 1_000, funding_interval_hours=1)
    with pytest.warns(RuntimeWarning, match="the tape has no funding"):
        assert values("time_to_funding", tape_of(trade(900)), venue=venue) == [0.75]


def test_another_symbol_is_watched_as_of_each_decision():
    tape = tw.synthesize(trades=4_000, seed=1, symbols=2)
    is_eth = tape.trades["symbol_id"] == 2
    latest = pd.Series(tape.trades["price"] / 1e8).where(is_eth).ffill()[~is_eth]
    assert_close(values('of("eth/usdt:usdt", price)', tape), latest)
    assert_close(values("price", tape, symbol="ETHUSDT"), trades_of(tape, 2)["price"])
    assert len(values('of("BTCUSDT", price) / price', tape)) == is_eth.sum()


@pytest.mark.parametrize(
    ("formula", "value"),
    [
        ("1 + price / (qty - 1)", 1),
        ("log(-price) + sqrt(-price) + (-price) ** 0.5 + 0 ** -qty + 7", 7),
        ("price ** 400", 0),
        ("1 + lag(price, 1)", 0),
        ("-price ** 2 + 2 ** 3", -9_992),
        ("sign(-price) + sign(0) + abs(-2) + tanh(0)", 1),
        ("clip(price, -1, 3) + clip(-price, -1, 3)", 2),
        ("where(price > 99 and not side < 0, 5, 6)", 5),
        ("(99 < price <= 100) + (price != 100 or qty == 2) + (price >= 101)", 1),
        ('sum(1, "5s") + position + open_orders', 1),
        ("  Price\n * QTY ", 100),
    ],
)
def test_plain_words_and_values_that_are_not_defined(formula, value):
    assert values(formula, tape_of(trade(1))) == [value]


def test_a_cadence_picks_rows_and_changes_no_value():
    formulas = {"flow": 'sum(side * qty, "5s")', "z": 'zscore(price, "1m")', "bar": 'ema(close("1s"), 5)'}
    every = tw.compute_features(TAPE, formulas)
    assert tw.compute_features(TAPE, formulas, decide_every=7).equals(every.gather_every(7))
    firsts = (every["ts_ns"] // (2 * SECOND)).is_first_distinct()
    assert tw.compute_features(TAPE, formulas, decision_interval="2s").equals(every.filter(firsts))
