"""What all charts share."""

import html
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import plotly.graph_objects as go
from numpy.typing import NDArray

from tapewise.training.evaluation.scores import drawdown_pct
from tapewise.training.report.thinning import outline
from tapewise.venue.messages import BUY, SELL
from tapewise.venue.units import MS_NS

BLUE, GREY, AMBER, GAIN, LOSS = "#1f5fbf", "#8a93a0", "#d98e04", "#0f8a6a", "#d1495b"
SYMBOLS_DRAWN = 6
# Every digit that tells two ticks apart, and never an exponent or an SI prefix.
NUMBERS = ",.12~r"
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
_GRID = {"gridcolor": "#e9ecf1", "zerolinecolor": "#c5cbd4", "automargin": True}


class Chart(NamedTuple):
    title: str
    note: str
    figure: Any
    is_wide: bool = True


def drawdown(ts_ns: NDArray[Any], equity: NDArray[np.float64]) -> Chart:
    fall = line("drawdown", ts_ns, -drawdown_pct(equity), LOSS).update(fill="tozeroy", showlegend=False)
    return Chart("Drawdown", "", timeline([fall], 180, yaxis_ticksuffix="%"))


def line(name: str, ts_ns: NDArray[Any], values: NDArray[Any], colour: str, width: float = 1.3) -> Any:
    kept, pen = outline(values), {"color": colour, "width": width}
    return go.Scatter(x=ts_ns[kept] / MS_NS, y=values[kept], name=as_text(name), mode="lines", line=pen)


def signed_bars(labels: Any, values: Sequence[float], **options: Any) -> Any:
    colours = [GAIN if value > 0 else LOSS for value in values]
    return go.Bar(x=labels, y=values, marker_color=colours, showlegend=False, **options)


def timeline(traces: Sequence[Any], height: int, **layout: Any) -> Any:
    # Plotly would show numbers in the reader's own time zone; text stays in UTC.
    for trace in traces:
        trace.x = np.datetime_as_string(np.asarray(trace.x).astype("datetime64[ms]"))
    # Markers would pad the axis, and the charts would no longer line up.
    return figure(traces, height, xaxis_type="date", xaxis_range=[traces[0].x[0], traces[0].x[-1]], **layout)


def figure(traces: Sequence[Any], height: int, **layout: Any) -> Any:
    axes = {"xaxis": _GRID, "yaxis": _GRID | {"tickformat": NUMBERS, "hoverformat": ",.8~r"}}
    return go.Figure(traces, STYLE | axes | {"height": height}).update_layout(**layout)


def titled(chart: Chart) -> Any:
    """A figure that stands alone, as in a notebook."""
    title = {"text": as_text(chart.title), "x": 0, "y": 1, "yanchor": "top", "pad": {"t": 10, "l": 10}}
    return chart.figure.update_layout(title=title, margin_t=64, height=chart.figure.layout.height + 40)


def as_text(name: str) -> str:
    """Plotly reads some HTML in a label."""
    return html.escape(name, quote=False)


def most_traded_note(symbols: int) -> str:
    return f"Of {symbols} symbols, the {SYMBOLS_DRAWN} with the most fills are drawn." * (
        symbols > SYMBOLS_DRAWN
    )
