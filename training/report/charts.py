"""The charts of what a run earned."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from tapewise.training.evaluation.curves import Curve
from tapewise.training.evaluation.evaluation import Evaluation
from tapewise.training.evaluation.measures import Measure
from tapewise.training.evaluation.scores import Floats, Ints
from tapewise.training.report.drawing import (
    AMBER,
    BLUE,
    GAIN,
    GREY,
    LOSS,
    MARKERS,
    SYMBOLS_DRAWN,
    Chart,
    as_text,
    drawdown,
    figure,
    line,
    most_traded_note,
    signed_bars,
    timeline,
)
from tapewise.training.report.thinning import sample
from tapewise.training.report.wording import NAMES
from tapewise.venue.formatting import amount
from tapewise.venue.units import MS_NS, SCALE

BASELINE_COLOURS = {
    "flat": GREY,
    "next_open": "#5fb0d9",
    "pov": GREY,
    **dict.fromkeys(("buy_and_hold", "fixed_spread", "twap"), AMBER),
    **dict.fromkeys(("random", "equal_weight", "glft", "passive_twap"), "#8e6bbf"),
}
# As NumPy and Plotly spell each.
_PERIODS = {"hour": ("h", 3_600_000), "day": ("D", 86_400_000), "month": ("M", "M1"), "year": ("Y", "M12")}
_MOST_PERIODS = 130


def account_charts(figures: Mapping[str, Any], parts: Sequence[Evaluation], subject: str) -> Iterator[Chart]:
    """`parts` follow each other in time: one evaluation, or one seed's folds."""
    times, equity = _stitched([part.policy for part in parts])
    lines = [line(subject, times, equity, BLUE, width=2.2)]
    for name in parts[0].baselines:
        lines.append(
            line(NAMES[name], *_stitched([p.baselines[name] for p in parts]), BASELINE_COLOURS[name])
        )
    note = "The first seed, with each fold's PnL added to the one before." if "folds" in figures else ""
    yield Chart("Equity", note, timeline(lines, 360))
    yield drawdown(times, equity)
    if "folds" in figures:
        yield _folds(figures["folds"])


def symbol_charts(parts: Sequence[Evaluation]) -> Iterator[Chart]:
    names, counts = parts[0].names, np.sum([part.fill_counts for part in parts], axis=0)
    if len(names) > SYMBOLS_DRAWN:
        bars = go.Bar(x=list(map(as_text, names.values())), y=counts, marker_color=BLUE)
        yield Chart(
            "Fills by symbol", most_traded_note(len(names)), figure([bars], 240, xaxis_type="category")
        )
    for place in sorted(np.argsort(-counts, kind="stable")[:SYMBOLS_DRAWN].tolist()):
        symbol_id, name = list(names.items())[place]
        name = f"symbol {name}" if name == str(symbol_id) else name
        times, prices = _joined(parts, 1 + len(names) + place)
        if not prices.any():
            continue
        traces = [line("price", times, np.where(prices > 0, prices, prices[prices > 0][0]), GREY)]
        fills = np.concatenate([part.fills[part.fills["symbol_id"] == symbol_id] for part in parts])
        drawn = fills[sample(len(fills))]
        for side, (label, marker) in MARKERS.items():
            x, y = (
                drawn["ts_ns"][drawn["side"] == side] / MS_NS,
                drawn["price"][drawn["side"] == side] / SCALE,
            )
            traces.append(go.Scatter(x=x, y=y, name=label, mode="markers", marker=marker))
        note = f"{len(drawn):,} of {counts[place]:,} fills are drawn." if len(drawn) < counts[place] else ""
        yield Chart(f"Price and fills: {name}", note, timeline(traces, 320))
        held = line("position", *_joined(parts, 1 + place), BLUE, 1)
        # A step's order fills early in it.
        yield Chart(f"Position: {name}", "", timeline([held.update(line_shape="vh", showlegend=False)], 180))


def costs_chart(parts: Sequence[Evaluation]) -> Chart:
    pnl = {name: sum(part.figures["pnl"][name] for part in parts) for name in parts[0].figures["pnl"]}
    steps = go.Waterfall(
        x=[NAMES.get(name, name) for name in pnl],
        y=list(pnl.values()),
        text=list(map(amount, pnl.values())),
        measure=["total" if name == "net" else "relative" for name in pnl],
        increasing_marker_color=GAIN,
        decreasing_marker_color=LOSS,
        totals_marker_color=BLUE,
        textposition="outside",
        cliponaxis=False,
    )
    return Chart("Costs", "From price moves to net PnL.", figure([steps], 280), False)


