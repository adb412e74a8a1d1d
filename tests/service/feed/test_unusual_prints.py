"""Prints that look wrong and are trades, and the reverse."""

import pytest
from structlog.testing import capture_logs

from tapewise.venue.units import MAX_AMOUNT

from support.canned import canned_venue

MARKET = "ABCUSDT"


def binance_print(number, qty, kind="MARKET"):
    return {"e": "trade", "s": MARKET, "t": number, "T": number, "p": "0.5", "q": qty, "m": False, "X": kind}


def bybit_print(number, qty):
    row = {"i": str(number), "T": number, "p": "0.5", "v": qty, "S": "Buy"}
    return {"topic": f"publicTrade.{MARKET}", "data": [row]}


async def read(venue_name, *messages):
    async with canned_venue(venue_name) as venue, venue.feed(MARKET) as reader:
        for message in messages:
            reader._tap(None, message)
        return [qty for *_, qty in venue.rows()], venue.intake.counts


async def test_an_rpi_print_is_a_trade_and_the_insurance_funds_is_not():
    kinds = "MARKET", "RPI", "INSURANCE_FUND", "ADL", "NA", "MARKET"
    prints = (binance_print(number, str(number), kind) for number, kind in enumerate(kinds, 1))
    assert await read("binanceusdm", *prints) == ([1, 2, 6], {"trades": 3, "bad_prints": 3})


@pytest.mark.parametrize(("venue", "a_print"), [("binanceusdm", binance_print), ("bybit", bybit_print)])
async def test_a_print_too_large_to_hold_is_cut_counted_and_logged_once(venue, a_print):
    with capture_logs() as logs:
        sizes, counts = await read(venue, a_print(1, "40000000000"), a_print(2, "5e10"), a_print(3, "9e15"))
    assert (sizes, counts) == ([MAX_AMOUNT] * 3, {"trades": 3, "capped_sizes": 2})
    assert [(log["log_level"], log["event"][:23]) for log in logs] == [("warning", "sizes above 4e+10 coins")]


async def test_a_level_too_large_to_hold_does_not_cost_the_book():
    book = {"u": 1, "b": [["0.4", "7e10"]], "a": [["0.5", "3"]]}
    message = {"topic": f"orderbook.50.{MARKET}", "type": "snapshot", "ts": 1, "data": book}
    assert await read("bybit", message) == ([0, MAX_AMOUNT, 3], {"book_updates": 1, "capped_sizes": 1})
