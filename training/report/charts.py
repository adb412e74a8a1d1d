"""The report's charts."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import plotly.graph_objects as go
from numpy.typing import NDArray

from tapewise.replay.tape import Tape
from tapewise.training.evaluation.judge import Evaluation
from tapewise.training.evaluation.rollout import Curve
from tapewise.training.evaluation.scores import drawdown_pct
from tapewise.training.report.thinning import outline, sample
from tapewise.training.report.wording import NAMES
from tapewise.venue.messages import BUY, SELL
from tapewise.venue.units import MS_NS, SCALE

BLUE, GREY, GAIN, LOSS = "#1f5fbf", "#8a93a0", "#0f8a6a", "#d1495b"
_BASELINE_COLOURS = {"flat": GREY, "buy_and_hold": "#d98e04", "random": "#8e6bbf", "next_open": "#5fb0d9"}
_SYMBOLS_DRAWN = 6
_GRID = {"gridcolor": "#e9ecf1", "zerolinecolor": "#c5cbd4"}
STYLE = {
    "template": "none",
    "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#3a4250"},
    "margin": {"l": 70, "r": 20, "t": 24, "b": 44},
    "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
}
MARKERS: dict[int, tuple[str, dict[str, Any]]] = {
    BUY: ("buy", {"symbol": "triangle-up", "color": GAIN, "size": 6}),
    SELL: ("sell", {"symbol": "triangle-down", "color": LOSS, "size": 6}),
}


class Chart(NamedTuple):
    title: str
    note: str
    figure: Any
    is_wide: bool = True


def charts_of(figures: Mapping[str, Any], parts: Sequence[Evaluation], tape: Tape) -> Iterator[Chart]:
    """`parts` follow each other in time: one evaluation, or one seed's folds."""
    times, equity = _stitched([part.policy for part in parts])
    lines = [line("policy", times, equity, BLUE, width=2.2)]
    for name in parts[0].baselines:
        lines.append(
            line(NAMES[name], *_stitched([p.baselines[name] for p in parts]), _BASELINE_COLOURS[name])
        )
    note = "The first seed, with each fold's PnL added to the one before." if "folds" in figures else ""
    yield Chart("Equity", note, timeline(lines, 360, yaxis_tickformat=",.0f"))
    yield drawdown(times, equity)
    if "folds" in figures:
        yield _folds(figures["folds"])
    symbol_ids = parts[0].symbol_ids
    for place, symbol_id in enumerate(symbol_ids[:_SYMBOLS_DRAWN]):
        yield from _symbol(parts, tape, place, symbol_id)
    if "pnl" in parts[0].figures:
        yield _costs({name: sum(p.figures["pnl"][name] for p in parts) for name in parts[0].figures["pnl"]})
        targets = np.concatenate([part.policy.targets.ravel() for part in parts])
        yield _buys_and_sells(targets) if "next_open" in figures else _actions(targets)


def _symbol(parts: Sequence[Evaluation], tape: Tape, place: int, symbol_id: int) -> Iterator[Chart]:
    name = tape.symbols[symbol_id].name or f"symbol {symbol_id}"
    times = np.concatenate([part.policy.ts_ns[1:] for part in parts])
    all_ns = tape.trades["ts_ns"]
    is_shown = (
        (tape.trades["symbol_id"] == symbol_id) & (all_ns >= parts[0].policy.ts_ns[0]) & (all_ns <= times[-1])
    )
    if not is_shown.any():
        return
    traces = [line("price", all_ns[is_shown], tape.trades["price"][is_shown] / SCALE, GREY)]
    fills = np.concatenate([part.fills[part.fills["symbol_id"] == symbol_id] for part in parts])
    drawn = fills[sample(len(fills))]
    for side, (label, marker) in MARKERS.items():
        own = drawn[drawn["side"] == side]
        traces.append(
            go.Scatter(
                x=own["ts_ns"] / MS_NS, y=own["price"] / SCALE, name=label, mode="markers", marker=marker
            )
        )
    note = f"{len(drawn):,} of {len(fills):,} fills are drawn." if len(drawn) < len(fills) else ""
    yield Chart(f"Price and fills: {name}", note, timeline(traces, 320, yaxis_tickformat=",~r"))
    held = line(
        "position", times, np.concatenate([part.policy.positions[:, place] for part in parts]), BLUE, 1
    )
    yield Chart(f"Position: {name}", "", timeline([held.update(line_shape="hv", showlegend=False)], 180))


