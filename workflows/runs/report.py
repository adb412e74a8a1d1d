"""A run's journal, drawn."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import plotly.graph_objects as go
import polars as pl
from numpy.typing import NDArray

from tapewise.service.execution.twin.gap import TwinGap
from tapewise.service.execution.twin.wording import gap_facts
from tapewise.service.monitoring.wording import money_facts
from tapewise.service.persistence.records import Comparison, RunRecord
from tapewise.training.evaluation.scores import drawdown_pct
from tapewise.training.report import drawing
from tapewise.training.report.drawing import AMBER, SYMBOLS_DRAWN, Chart, most_traded_note
from tapewise.training.report.page import check_report_path, write_report
from tapewise.training.report.thinning import sample
from tapewise.training.report.wording import Summary
from tapewise.venue.errors import InputError
from tapewise.venue.formatting import percent
from tapewise.venue.units import MS_NS
from tapewise.workflows.runs.reading import journal_in, latest_comparisons
from tapewise.workflows.runs.summary import summary_of
from tapewise.workflows.runs.tables import read_table

_EVENTS_SHOWN = 200


def write_run_report(state: Path, out: Path) -> tuple[str, dict[str, Any], list[tuple[str, str]]]:
    """Return the run's title, its summary, and the facts at the head of the page."""
    check_report_path(out)
    with journal_in(state) as journal:
        run, summary = journal.find(RunRecord), summary_of(journal)
        curve, fills, events = (read_table(journal, name) for name in ("equity", "fills", "events"))
        orders = latest_comparisons(journal)
    if not (run and summary and len(curve)):
        raise InputError(f"the run in {state} has saved no market event yet, so there is nothing to draw")
    if run.is_live:
        summary["twin"] = TwinGap.of(orders)._asdict() | {"pnl_gap": curve["twin_gap"][-1]}
    facts = list(_facts(summary, curve, fills))
    warnings = [summary["risk_reason"]] if summary.get("restriction") else []
    latest = events.reverse().head(_EVENTS_SHOWN).rows()
    rows: list[tuple[str, ...]] = [(f"{time:%Y-%m-%d %H:%M:%S}", text) for time, text in latest]
    write_report(
        out,
        run.title,
        Summary("", [], facts, ("time", "event") if rows else (), rows, warnings),
        [*_account(curve, run.is_live), *_fills(fills, curve), *_twin(orders)],
        footnote="The twin is a simulation." if run.is_live else "Fills are simulated.",
    )
    return run.title, summary, facts


def _facts(summary: Mapping[str, Any], curve: pl.DataFrame, fills: pl.DataFrame) -> Iterator[tuple[str, str]]:
    yield "period", f"{curve['time'][0]:%Y-%m-%d %H:%M} to {curve['time'][-1]:%Y-%m-%d %H:%M} UTC"
    yield "fills in the journal", f"{len(fills):,}, of which {(fills['kind'] == 'maker').sum():,} as maker"
    yield from money_facts(summary)
    yield (
        "max drawdown",
        f"{percent(drawdown_pct(_without_transfers(curve)).max(), '')}, over {len(curve):,} samples",
    )
    held = [f"{qty:+,.10g} of {name}" for name, qty in summary.get("positions", {}).items() if qty]
    yield "positions", ", ".join(held) or "flat"
    yield from gap_facts(summary["twin"]) if "twin" in summary else ()


def _without_transfers(curve: pl.DataFrame) -> NDArray[np.float64]:
    """A withdrawal is no drawdown, so this compounds only what trading made of each sample's equity."""
    equity = curve["equity"].to_numpy()
    paid_in = np.diff(curve["transfers"].to_numpy())
    growth = np.divide(equity[1:] - paid_in, equity[:-1], out=np.ones(len(paid_in)), where=equity[:-1] > 0)
    return np.cumprod([equity[0], *growth])


def _account(curve: pl.DataFrame, has_twin: bool) -> Iterator[Chart]:
    times, equity = curve["time"].cast(pl.Int64).to_numpy(), curve["equity"].to_numpy()
    lines = [drawing.line("equity", times, equity, drawing.BLUE, width=2.2)]
    if has_twin:
        lines.append(
            drawing.line("with the twin's fills", times, equity - curve["twin_gap"].to_numpy(), AMBER)
        )
    yield Chart("Equity", "", drawing.timeline(lines, 340))
    yield drawing.drawdown(times, _without_transfers(curve))
    costs = [
        drawing.line(name, times, curve[name].to_numpy(), colour)
        for name, colour in (("fees", drawing.LOSS), ("funding", AMBER))
    ]
    yield Chart("Costs so far", "", drawing.timeline(costs, 200))


def _fills(fills: pl.DataFrame, curve: pl.DataFrame) -> Iterator[Chart]:
    span_ms = curve["time"].gather([0, -1]).dt.epoch("ms")
    by_symbol = sorted(fills.partition_by("symbol"), key=len, reverse=True)
    for own in by_symbol[:SYMBOLS_DRAWN]:
        shown = own[sample(len(own))]
        marks = [go.Scatter(x=span_ms.to_numpy(), y=[None, None], showlegend=False)]  # lines the charts up
        for side, colour, shape in (
            ("buy", drawing.GAIN, "triangle-up"),
            ("sell", drawing.LOSS, "triangle-down"),
        ):
            deals, marker = shown.filter(side=side), {"color": colour, "symbol": shape, "size": 7}
            x, y = deals["time"].dt.epoch("ms").to_numpy(), deals["price"].to_numpy()
            marks.append(go.Scatter(x=x, y=y, name=side, mode="markers", marker=marker))
        note = f"{len(shown):,} of {len(own):,}, evenly chosen." if len(shown) < len(own) else ""
        note = f"{most_traded_note(len(by_symbol)) * (own is by_symbol[0])} {note}".strip()
        yield Chart(f"Fills of {own['symbol'][0]}", note, drawing.timeline(marks, 280))


def _twin(orders: list[Comparison]) -> Iterator[Chart]:
    """Each point is the mean, or for latency the median, of a stretch of orders."""
    if not orders:
        return
    stretches = np.array_split(np.arange(len(orders)), min(-(-len(orders) // 5), 200))
    gaps = [TwinGap.of(orders[places[0] : places[-1] + 1])._asdict() for places in stretches]
    times_ms = np.array([orders[places[-1]].ts_ns // MS_NS for places in stretches])
    note = f"Each point stands for {len(stretches[0])} orders."
    for title, keys, axis in (
        ("Latency", {"live": "live_latency_ms", "twin": "twin_latency_ms"}, {"yaxis_ticksuffix": " ms"}),
        ("Fill rate", {"live": "live_fill_rate", "twin": "twin_fill_rate"}, {"yaxis_tickformat": ".0%"}),
        ("Live prices worse than the twin's", {"gap": "price_gap_bps"}, {"yaxis_ticksuffix": " bps"}),
        ("Loss against the twin, per value traded", {"gap": "cost_gap_bps"}, {"yaxis_ticksuffix": " bps"}),
    ):
        lines = [
            go.Scatter(x=times_ms, y=[gap[key] for gap in gaps], name=name, line={"color": colour})
            for (name, key), colour in zip(keys.items(), (drawing.BLUE, AMBER), strict=False)
        ]
        yield Chart(title, note, drawing.timeline(lines, 240, yaxis_rangemode="tozero", **axis), False)
