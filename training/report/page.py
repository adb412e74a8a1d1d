"""One HTML file that works offline."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tapewise.training.evaluation.evaluation import Evaluation
from tapewise.training.evaluation.influence import Influence
from tapewise.training.evaluation.measures import MEASURES
from tapewise.training.report.wording import Summary
from tapewise.venue.errors import InputError
from tapewise.venue.files import write_whole

if TYPE_CHECKING:  # it brings Plotly, which only a report needs
    from tapewise.training.report.drawing import Chart

_SIMULATED = "Fills are simulated, and a result on one period promises nothing about the next."


def check_report_path(path: Path | None) -> None:
    """Before the work, so that a slip neither wastes it nor overwrites a tape or a bundle."""
    if path and (path.is_dir() or (path.exists() and path.suffix.lower() not in (".html", ".htm"))):
        raise InputError(f"{path} exists and is not an HTML file: choose another name for the report")


def charts_of(
    figures: Mapping[str, Any], parts: Sequence[Evaluation], subject: str, influence: Influence | None = None
) -> Iterator["Chart"]:
    from tapewise.training.report import charts
    from tapewise.training.report.behaviour import behaviour_charts
    from tapewise.training.report.execution import execution_charts
    from tapewise.training.report.quoting import quoting_charts

    if MEASURES[figures["task"]].is_cost:  # such a run has no account to draw
        yield from execution_charts(parts)
        yield from behaviour_charts(parts, influence)
        return
    yield from charts.account_charts(figures, parts, subject)
    yield from quoting_charts(figures)
    yield from charts.symbol_charts(parts)
    yield charts.costs_chart(parts)
    yield charts.periods_chart(parts)
    yield from behaviour_charts(parts, influence)


def write_report(
    path: Path,
    title: str,
    summary: Summary,
    charts: Iterable["Chart"],
    notes: Sequence[str] = (),
    footnote: str = _SIMULATED,
) -> None:
    check_report_path(path)
    content = {"title": title, "summary": summary, "charts": charts, "notes": notes, "footnote": footnote}
    write_whole(path, rendered("report", **content).encode(errors="replace"))


def rendered(template: str, **content: Any) -> str:
    import jinja2
    from plotly.offline import get_plotlyjs

    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__ or "", "."), autoescape=True)
    return pages.get_template(f"{template}.html.jinja").render(plotly_js=get_plotlyjs, **content)
