"""A job's flags, from the command line or as keywords, and the data and the venue that they name."""

import difflib
import os
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from tapewise.training.learning.task_fields import TASK_FIELDS
from tapewise.venue.errors import InputError

if TYPE_CHECKING:  # the command line imports this module, and `--help` must be quick
    from tapewise.venue.stack import VenueStack
    from tapewise.workflows.datasets.dataset import Dataset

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


def new_stack(data: "Dataset", flags: Flags, usual: "VenueStack | None" = None) -> "VenueStack":
    """The venue that the flags name. What they leave out is `usual`'s, or else the data's."""
    stack = on_venue(flags.get("venue"), usual or data.usual_stack(), flags.get("equity"))
    data.check_venue(stack.profile)
    return _with_costs(stack, flags)


def _with_costs(stack: "VenueStack", flags: Flags) -> "VenueStack":
    from tapewise.venue.stack import VenueStack

    if (bps := flags.get("cost_bps")) is None:
        return stack
    if not 0 <= bps < 10_000:
        raise InputError(f"--cost-bps must be from 0 to below 10,000, not {bps:g}")
    return VenueStack(
        stack.profile.with_costs({1: (bps / 10_000, bps / 10_000)}), 1, stack.account().equity()
    )
