"""The flags of `--bars`, which several commands take."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tapewise.cli.output import say
from tapewise.venue.errors import InputError

if TYPE_CHECKING:
    from tapewise.replay.bars.bars import Bars
    from tapewise.replay.bars.options import BarOptions
    from tapewise.strategies.bundles.bundle import Bundle
    from tapewise.venue.stack import VenueStack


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

READING = "price_column", "start", "end", "date_order", "decimal", "timezone"
_FOR_BARS = *READING, "window_size", "allocation", "turbulence_threshold", "risk_column", "cost_bps", "fill"
_OF_A_POLICY = "decision_interval", "decide_every", "position_value", "max_offset_ticks", "features", "reward"
_FOR_TAPES = *_OF_A_POLICY, "live", "builder"


def check_source(flags: Mapping[str, Any], is_needed: bool = True, also_for_bars: str | None = None) -> None:
    """One of --tape and --bars, and no flag that belongs to the other."""
    has_bars = flags["bars"] is not None
    if has_bars and flags["tape"] is not None:
        raise InputError("give --tape or --bars, not both")
    if is_needed and not has_bars and flags["tape"] is None:
        raise InputError("there is no data: give --tape TAPE, or --bars FILE")
    for name in _FOR_TAPES if has_bars else (*_FOR_BARS, also_for_bars or ""):
        if flags.get(name) is not None and flags[name] is not False:
            flag = "--" + ("symbol" if name == "symbols" else name.replace("_", "-"))
            raise InputError(f"{flag} does not go with --bars" if has_bars else f"{flag} needs --bars")


def reading_options(flags: Mapping[str, Any]) -> "BarOptions":
    from tapewise.replay.bars.options import BarOptions

    return BarOptions.checked({name: flags[name] for name in BarOptions.model_fields})


def open_bars(flags: Mapping[str, Any]) -> "Bars":
    from tapewise.replay.bars.reading import COMPUTED_RISK, read_bars

    is_limited = flags.get("turbulence_threshold") is not None
    if flags.get("risk_column") and not is_limited:
        raise InputError("--risk-column needs --turbulence-threshold")
    risk_column = (flags["risk_column"] or COMPUTED_RISK) if is_limited else None
    bars = read_bars(flags["bars"], reading_options(flags), risk_column).on_grid()
    say(bars.described(flags["bars"].name))
    return bars


def open_bars_for(bundle: "Bundle", stack: "VenueStack", flags: Mapping[str, Any]) -> tuple["Bundle", "Bars"]:
    from tapewise.strategies.bundles.fitting import fit_to_bars

    path, options = flags["bars"], reading_options(flags)
    bundle, bars = fit_to_bars(bundle, path, options, stack.profile, flags["allow_mismatch"])
    say(bars.described(path.name))
    return bundle, bars


def spot_stack(flags: Mapping[str, Any]) -> "VenueStack":
    from tapewise.strategies.bars.settings import DEFAULT_CASH
    from tapewise.strategies.bundles.fitting import check_spot
    from tapewise.venue.stack import VenueStack

    bps, venue = flags.get("cost_bps"), flags["venue"] or "spot"
    equity = DEFAULT_CASH if flags.get("equity") is None else flags["equity"]
    check_spot(VenueStack.from_venue(venue).profile)
    if bps is not None and not 0 <= bps < 10_000:
        raise InputError(f"--cost-bps must be from 0 to below 10,000, not {bps:g}")
    costs = {} if bps is None else dict.fromkeys(("buy_cost_pct", "sell_cost_pct"), bps / 10_000)
    return VenueStack.from_venue(venue, 1, equity, **costs)
