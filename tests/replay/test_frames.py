"""A frame of trades gives the tape that its file would."""

import pandas as pd
import polars as pl
import pytest

import tapewise as tw

TAPE = tw.synthesize(trades=500, seed=1, symbols=2)
FRAME = TAPE.to_frame()
FIELDS = ["ts_ns", "symbol_id", "price", "qty", "side"]


def as_pandas():
    columns = {name: FRAME[name].to_list() for name in FRAME.columns[1:]}
    return pd.DataFrame(columns, pd.to_datetime(TAPE.trades["ts_ns"], utc=True))


FRAMES = {
    "polars": lambda: FRAME,
    "lazy": FRAME.lazy,
    "categories": lambda: FRAME.with_columns(pl.col("symbol", "side").cast(pl.Categorical)),
    "times in the index": as_pandas,
    "another zone": lambda: as_pandas().tz_convert("Asia/Tokyo").rename_axis("Timestamp").reset_index(),
    "two levels": lambda: as_pandas().set_index("symbol", append=True).astype({"side": "category"}),
    "as Binance's": lambda: (
        as_pandas()
        .assign(T=TAPE.trades["ts_ns"] // 10**6, isBuyerMaker=TAPE.trades["side"] == 1)
        .drop(columns="side")
        .rename(columns={"quantity": "QTY"})
        .reset_index(drop=True)
    ),
    "our events": lambda: pl.DataFrame(TAPE.events),
}


@pytest.mark.parametrize("name", FRAMES)
def test_any_usual_frame_gives_the_same_trades(name):
    tape = tw.Tape.open(FRAMES[name]())
    rows = tape.trades[FIELDS].tolist()
    swapped = tape.symbols[1].name == "ETHUSDT"  # ids go by first appearance
    assert sorted((t, 3 - i if swapped else i, *rest) for t, i, *rest in rows) == sorted(
        TAPE.trades[FIELDS].tolist()
    )


def test_a_frame_has_floats_datetimes_and_names():
    assert dict(FRAME.schema) == {
        "time": pl.Datetime("ns", "UTC"),
        "symbol": pl.String,
        "price": pl.Float64,
        "quantity": pl.Float64,
        "side": pl.String,
    }
    assert tw.Tape.open(FRAME).to_frame().sort(FRAME.columns).equals(FRAME.sort(FRAME.columns))


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_our_own_rows_keep_their_meaning(kind):
    tape = tw.Tape.open(kind({"side": [1, 0], "price": [2.5, 2.0], "qty": [1, 3], "ts_ns": [9, 5]}))
    assert tape.to_frame().drop("time").rows() == [(None, 2.0, 3.0, "buy"), (None, 2.5, 1.0, "sell")]
    assert tw.Tape.open(tape.to_frame().with_columns(pl.col("time").dt.offset_by("50y"))).trade_count == 2


def test_a_doubt_is_named_and_import_files_settles_it():
    coded = FRAME.with_columns(side=(pl.col("side") == "buy").cast(pl.Int8))
    with pytest.raises(tw.InputError, match=r"the frame, row \d.*taker-buy"):
        tw.Tape.open(coded)
    assert tw.import_files(coded, taker_buy="1").info()["taker_buys"] == TAPE.info()["taker_buys"]
    with pytest.warns(UserWarning, match="read as UTC"):
        tw.Tape.open(as_pandas().tz_localize(None))


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (FRAME.clear(), "the frame is empty"),
        (pd.DataFrame(), "the frame is empty"),
        (FRAME.drop("price"), "price"),
        (FRAME.with_columns(FRAME["price"].scatter(7, None)), "the frame, row 7"),
    ],
)
def test_a_bad_frame_is_refused_with_its_cause(frame, message):
    with pytest.raises(tw.InputError, match=message):
        tw.Tape.open(frame)
