"""An episode as a picture."""

from typing import Any

import numpy as np
from plotly.subplots import make_subplots

from tapewise.replay.bars.bars import Bars, Floats
from tapewise.training.report.drawing import BLUE, GREY, MARKERS, NUMBERS, STYLE, as_text

_ASSETS_DRAWN = 8


def plot_episode(bars: Bars, traded: Floats, values: Floats) -> Any:
    """Of many assets, those with the most trades."""
    busiest = np.argsort(-np.count_nonzero(traded, axis=0), kind="stable")[:_ASSETS_DRAWN]
    drawn, dates = sorted(busiest), bars.dates
    titles = [*(as_text(bars.names[asset] or "Price") for asset in drawn), "Account value"]
    rows = len(titles)
    figure = make_subplots(rows, shared_xaxes=True, subplot_titles=titles, vertical_spacing=0.2 / rows)
    for row, asset in enumerate(drawn, 1):
        closes, line = bars.close[:, asset], {"color": GREY, "width": 1.3}
        figure.add_scatter(
            x=dates, y=closes, name="close", line=line, connectgaps=True, showlegend=False, row=row, col=1
        )
        for side, (label, marker) in MARKERS.items():
            days = np.flatnonzero(side * traded[:, asset] > 0)
            figure.add_scatter(
                x=dates[days],
                y=closes[days],
                text=[f"{abs(shares):,.0f} shares" for shares in traded[days, asset]],
                name=label,
                legendgroup=label,
                showlegend=len(days) > 0
                and not any(trace.showlegend for trace in figure.select_traces({"name": label})),
                mode="markers",
                marker=marker | {"size": 8},
                row=row,
                col=1,
            )
    figure.add_scatter(
        x=dates, y=values[: len(dates)], name="value", line_color=BLUE, showlegend=False, row=rows, col=1
    )
    figure.update_layout(STYLE, height=100 + max(200 * rows, 480), margin_t=70)
    if len(drawn) < len(bars.names):
        figure.update_layout(title=f"The {len(drawn)} most traded of {len(bars.names)} assets")
    return figure.update_yaxes(tickformat=NUMBERS)