def _costs(pnl: Mapping[str, float]) -> Chart:
    steps = go.Waterfall(
        x=[NAMES.get(name, name) for name in pnl],
        y=list(pnl.values()),
        text=[f"{value:+,.2f}" for value in pnl.values()],
        measure=["total" if name == "net" else "relative" for name in pnl],
        increasing_marker_color=GAIN,
        decreasing_marker_color=LOSS,
        totals_marker_color=BLUE,
        textposition="outside",
        cliponaxis=False,
    )
    return Chart(
        "Costs", "From price moves to net PnL.", _figure([steps], 280, yaxis_tickformat=",~r"), False
    )


def drawdown(ts_ns: NDArray[Any], equity: NDArray[np.float64]) -> Chart:
    fall = line("drawdown", ts_ns, -drawdown_pct(equity), LOSS).update(fill="tozeroy", showlegend=False)
    return Chart("Drawdown", "", timeline([fall], 180, yaxis_ticksuffix="%"))


def _actions(targets: NDArray[np.float64]) -> Chart:
    levels = np.linspace(-1, 1, 11)
    asked = np.rint((targets[np.isfinite(targets)].clip(-1, 1) + 1) * 5).astype(np.intp)
    counts = [*np.bincount(asked, minlength=len(levels)), len(targets) - len(asked)]
    labels = [*(f"{level:+.0%}" if round(level, 1) else "flat" for level in levels), "hold"]
    bars = go.Bar(x=labels, y=np.divide(counts, len(targets)), marker_color=BLUE)
    figure = _figure([bars], 280, yaxis_tickformat=".0%", xaxis_type="category")
    return Chart("Actions", "How often it asked for each share of its largest position.", figure, False)


def _buys_and_sells(targets: NDArray[np.float64]) -> Chart:
    bars = go.Bar(x=["sell", "buy"], y=[1 - targets.mean(), targets.mean()], marker_color=BLUE)
    figure = _figure([bars], 280, yaxis_tickformat=".0%")
    return Chart("Actions", "How often it asked for each, whatever it held.", figure, False)


def _folds(folds: Sequence[Mapping[str, Any]]) -> Chart:
    returns = [fold["return_pct"] for fold in folds]
    runs = [(fold["fold"], run["return_pct"]) for fold in folds for run in fold["runs"]]
    colours = [GAIN if value > 0 else LOSS for value in returns]
    bars = go.Bar(
        x=[fold["fold"] for fold in folds], y=returns, marker_color=colours, showlegend=False, name="mean"
    )
    dots = go.Scatter(
        x=[x for x, _ in runs], y=[y for _, y in runs], mode="markers", marker_color="#222", name="seed"
    )
    figure = _figure([bars, dots], 260, yaxis_ticksuffix="%", xaxis_type="category", xaxis_title="fold")
    return Chart("Folds", "The return in each test window.", figure)


def _stitched(curves: Sequence[Curve]) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    gains = np.cumsum([0.0, *(curve.equity[-1] - curve.equity[0] for curve in curves)])
    equity = [curve.equity + gain for curve, gain in zip(curves, gains, strict=False)]
    return np.concatenate([curve.ts_ns for curve in curves]), np.concatenate(equity)


def line(name: str, ts_ns: NDArray[Any], values: NDArray[Any], colour: str, width: float = 1.3) -> Any:
    kept, pen = outline(values), {"color": colour, "width": width}
    return go.Scatter(x=ts_ns[kept] / MS_NS, y=values[kept], name=name, mode="lines", line=pen)


def timeline(traces: Sequence[Any], height: int, **layout: Any) -> Any:
    # Plotly would show numbers in the reader's own time zone; text stays in UTC.
    for trace in traces:
        trace.x = np.datetime_as_string(np.asarray(trace.x).astype("datetime64[ms]"))
    # Markers would pad the axis, and the charts would no longer line up.
    return _figure(traces, height, xaxis_type="date", xaxis_range=[traces[0].x[0], traces[0].x[-1]], **layout)


def _figure(traces: Sequence[Any], height: int, **layout: Any) -> Any:
    return go.Figure(traces, STYLE | {"height": height, "xaxis": _GRID, "yaxis": _GRID}).update_layout(
        **layout
    )
