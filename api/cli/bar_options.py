"""The flags of `--bars`, which several commands take."""

from pathlib import Path
from typing import Annotated, Any

import typer


def _flag(*names: str, **terms: Any) -> Any:
    return typer.Option(*names, rich_help_panel="Price bars", **terms)


File = Annotated[Path | None, _flag(help="A file of daily or intraday bars, in place of a tape.")]
Symbols = Annotated[list[str] | None, _flag("--symbol", help="A ticker. Repeat it for several.")]
PriceColumn = Annotated[list[str] | None, _flag(help="The column of prices.", show_default="the close")]
Start = Annotated[str | None, _flag(metavar="DATE", help="Leave out the bars before this.")]
End = Annotated[str | None, _flag(metavar="DATE", help="Leave out the bars from this on.")]
DateOrder = Annotated[str | None, _flag(help="dmy or mdy, for dates that can be read both ways.")]
Decimal = Annotated[str | None, _flag(help="The decimal mark, for numbers that can be read both ways.")]
Timezone = Annotated[str | None, _flag(help="The zone of times that name none.", show_default="UTC")]
WindowSize = Annotated[int | None, _flag(help="How many bars the policy sees.", show_default="30")]
Allocation = Annotated[
    str | None, _flag(help="How buys share the cash: equal or in-order.", show_default="equal")
]
Threshold = Annotated[float | None, _flag(help="Sell everything while turbulence is this high.")]
RiskColumn = Annotated[
    str | None, _flag(help="The column to take for it, such as vix.", show_default="turbulence")
]
CostBps = Annotated[float | None, _flag(help="The cost of each buy and sale.", show_default="10")]
Fill = Annotated[
    str | None,
    _flag(help="close, as the env fills, or next-open.", show_default="close in gate, next-open in run"),
]
