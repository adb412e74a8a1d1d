import bz2
import gzip
import json
import lzma
import zipfile

import polars as pl
import pytest

from tapewise.replay.tape import Tape
from tapewise.venue.errors import InputError

from support.tapes import (
    BUY,
    PLAIN_CSV,
    SELL,
    T0_MS,
    TRADES,
    imported,
    lines,
    notes_of,
    trades_of,
    word,
    write,
)

FRAME = pl.read_csv(PLAIN_CSV.encode())
ROWS = FRAME.to_dicts()
LAYOUTS = {
    "Binance spot trades": lines("", lambda i, t, p, q, s: f"{i},{p},{q},{p * q},{t * 1000},{s},True"),
    "Binance futures trades": lines("", lambda i, t, p, q, s: f"{i},{p},{q},{p * q},{t},{str(s).lower()}"),
    "Binance spot aggTrades": lines(
        "", lambda i, t, p, q, s: f"{2 * 10**9 + i},{p},{q},{i},{i},{t},{s},True"
    ),
    "Binance futures aggTrades": lines(
        "agg_trade_id,price,quantity,first_trade_id,last_trade_id,transact_time,is_buyer_maker",
        lambda i, t, p, q, s: f"{i},{p},{q},{i},{i},{t},{s}",
    ),
    "Binance REST": lines(
        "", lambda i, t, p, q, s: json.dumps({"a": i, "p": p, "q": q, "f": i, "T": t, "m": s, "M": True})
    ),
    "Bybit linear": lines(
        "timestamp,symbol,side,size,price,trdMatchID,homeNotional,foreignNotional",
        lambda i, t, p, q, s: f"{t / 1000},ETHUSDT,{word(s).title()},{q},{p},a-{i},{q},{p * q}",
    ),
    "OKX": lines(
        "trade_id/交易id,side/交易方向,size/数量,price/价格,created_time/成交时间",
        lambda i, t, p, q, s: f"{i},{word(s)},{q},{p},{t}",
    ).encode("gbk"),
    "Kraken": lines("", lambda i, t, p, q, s: f"{t / 1000},{p},{q},{word(s)[0]},l,,{i}"),
    "Tardis": lines(
        "exchange,symbol,timestamp,local_timestamp,id,side,price,amount",
        lambda i, t, p, q, s: f"okex,ETH-USDT,{t}000,{t}999,{i},{word(s)},{p},{q}",
    ),
    "freqtrade": json.dumps([[t, "7", None, side, p, q, p * q] for t, p, q, side in FRAME.rows()]),
    "ccxt": json.dumps(
        [
            {"info": {"e": "trade"}, "timestamp": t, "side": side, "price": p, "amount": q, "fees": []}
            for t, p, q, side in FRAME.rows()
        ],
        indent=1,
    ),
    "an API's reply": json.dumps({"code": 0, "result": {"list": ROWS}}),
    "pandas columns": json.dumps({column.name: dict(enumerate(column)) for column in FRAME}),
    "pandas split": json.dumps({"columns": FRAME.columns, "data": FRAME.rows()}),
    "signed sizes": lines("mts,amount,rate", lambda i, t, p, q, s: f"{t},{-q if s else q},{p}"),
    "amount as value": lines(
        "ts,px,amount,vol,side", lambda i, t, p, q, s: f"{t},{p},{p * q},{q},{1 - 2 * s}"
    ),
    "date beside time": FRAME.with_columns(
        date=pl.lit("20/06/2024"), time=pl.from_epoch("time", "ms").dt.strftime("%T%.3f")
    ).write_csv(),
    "German": PLAIN_CSV.replace(",", ";").replace("1200.0", "1_200").replace(".", ",").replace("_", "."),
    "Windows": "\ufeffsep=\t\r\n" + PLAIN_CSV.upper().replace(",", "\t").replace("\n", "\r\n"),
    "spaces": PLAIN_CSV.replace(",", "   "),
    "a report": "Trades, June 2024\n\n" + PLAIN_CSV.replace("buy\n", " Buy ,\n,,,\n") + "Total,,1203.75,\n",
    "joined files": PLAIN_CSV.replace("sell\n", "sell\n# next\ntime,price,size,side\n", 1),
    "newest first": FRAME.reverse().write_csv(),
    "unsorted": FRAME[[1, 3, 0, 2]].write_csv(),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_is_known_from_its_content(tmp_path, layout):
    assert trades_of(imported(write(tmp_path / "data", LAYOUTS[layout]))) == TRADES


def test_every_container(tmp_path):
    typed = FRAME.with_columns(pl.from_epoch("time", "ms").dt.replace_time_zone("UTC"))
    typed.write_parquet(tmp_path / "[p]*")
    typed.cast({"side": pl.Categorical, "price": pl.Decimal(18, 4)}).write_ipc(
        tmp_path / "f", compression="lz4"
    )
    for module in (gzip, bz2, lzma):
        write(tmp_path / module.__name__, module.compress(PLAIN_CSV.encode()))
    with zipfile.ZipFile(tmp_path / "z", "w") as archive:
        archive.writestr("__MACOSX/._a", b"\0")
        archive.writestr("days/2.csv.gz", gzip.compress(FRAME[3:].write_csv().encode()))
        archive.writestr("days/1.json", FRAME[:3].write_json())
    write(tmp_path / "packed", gzip.compress((tmp_path / "[p]*").read_bytes()))
    write(tmp_path / "folder/below/a.jsonl", FRAME.write_ndjson())
    assert [trades_of(imported(path)) for path in tmp_path.iterdir()] == [TRADES] * 8


@pytest.mark.parametrize(
    ("text", "flag", "options"),
    [
        (
            lines("", lambda i, t, p, q, s: f"{q},x,{p},{t},{word(s)}"),
            "--columns",
            {"columns": "size,_,price,time,side"},
        ),
        (PLAIN_CSV.replace("price", "Kurs"), "--columns price=", {"columns": "price=kurs"}),
        (PLAIN_CSV.replace("size", "size_usd"), "--inverse", {"columns": "qty=3"}),
        (FRAME.with_columns(Price=1).write_csv(), "two columns", {"columns": "price=price"}),
        (PLAIN_CSV.replace("buy", "0").replace("sell", "1"), "--taker-buy", {"taker_buy": "0"}),
        (PLAIN_CSV.replace("buy", "ask").replace("sell", "bid"), "--taker-buy", {"taker_buy": "ASK"}),
        (PLAIN_CSV + f"{T0_MS},,1,buy\n", "line 6: column 'price' is empty", {"skip_bad_rows": True}),
        (PLAIN_CSV + "#N/A,1,1,buy\n", "line 6: '#N/A' in column 'time'", {"skip_bad_rows": True}),
        (PLAIN_CSV + f"{T0_MS},-1,1,buy\n", "line 6: '-1' .* is negative", {"skip_bad_rows": True}),
    ],
    ids=range(9),
)
def test_a_doubtful_file_names_the_flag_that_settles_it(tmp_path, text, flag, options):
    path = write(tmp_path / "a.csv", text)
    with pytest.raises(InputError, match=flag):
        imported(path)
    assert trades_of(imported(path, **options)) == TRADES


@pytest.mark.parametrize(("price", "qty"), [(0.000008123, 1e6), (0.00000812, 2e11)])
def test_numbers_that_do_not_fit_can_be_scaled(tmp_path, price, qty):
    path = write(tmp_path / "a.csv", f"time,price,size,side\n{T0_MS},{price},{qty},buy\n")
    with pytest.raises(InputError, match=r"line 2: .*--price-scale 1000 --qty-scale 0\.001"):
        imported(path, skip_bad_rows=True)
    tape = imported(path, price_scale=1000, qty_scale=0.001)
    assert trades_of(tape) == [(0, round(price * 1000, 8), qty / 1000, BUY)]


def test_large_quantities_are_exact(tmp_path):
    tape = imported(write(tmp_path / "a.csv", f"time,price,size\n{T0_MS},1,91234567890.12\n"))
    assert tape.trades["qty"][0] == 9_123_456_789_012_000_000


@pytest.mark.parametrize(
    ("name", "text", "options", "coins"),
    [
        ("a", "timestamp,size,price,homeNotional,foreignNotional\n{t},500,2000,500,0.25", {}, 0.25),
        ("a", "timestamp,size,price,homeNotional,foreignNotional\n{t},500,0.25,500,2000", {}, 2000),
        ("a", "id,price,qty,base_qty,time\n1,2000,50,0.25,{t}", {}, 0.25),
        ("a", "1,2000,50,0.25,{t},true", {}, 0.25),
        ("BTCUSD_PERP-aggTrades-2024-06-20.csv", "1,2000,5,1,1,{t},true", {}, 0.25),
        ("a", "exchange,symbol,timestamp,price,amount\nbitmex,XBTUSD,{t},2000,500", {}, 0.25),
        ("a", "exchange,symbol,timestamp,price,amount\ncoinbase,BTC-USD,{t},2000,500", {}, 500),
        ("a", "time,price,size\n{t},2000,50", {"inverse": 10}, 0.25),
        ("BTC-USDT-SWAP.csv", "time,price,size\n{t},2000,25", {"contract_size": 0.01}, 0.25),
    ],
)
def test_contracts_become_coins(tmp_path, name, text, options, coins):
    tape = imported(write(tmp_path / name, text.format(t=T0_MS)), **options)
    assert trades_of(tape)[0][2] == coins
    assert ("sizes were" in notes_of(tape)) == (coins != 500)


def test_guesses_are_warned_of(tmp_path):
    text = "time,price,size\n" + "".join(
        f"2024-06-20 10:00:0{i},{p},1\n" for i, p in enumerate([5, 4, 4, 6, 6])
    )
    with pytest.warns(UserWarning, match="read as UTC|is inferred|count contracts") as warned:
        tape = Tape.open(write(tmp_path / "BTC-USDT-SWAP.csv", text))
    assert len(warned) == 3
    assert tape.trades["side"].tolist() == [BUY, SELL, SELL, BUY, BUY]


def test_the_notes_say_what_was_understood_and_are_saved(tmp_path):
    text = FRAME.reverse().write_csv() + f"{T0_MS},0,1,buy\n"
    tape = imported(write(tmp_path / "a.csv", text)).save(tmp_path / "tape")
    assert tape.notes == (
        "read as trades: time from 'time', price from 'price', qty from 'size', side from 'side'",
        "left out 1 print with a price of zero",
        "side: 'buy' is a taker's buy, 'sell' is a taker's sell",
        "times are milliseconds",
        "rows were newest first, and are now sorted",
    )


def test_aggregating_joins_neighbours_of_one_time_price_and_side(tmp_path):
    prints = [(0, 5, 1, BUY), (0, 5, 2, BUY), (0, 6, 1, BUY), (0, 6, 1, SELL), (1, 6, 1, SELL)]
    text = lines("id,time,price,qty,is_buyer_maker", lambda *cells: ",".join(map(str, cells)), prints)
    raw = imported(write(tmp_path / "a.csv", text)).save(tmp_path / "raw")
    tape = imported(tmp_path / "raw", aggregate=True)
    assert trades_of(tape) == [(0, 5, 3, BUY), *prints[2:]]
    assert (raw.prints, tape.prints, tape.trade_count) == ("raw", "aggregated", 4)


def test_symbols_merge_by_name_and_overlaps_count_once(tmp_path):
    numbered = FRAME.with_row_index("id", 1)
    sources = [
        write(tmp_path / "ETHUSDT-1.csv", numbered[:3].write_csv()),
        write(tmp_path / "b.csv", numbered[1:].with_columns(pair=pl.lit("eth/usdt")).write_csv()),
        write(tmp_path / "SOL_USDT-trades.csv", PLAIN_CSV),
    ]
    tape = imported([*sources, sources[2]], tick_size=0.25).save(tmp_path / "tape")
    assert [(s.name, s.tick_size) for s in tape.symbols.values()] == [("ETHUSDT", 0.25), ("SOL_USDT", 0.25)]
    assert tape.trades["symbol_id"].tolist() == [1, 2, 1, 1, 2, 2, 1, 2]
    assert trades_of(tape.select(1)) == trades_of(tape.select(2)) == TRADES
    assert "left out 2 trades that more than one file holds" in tape.notes

    sources[1] = write(tmp_path / "c.csv", PLAIN_CSV)
    with pytest.raises(InputError, match=r"c\.csv .*--symbol"):
        imported(sources)
    assert [s.name for s in imported(sources, symbol=["A", "B", "A"]).symbols.values()] == ["A", "B"]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (f"date,open,high,low,close,volume\n{T0_MS},1,2,1,2,9\n", {}, "candles"),
        (f"time,price,size\n{T0_MS},0,1\n", {}, "no trades.*price of zero"),
        (PLAIN_CSV, {"columns": "time,cost"}, "'cost' is not one of"),
        (PLAIN_CSV, {"columns": "price=Px"}, "no column 'Px'"),
        (PLAIN_CSV, {"time_unit": "s"}, "count of seconds"),
        (PLAIN_CSV, {"time_unit": "hours"}, "--time-unit must be"),
        (PLAIN_CSV, {"timezone": "Mars/Base"}, "--timezone"),
        (PLAIN_CSV, {"tick_size": 0}, "--tick-size"),
        (PLAIN_CSV, {"symbol": ["A", "B"]}, "--symbol once"),
    ],
    ids=range(9),
)
def test_refusals_name_their_cause(tmp_path, text, options, message):
    with pytest.raises(InputError, match=message):
        imported(write(tmp_path / "a.csv", text), **options)
