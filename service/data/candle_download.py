"""Any ccxt exchange's candles, a page at a time, into files from which an interrupted download goes on."""

import asyncio
import csv
import difflib
import hashlib
import os
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ccxt

from tapewise.replay.source import Progress
from tapewise.service.adapters.clients import new_client
from tapewise.service.adapters.registry import means_spot
from tapewise.venue.errors import InputError, RunError
from tapewise.venue.instruments import plain_name

_HEADER = "timestamp,symbol,open,high,low,close,volume\n"
_PAGE = 1_000
_RETRY_WAITS_S = 0.5, 2.0, 10.0


@dataclass(frozen=True)
class CandleRequest:
    exchange: str
    interval: str
    start_ms: int
    end_ms: int  # which is left out
    url: str | None = None


async def download_candles(
    asked: CandleRequest, symbols: Sequence[str], cache: Path, progress: Progress
) -> list[Path]:
    client: Any = new_client(asked.exchange, url=asked.url, is_spot=means_spot(asked.exchange, symbols))
    try:
        if not client.has.get("fetchOHLCV") or asked.interval not in client.timeframes:
            raise InputError(
                f"--interval must be one that {asked.exchange} has: {', '.join(client.timeframes or ())}"
            )
        await _retrying(client.load_markets)
        markets, files = [_market(client, symbol) for symbol in symbols], []
        for done, market in enumerate(markets):
            key = hashlib.sha256(repr((asked, market["symbol"])).encode()).hexdigest()[:16]
            files.append(path := cache / f"{key}.csv")
            async for share in _pages_into(path, client, market, asked):
                progress(done + share, len(markets))
        return files
    except ccxt.BaseError as error:
        raise RunError(f"{asked.exchange} failed: {str(error)[:300]}. Repeat the command to go on") from None
    finally:
        await client.close()


async def _pages_into(path: Path, client: Any, market: Any, asked: CandleRequest) -> AsyncIterator[float]:
    """It yields the share that is done. The latest candle may still be forming, and is left out."""
    span_ms, last_ms = client.parse_timeframe(asked.interval) * 1_000, _resume(path)
    latest = await _retrying(client.fetch_ohlcv, market["symbol"], asked.interval, None, 1)
    since_ms = asked.start_ms if last_ms is None else last_ms + 1
    end_ms = min(asked.end_ms, latest[-1][0] if latest else 0)
    has_any = last_ms is not None
    with path.open("a", newline="", encoding="utf-8") as file:
        while since_ms < end_ms:
            page = await _retrying(client.fetch_ohlcv, market["symbol"], asked.interval, since_ms, _PAGE)
            rows = [[row[0], market["symbol"], *row[1:6]] for row in page if since_ms <= row[0] < end_ms]
            csv.writer(file, lineterminator="\n").writerows(rows)
            file.flush()
            later = [row[0] + span_ms for row in page if row[0] >= since_ms]
            # Before a listing, some give nothing. No exchange's page is shorter than a tenth of ours.
            since_ms, has_any = max(later, default=since_ms + span_ms * _PAGE // 10), has_any or bool(rows)
            yield min((since_ms - asked.start_ms) / (asked.end_ms - asked.start_ms), 1.0)
    if not has_any:
        raise InputError(f"{asked.exchange} gives no candles of {market['symbol']} for those days")


def _resume(path: Path) -> int | None:
    """The time of its last whole row. A row that a kill has cut is dropped."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists() or path.stat().st_size < len(_HEADER):
        path.write_text(_HEADER, encoding="utf-8")
    with path.open("rb+") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - 4_096, 0))
        *_, last, cut = file.read().split(b"\n")
        file.truncate(file.tell() - len(cut))
    first = last.partition(b",")[0]
    return int(first) if first.isdigit() else None


def _market(client: Any, symbol: str) -> Any:
    """As for a feed, the exchange's own id means the linear market if a spot one shares it."""
    alike = [
        m for m in client.markets.values() if plain_name(symbol) in map(plain_name, (m["id"], m["symbol"]))
    ]
    found = client.markets.get(symbol) or max(
        alike, key=lambda market: bool(market.get("linear")), default=None
    )
    if found is None:
        near = "".join(
            f": did you mean {each}?" for each in difflib.get_close_matches(symbol, client.markets, n=1)
        )
        raise InputError(f"{client.id} has no market {symbol!r}{near}")
    return found


async def _retrying(call: Any, *args: Any) -> Any:
    for wait_s in _RETRY_WAITS_S:
        try:
            return await call(*args)
        except ccxt.NetworkError:
            await asyncio.sleep(wait_s)
    return await call(*args)
