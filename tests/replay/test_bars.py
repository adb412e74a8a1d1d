"""Files and frames of bars, as people have them."""

from datetime import date, datetime

import pandas as pd
import polars as pl
import pytest

from tapewise.rl_env import StockTradingEnv

DAYS, CLOSES = [date(2024, 1, 12), date(2024, 1, 16)], [1185.5, 1183.25]
# The rows, first and last date, volume, lowest low and highest high, as counted apart from this reader.
SAMPLES = {
    "yahoo/STOCKS_GOOGL.csv": (2335, "2009-05-22", "2018-08-29", 8791008400, 195.19519, 1291.439941),
    "yahoo/yahoofinance-SPY-20080101-20180101.csv": (
        2519,
        "2007-12-31",
        "2017-12-29",
        415022873400,
        67.099998,
        268.600006,
    ),
    "yfinance/AAPL.csv": (
        1006,
        "2020-01-02",
        "2023-12-29",
        99545823400,
        51.59598621533572,
        198.42864077264184,
    ),
    "finrl/trade_data.csv": (
        9715,
        "2020-07-01",
        "2021-10-27",
        123329267694,
        33.36000061035156,
        460.44000244140625,
    ),
    "nasdaq/HistoricalQuotes.csv": (2518, "2010-03-01", "2020-02-28", 182756677352, 28.4643, 327.85),
    "stooq/aapl_us_d.csv": (1000, "2020-03-12", "2024-03-01", 94661424639.169325, 52.1968, 199.62),
    "investing/AAPL Historical Data.csv": (1192, "2019-01-07", "2023-09-29", 123686320000, 36.48, 198.23),
}
SIDE_BY_SIDE = {
    "BA": (345, 1496000600, 92.414028866851, 139.77549151770395),
    "BTC-USD": (500, 17149185932, 171.50999450683594, 495.56201171875),
    "EURUSD=X": (358, 0, 1.0484488010406494, 1.284438967704773),
    "GC=F": (345, 1768859, 1046.199951171875, 1303.5),
    "MSFT": (345, 12484876700, 34.2922429595849, 49.77846392855861),
    "RELIANCE.NS": (334, 5250350918, 170.43062162831464, 236.13127354107164),
    "^DJI": (345, 38421990000, 15370.330078125, 18351.359375),
}
LAYOUTS = {
    "yahoo": "Date,Close,Adj Close\n2024-01-12,1185.5,9\n2024-01-15,null,null\n2024-01-16,1183.25,9",
    "yfinance": "Price,Close,Open\nTicker,A,A\nDate,,\n2024-01-12,1185.5,1\n2024-01-16,1183.25,1",
    "zoned": "Date,Close\n2024-01-12 00:00:00+09:00,1185.5\n2024-01-16 00:00:00+09:00,1183.25",
    "nasdaq": "Date, Close/Last, Volume\n01/16/2024, $1183.25, 5\n01/12/2024, $1185.5, 5",
    "investing": '\ufeff"Date","Price","Vol."\n"01/16/2024","1,183.25","5.1M"\n"01/12/2024","1,185.50",""',
    "stooq": "<TICKER>,<PER>,<DATE>,<TIME>,<CLOSE>\nA,D,20240112,000000,1185.5\nA,D,20240116,000000,1183.25",
    "spreadsheet": "My prices;\r\n;\r\nDATE;CLOSE\r\n12.01.2024;1185,5\r\n;\r\n16.01.2024;1183,25\r\n",
    "reordered": "Close,Open,Price\nA,A,Ticker\n,,Date\n1185.5,1,2024-01-12\n1183.25,1,2024-01-16",
    "units": "Date,Open,Close\n-,-,-\n12-Jan-24,1,1185.5\n16-Jan-24,1,1183.25",
    "remarks": "Price,Close,Note\nTicker,A,seen\nDate,,\n2024-01-12,1185.5,x\n2024-01-16,1183.25,x",
    "german": '"Datum","Zuletzt","Vol."\n"16.01.2024","1.183,25","5,1M"\n"12.01.2024","1.185,50","2K"',
    "spelled": "date\tclose\nJan 12, 2024\t1185.5\nJan 16, 2024\t1183.25\nJan 16, 2024\t1183.25",
}


@pytest.fixture
def read(tmp_path):
    def env_of(text, **options):
        (tmp_path / "bars.csv").write_bytes(text.encode())
        return StockTradingEnv.from_file(tmp_path / "bars.csv", **options)

    return env_of


def figures(bars):
    amounts = (
        pytest.approx(x, rel=1e-14) for x in (bars["volume"].sum(), bars["low"].min(), bars["high"].max())
    )
    return len(bars), str(bars["date"].min()), str(bars["date"].max()), *amounts


@pytest.mark.parametrize("name", SAMPLES)
def test_a_real_file(sample_data, name):
    assert figures(StockTradingEnv.from_file(sample_data / "market/stocks" / name).df) == SAMPLES[name]


