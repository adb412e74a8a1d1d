"""Websocket recordings: one JSON message a line, perhaps after the time at which it was received."""

import json
import re
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from tapewise.replay.importing.fusion import QUOTE
from tapewise.replay.importing.intake import Intake
from tapewise.replay.importing.messages import MessageLog
from tapewise.replay.importing.sequencing import BookMessage
from tapewise.replay.tables.documents import Document
from tapewise.venue.errors import InputError
from tapewise.venue.events import Kind

_MAX_LINE_CHARACTERS = 16 << 20
_FIRST_LINE = re.compile(r"\s*([\[(]?[\d.TZ:+-]+( [\d.Z:+-]+)?[^\w{\n]*)?\{")
_AROUND_A_TIME = " \t,;:|=>-[]()"
_SIGNATURE = re.compile(
    r'"e": ?"(trade|aggTrade|depthUpdate|bookTicker|markPriceUpdate)"|"lastUpdateId"|@bookTicker"'
    r'|"topic": ?"(orderbook|publicTrade)\.|\{"u": ?\d+, ?"s"'
)
_OFF_BOOK_PRINTS = {"INSURANCE_FUND": "insurance-fund", "ADL": "auto-deleveraging", "NA": "placeholder (NA)"}


def is_recording(document: Document) -> bool:
    head = document.head_text
    # ccxt keeps the venue's own message under "info", in a row that is otherwise a table's.
    return bool(_FIRST_LINE.match(head) and _SIGNATURE.search(head)) and '"info"' not in head[:2_000]


def read_recording(document: Document, intake: Intake) -> None:
    log = MessageLog(document.name, intake)
    lines = iter(partial(document.text().readline, _MAX_LINE_CHARACTERS), "")
    for log.line, line in enumerate(lines, 1):
        if line.isspace():
            continue
        try:
            start = line.index("{")
            log.received_ns = _received_ns(line[:start].strip(_AROUND_A_TIME))
            message = json.loads(line[start:])
            (_read_bybit if "topic" in message else _read_binance)(message, log)
        except InputError:
            raise
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
            _bad_line(error, line, log, intake)
        log.flush_if_full()
    log.close()


def _bad_line(error: Exception, line: str, log: MessageLog, intake: Intake) -> None:
    if len(line) >= _MAX_LINE_CHARACTERS:
        raise log.fault("it is longer than 16 MB, which is the limit")
    if not intake.options.skip_bad_rows:
        reason = (
            f"it lacks the field {error}" if isinstance(error, KeyError) else "it is cut short or damaged"
        )
        raise log.fault(f"{reason}. --skip-bad-rows leaves such lines out")
    intake.notes.count("left out {} line{s} that could not be read", 1, caution=True)


def _received_ns(text: str) -> int:
    if not text:
        return 0
    if "-" in text:
        moment = datetime.fromisoformat(text)
        since_1970 = moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.fromtimestamp(0, UTC)
        return since_1970 // timedelta(microseconds=1) * 1_000
    return _in_ns(text.replace(".", ""))


def _in_ns(count: object) -> int:
    """Whatever its unit, a time from 2001 to 2262 has 19 digits in nanoseconds."""
    digits = str(count)
    time_ns = int(digits.ljust(19, "0")[:19])
    if len(digits) < 10 or not 0 < time_ns < 2**63:
        raise ValueError(count)
    return time_ns


def _read_binance(message: dict[str, Any], log: MessageLog) -> None:
    data = message.get("data", message)
    stream_symbol = message.get("stream", "").partition("@")[0].upper()
    for item in data if isinstance(data, list) else [data]:
        event, symbol = item.get("e"), item.get("s") or item.get("symbol") or stream_symbol or None
        time = item.get("E") if event == "markPriceUpdate" else item.get("T") or item.get("E")
        ts_ns = _in_ns(time) if time else 0
        if event in ("trade", "aggTrade"):
            if item.get("X") in _OFF_BOOK_PRINTS:
                log.leave_out(f"{_OFF_BOOK_PRINTS[item['X']]} print{{s}}, which never met the book")
                continue
            trade_id = item["t" if event == "trade" else "a"]
            log.trade(symbol, _in_ns(time), item["p"], item["q"], item["m"], trade_id, event == "aggTrade")
        elif event == "depthUpdate":
            is_whole = re.search(r"@depth\d", message.get("stream", "")) is not None  # the top 5, 10 or 20
            follows = item["pu"] if "pu" in item else item["U"] - 1
            kind = Kind.CLEAR if is_whole else Kind.LEVEL
            log.book(symbol, BookMessage.of(kind, item["u"], ts_ns, item["b"], item["a"], follows))
        elif "lastUpdateId" in item:
            log.book(
                symbol, BookMessage.of(Kind.CLEAR, item["lastUpdateId"], ts_ns, item["bids"], item["asks"])
            )
        elif event == "bookTicker" or (event is None and "B" in item):
            bid, ask = (item["b"], item["B"]), (item["a"], item["A"])
            log.book(symbol, BookMessage.of(QUOTE, item["u"], ts_ns, [bid], [ask]))
        elif event == "markPriceUpdate":
            log.mark(symbol, _in_ns(time), item["p"])
            if item.get("r") and item.get("T"):
                log.funding(symbol, _in_ns(item["T"]), item["r"])
        else:
            log.leave_out("message{s} of other streams")
            continue
        log.venue = "binance"


def _read_bybit(message: dict[str, Any], log: MessageLog) -> None:
    topic, data = message["topic"].split("."), message["data"]
    log.venue = "bybit"
    if topic[0] == "orderbook":
        kind: int = Kind.CLEAR if message["type"] == "snapshot" else Kind.LEVEL
        if kind == Kind.CLEAR and topic[1] == "1" and data["b"] and data["a"]:
            kind = QUOTE
        update = BookMessage.of(kind, data.get("seq", 0), _in_ns(message["ts"]), data["b"], data["a"])
        log.book(data["s"], update, in_order=True)
    elif topic[0] == "publicTrade":
        for item in data:
            trade_id = item["i"] if str(item["i"]).isdigit() else 0
            log.trade(
                item["s"], _in_ns(item["T"]), item["p"], item["v"], item["S"] == "Sell", trade_id, False
            )
    else:
        log.leave_out("message{s} of other streams")
