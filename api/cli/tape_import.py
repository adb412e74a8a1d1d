"""`tapewise tape import`"""

from pathlib import Path
from typing import Annotated, Any

import typer

from tapewise.cli.output import JsonFlag, progress
from tapewise.cli.tape_output import CompressFlag, OutArgument, OverwriteFlag, prepare, save_and_show
from tapewise.venue.errors import InputError

_READING, _SYMBOLS = "Where a file is ambiguous", "Symbols and units"


def _option(panel: str, metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel=panel, show_default=False)


_Sources = Annotated[
    list[Path] | None, typer.Argument(metavar="SOURCE", help="Files, folders of files, or tapes.")
]
_Columns = Annotated[
    str | None,
    _option(_READING, "ROLES", "The columns in order (time,price,qty,_,side) or by name (price=Px,qty=Vol)."),
]
_TimeUnit = Annotated[
    str | None, _option(_READING, "UNIT", "Of numeric times: s, ms, us, ns, or a spreadsheet's days.")
]
_Timezone = Annotated[
    str | None, _option(_READING, "ZONE", "Of times that name none: Asia/Tokyo, or +09:00.")
]
_DateOrder = Annotated[str | None, _option(_READING, "ORDER", "Of dates such as 03/04/2024: dmy or mdy.")]
_Decimal = Annotated[str | None, _option(_READING, "MARK", "The decimal mark: a point or a comma.")]
_TakerBuy = Annotated[
    str | None, _option(_READING, "VALUE", "The side's value for a taker's buy, such as 0.")
]
_FlipSides = Annotated[
    bool,
    typer.Option(
        "--flip-sides", help="Swap buys and sells: the side is the maker's.", rich_help_panel=_READING
    ),
]
_SkipBadRows = Annotated[
    bool,
    typer.Option(
        "--skip-bad-rows", help="Leave out and count rows that cannot be read.", rich_help_panel=_READING
    ),
]
_Interval = Annotated[str | None, _option(_READING, "SPAN", "Of candles: how long each lasts, such as 5m.")]
_PriceColumn = Annotated[
    list[str] | None, _option(_READING, "NAME", "Of candles: the column to take for the close.")
]
_Symbol = Annotated[
    list[str] | None, _option(_SYMBOLS, "NAME", "Name the symbol: once, or once for each SOURCE.")
]
_TickSize = Annotated[float | None, _option(_SYMBOLS, "X", "The price step, in place of the inferred one.")]
_LotSize = Annotated[float | None, _option(_SYMBOLS, "X", "The quantity step, in place of the inferred one.")]
_Inverse = Annotated[
    float | None, _option(_SYMBOLS, "USD", "Sizes are inverse contracts, each worth this much.")
]
_ContractSize = Annotated[float | None, _option(_SYMBOLS, "COINS", "Sizes are contracts of this many coins.")]
_PriceScale = Annotated[
    float, _option(_SYMBOLS, "X", "Multiply prices, as by 1000 to fit them in 8 decimals.")
]
_QtyScale = Annotated[float, _option(_SYMBOLS, "X", "Multiply quantities, as by 0.001 to count thousands.")]
_Aggregate = Annotated[
    bool,
    typer.Option("--aggregate", help="Join neighbouring prints of one time, price and side, like aggTrades."),
]


def import_(
    sources: _Sources = None,
    *,
    out: OutArgument,
    columns: _Columns = None,
    time_unit: _TimeUnit = None,
    timezone: _Timezone = None,
    date_order: _DateOrder = None,
    decimal: _Decimal = None,
    taker_buy: _TakerBuy = None,
    flip_sides: _FlipSides = False,
    skip_bad_rows: _SkipBadRows = False,
    interval: _Interval = None,
    price_column: _PriceColumn = None,
    symbol: _Symbol = None,
    tick_size: _TickSize = None,
    lot_size: _LotSize = None,
    inverse: _Inverse = None,
    contract_size: _ContractSize = None,
    price_scale: _PriceScale = 1.0,
    qty_scale: _QtyScale = 1.0,
    aggregate: _Aggregate = False,
    compress: CompressFlag = False,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Merge files of trades, books, candles and funding rates into one tape, and say what was understood.

    Knows the layouts of Binance, Bybit, OKX, Kraken, Tardis, freqtrade and ccxt, and any table with
    recognisable columns, as CSV, JSON, JSON lines, Parquet or Feather, plain or packed.
    """
    given = locals()
    from dataclasses import fields

    from tapewise.replay.importing.options import ImportOptions

    if not sources:
        raise InputError(
            f"name the folder to write after the files, as in: tapewise tape import {out} my-tape"
        )
    options = {field.name: given[field.name] for field in fields(ImportOptions)}
    import_and_save(sources, out, options, compress, overwrite, as_json)


def import_and_save(
    sources: list[Path], out: Path, options: dict[str, Any], compress: bool, overwrite: bool, as_json: bool
) -> None:
    from tapewise.replay.importing.assemble import import_files

    scratch = prepare(out, overwrite)
    with progress("Reading") as update:
        tape = import_files(sources, progress=update, scratch=scratch, **options)
    save_and_show(tape, out, compress, overwrite, as_json)
