"""`tapewise evaluate`, `backtest` and `compare`"""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from tapewise.cli import bar_options as bar
from tapewise.cli.flag_groups import ungrouped, with_flag_groups
from tapewise.cli.options import (
    BuilderOption,
    EquityOption,
    MismatchFlag,
    ReportOption,
    RequireEdgeFlag,
    TapeOption,
    TrialsOption,
    VenueOption,
    key_values,
)
from tapewise.cli.output import JsonFlag, print_json, print_summary, progress, say
from tapewise.cli.task_flags import Quantity, Within

_Decisions = Annotated[
    Path | None, typer.Option(metavar="FILE.parquet", help="Write each decision, and what came of it.")
]
_Symbols = Annotated[
    list[str] | None,
    typer.Option("--symbol", help="A name or id for a strategy, or a ticker. Repeat it for several."),
]
_EITHER = "A bundle, a built-in strategy or FILE.py:CLASS."


def _params(flag: str, whose: str) -> Any:
    return typer.Option(flag, metavar="KEY=VALUE", help=f"A parameter of {whose}. Repeat it for more.")


@with_flag_groups
def evaluate(
    *,
    bundle: Annotated[Path, typer.Argument(help="A bundle, as `train` writes.")],
    tape: TapeOption = None,
    builder: BuilderOption = None,
    quantity: Quantity = None,
    within: Within = None,
    report: ReportOption = None,
    decisions: _Decisions = None,
    trials: TrialsOption = 1,
    require_edge: RequireEdgeFlag = False,
    venue: VenueOption = None,
    allow_mismatch: MismatchFlag = False,
    bar_flags: bar.BarFlags,
    symbols: bar.Symbols = None,
    as_json: JsonFlag = False,
) -> None:
    """Judge a bundle on a tape or on price bars: beside baselines, after costs and under stress."""
    _judge(bundle, ungrouped(locals()))


@with_flag_groups
def backtest(
    *,
    strategy: Annotated[
        str, typer.Option(help="hold, momentum, market-maker, fixed-spread, glft or FILE.py:CLASS.")
    ],
    tape: TapeOption = None,
    params: Annotated[list[str] | None, _params("--param", "the strategy")] = None,
    symbols: _Symbols = None,
    report: ReportOption = None,
    decisions: _Decisions = None,
    trials: TrialsOption = 1,
    require_edge: RequireEdgeFlag = False,
    venue: VenueOption = None,
    equity: EquityOption = None,
    allow_mismatch: MismatchFlag = False,
    bar_flags: bar.BarFlags,
    as_json: JsonFlag = False,
) -> None:
    """Judge a hand-written strategy as `evaluate` judges a bundle."""
    flags = ungrouped(locals()) | {"params": key_values(params)}
    from tapewise.service.engine.loading import check_strategy_name

    check_strategy_name(strategy)
    _judge(strategy, flags)


@with_flag_groups
def compare(
    *,
    a: Annotated[str, typer.Argument(help=_EITHER)],
    b: Annotated[str, typer.Argument(help=_EITHER)],
    tape: TapeOption = None,
    params_a: Annotated[list[str] | None, _params("--param-a", "A")] = None,
    params_b: Annotated[list[str] | None, _params("--param-b", "B")] = None,
    symbols: _Symbols = None,
    builder: BuilderOption = None,
    report: ReportOption = None,
    trials: TrialsOption = 1,
    venue: VenueOption = None,
    equity: EquityOption = None,
    allow_mismatch: MismatchFlag = False,
    bar_flags: bar.BarFlags,
    as_json: JsonFlag = False,
) -> None:
    """Say which of two bundles or strategies is better, on the same market and venue."""
    flags = ungrouped(locals()) | {"params_a": key_values(params_a), "params_b": key_values(params_b)}
    from tapewise.jobs.judging import comparison_of

    with progress("Comparing") as update:
        result = comparison_of(a, b, flags, update, say)
    show_judged(result._title, result._summary(), result.to_dict(), flags)


def show_judged(title: str, summary: Any, figures: Mapping[str, Any], flags: Mapping[str, Any]) -> None:
    """With `--require-edge`, it exits with 1 unless there is one."""
    if flags["as_json"]:
        print_json(figures)
    else:
        print_summary(title, summary)
    for warning in summary.warnings:
        say(f"warning: {warning}")
    for path in filter(None, (flags["report"], flags.get("decisions"))):
        say(f"Wrote {path}")
    if flags.get("require_edge") and summary.verdict != "edge":
        say(f"error: an edge is required, and the verdict is {summary.verdict}")
        raise typer.Exit(1)


def _judge(subject: Path | str, flags: Mapping[str, Any]) -> None:
    from tapewise.jobs.judging import evaluation_of

    with progress("Evaluating") as update:
        result = evaluation_of(subject, flags, update, say)
    show_judged(result._title, result._summary(), result.to_dict(), flags)
