"""Binance's public archive: its file names, and fetching them with checksums and resume."""

import hashlib
import re
import time
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, timedelta
from functools import partial
from http import HTTPStatus
from http.client import HTTPException, IncompleteRead
from pathlib import Path
from typing import TypeVar
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from tapewise.replay.source import Progress, no_progress
from tapewise.venue.errors import InputError, RunError

ARCHIVE_URL = "https://data.binance.vision"

_FOLDERS = {"um": "futures/um", "cm": "futures/cm", "spot": "spot"}
_KINDS = {kind.lower(): kind for kind in ("trades", "aggTrades", "bookTicker", "fundingRate", "klines")}
_INTERVALS = "1s", "1m", "3m", "5m", "15m", "30m", "1h", "2h", "4h", "6h", "8h", "12h", "1d"
_FIRST_DAY = date(2017, 7, 1)
_RETRY_WAITS_S = (0.1, 0.5, 2.0)
_TIMEOUT_S = 30
_READ_BYTES = 1 << 18

_Result = TypeVar("_Result")


def archive_paths(
    symbols: Sequence[str],
    first: date,
    last: date,
    market: str,
    kinds: Sequence[str],
    interval: str | None = None,
) -> list[str]:
    """The files that cover these days, both included. Funding comes by the month, and the rest by the day."""
    if market not in _FOLDERS:
        raise InputError(f"--market must be um (USD-M), cm (COIN-M) or spot, not {market!r}")
    if last < first:
        raise InputError(f"--end {last} is before --start {first}")
    if first < _FIRST_DAY or last >= datetime.now(UTC).date():
        raise InputError(f"the archive runs from {_FIRST_DAY} to yesterday (UTC) at most: check the dates")
    days = [first + timedelta(count) for count in range((last - first).days + 1)]
    paths, kinds = [], _checked_kinds(kinds, market)
    if ("klines" in kinds) != (interval in _INTERVALS) or (interval and "klines" not in kinds):
        raise InputError(f"--data klines goes with an --interval, which is one of {', '.join(_INTERVALS)}")
    for kind in kinds:
        period, stamp = ("monthly", "%Y-%m") if kind == "fundingRate" else ("daily", "%Y-%m-%d")
        for symbol in map(_archive_name, symbols):
            folder = f"data/{_FOLDERS[market]}/{period}/{kind}/{symbol}"
            stem = f"{interval}/{symbol}-{interval}" if kind == "klines" else f"{symbol}-{kind}"
            paths += [f"{folder}/{stem}-{day:{stamp}}.zip" for day in days]
    return list(dict.fromkeys(paths))


def _checked_kinds(kinds: Sequence[str], market: str) -> list[str]:
    for kind in kinds:
        if kind.lower() not in _KINDS:
            raise InputError(f"--data must be one of {', '.join(_KINDS.values())}, not {kind!r}")
        if market == "spot" and not kind.lower().endswith(("trades", "klines")):
            raise InputError(f"the spot archive has no {kind}: only futures do")
    known = [_KINDS[kind.lower()] for kind in kinds]
    if {"trades", "aggTrades"} <= set(known):
        raise InputError("trades and aggTrades are the same trades: choose one")
    if "klines" in known and set(known) - {"klines", "fundingRate"}:
        raise InputError("a tape of klines can take fundingRate too, and nothing else")
    return known


def _archive_name(symbol: str) -> str:
    name = re.sub(r"[-/]|:\w+$", "", symbol.upper())
    if not re.fullmatch(r"[A-Z0-9_]{2,40}", name):
        raise InputError(f"{symbol!r} is not a Binance symbol, such as BTCUSDT or BTCUSD_PERP")
    return name


def download(
    paths: Sequence[str], cache: Path, base_url: str, progress: Progress = no_progress
) -> list[Path]:
    """Each file, checked and in `cache`. What is there already, whole or in part, is not fetched again."""
    if not re.fullmatch(r"https?://[\w.:\[\]-]+(/[!-~]*)?", base_url, re.ASCII):
        raise InputError(f"--base-url must be an http:// or https:// address, not {base_url!r}")
    urls = [f"{base_url.rstrip('/')}/{path}" for path in paths]
    # The small files first, so that a missing day shows before hours of downloading.
    checksums = [_with_retries(partial(_published_checksum, url), url) for url in urls]
    for done, (url, path, checksum) in enumerate(zip(urls, paths, checksums, strict=True)):

        def on_share(share: float, done: int = done) -> None:
            progress(done + share, len(paths))

        _fetch_checked(url, cache / path, checksum, on_share)
        on_share(1)
    return [cache / path for path in paths]


def _published_checksum(url: str) -> str:
    with urlopen(url + ".CHECKSUM", timeout=_TIMEOUT_S) as reply:
        match = re.match(rb"\s*([0-9a-f]{64})\b", reply.read(1_000).lower())
    if not match:
        raise RunError(f"{url}.CHECKSUM does not hold a SHA-256 checksum")
    return match[1].decode()


def _fetch_checked(url: str, target: Path, checksum: str, on_share: Callable[[float], None]) -> None:
    if target.exists() and _sha256(target) == checksum:
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    part = target.with_name(target.name + ".part")
    for _ in range(2):  # what was resumed may have been of an older version of the file
        _with_retries(partial(_fetch_rest, url, part, on_share), url)
        if _sha256(part) == checksum:
            part.replace(target)
            return
        part.unlink()
    raise RunError(f"{url} does not match its published checksum, in two downloads")


def _fetch_rest(url: str, part: Path, on_share: Callable[[float], None]) -> None:
    have = part.stat().st_size if part.exists() else 0
    try:
        reply = urlopen(Request(url, headers={"Range": f"bytes={have}-"} if have else {}), timeout=_TIMEOUT_S)
    except HTTPError as error:
        if have and error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # nothing is left
        raise
    with reply, part.open("ab" if reply.status == HTTPStatus.PARTIAL_CONTENT else "wb") as file:
        size = file.tell() + (reply.length or 0)
        while data := reply.read(_READ_BYTES):
            file.write(data)
            on_share(file.tell() / max(size, file.tell()))
        if file.tell() < size:
            raise IncompleteRead(b"", size - file.tell())


def _with_retries(attempt: Callable[[], _Result], url: str) -> _Result:
    for wait_s in (*_RETRY_WAITS_S, 0):
        try:
            return attempt()
        except (OSError, HTTPException) as error:
            if isinstance(error, HTTPError) and error.code == HTTPStatus.NOT_FOUND:
                raise InputError(
                    f"the archive has no {url.rpartition('/')[2]}: check the symbol, --market and the dates. "
                    "A day appears on the next day, and a month's funding once the month is over"
                ) from None
            reason = (
                "the connection was cut"
                if isinstance(error, IncompleteRead)
                else getattr(error, "reason", error)
            )
        time.sleep(wait_s)
    raise RunError(f"cannot download {url}: {reason}. The same command goes on from where this one stopped")


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
