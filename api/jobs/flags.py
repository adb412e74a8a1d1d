"""A job's flags, from the command line or as keywords, and the data and the venue that they name."""

import difflib
import os
import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from tapewise.training.learning.task_fields import TASK_FIELDS
from tapewise.venue.errors import InputError

if TYPE_CHECKING:  # the command line imports this module, and `--help` must be quick
    from tapewise.replay.bars.bars import Bars
    from tapewise.replay.bars.options import BarOptions
    from tapewise.strategies.bundles.bundle import Bundle
    from tapewise.venue.stack import VenueStack

Flags: TypeAlias = Mapping[str, Any]  # one that is None or missing was not given
Say: TypeAlias = Callable[[str], None]

READING = "price_column", "start", "end", "date_order", "decimal", "timezone"
OF_DATA = "tape", "bars", "symbols", "venue", *READING
OF_A_BAR_POLICY = "window_size", "allocation", "turbulence_threshold", "risk_column", "cost_bps"
OF_A_POLICY = (
    "decision_interval",
    "decide_every",
    "position_value",
    "max_offset_ticks",
    "features",
    "reward",
    *TASK_FIELDS,
)
_FOR_BARS, _FOR_TAPES = (*READING, *OF_A_BAR_POLICY, "fill"), (*OF_A_POLICY, "live", "builder")
_TICKER = re.compile(r"(?<![A-Za-z0-9])[A-Z]{1,5}(?![A-Za-z0-9])")
_PATHS = "out", "report", "decisions", "tensorboard"


def from_keywords(job: str, keywords: Flags, known: Collection[str]) -> dict[str, Any]:
    flags = {("symbols" if name == "symbol" else name): value for name, value in keywords.items()}
    for name in flags.keys() - {*known, "progress"}:
        near = difflib.get_close_matches(name, known, n=1)
        hint = f"did you mean {near[0]}?" if near else f"it takes {', '.join(sorted(known))}"
        raise InputError(f"{job}() has no keyword {name}: {hint}")
    if (symbols := flags.get("symbols")) is not None:
        flags["symbols"] = [str(each) for each in ([symbols] if isinstance(symbols, str | int) else symbols)]
    return flags | {name: Path(flags[name]).expanduser() for name in _PATHS if flags.get(name) is not None}


def say_nothing(message: str) -> None:
    """In Python, what was read is among a result's notes."""


def check_source(flags: Flags, is_needed: bool = True, also_for_bars: str | None = None) -> None:
    """One of --tape and --bars, and no flag that belongs to the other."""
    has_bars, has_tape = flags.get("bars") is not None, flags.get("tape") is not None
    if has_bars and has_tape:
        raise InputError("give --tape or --bars, not both")
    if is_needed and not (has_bars or has_tape):
        raise InputError("there is no data: give --tape TAPE, or --bars FILE")
    for name in _FOR_TAPES if has_bars else (*_FOR_BARS, also_for_bars or ""):
        if flags.get(name) is not None and flags[name] is not False:
            flag = "--" + ("symbol" if name == "symbols" else name.replace("_", "-"))
            raise InputError(f"{flag} does not go with --bars" if has_bars else f"{flag} needs --bars")


def source_name(flags: Flags) -> str:
    kind = "tape" if flags.get("bars") is None else "bars"
    return Path(flags[kind]).name if isinstance(flags[kind], str | os.PathLike) else f"the {kind}"


def reading_options(flags: Flags) -> "BarOptions":
    from tapewise.replay.bars.options import BarOptions

    return BarOptions.checked({name: flags.get(name) for name in BarOptions.model_fields})


def open_bars(flags: Flags, say: Say) -> "Bars":
    from tapewise.replay.bars.reading import COMPUTED_RISK, read_bars

    is_limited = flags.get("turbulence_threshold") is not None
    if flags.get("risk_column") and not is_limited:
        raise InputError("--risk-column needs --turbulence-threshold")
    risk_column = (flags.get("risk_column") or COMPUTED_RISK) if is_limited else None
    bars = read_bars(flags["bars"], reading_options(flags), risk_column).on_grid()
    say(bars.described(source_name(flags)))
    return bars


def open_bars_for(bundle: "Bundle", stack: "VenueStack", flags: Flags, say: Say) -> tuple["Bundle", "Bars"]:
    from tapewise.strategies.bundles.fitting import fit_to_bars

    allow_mismatch = bool(flags.get("allow_mismatch"))
    bundle, bars = fit_to_bars(bundle, flags["bars"], reading_options(flags), stack.profile, allow_mismatch)
    say(bars.described(source_name(flags)))
    return bundle, bars


def asset_names(bars: "Bars", flags: Flags) -> tuple[str | None, ...]:
    """For people. An asset with no name takes the ticker in its file's name, or else that name."""
    if bars.names != (None,) or not isinstance(flags["bars"], str | os.PathLike):
        return bars.names
    tickers = _TICKER.findall(stem := source_name(flags).partition(".")[0])
    return (tickers[0] if len(tickers) == 1 else stem,)


def on_venue(venue: Any, usual: "VenueStack", equity: float | None = None) -> "VenueStack":
    """A new account. `venue` is a preset, a profile's path or a stack. What it leaves out is `usual`'s."""
    from tapewise.venue.stack import VenueStack

    like = venue if isinstance(venue, VenueStack) else usual
    equity = like._simulator.blueprint.equity if equity is None else equity
    if venue is None or venue is like:
        return VenueStack(like.profile, 1, equity)
    if not isinstance(venue, str | os.PathLike):
        raise InputError(f"a venue is a preset's name, a profile's path or a VenueStack, not {venue!r:.80}")
    return VenueStack.from_venue(venue, 1, equity)


def new_stack(flags: Flags) -> "VenueStack":
    """For a job that has no bundle to take its venue from."""
    from tapewise.strategies.bars.settings import DEFAULT_CASH
    from tapewise.strategies.bundles.fitting import check_spot
    from tapewise.venue.stack import VenueStack

    if flags.get("bars") is None:
        return on_venue(flags.get("venue"), VenueStack.binance_um_futures(), flags.get("equity"))
    stack = on_venue(flags.get("venue"), VenueStack.spot(1, DEFAULT_CASH), flags.get("equity"))
    check_spot(stack.profile)
    return with_costs(stack, flags)


def with_costs(stack: "VenueStack", flags: Flags) -> "VenueStack":
    from tapewise.venue.stack import VenueStack

    if (bps := flags.get("cost_bps")) is None:
        return stack
    if not 0 <= bps < 10_000:
        raise InputError(f"--cost-bps must be from 0 to below 10,000, not {bps:g}")
    return VenueStack(
        stack.profile.with_costs({1: (bps / 10_000, bps / 10_000)}), 1, stack.account().equity()
    )
