"""Real files against the figures that their README gives, which were computed independently."""

import gzip
import json
import re

import pytest

from support.tapes import books, imported, notes_of

FIGURE = re.compile(r"(rows|first|last|quantity|taker buys|sum of rates|price) (-?[\d.]+)(?: to ([\d.]+))?")
FOLDERS = ["trades/" + name for name in ("binance", "bybit", "freqtrade", "generic", "kraken", "okx")]
FOLDERS += ["trades/parquet", "trades/tardis", "funding"]
FOLDERS += ["books/" + name for name in ("binance", "binance_ws", "bybit", "floxlog", "parquet", "tardis")]
OPTIONS = {
    "_funding_history.csv": {"timezone": "+03:00"},
    "sample.floxlog": {"price_scale": 100, "qty_scale": 100, "flip_sides": True},
}


def stated_figures(sample_data, folder):
    for line in (sample_data / "market/README.md").read_text(encoding="utf-8").splitlines():
        if line.startswith(f"| `{folder}/") and "rows" in (figures := line.split("|")[-2]):
            yield line.split("`")[1], re.split(r"<br>(?=\*\*symbol)", figures)


def check(stated, found, tape):
    rows = found["trades"] or found["book_updates"] or found["funding_rates"]
    for name, value, upper in FIGURE.findall(stated):
        if name == "price":
            assert (found["min_price"], found["max_price"]) == (float(value), float(upper))
        elif name == "quantity" and "sizes were" in notes_of(tape):
            assert f", {int(value):,} in all" in notes_of(tape)
        elif name == "rows":  # a file of one level a row is fewer updates
            assert int(value) == (len(tape.events) - 1 if "book changes" in notes_of(tape) else rows)
        else:
            key = {"first": "first_ts_ns", "last": "last_ts_ns", "sum of rates": "funding_rate_sum"}.get(name)
            assert found[key or name.replace(" ", "_")] == json.loads(value), name


@pytest.mark.parametrize("folder", FOLDERS)
def test_each_sample_gives_its_figures(sample_data, folder):
    samples = list(stated_figures(sample_data, folder))
    assert samples
    for name, by_symbol in samples:
        options = next((options for ending, options in OPTIONS.items() if name.endswith(ending)), {})
        tape = imported(sample_data / "market" / name, **options)
        for stated, found in zip(by_symbol, tape.info()["symbols"], strict=True):
            assert len(FIGURE.findall(stated)) >= 4
            check(stated, found, tape)


def test_a_real_recording_fuses_into_the_book_that_each_stream_shows(sample_data):
    path = sample_data / "market/books/binance_ws/ethusdt_20240808.gz"
    with gzip.open(path) as file:
        found = [json.loads(line.partition(b" ")[2]) for line in file]
    snapshot = next(message for message in found if "lastUpdateId" in message)
    data = [message["data"] for message in found if "data" in message]
    quotes = {each["u"]: each for each in data if each["e"] == "bookTicker"}
    diffs = {
        each["u"]: each
        for each in data
        if each["e"] == "depthUpdate" and each["u"] > snapshot["lastUpdateId"]
    }
    depth = tuple({float(price): float(size) for price, size in snapshot[side]} for side in ("bids", "asks"))
    compared = 0
    for number, (row, (bids, asks)) in enumerate(books(imported(path).events)):
        if change := diffs.pop(row["id"], None):
            for side, key in zip(depth, "ba", strict=True):
                for price, size in change[key]:
                    side[float(price)] = float(size)
                    if not float(size):
                        del side[float(price)]
            if row["id"] not in quotes:
                assert (bids, asks) == depth
                compared += 1
        elif number % 20 == 0 and (quote := quotes.get(row["id"])):
            shown = (max(bids), bids[max(bids)], min(asks), asks[min(asks)])
            assert shown == tuple(float(quote[key]) for key in "bBaA")
    assert compared > 5_000
