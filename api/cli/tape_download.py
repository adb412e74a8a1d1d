"""`tapewise tape download`"""

from datetime import datetime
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
    str, typer.Option(metavar="KINDS", help="trades or aggTrades, bookTicker, fundingRate; commas between.")
]
_Cache = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Where the zips stay.", show_default="your cache folder")
]
_BaseUrl = Annotated[
    str | None, typer.Option(metavar="URL", help="A mirror of the archive.", show_default="Binance's own")
]


def download(
    symbols: _Symbols = None,
    *,
    out: OutArgument,
    start: Annotated[datetime, _day("The first day, in UTC.")],
    end: Annotated[datetime | None, _day("The last day, which is included. Without it, one day.")] = None,
    market: _Market = "um",
    data: _Data = "trades",
    cache: _Cache = None,
    base_url: _BaseUrl = None,
    compress: CompressFlag = False,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Make a tape from Binance's public archive. Checks each file, and resumes if run again."""
    from platformdirs import user_cache_path

    from tapewise.replay import download as archive

    if not symbols:
        raise InputError(
            f"name the folder to write after the symbols, as in: tapewise tape download {out} my-tape"
        )
    kinds = [kind.strip() for kind in data.split(",")]
    paths = archive.archive_paths(symbols, start.date(), (end or start).date(), market, kinds)
    prepare(out, overwrite)
    cache = cache.expanduser() if cache else user_cache_path("tapewise") / "binance"
    with progress("Downloading") as update:
        files = archive.download(paths, cache, archive.ARCHIVE_URL if base_url is None else base_url, update)
    say(f"The checked zips stay in {cache}, and can be deleted.")
    import_and_save(files, out, {}, compress, overwrite, as_json)
