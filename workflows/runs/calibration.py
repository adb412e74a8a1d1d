"""From a live run's orders to a venue profile that treats orders as the exchange did."""

from pathlib import Path
from statistics import fmean, median, quantiles
from typing import NamedTuple

import tomli_w

from tapewise.service.execution.twin.gap import MIN_ORDERS, price_gap_bps
from tapewise.service.persistence.records import RunRecord
from tapewise.venue.errors import InputError
from tapewise.venue.files import write_whole
from tapewise.venue.profile import MAX_LATENCY_MS, LatencyDistribution, VenueProfile
from tapewise.workflows.runs.reading import journal_in, latest_comparisons

_FIRST_WORDS = "# Fitted by tapewise calibrate"


class Fit(NamedTuple):
    orders: int
    latency_ms: float  # the median
    latency_range_ms: tuple[float, float]
    assumed_latency_ms: float
    taker_orders: int
    measured_slippage_bps: float | None
    slippage_bps: float


def calibrate_run(state: Path, out: Path) -> Fit:
    out = out.expanduser()
    if out.suffix.lower() != ".toml":
        raise InputError(f"a venue profile is a .toml file, and {out} is not: choose another name")
    if out.exists() and not (out.is_file() and out.read_bytes().startswith(_FIRST_WORDS.encode())):
        raise InputError(f"{out} exists and was not written by calibrate: choose another name")
    with journal_in(state) as journal:
        run = journal.find(RunRecord)
        orders = latest_comparisons(journal)
    if not (run and run.is_live):
        raise InputError(
            f"{state} is not from `run --live`, and only real orders can calibrate the simulator"
        )
    assumed = VenueProfile.model_validate_json(run.profile)
    delays_ms = [order.live_latency_ms for order in orders if order.live_latency_ms is not None]
    if len(delays_ms) < MIN_ORDERS:
        raise InputError(f"{state} has {len(delays_ms)} accepted orders, and calibrating needs {MIN_ORDERS}")

    # Every twentieth, without the ends: an order sent in a quiet spell looks slower than it was.
    samples = [
        round(min(max(ms, 0), MAX_LATENCY_MS), 3) for ms in quantiles(delays_ms, n=20, method="inclusive")
    ]
    slips = [gap for order in orders if (gap := price_gap_bps(order, order.hindsight_price)) is not None]
    measured = fmean(slips) if len(slips) >= MIN_ORDERS else None
    slippage = assumed.slippage_bps if measured is None else round(max(measured, 0.0), 3)

    fitted = assumed.model_dump(mode="json", exclude_defaults=True, exclude_none=True)
    fitted |= {"latency_ms": {"samples": samples}, "slippage_bps": slippage}
    write_whole(
        out, f"{_FIRST_WORDS}, from {len(delays_ms):,} live orders.\n{tomli_w.dumps(fitted)}".encode()
    )
    before = assumed.latency_ms
    assumed_ms = median(before.quantiles_ms()) if isinstance(before, LatencyDistribution) else before
    return Fit(
        len(delays_ms), median(samples), (samples[0], samples[-1]), assumed_ms, len(slips), measured, slippage
    )
