"""`tapewise tape download`"""

from collections.abc import Callable
from datetime import date, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from tapewise.cli.output import JsonFlag, progress, say
from tapewise.cli.tape_import import import_and_save
from tapewise.cli.tape_output import CompressFlag, OutArgument, OverwriteFlag, prepare
from tapewise.venue.errors import InputError


def _day(text: str) -> Any:
    return typer.Option(formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help=text)


_Symbols = Annotated[
    list[str] | None, typer.Argument(metavar="SYMBOL", help="Such as BTCUSDT or BTCUSD_PERP.")
]
_Market = Annotated[str, typer.Option(help="um (USD-M futures), cm (COIN-M futures) or spot.")]
_Data = Annotated[
    str,
    typer.Option(metavar="KINDS", help="trades, aggTrades, klines, bookTicker, fundingRate; commas between."),
]
_Interval = Annotated[
    str | None, typer.Option(metavar="SPAN", help="In place of trades, klines of this span, such as 5m.")
]
_Exchange = Annotated[
    str | None,
    typer.Option(metavar="ID", help="Get the candles from this ccxt exchange, and not the archive."),
]
_Cache = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Where the files stay.", show_default="your cache folder")
]
_BaseUrl = Annotated[
    str | None,
    typer.Option(
        "--base-url", "--url", metavar="URL", help="A mirror of the archive, or the exchange's address."
    ),
]


def download(
    symbols: _Symbols = None,
    *,
    context: typer.Context,
    out: OutArgument,
    start: Annotated[datetime, _day("The first day, in UTC.")],
    end: Annotated[datetime | None, _day("The last day, which is included. Without it, one day.")] = None,
    market: _Market = "um",
    data: _Data = "trades",
    interval: _Interval = None,
    exchange: _Exchange = None,
    cache: _Cache = None,
    base_url: _BaseUrl = None,
    compress: CompressFlag = False,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Make a tape from Binance's public archive, or of any exchange's candles. Resumes if run again."""
    from platformdirs import user_cache_path

    from tapewise.replay import download as archive

    if not symbols:
        raise InputError(
            f"name the folder to write after the symbols, as in: tapewise tape download {out} my-tape"
        )
    first, last, interval = start.date(), (end or start).date(), interval and interval.lower()
    is_unstated = getattr(context.get_parameter_source("data"), "name", None) == "DEFAULT"
    kinds = [kind.strip() for kind in ("klines" if interval and is_unstated else data).split(",")]
    cache = (
        cache.expanduser() if cache else user_cache_path("tapewise") / ("candles" if exchange else "binance")
    )
    if exchange:
        if not interval or kinds != ["klines"] or market != "um":
            raise InputError("--exchange gives candles: it needs --interval, and takes no --data or --market")
        fetch = _from_exchange(exchange, symbols, interval, first, last, base_url)
    else:
        paths = archive.archive_paths(symbols, first, last, market, kinds, interval)
        fetch = partial(
            archive.download, paths, base_url=archive.ARCHIVE_URL if base_url is None else base_url
        )
    prepare(out, overwrite)
    with progress("Downloading") as update:
        files = fetch(cache=cache, progress=update)
    say(f"The {'files' if exchange else 'checked zips'} stay in {cache}, and can be deleted.")
    import_and_save(files, out, {"interval": interval}, compress, overwrite, as_json)


def _from_exchange(
    exchange: str, symbols: list[str], interval: str, first: date, last: date, url: str | None
) -> Callable[..., list[Path]]:
    import asyncio

    from tapewise.service.data.candle_download import CandleRequest, download_candles

    if last < first:
        raise InputError(f"--end {last} is before --start {first}")
    start_ms, end_ms = ((day - date(1970, 1, 1)).days * 86_400_000 for day in (first, last + timedelta(1)))
    asked = CandleRequest(exchange, interval, start_ms, end_ms, url)
    return lambda **where: asyncio.run(download_candles(asked, symbols, **where))
