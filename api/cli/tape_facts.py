"""A tape's figures, for people or as JSON."""

import sys
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from tapewise.cli.output import print_facts, print_json
from tapewise.venue.formatting import exact_span

_SYMBOLS_SHOWN = 20


def show(title: str, info: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(info)
    else:
        print_facts(_printable(title), ((name, _printable(value)) for name, value in _facts(info)))


def _facts(info: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    prints = f" ({info['prints']} prints)" if info["prints"] else ""
    buys = f", {info['taker_buys'] / info['trades']:.1%} taker buys" if info["trades"] else ""
    if info["candles"]:
        yield "candles", f"{info['candles']:,} of {exact_span(info['candle_ns'])}"
    else:
        yield "trades", f"{info['trades']:,}{prints}{buys}"
    if info["candle_columns"]:
        yield "columns", ", ".join(info["candle_columns"])
    for key in ("book_updates", "marks", "funding_rates"):
        if info[key]:
            yield key.replace("_", " "), f"{info[key]:,}"
    if info["first_ts_ns"] is not None:
        yield "from", moment(info["first_ts_ns"])
        length = timedelta(seconds=round((info["last_ts_ns"] - info["first_ts_ns"]) / 1e9))
        yield "to", f"{moment(info['last_ts_ns'])} ({length})"
    if info["exchange"]:
        yield "exchange", str(info["exchange"])
    for symbol in info["symbols"][:_SYMBOLS_SHOWN]:
        yield f"symbol {symbol['symbol_id']}", ", ".join(_symbol_facts(symbol))
    if len(info["symbols"]) > _SYMBOLS_SHOWN:
        yield "", f"and {len(info['symbols']) - _SYMBOLS_SHOWN:,} more symbols, which --json lists"
    for note in info["notes"]:
        yield "note", note


def _symbol_facts(symbol: Mapping[str, Any]) -> Iterator[str]:
    yield str(symbol["name"] or "unnamed")
    if symbol["trades"]:
        kind = "candles" if symbol["candles"] else "trades"
        yield f"{symbol[kind]:,} {kind}, quantity {_number(symbol['quantity'])}"
    if symbol["min_price"] is not None:
        yield f"price {_number(symbol['min_price'])} to {_number(symbol['max_price'])}"
    for name in ("tick", "lot"):
        if symbol[f"{name}_size"]:
            yield f"{name} {_number(symbol[f'{name}_size'])}"
    if symbol["funding_rates"]:
        yield f"funding rates sum to {_number(symbol['funding_rate_sum'])}"


def moment(ts_ns: int) -> str:
    time = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=ts_ns // 1000)
    return f"{time:%Y-%m-%d %H:%M:%S}.{time.microsecond // 1000:03} UTC"


def _number(value: float) -> str:
    return f"{value:,}".removesuffix(".0") if 1 <= value < 1e15 else f"{value:,.8f}".rstrip("0").rstrip(".")


def _printable(text: str) -> str:
    """Names come from files, and must neither steer the terminal nor exceed its encoding."""
    text = "".join(character if character.isprintable() else "?" for character in text)
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, errors="replace").decode(encoding)
