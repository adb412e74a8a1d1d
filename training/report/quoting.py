"""The charts of a strategy that quotes."""

from collections.abc import Iterator, Mapping
from typing import Any

import plotly.graph_objects as go

from tapewise.training.report.drawing import BLUE, GREY, Chart, figure

_LEAST_SHARE = 0.005  # of the time: a rate from less is mostly chance


def quoting_charts(figures: Mapping[str, Any]) -> Iterator[Chart]:
    bins = figures.get("quoting", {}).get("by_distance", ())
    total = sum(own["seconds"] for own in bins)
    if not (bins := [own for own in bins if own["seconds"] >= _LEAST_SHARE * total]):
        return
    labels = [f"{own['up_to_ticks']:,.0f}" for own in bins]
    axis = {"xaxis_type": "category", "xaxis_title": "ticks from the mid, at most"}
    rates = go.Bar(x=labels, y=[own["fills_a_minute"] for own in bins], marker_color=BLUE)
    note = "Quote sizes filled, for each minute that a quote stood there."
    yield Chart("Fill rate by distance", note, figure([rates], 280, **axis), False)
    times = go.Bar(x=labels, y=[own["seconds"] / total for own in bins], marker_color=GREY)
    note = "Where its quotes stood, as each decision left them."
    yield Chart("Time by distance", note, figure([times], 280, yaxis_tickformat=".0%", **axis), False)
