"""Files of candles, as tapes."""

import gzip
import json
import zipfile
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

import tapewise as tw
from tapewise.replay.candles.prints import candles_in
from tapewise.replay.tables import delimited
from tapewise.venue.units import SCALE

from support.ohlcv import MINUTE, OHLCV, START, coin, frame_of

pytestmark = pytest.mark.filterwarnings("error")
CLEAN = coin(1, 40, 0)
ROWS = CLEAN.drop("symbol").rows()


def candles_of(tape, symbol_id=1):
    starts, values, _ = candles_in(tape.select(symbol_id).events, tape.candle_ns, tape.candle_columns)
    return [(start // 10**6, *row) for start, row in zip(starts.tolist(), values.tolist(), strict=True)]


def lines(rows, separator=","):
    return "\n".join(separator.join(map(str, row)) for row in rows) + "\n"


def spelt(ms, form):
    return datetime.fromtimestamp(ms / 1e3, UTC).strftime(form)


KLINES = [(*row, row[0] + 299_999, 1.5, 7, 0.5, 0.7, 0) for row in ROWS]
KLINE_HEADER = "open_time,open,high,low,close,volume,close_time,quote_volume,count,"
KLINE_HEADER += "taker_buy_volume,taker_buy_quote_volume,ignore\n"
LAYOUTS = {
    "binance": lines(KLINES),
    "binance in microseconds": lines((row[0] * 1_000, *row[1:]) for row in KLINES),
    "binance with a header": KLINE_HEADER + lines(KLINES),
    "ccxt or freqtrade": json.dumps(ROWS),
    "bybit": json.dumps({"result": {"list": [[*map(str, row), "9.5"] for row in reversed(ROWS)]}}),
    "coinbase": json.dumps([(t // 1_000, low, high, o, c, v) for t, o, high, low, c, v in ROWS]),
    "bitfinex": json.dumps([(t, o, c, high, low, v) for t, o, high, low, c, v in ROWS]),
    "kraken": json.dumps([(t // 1_000, o, high, low, c, c, v, 3) for t, o, high, low, c, v in ROWS]),
    "metatrader": lines((spelt(t, "%Y.%m.%d,%H:%M"), *rest) for t, *rest in ROWS),
    "a spreadsheet's": "Candles\n\nDate;Open;High;Low;Close;Volume\n"
    + lines(
        ((spelt(t, "%d.%m.%Y %H:%M"), *(str(x).replace(".", ",") for x in rest)) for t, *rest in ROWS), ";"
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_gives_the_candles_of_a_clean_file(layout, tmp_path):
    (tmp_path / "file").write_text(LAYOUTS[layout])
    tape = tw.import_files(tmp_path / "file", timezone="UTC")
    assert (candles_of(tape), tape.candle_ns, tape.candle_columns) == (ROWS, 5 * MINUTE, ())


def test_its_figures_are_the_candles_and_outlast_saving_slicing_and_importing_again(tmp_path):
    frame = CLEAN.with_columns(RSI_14=pl.Series([None, -1e-12, 3.5e15, *range(37)], dtype=pl.Float64))
    tape = tw.Tape.open(frame).save(tmp_path / "tape")
    info, expected = tw.Tape.open(tmp_path / "tape").info(), frame.drop("symbol").fill_null(np.nan).rows()
    assert (info["candles"], info["marks"], info["candle_columns"]) == (40, 0, ["rsi_14"])
    assert (info["min_price"], info["max_price"]) == (CLEAN["low"].min(), CLEAN["high"].max())
    assert (info["quantity"], info["first_ts_ns"]) == (pytest.approx(CLEAN["volume"].sum()), START)
    cut_ns = START + 48 * MINUTE
    halves = [tape.slice(None, cut_ns).save(tmp_path / "a"), tape.slice(cut_ns).save(tmp_path / "b")]
    assert [half.info()["candles"] for half in halves] == [10, 30]
    again = tw.import_files([tmp_path / "b", tmp_path / "a"])
    np.testing.assert_allclose(candles_of(again), expected, rtol=1e-15)


def test_a_long_table_is_read_in_chunks_that_keep_its_order_of_day_and_month(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_CHUNK_CHARACTERS", 1_000)
    days = [(spelt((START // 10**6) + (day + 14) * 86_400_000, "%d/%m/%Y"), 100 + day) for day in range(200)]
    (tmp_path / "file").write_text("Date,Close\n" + lines(days))
    assert [row[4] for row in candles_of(tw.Tape.open(tmp_path / "file"))] == list(range(100, 300))


def test_files_that_name_no_symbol_are_one_unless_they_cover_the_same_time(tmp_path):
    for name, frame in (("gold_2025", CLEAN[:20]), ("gold_2026", CLEAN[20:]), ("oil_2026", coin(2, 40, 0))):
        frame.drop("symbol").write_csv(tmp_path / f"{name}.csv")
    assert candles_of(tw.import_files(sorted(tmp_path.glob("gold*")))) == ROWS
    both = tw.Tape.open(tmp_path)
    assert ([symbol.name for symbol in both.symbols.values()], candles_of(both)) == (["gold", "oil"], ROWS)


def test_an_archives_name_gives_the_symbol_and_overlaps_count_once(tmp_path):
    for day, rows in (("01", KLINES[:30]), ("02", KLINES[20:])):
        with zipfile.ZipFile(tmp_path / f"AAAUSDT-5m-2026-01-{day}.zip", "w") as archive:
            archive.writestr(f"AAAUSDT-5m-2026-01-{day}.csv", lines(rows))
    tape = tw.Tape.open(tmp_path)
    assert (tape.symbols[1].name, candles_of(tape)) == ("AAAUSDT", ROWS)


def test_the_advice_for_an_unknown_layout_works(tmp_path):
    (tmp_path / "file").write_text(lines((v, c, low, high, o, t) for t, o, high, low, c, v in ROWS))
    with pytest.raises(tw.InputError, match=r"--columns .*time,open,high,low,close,volume"):
        tw.Tape.open(tmp_path / "file")
    assert candles_of(tw.import_files(tmp_path / "file", columns="volume,close,low,high,open,time")) == ROWS


def test_candles_off_the_grid_move_later_and_empty_ones_go():
    rows = frame_of([100, 100, 101], span=60 * MINUTE).with_columns(
        pl.col("timestamp") + 1_800_000, volume=pl.Series([5.0, 0.0, 5.0])
    )
    with pytest.warns(UserWarning, match="moved 3 candles later"):
        tape = tw.Tape.open(rows)
    assert [(start * 10**6 - START) // (60 * MINUTE) for start, *_ in candles_of(tape)] == [1, 3]


@pytest.mark.parametrize(
    ("columns", "closes"),
    [
        ({"Stock Splits": [0, 0, 3, 0]}, [30, 31, 30, 29]),
        ({"adj close": [30, 31, 30, 29]}, [30, 31, 30, 29]),
    ],
)
def test_a_split_is_applied(columns, closes):
    with pytest.warns(UserWarning, match="split of 3 for 1 on 2026-01-03"):
        tape = tw.Tape.open(frame_of([90, 93, 30, 29], span=1_440 * MINUTE, **columns))
    assert [row[4] for row in candles_of(tape)] == closes
    assert candles_of(tape)[0][5] == pytest.approx(3 * candles_of(tape)[-1][5])


def test_a_split_that_the_prices_allow_for_is_not_applied_twice():
    tape = tw.Tape.open(frame_of([30, 31, 30, 29], split_coefficient=[1, 1, 3, 1]))
    assert [row[4] for row in candles_of(tape)] == [30, 31, 30, 29]


def test_dividends_are_warned_of_and_the_advice_works():
    rows = frame_of([100, 100, 98, 98], adjusted_close=[98, 98, 98, 98])
    with pytest.warns(UserWarning, match=r"leave out the dividends.*--price-column"):
        tw.Tape.open(rows)
    assert {row[1:5] for row in candles_of(tw.import_files(rows, price_column="adjusted_close"))} == {
        (98,) * 4
    }


@pytest.mark.parametrize(
    ("sources", "options", "cause"),
    [
        ([CLEAN, tw.synthesize(trades=50, seed=0).to_frame()], {}, "import the two kinds apart"),
        ([CLEAN], {"flip_sides": True}, "--flip-sides is for trades"),
        ([tw.synthesize(trades=50, seed=0).to_frame()], {"interval": "1m"}, "--interval is for candles"),
        ([CLEAN], {"interval": "1h"}, "two different candles of C01USDT"),
        ([frame_of([100, -1])], {}, "not a price above zero"),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_what_cannot_be_is_refused_by_name(sources, options, cause):
    with pytest.raises(tw.InputError, match=cause):
        tw.import_files(sources, **options)


def test_candles_of_two_spans_are_refused(tmp_path):
    CLEAN.write_csv(tmp_path / "a.csv")
    coin(2, 40, 0, span=MINUTE).write_csv(tmp_path / "b.csv")
    with pytest.raises(tw.InputError, match=r"5m in a.csv and 1m in b.csv"):
        tw.Tape.open(tmp_path)


def test_a_damaged_cell_and_a_mistyped_ticker_are_warned_of():
    is_fourth = pl.int_range(pl.len()) == 3
    for name, said in (
        ("open", "the open of 1 candle is missing"),
        ("symbol", "hardly any candles of '#REF!'"),
    ):
        rows = CLEAN.with_columns(
            pl.when(is_fourth).then(pl.lit("#REF!")).otherwise(pl.col(name).cast(str)).alias(name)
        )
        with pytest.warns(UserWarning, match=said):
            tw.Tape.open(rows)


def test_bad_rows_can_be_skipped():
    rows = CLEAN.with_columns(pl.col(OHLCV).cast(pl.String)).with_columns(
        pl.col("close").replace(str(ROWS[3][4]), "?")
    )
    with pytest.warns(UserWarning, match="left out 1 row"):
        assert candles_of(tw.import_files(rows, skip_bad_rows=True)) == ROWS[:3] + ROWS[4:]


def test_an_archive_that_swells_is_refused_before_it_is_unpacked(tmp_path):
    blanks = gzip.compress(b" " * 2**26)
    (tmp_path / "rows.json.gz").write_bytes(gzip.compress(b"[[") + 100 * blanks)
    read = []
    with pytest.raises(tw.InputError, match="over 200 times its size"):
        tw.import_files(tmp_path / "rows.json.gz", progress=lambda done, total: read.append(done / total))
    assert max(read) < 0.25


@pytest.mark.parametrize(
    ("candle", "path"),
    [
        ((100, 104, 97, 102), [100, 97, 104, 102]),
        ((100, 104, 97, 98), [100, 104, 97, 98]),
        ((100, 104, 97, 100), [100, 97, 104, 100]),
        ((97, 104, 97, 104), [97, 104]),
    ],
)
def test_a_rising_candle_prints_its_low_first_and_a_falling_one_its_high(candle, path, tmp_path):
    (tmp_path / "file").write_text(json.dumps([(ROWS[0][0], 99, 99, 99, 99, 1), (ROWS[1][0], *candle, 1)]))
    events = tw.import_files(tmp_path / "file").events
    since_open = events[events["ts_ns"] > ROWS[1][0] * 10**6]
    *inside, at_close = (since_open["price"] / SCALE).tolist()
    assert (inside, at_close) == (path, candle[-1])


def test_a_time_unit_needs_its_column_and_an_unknown_role_is_refused():
    frame = frame_of([10, 11, 12]).with_columns(pl.col("timestamp") * 1_000).rename({"timestamp": "when"})
    with pytest.raises(tw.InputError, match="date=COLUMN"):
        tw.import_files(frame.drop("when"), time_unit="us")
    assert tw.import_files(frame, time_unit="us", columns="date=when,close=close").candle_ns == MINUTE
    with pytest.raises(tw.InputError, match="unknown role 'opne'"):
        tw.import_files(frame, columns="close=close,opne=open")
