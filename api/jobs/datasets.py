"""From a job's flags to its data. This alone asks which kind they name."""

import os
from pathlib import Path
from typing import Any

from tapewise.jobs.flags import OF_A_BAR_POLICY, OF_A_POLICY, READING, Flags, Say
from tapewise.replay.periods import periods_of
from tapewise.replay.tape import Tape, is_frame
from tapewise.venue.errors import InputError
from tapewise.workflows.datasets.dataset import Dataset
from tapewise.workflows.datasets.tapes import TapeDataset

_FOR_BARS, _FOR_TAPES = (*READING, *OF_A_BAR_POLICY, "fill"), (*OF_A_POLICY, "live", "builder")


def has_data(flags: Flags) -> bool:
    return flags.get("bars") is not None or flags.get("tape") is not None


def dataset_of(flags: Flags, *, is_for_bundles: bool = False, takes_periods: bool = False) -> Dataset:
    """It is read at its first use. A bundle knows its own symbols on a tape."""
    has_bars, tape = flags.get("bars") is not None, flags.get("tape")
    if has_bars and tape is not None:
        raise InputError("give --tape or --bars, not both")
    if not has_data(flags):
        raise InputError("there is no data: give --tape TAPE, or --bars FILE")
    for name in _FOR_TAPES if has_bars else (*_FOR_BARS, "symbols" * is_for_bundles):
        if flags.get(name) is not None and flags[name] is not False:
            flag = "--" + ("symbol" if name == "symbols" else name.replace("_", "-"))
            raise InputError(f"{flag} does not go with --bars" if has_bars else f"{flag} needs --bars")
    if has_bars:
        return _of_bars(flags)
    read = (lambda: _periods(tape)) if takes_periods else (lambda: [Tape.open(flags["tape"])])
    return TapeDataset(read, _name_of(tape, "the tape"), flags.get("symbols") or ())


def describe(data: Dataset, say: Say) -> None:
    if data.description:
        say(data.description)


def _of_bars(flags: Flags) -> Dataset:
    from tapewise.replay.bars.options import BarOptions  # these bring polars
    from tapewise.replay.bars.reading import COMPUTED_RISK
    from tapewise.workflows.stocks.dataset import BarDataset

    is_limited = flags.get("turbulence_threshold") is not None
    if flags.get("risk_column") and not is_limited:
        raise InputError("--risk-column needs --turbulence-threshold")
    options = BarOptions.checked({name: flags.get(name) for name in BarOptions.model_fields})
    risk_column = (flags.get("risk_column") or COMPUTED_RISK) if is_limited else None
    return BarDataset(flags["bars"], options, _name_of(flags["bars"], "the bars"), risk_column)


def _periods(tapes: Any) -> list[Tape]:
    """From one tape, or from a list of them. A list of rows is one tape."""
    is_list = isinstance(tapes, list | tuple) and len(tapes) > 0
    are_tapes = is_list and all(isinstance(t, Tape | str | os.PathLike) or is_frame(t) for t in tapes)
    listed = enumerate(tapes if are_tapes else [tapes], 1)
    return periods_of([(_name_of(tape, f"tape {place}"), Tape.open(tape)) for place, tape in listed])


def _name_of(source: Any, otherwise: str) -> str:
    return Path(source).name if isinstance(source, str | os.PathLike) else otherwise