def test_real_tickers_side_by_side(sample_data):
    env = StockTradingEnv.from_file(sample_data / "market/stocks/yfinance/multi_assets.csv")
    assert (env.tickers, len(env.dates)) == (list(SIDE_BY_SIDE), 500)
    for tic, (rows, *amounts) in SIDE_BY_SIDE.items():
        assert figures(env.df.filter(tic=tic)) == (rows, "2014-10-01", "2016-02-12", *amounts)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_bars(read, layout):
    bars = read(LAYOUTS[layout]).df
    assert (bars["date"].to_list(), bars["close"].to_list()) == (DAYS, CLOSES)


def test_it_says_which_column_it_used(read, capsys):
    assert read(LAYOUTS["yahoo"]).price_column == "Close"
    assert (
        """prices are from 'Close'; to count dividends too, give price_column="Adj Close\""""
        in capsys.readouterr().err
    )
    assert read(LAYOUTS["yahoo"], price_column="adj close", quiet=True).df["close"].to_list() == [9, 9]
    assert not capsys.readouterr().err


def test_a_mistyped_ticker_is_pointed_out(read):
    rows = [f"2024-01-{day:02},{'ACME.' if day == 3 else 'ACME'},{100 + day}" for day in range(1, 29)]
    assert "hardly any prices of 'ACME.'" in read("\n".join(["date,tic,close", *rows])).notes[-1]
    assert len(read("\n".join(["date,tic,close", *rows[3:]])).notes) == 1


def test_an_open_that_is_no_price_is_counted(read):
    env = read("Date,Open,Close\n2024-01-02,9,10\n2024-01-03,#DIV/0!,11\n2024-01-04,11,12")
    assert (len(env.df), env.notes[-1]) == (3, "1 open is missing or no price")


def test_opens_on_another_scale_are_left_out(read):
    env = read("date,tic,open,high,low,close\n2024-01-02,A,20,21,19,10\n2024-01-02,B,5,6,4,5")
    assert env.df["open"].to_list() == [None, 5]
    assert "the opens of 1 asset are left out" in env.notes[-1]


def test_intraday_times_keep_their_zone(read):
    text = "Datetime,Close\n2024-03-08 15:59:00-05:00,1\n2024-03-11 09:30:00-04:00,2"
    wanted = [datetime(2024, 3, 8, 20, 59), datetime(2024, 3, 11, 13, 30)]
    assert read(text).df["date"].to_list() == wanted
    bare = text.replace("-05:00", "").replace("-04:00", "")
    assert read(bare, timezone="America/New_York").df["date"].to_list() == wanted


def test_an_asset_is_not_traded_on_a_day_without_a_price(read):
    env = read("Price,Close,Close\nTicker,B,A\nDate,,\n2024-01-12,10,\n2024-01-13,,20\n2024-01-14,12,21")
    assert env.tickers == ["A", "B"]
    env.step([1, 1])
    env.step([0, 0])
    assert (env.position.tolist(), env.trades) == ([0, 1], 1)


def test_dates_that_read_two_ways_need_an_option(read):
    text = "Date,Close\n01/02/2024,1\n01/03/2024,2"
    with pytest.raises(ValueError, match='date_order="dmy"'):
        read(text)
    assert read(text, date_order="dmy").df["date"].to_list() == [date(2024, 2, 1), date(2024, 3, 1)]


def test_dates_and_tickers_can_be_chosen(read):
    rows = [f"1/{day}/62,{tic},{day}" for day in (15, 16, 17) for tic in "abc"]
    env = read(
        "\n".join(["date,tic,close", *rows]), symbols=["C", "a"], start="1962-01-16", end=date(1962, 1, 17)
    )
    assert env.df.select("tic", "close").rows() == [("a", 16), ("c", 16)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Date,Open,Mid\n2024-01-12,1,2", "no close column; it has 'Date', 'Open', 'Mid'.*price_column="),
        ("Date,Close\n2024-01-12,1\n2024-01-13,-2", "line 3.*'-2' in 'Close' is not a price"),
        ("Date,Close\n2024-01-12,1\n2024-01-12,2", "line 3.*two different prices"),
        ("Date,Close\n2024-01-12,1\n2024-01-13,1\n2024-13-45,2", "line 4.*not a date"),
        ("2024-01-12,1,7\n2024-01-13,2,7", "does not name its columns"),
    ],
)
def test_a_fault_is_named(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_pandas_frames_as_yfinance_returns_them():
    columns = pd.MultiIndex.from_product([["Close", "Open"], ["B", "A"]], names=["Price", "Ticker"])
    index = pd.DatetimeIndex(DAYS, name="Date").tz_localize("Asia/Tokyo")
    frame = pd.DataFrame([[1, 2, 1, 2], [3, None, 3, None]], index, columns)
    for given in (frame, frame.swaplevel(axis=1), frame.reset_index()):
        env = StockTradingEnv(given)
        env.step([0, 0])
        assert (env.tickers, env.dates.tolist(), env.state[1:3]) == (["A", "B"], DAYS, [2, 3])


def test_a_frame_needs_only_closes():
    for frame in (pd.DataFrame({"close": CLOSES}), pl.DataFrame({"Close": CLOSES})):
        assert StockTradingEnv(frame).state[1] == CLOSES[0]
    with pytest.raises(ValueError, match="pandas or polars"):
        StockTradingEnv(CLOSES)
