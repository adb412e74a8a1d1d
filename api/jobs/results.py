"""What the functions return: a command's JSON as attributes, frames, and a view for a notebook."""

import copy
import os
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tapewise.training.evaluation.influence import Influence
from tapewise.training.report.page import charts_of, rendered, write_report
from tapewise.training.report.wording import Summary, summary_of, summary_of_comparison, summary_of_gate
from tapewise.workflows.judging.comparing import compared
from tapewise.workflows.judging.influence import influence_on
from tapewise.workflows.judging.judge import Judgement

if TYPE_CHECKING:  # polars and Plotly load only when a frame or a chart is asked for
    import polars as pl

    from tapewise.training.report.drawing import Chart

_CHARTS_IN_A_CELL = 3


class _Figures(ABC):
    def __init__(self, title: str, figures: dict[str, Any]) -> None:
        self._title, self._figures = title, figures

    def to_dict(self) -> dict[str, Any]:
        """What the command prints with `--json`."""
        return copy.deepcopy(self._figures)

    @abstractmethod
    def _summary(self) -> Summary: ...

    def _cell_charts(self) -> list["Chart"]:
        return []

    def __getattr__(self, name: str) -> Any:
        if name not in (figures := vars(self).get("_figures", {})):
            raise AttributeError(
                f"{type(self).__name__} has no {name!r}; its figures are {', '.join(figures)}"
            )
        return figures[name]

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self._figures})

    def __repr__(self) -> str:
        summary = self._summary()
        lines = [*summary.reasons, *(f"{name}: {text}" for name, text in summary.facts)]
        lines += (f"warning: {warning}" for warning in summary.warnings)
        return "\n  ".join([f"{self._title}: {summary.verdict}", *lines])

    def _repr_html_(self) -> str:
        """Whole in itself, with the charts' library. IPython takes the lighter `_ipython_display_`."""
        charts = self._cell_charts()
        return rendered(
            "cell", title=self._title, summary=self._summary(), charts=charts, key=uuid.uuid4().hex
        )

    def _ipython_display_(self) -> None:
        from IPython.display import display

        table = rendered("cell", title=self._title, summary=self._summary(), charts=())
        display({"text/html": table, "text/plain": repr(self)}, raw=True)
        for chart in self._cell_charts():
            display(_titled(chart))


class Result(_Figures):
    """A judged run. Each key of `tapewise evaluate --json` is an attribute, but `fills` is their frame."""

    def __init__(self, judgement: Judgement, name: str, source: str) -> None:
        super().__init__(f"{name} on {source}", judgement.evaluation.figures)
        self._judgement, self._name, self._source = judgement, name, source
        self._subject = "policy" if judgement.contender.has_actions else "strategy"

    @cached_property
    def fills(self) -> "pl.DataFrame":
        from tapewise.training.evaluation.frames import fills_frame

        return fills_frame(self._judgement.rollout, self._judgement.evaluation.names)

    @cached_property
    def equity(self) -> "pl.DataFrame":
        """Before the first order and after each step, with the positions."""
        from tapewise.training.evaluation.frames import equity_frame

        return equity_frame(self._judgement.rollout.by_decision, self._judgement.evaluation.names)

    @cached_property
    def decisions(self) -> "pl.DataFrame":
        """What it saw, asked for and sent, and what came of that."""
        from tapewise.workflows.decisions import decisions_frame

        return decisions_frame(self._pages)

    @cached_property
    def orders(self) -> "pl.DataFrame":
        from tapewise.workflows.decisions import orders_frame

        return orders_frame(self._pages)

    @cached_property
    def importance(self) -> "pl.DataFrame":
        """What the return loses when each feature is shuffled. It makes a run for each."""
        from tapewise.training.evaluation.frames import importance_frame

        return importance_frame(self._influence)

    @cached_property
    def charts(self) -> dict[str, Any]:
        """The report's Plotly figures, by title."""
        return {chart.title: _titled(chart) for chart in self._charts(self._influence)}

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML file that works offline."""
        charts, notes = self._charts(self._influence), self._judgement.contender.notes
        write_report(Path(path).expanduser(), self._title, self._summary(), charts, notes)

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a Result's steps wait in temporary files: keep its to_dict(), or its frames")

    def _write_decisions(self, path: Path) -> None:
        from tapewise.workflows.decisions import write_decisions

        write_decisions(self._pages, path)

    @cached_property
    def _pages(self) -> Any:
        return self._judgement.contender.decisions(len(self._judgement.rollout.by_decision))

    @cached_property
    def _influence(self) -> Influence | None:
        return influence_on(self._judgement)

    def _summary(self) -> Summary:
        return summary_of(self._figures, self._subject)

    def _charts(self, influence: Influence | None) -> Iterator["Chart"]:
        from tapewise.training.report.charts import validation_chart

        yield from charts_of(self._figures, [self._judgement.evaluation], self._subject, influence)
        if curve := self._judgement.contender.validation_curve:
            yield validation_chart(curve, self._judgement.contender.scoring.measure)

    def _cell_charts(self) -> list["Chart"]:
        return list(islice(self._charts(None), _CHARTS_IN_A_CELL))


class Comparison(_Figures):
    """Each key of `tapewise compare --json` is an attribute. `a` and `b` are the two results."""

    def __init__(self, a: Result, b: Result) -> None:
        super().__init__(f"{a._name} against {b._name} on {a._source}", compared(a._judgement, b._judgement))
        self.a, self.b = a, b

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML file that works offline."""
        from tapewise.training.report.charts import paired_charts

        sides = {key: side._charts(side._influence) for key, side in (("A", self.a), ("B", self.b))}
        charts, notes = [*self._cell_charts(), *paired_charts(sides)], self.a._judgement.contender.notes
        write_report(Path(path).expanduser(), self._title, self._summary(), charts, notes)

    def _summary(self) -> Summary:
        return summary_of_comparison(self._figures, (self.a._name, self.b._name))

    def _cell_charts(self) -> list["Chart"]:
        from tapewise.training.report.charts import comparison_charts

        return list(comparison_charts(self.a._judgement.evaluation, self.b._judgement.evaluation))


class GateResult(_Figures):
    """Each key of `tapewise gate --json` is an attribute. It is true if the gate has passed."""

    def __init__(self, figures: dict[str, Any]) -> None:
        super().__init__("Parity gate", figures)

    def __bool__(self) -> bool:
        return bool(self._figures["passed"])

    def _summary(self) -> Summary:
        return summary_of_gate(self._figures)


def _titled(chart: "Chart") -> Any:
    from tapewise.training.report.drawing import titled

    return titled(chart)
