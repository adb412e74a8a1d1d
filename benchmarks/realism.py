"""How far trades-only matching is from matching on the true book. docs/simulator.md has the results.

TAPEWISE_SAMPLE_DATA=folder python benchmarks/realism.py [--moments N] [--peer]
"""

import argparse
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from realism_orders import LIFETIMES_S, Outcome, Recording

from tapewise.replay.tape import Tape
from tapewise.venue.profile import load_profile

RECORDINGS = {"BTC": "btcusdt_20240808.gz", "ETH": "ethusdt_20240808.gz"}
PROMPTS = ("clock", "prints")
TAKER_NOTIONALS = (1_000, 10_000, 100_000, 1_000_000)
MAKER_NOTIONALS = (1_000, 100_000)
BEHIND_BPS = (0, 0.5, 2)
MAX_EXTRA_COST_BPS = 0.5
MIN_FILL_RATIO = 0.5


class TakerRow(NamedTuple):
    prompt: str
    notional: str
    book_bps: float
    trades_bps: float

    def is_within_bounds(self) -> bool:
        return 0 <= self.trades_bps - self.book_bps <= MAX_EXTRA_COST_BPS

    def cells(self) -> list[str]:
        extra = f"{self.trades_bps - self.book_bps:+.3f}"
        return [
            self.prompt,
            self.notional,
            f"{self.book_bps:.3f}",
            f"{self.trades_bps:.3f}",
            _flagged(extra, self),
        ]


class MakerRow(NamedTuple):
    prompt: str
    behind: str
    lifetime: str
    book_fills: int
    trades_fills: int
    book_qty: int
    trades_qty: int

    def is_within_bounds(self) -> bool:
        return MIN_FILL_RATIO * self.book_fills <= self.trades_fills <= self.book_fills

    def cells(self) -> list[str]:
        ratio = _flagged(f"{self.trades_fills / self.book_fills:.3f}", self)
        counts = f"{self.book_fills:,}", f"{self.trades_fills:,}"
        return [
            self.prompt,
            self.behind,
            self.lifetime,
            *counts,
            ratio,
            f"{self.trades_qty / self.book_qty:.3f}",
        ]


def open_recording(sample_data: Path, name: str) -> Recording:
    # One order at a time needs only small tables, which makes the venue quick to copy.
    profile = load_profile("binance_um_futures", max_working_orders=1)
    return Recording(Tape.open(sample_data / "market/books/binance_ws" / RECORDINGS[name]), profile)


def taker_rows(recording: Recording, count: int) -> list[TakerRow]:
    """The last row is the mean of the others."""
    rows = []
    for prompt in PROMPTS:
        moments = recording.moments(prompt, count)
        for notional in TAKER_NOTIONALS:
            runs = recording.run_both_ways(recording.market_orders(moments, notional))
            rows.append(
                TakerRow(prompt, f"{notional:,}", *(fmean(map(Outcome.cost_bps, run)) for run in runs))
            )
    means = fmean(row.book_bps for row in rows), fmean(row.trades_bps for row in rows)
    return [*rows, TakerRow("all", "all", *means)]


def maker_rows(recording: Recording, count: int) -> list[MakerRow]:
    """The last row is the sum of the others."""
    rows = []
    for prompt in PROMPTS:
        moments = recording.moments(prompt, count)
        for behind_bps in BEHIND_BPS:
            runs = recording.run_both_ways(recording.resting_orders(moments, MAKER_NOTIONALS, behind_bps))
            for lifetime_s in LIFETIMES_S:
                filled = [[outcome.filled_within(lifetime_s) for outcome in run] for run in runs]
                counts = (sum(qty > 0 for qty in run) for run in filled)
                rows.append(
                    MakerRow(prompt, f"{behind_bps} bp", f"{lifetime_s} s", *counts, *map(sum, filled))
                )
    return [*rows, MakerRow("all", "all", "all", *map(sum, zip(*(row[3:] for row in rows), strict=True)))]


def _flagged(text: str, row: TakerRow | MakerRow) -> str:
    return text if row.is_within_bounds() else f"**{text}**"


def _table(header: str, rows: Iterable[list[str]]) -> Iterator[str]:
    names = header.split(", ")
    for cells in (names, ["---"] * len(names), *rows):
        yield f"| {' | '.join(cells)} |"


def _side_by_side(tables: list[list[TakerRow]] | list[list[MakerRow]], keys: int) -> Iterator[list[str]]:
    return (btc.cells() + eth.cells()[keys:] for btc, eth in zip(*tables, strict=True))


def compare_matching(recordings: list[Recording], count: int) -> bool:
    takers = [taker_rows(recording, count) for recording in recordings]
    header = "Sent by, USDT, BTC book, BTC trades, Extra, ETH book, ETH trades, Extra"
    print(*_table(header, _side_by_side(takers, keys=2)), "", sep="\n")
    makers = [maker_rows(recording, count) for recording in recordings]
    header = (
        "Sent by, Behind, Life, BTC book, BTC trades, Ratio, By size, ETH book, ETH trades, Ratio, By size"
    )
    print(*_table(header, _side_by_side(makers, keys=3)), sep="\n")
    return all(rows[-1].is_within_bounds() for rows in (*takers, *makers))


def compare_with_peer(recordings: list[Recording], count: int) -> bool:
    from realism_peer import UNEXPLAINED, VERDICTS, verdicts  # needs the bench extra

    tallies = []
    for recording in recordings:
        trials = [
            trial
            for prompt in PROMPTS
            for behind_bps in BEHIND_BPS
            for trial in recording.resting_orders(
                recording.moments(prompt, count), MAKER_NOTIONALS, behind_bps
            )
        ]
        tallies.append(verdicts(recording, sorted(trials)))
    rows = ([verdict, *(f"{tally[verdict]:,}" for tally in tallies)] for verdict in VERDICTS)
    print(*_table("Orders, BTC, ETH", rows), sep="\n")
    return not any(tally[UNEXPLAINED] for tally in tallies)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--moments", type=int, default=500, help="how many times each order is tried")
    parser.add_argument("--peer", action="store_true", help="compare book matching with hftbacktest instead")
    options = parser.parse_args()
    if not os.environ.get("TAPEWISE_SAMPLE_DATA"):
        parser.error("set TAPEWISE_SAMPLE_DATA to the folder that holds market/books/binance_ws")
    if options.moments < 50:
        parser.error("--moments must be at least 50, so that every kind of order gets fills")
    recordings = [open_recording(Path(os.environ["TAPEWISE_SAMPLE_DATA"]), name) for name in RECORDINGS]
    compare = compare_with_peer if options.peer else compare_matching
    return 0 if compare(recordings, options.moments) else 1


if __name__ == "__main__":
    sys.exit(main())