def periods_chart(parts: Sequence[Evaluation]) -> Chart:
    """By the shortest period of which there are few enough to read."""
    hours = np.concatenate([part.policy.hours for part in parts]).astype("datetime64[h]")
    gains = np.concatenate([part.policy.hourly_gains for part in parts]) * 100 / parts[0].policy.lasts[0, 0]
    by_period = {name: hours.astype(f"datetime64[{unit}]") for name, (unit, _) in _PERIODS.items()}
    name = next((n for n, own in by_period.items() if np.ptp(own.view(np.int64)) < _MOST_PERIODS), "year")
    periods, places = np.unique(by_period[name], return_inverse=True)
    starts, gains = np.datetime_as_string(periods.astype("datetime64[s]")), np.bincount(places, gains)
    bars = signed_bars(starts, gains.tolist(), xperiod=_PERIODS[name][1], xperiodalignment="middle")
    drawn = figure([bars], 280, yaxis_ticksuffix="%", xaxis_type="date")
    return Chart(f"Return by {name}", "Of the opening equity.", drawn, False)


def validation_chart(curve: Sequence[tuple[Any, Any]], measure: Measure) -> Chart:
    steps, scores = np.array(curve).T
    scores, unit = (-100 * scores, " bp") if measure.is_cost else (scores, "%")
    trace = go.Scatter(
        x=steps.tolist(), y=scores.tolist(), mode="lines+markers", line_color=BLUE, showlegend=False
    )
    drawn = figure(
        [trace], 260, yaxis_ticksuffix=unit, xaxis_title="steps of training", xaxis_tickformat="~s"
    )
    note = "On its validation data, after each round. The best was kept, and that choice flatters its figure."
    return Chart(f"{measure.score.capitalize()} during training", note, drawn)


def comparison_charts(a: Evaluation, b: Evaluation) -> Iterator[Chart]:
    """At the prices that the comparison is on."""
    curves = [own.baselines.get("next_open", own.policy) for own in (a, b)]
    (a_ns, a_pct), (b_ns, b_pct) = (
        (ns, 100 * (equity / equity[0] - 1)) for ns, equity in (c.line() for c in curves)
    )
    note = "With orders filled at the next open." * ("next_open" in a.baselines)
    lines = [line("A", a_ns, a_pct, BLUE, 2), line("B", b_ns, b_pct, AMBER, 2)]
    span = np.datetime_as_string(
        np.array([min(a_ns[0], b_ns[0]), max(a_ns[-1], b_ns[-1])], "datetime64[ns]"), "ms"
    )
    yield Chart("Return", note, timeline(lines, 340, yaxis_ticksuffix="%").update_xaxes(range=span))
    times = np.union1d(a_ns, b_ns)
    lead = np.subtract(*(np.interp(times, c.ts_ns, 100 * c.lasts[:, 0] / c.lasts[0, 0]) for c in curves))
    trace = line("A less B", times, lead, GREY).update(fill="tozeroy", showlegend=False)
    yield Chart("A less B", "", timeline([trace], 220, yaxis_ticksuffix="%"))


def paired_charts(sides: Mapping[str, Iterable[Chart]]) -> Iterator[Chart]:
    """Each side's charts, with like beside like."""
    by_title: dict[str, list[Chart]] = {}
    for side, charts in sides.items():
        for chart in charts:
            by_title.setdefault(chart.title, []).append(chart._replace(title=f"{side} · {chart.title}"))
    for alike in by_title.values():
        yield from (chart._replace(is_wide=len(alike) == 1) for chart in alike)


def _folds(folds: Sequence[Mapping[str, Any]]) -> Chart:
    runs = [(fold["fold"], run["return_pct"]) for fold in folds for run in fold["runs"]]
    bars = signed_bars([fold["fold"] for fold in folds], [fold["return_pct"] for fold in folds], name="mean")
    dots = go.Scatter(
        x=[x for x, _ in runs], y=[y for _, y in runs], mode="markers", marker_color="#222", name="seed"
    )
    drawn = figure([bars, dots], 260, yaxis_ticksuffix="%", xaxis_type="category", xaxis_title="fold")
    return Chart("Folds", "The return in each test window.", drawn)


def _joined(parts: Sequence[Evaluation], column: int) -> tuple[Ints, Floats]:
    times, values = zip(*(part.policy.line(column) for part in parts), strict=True)
    return np.concatenate(times), np.concatenate(values)


def _stitched(curves: Sequence[Curve]) -> tuple[Ints, Floats]:
    times, equities = zip(*(curve.line() for curve in curves), strict=True)
    gains = np.cumsum([0.0, *(equity[-1] - equity[0] for equity in equities)])
    return np.concatenate(times), np.concatenate(
        [own + gain for own, gain in zip(equities, gains, strict=False)]
    )
