"""`tapewise report`, `export`, `calibrate` and `prune`"""

from enum import StrEnum, auto
from pathlib import Path
from typing import Annotated

import typer

from tapewise.cli.output import JsonFlag, print_facts, print_json

_State = Annotated[Path, typer.Argument(help="A run's state folder.")]


class _Format(StrEnum):
    CSV = auto()
    PARQUET = auto()


def report(
    state: _State,
    out: Annotated[Path, typer.Option(help="The HTML file to write.")] = Path("report.html"),
    as_json: JsonFlag = False,
) -> None:
    """Draw a run, finished or not, as one HTML file."""
    from tapewise.workflows.runs.report import write_run_report

    title, summary, facts = write_run_report(state, out)
    if as_json:
        print_json(summary | {"report": str(out)})
    else:
        print_facts(title, [*facts, ("report", str(out))])


def export(
    state: _State,
    out: Annotated[Path, typer.Argument(help="The folder to write the tables to.")],
    file_format: Annotated[_Format, typer.Option("--format", case_sensitive=False)] = _Format.CSV,
    as_json: JsonFlag = False,
) -> None:
    """Write a run's fills, funding, equity, orders, events and latest decisions as tables."""
    from tapewise.workflows.runs.tables import export_run

    rows = export_run(state, out, file_format)
    if as_json:
        print_json(rows)
    else:
        print_facts(
            f"Wrote {out}", [(f"{name}.{file_format}", f"{count:,} rows") for name, count in rows.items()]
        )


def calibrate(
    state: _State,
    out: Annotated[Path, typer.Option(help="The venue profile to write.")] = Path("calibrated.toml"),
    as_json: JsonFlag = False,
) -> None:
    """Fit latency and slippage from a live run into a venue profile, for `train --venue`."""
    from tapewise.workflows.runs.calibration import calibrate_run

    fit = calibrate_run(state, out)
    if as_json:
        print_json(fit._asdict() | {"profile": str(out)})
        return
    low, high = fit.latency_range_ms
    latency = f"{fit.latency_ms:,.1f} ms, mostly {low:,.1f} to {high:,.1f}"
    latency += f"; the run assumed {fit.assumed_latency_ms:,.1f}"
    slippage = f"left at {fit.slippage_bps:g} bps: only {fit.taker_orders} orders took liquidity"
    if (measured := fit.measured_slippage_bps) is not None:
        slippage = f"{fit.slippage_bps:.3f} bps; {fit.taker_orders:,} taker orders show {measured:+.3f}"
    facts = [("latency", latency), ("slippage", slippage), ("next", f"tapewise train --venue {out} ...")]
    print_facts(f"Wrote {out}, from {fit.orders:,} orders", facts)


def prune(
    state: _State,
    keep: Annotated[
        str, typer.Option(metavar="SPAN", help="How much to keep, back from the latest.")
    ] = "30d",
    as_json: JsonFlag = False,
) -> None:
    """Delete a stopped run's old fills, orders and events. It still resumes as before."""
    from tapewise.venue.units import duration_ns
    from tapewise.workflows.runs.pruning import prune_run

    done = prune_run(state, duration_ns(keep, "--keep"))
    if as_json:
        print_json(done)
    else:
        sizes = f"{done['bytes_before'] / 1e6:,.1f} MB to {done['bytes'] / 1e6:,.1f} MB"
        print_facts(f"Pruned {state}", [("deleted", f"{done['rows_deleted']:,} rows"), ("size", sizes)])
