"""The flags of `--bars`, which several commands take."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer


def _flag(*names: str, **terms: Any) -> Any:
    return typer.Option(*names, rich_help_panel="Price bars", **terms)


Symbols = Annotated[list[str] | None, _flag("--symbol", help="A ticker. Repeat it for several.")]
Fill = Annotated[
    str | None,
    _flag(help="close, as the env fills, or next-open.", show_default="close in gate, next-open in run"),
]


@dataclass(frozen=True)
class BarFlags:
    bars: Annotated[Path | None, _flag(help="A file of daily or intraday bars, in place of a tape.")] = None
    price_column: Annotated[
        list[str] | None, _flag(help="The column of prices.", show_default="the close")
    ] = None
    start: Annotated[str | None, _flag(metavar="DATE", help="Leave out the bars before this.")] = None
    end: Annotated[str | None, _flag(metavar="DATE", help="Leave out the bars from this on.")] = None
    date_order: Annotated[str | None, _flag(help="dmy or mdy, for dates that can be read both ways.")] = None
    decimal: Annotated[
        str | None, _flag(help="The decimal mark, for numbers that can be read both ways.")
    ] = None
    timezone: Annotated[str | None, _flag(help="The zone of times that name none.", show_default="UTC")] = (
        None
    )


@dataclass(frozen=True)
class BarTrainingFlags(BarFlags):
    window_size: Annotated[int | None, _flag(help="How many bars the policy sees.", show_default="30")] = None
    allocation: Annotated[
        str | None, _flag(help="How buys share the cash: equal or in-order.", show_default="equal")
    ] = None
    turbulence_threshold: Annotated[
        float | None, _flag(help="Sell everything while turbulence is this high.")
    ] = None
    risk_column: Annotated[
        str | None, _flag(help="The column to take for it, such as vix.", show_default="turbulence")
    ] = None
    cost_bps: Annotated[float | None, _flag(help="The cost of each buy and sale.", show_default="10")] = None
