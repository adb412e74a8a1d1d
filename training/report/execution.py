"""The charts of a policy that works parent orders."""

from collections.abc import Iterator, Sequence

import numpy as np
import plotly.graph_objects as go

from tapewise.training.evaluation.evaluation import Evaluation
from tapewise.training.report.charts import BASELINE_COLOURS
from tapewise.training.report.drawing import BLUE, GREY, Chart, figure, line, timeline
from tapewise.training.report.wording import NAMES
from tapewise.venue.formatting import basis_points

_BPS = 10_000


def execution_charts(parts: Sequence[Evaluation]) -> Iterator[Chart]:
    """Of one evaluation, or of one seed's folds."""
    runs = [{"policy": part.figures} | part.figures["baselines"] for part in parts]
    names, colours = [NAMES.get(name, name) for name in runs[0]], {"policy": BLUE} | BASELINE_COLOURS

    def mean_of(key: str) -> np.typing.NDArray[np.float64]:
        return np.array([np.mean([run[name][key] for run in runs], axis=0) for name in runs[0]])

    fees, totals = mean_of("fee_bps"), mean_of("shortfall_bps")
    labels = [f"{name}<br>{basis_points(total)}" for name, total in zip(names, totals.tolist(), strict=True)]
    bars = [
        go.Bar(y=labels, x=part.tolist(), name=label, marker_color=colour, orientation="h")
        for label, part, colour in (("fees", fees, GREY), ("price", totals - fees, BLUE))
    ]
    layout = {"barmode": "relative", "xaxis_ticksuffix": " bp", "yaxis_autorange": "reversed"}
    drawn = figure(bars, 300, showlegend=True, legend_y=1.06, **layout)
    yield Chart("Shortfall", "Against the arrival mid. Less is better.", drawn, False)

    if all(own["pace"] for run in runs for own in run.values()):
        paces = [[0.0, *pace] for pace in mean_of("pace").tolist()]
        times = np.linspace(0, 1, len(paces[0])).tolist()
        lines = [
            go.Scatter(x=times, y=pace, name=label, mode="lines", line_color=colours[name])
            for name, label, pace in zip(runs[0], names, paces, strict=True)
        ]
        axes = {"xaxis_tickformat": ".0%", "yaxis_tickformat": ".0%", "xaxis_title": "of its time"}
        drawn = figure(lines, 300, showlegend=True, legend_y=1.06, **axes)
        yield Chart(
            "Pace", "How much had been reported filled, on average. The rest then crosses.", drawn, False
        )

    if len(parts) == 1:
        own, leads = parts[0].policy, []
        for name, curve in parts[0].baselines.items():
            theirs = np.interp(own.ts_ns, curve.ts_ns, curve.lasts[:, 0] / curve.lasts[0, 0])
            saved = _BPS * (own.lasts[:, 0] / own.lasts[0, 0] - theirs)
            leads.append(line(f"over {NAMES[name]}", own.ts_ns, saved, colours[name]))
        note = "Each window adds its share of the mean saving, so a steady one is a straight line."
        yield Chart("Saving so far", note, timeline(leads, 320, yaxis_ticksuffix=" bp"))
