"""The charts of why a policy traded, and of what the price did next."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from tapewise.training.evaluation.evaluation import Evaluation
from tapewise.training.evaluation.influence import TENTHS, Influence
from tapewise.training.evaluation.scores import Floats
from tapewise.training.report.drawing import AMBER, BLUE, GAIN, LOSS, NUMBERS, Chart, as_text, figure
from tapewise.venue.formatting import amount, counted, percent

_FEATURES_DRAWN, _LONGEST_NAME, _BINS_A_SIDE = 24, 22, 5


def behaviour_charts(parts: Sequence[Evaluation], influence: Influence | None) -> Iterator[Chart]:
    is_position = parts[0].figures.get("task", "position") in ("position", "portfolio")
    if is_position and len(targets := np.concatenate([part.targets.ravel() for part in parts])):
        yield _actions(targets) if "spread" in parts[0].figures["pnl"] else _buys_and_sells(targets)
    if len(parts) == 1 and parts[0].figures["fills"] and (markouts := parts[0].figures.get("markouts_bps")):
        yield _markouts(markouts, parts[0].figures.get("quoting", {}).get("spread_bps"))
    if influence and influence.responses:
        span = f" Over the first {influence.steps:,} steps." * influence.is_part
        yield _responses(influence, span)
        yield from [_losses(influence, span)] if influence.losses_pct else ()


def _actions(targets: Floats) -> Chart:
    """The bins span what it asked for, so that small targets are not taken for flat."""
    asked = targets[np.isfinite(targets)].clip(-1, 1)
    largest = float(np.abs(asked).max(initial=0)) or 1.0
    bins = (np.sign(asked) * np.ceil(np.abs(asked) / largest * _BINS_A_SIDE)).astype(np.intp)
    counts = [*np.bincount(bins + _BINS_A_SIDE, minlength=2 * _BINS_A_SIDE + 1), len(targets) - len(asked)]
    edges = np.arange(-_BINS_A_SIDE, _BINS_A_SIDE + 1) * 100 * largest / _BINS_A_SIDE
    labels = [*(f"{amount(edge, '+', 0)}%" if edge else "flat" for edge in edges), "hold"]
    bars = go.Bar(x=labels, y=np.divide(counts, len(targets)), marker_color=BLUE)
    note = "How often it asked for up to each share of its largest position."
    return Chart("Actions", note, figure([bars], 280, yaxis_tickformat=".0%", xaxis_type="category"), False)


def _buys_and_sells(targets: Floats) -> Chart:
    bars = go.Bar(x=["sell", "buy"], y=[1 - targets.mean(), targets.mean()], marker_color=BLUE)
    drawn = figure([bars], 280, yaxis_tickformat=".0%")
    return Chart("Actions", "How often it asked for each, whatever it held.", drawn, False)


def _markouts(markouts: Mapping[str, Mapping[str, Any]], spread_bps: float | None) -> Chart:
    """A quoter's start with the spread that it earned."""
    first = {} if spread_bps is None else {"at the fill": spread_bps}
    points = {
        kind: first | {f"after {delay[:-1]} s": bps for delay, bps in own.items() if delay != "fills"}
        for kind, own in markouts.items()
    }
    bars = [
        go.Bar(
            x=list(points[kind]),
            y=(values := list(points[kind].values())),
            text=["" if bps is None else amount(bps) for bps in values],
            name=f"{kind}, {counted(own['fills'], 'fill')}",
            marker_color=colour,
            textposition="outside",
            cliponaxis=False,
        )
        for (kind, own), colour in zip(markouts.items(), (BLUE, AMBER), strict=True)
        if own["fills"]
    ]
    note = "How far the later mid lies in a fill's favour, before fees. Below zero, others knew better."
    drawn = figure(bars, 280, yaxis_ticksuffix=" bps", showlegend=True, legend_y=1.06)
    return Chart("Spread earned, and markouts" if first else "Markouts", note, drawn, False)


def _responses(influence: Influence, span: str) -> Chart:
    responses = influence.responses
    names = sorted(responses, key=lambda name: -float(responses[name].std()))[:_FEATURES_DRAWN]
    shares = 100 * np.array([responses[name] for name in names])
    cells = go.Heatmap(
        z=shares.tolist(),
        x=list(range(1, TENTHS + 1)),
        y=list(map(as_text, names)),
        colorscale=[LOSS, "#f7f8fa", GAIN],
        zmid=0 if (shares < 0).any() else shares.mean(),  # one that cannot be short would be all one colour
        xgap=1,
        ygap=1,
        colorbar={"thickness": 10, "ticksuffix": "%", "tickformat": NUMBERS, "outlinewidth": 0},
        hovertemplate="%{y}, tenth %{x}: %{z:.3~r}%<extra></extra>",
    )
    note = (
        f"The mean {influence.gist} in each tenth of a feature's values. Features that move "
        f"together look alike here.{span}{_left_out(len(responses))}"
    )
    ends = {"xaxis_tickvals": [1, TENTHS], "xaxis_ticktext": ["lowest", "highest"], "xaxis_showgrid": False}
    return Chart("Action by feature", note, _by_feature(cells, names, **ends), False)


def _losses(influence: Influence, span: str) -> Chart:
    names = list(influence.losses_pct)[:_FEATURES_DRAWN]
    losses = [influence.losses_pct[name] for name in names]
    bars = go.Bar(x=losses, y=list(map(as_text, names)), orientation="h", marker_color=BLUE)
    note = (
        f"What its return of {percent(influence.return_pct)} loses when one feature's values are shuffled in "
        f"time, and the run is made again.{span}{_left_out(len(influence.losses_pct))}"
    )
    axis = {"xaxis_ticksuffix": "%", "xaxis_tickformat": NUMBERS, "xaxis_nticks": 5}
    return Chart("Return lost without a feature", note, _by_feature(bars, names, **axis), False)


def _by_feature(trace: Any, names: Sequence[str], **layout: Any) -> Any:
    short = [
        as_text(name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…") for name in names
    ]
    axis = {"type": "category", "autorange": "reversed", "showgrid": False, "ticksuffix": " "}
    return figure([trace], 90 + 20 * max(len(names), 4), **layout).update_yaxes(
        tickvals=list(trace.y), ticktext=[f"{name} " for name in short], **axis
    )


def _left_out(count: int) -> str:
    return f" The first {_FEATURES_DRAWN} of {count} are drawn." * (count > _FEATURES_DRAWN)
