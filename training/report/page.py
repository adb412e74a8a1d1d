"""One HTML file that works offline."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tapewise.replay.tape import Tape
from tapewise.training.evaluation.judge import Evaluation
from tapewise.training.report import wording
from tapewise.venue.errors import InputError
from tapewise.venue.files import write_whole


def check_report_path(path: Path | None) -> None:
    """Before the work, so that a slip neither wastes it nor overwrites a tape or a bundle."""
    if path and (path.is_dir() or (path.exists() and path.suffix.lower() not in (".html", ".htm"))):
        raise InputError(f"{path} exists and is not an HTML file: choose another name for the report")


def write_report(
    path: Path, title: str, figures: Mapping[str, Any], parts: Sequence[Evaluation], tape: Tape
) -> None:
    from tapewise.training.report.charts import charts_of

    is_sweep = "folds" in figures
    write_page(
        path,
        title=title,
        verdict=figures["verdict"],
        reason=wording.verdict_reason(figures),
        warnings=figures["warnings"],
        facts=[(name, text) for name, text in wording.facts_of(figures) if name != "verdict"],
        heads=wording.FOLD_HEADS if is_sweep else wording.COMPARISON_HEADS,
        rows=wording.fold_rows(figures) if is_sweep else wording.comparison_rows(figures),
        charts=charts_of(figures, parts, tape),
        notes=tape.notes,
        footnote="Fills are simulated, and a result on one period promises nothing about the next.",
    )


def write_page(path: Path, **content: Any) -> None:
    import jinja2
    from plotly.offline import get_plotlyjs

    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__ or "", "."), autoescape=True)
    page = pages.get_template("report.html.jinja").render(plotly_js=get_plotlyjs(), **content)
    write_whole(path, page.encode(errors="replace"))
